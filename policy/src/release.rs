//! Slurm's releases, and which of them azburst knows.

use std::fmt;
use std::str::FromStr;

/// A Slurm release such as 24.11, without its patch level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlurmRelease {
    pub year: u8,
    pub month: u8,
}

impl SlurmRelease {
    /// The releases whose internal option calls the plugin may use, oldest first.
    pub const KNOWN: [Self; 8] = [
        Self::new(22, 5),
        Self::new(23, 2),
        Self::new(23, 11),
        Self::new(24, 5),
        Self::new(24, 11),
        Self::new(25, 5),
        Self::new(25, 11),
        Self::new(26, 5),
    ];

    pub const fn new(year: u8, month: u8) -> Self {
        Self { year, month }
    }

    pub fn is_known(self) -> bool {
        Self::KNOWN.contains(&self)
    }
}

impl FromStr for SlurmRelease {
    type Err = String;

    /// Reads `24.11` or `24.11.5`.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.trim().split('.').map(str::parse);
        match (parts.next(), parts.next()) {
            (Some(Ok(year)), Some(Ok(month))) => Ok(Self { year, month }),
            _ => Err(format!("{text:?} is not a Slurm release such as 24.11")),
        }
    }
}

impl fmt::Display for SlurmRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}", self.year, self.month)
    }
}
