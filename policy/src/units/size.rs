//! An amount of memory or data.

use std::fmt;
use std::str::FromStr;

/// A number of bytes. As in Slurm, `G`, `GB` and `GiB` all mean 1024³.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Size(u64);

impl Size {
    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    pub const fn from_megabytes(megabytes: u64) -> Self {
        Self(megabytes.saturating_mul(1 << 20))
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }

    /// Whole megabytes, Slurm's unit of memory.
    pub const fn megabytes(self) -> u64 {
        self.0 >> 20
    }

    /// As Slurm's options take it, in whole megabytes: `7G`, `7169M`.
    pub fn slurm(self) -> String {
        match self.megabytes() {
            megabytes if megabytes % 1024 == 0 => format!("{}G", megabytes / 1024),
            megabytes => format!("{megabytes}M"),
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text != "0" && text.parse::<f64>().is_ok() {
            return Err(format!(
                "the size {text} has no unit. Write {text}M or {text}G"
            ));
        }
        // The parser skips spaces, and would read `1 5G` as 15.
        let mut later_words = text.split_whitespace().skip(1);
        let is_one_number = !later_words.any(|word| word.contains(char::is_numeric));
        let bytes = parse_size::Config::new().with_binary().parse_size(text);
        (bytes.ok().filter(|_| is_one_number))
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a size. Write it like 512M, 7G or 1.5TB"))
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Size {
    /// `7 GB`, `1.5 MB`, `12 B`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(5);
        let number = format!("{:.1}", self.0 as f64 / (1u64 << (10 * power)) as f64);
        let unit = ["B", "kB", "MB", "GB", "TB", "PB"][power as usize];
        f.pad(&format!("{} {unit}", number.trim_end_matches(".0")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_size_is_the_same_size() {
        for text in ["7G", "7GB", "7 gb", "7GiB", " 7168M ", "7.0g"] {
            assert_eq!(text.parse(), Ok(Size::from_megabytes(7168)), "{text}");
        }
        assert_eq!(Size::from_megabytes(7168).to_string(), "7 GB");
        assert_eq!(Size::from_bytes(1536).to_string(), "1.5 kB");
    }

    #[test]
    fn a_size_without_a_unit_is_refused_as_ambiguous() {
        assert!("7000".parse::<Size>().unwrap_err().contains("no unit"));
    }

    #[test]
    fn two_numbers_are_not_joined_into_one_size() {
        assert!("1 5G".parse::<Size>().is_err());
    }
}
