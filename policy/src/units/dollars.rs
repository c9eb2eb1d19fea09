//! An amount of money.

use std::fmt;
use std::time::Duration;

/// US dollars, held in millionths so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Dollars(u64);

impl Dollars {
    /// What `time` costs at this price for an hour.
    pub fn an_hour_for(self, time: Duration) -> Self {
        Self(self.0.saturating_mul(time.as_secs()) / 3600)
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

impl TryFrom<String> for Dollars {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().trim_start_matches('$').parse::<f64>() {
            Ok(amount) if (0.0..1e9).contains(&amount) => Ok(Self((amount * 1e6).round() as u64)),
            _ => Err(format!(
                "{text:?} is not an amount of dollars. Write it like 0.096"
            )),
        }
    }
}

impl fmt::Display for Dollars {
    /// To a tenth of a cent below a dollar, since a short job costs less than a cent.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = if self.0 < 1_000_000 { 3 } else { 2 };
        f.pad(&format!("${:.places$}", self.as_f64()))
    }
}
