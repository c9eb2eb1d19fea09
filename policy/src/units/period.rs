//! A length of time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::fmt::friendly::SpanParser;
use jiff::{SignedDuration, SpanRelativeTo};

/// A length of time, written `30m`, `1h 30min`, `250ms`, `00:30:00`, `1-12` or `1-12:00:00`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Period(Duration);

impl Period {
    pub const fn from_seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub const fn from_minutes(minutes: u64) -> Self {
        Self::from_seconds(minutes.saturating_mul(60))
    }

    pub const fn duration(self) -> Duration {
        self.0
    }

    pub const fn seconds(self) -> u64 {
        self.0.as_secs()
    }

    /// Rounded up, as Slurm rounds a time limit.
    pub const fn minutes(self) -> u64 {
        self.seconds().div_ceil(60)
    }

    /// As Slurm reads and writes it: `00:30:00`, `1-12:00:00`.
    pub fn slurm(self) -> String {
        let s = self.seconds();
        let clock = format!("{:02}:{:02}:{:02}", s / 3600 % 24, s / 60 % 60, s % 60);
        match s / 86_400 {
            0 => clock,
            days => format!("{days}-{clock}"),
        }
    }
}

impl From<Duration> for Period {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text == "0" {
            return Ok(Self::default());
        }
        if text.parse::<f64>().is_ok() {
            return Err(format!(
                "the time {text} has no unit. Write {text}s or {text}m"
            ));
        }
        let colons = text.matches(':').count();
        let has_days = text.find('-').is_some_and(|at| at > 0);
        if colons == 1 && !has_days {
            return Err(format!(
                "the time {text} could be hours and minutes, or minutes and seconds. \
                 Write {text}:00 or 00:{text}"
            ));
        }
        // After Slurm's days come hours, and then minutes and seconds if they are given.
        let is_clock = has_days && text.ends_with(|c: char| c.is_ascii_digit());
        let zeros = ":00".repeat(if is_clock { 2 - colons.min(2) } else { 0 });
        SpanParser::new()
            .parse_span(text.to_lowercase().replacen('-', "d ", 1) + &zeros)
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .and_then(Duration::try_from)
            .map(Self)
            .map_err(|_| format!("{text:?} is not a time. Write it like 300s, 30m or 00:30:00"))
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Period {
    /// `4m 10s`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let duration = SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX);
        f.pad(&format!("{duration:#}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_time_is_the_same_time() {
        for text in [
            "30m",
            "30 min",
            "30 Minutes",
            "1800s",
            "0.5h",
            "00:30:00",
            "0:30:00",
            "0-00:30:00",
            "0-0:30",
        ] {
            assert_eq!(text.parse(), Ok(Period::from_minutes(30)), "{text}");
        }
        assert_eq!("36h".parse::<Period>().unwrap().slurm(), "1-12:00:00");
        for text in ["1-12", "1-12:00", "1-12:00:00", "0-36"] {
            assert_eq!(text.parse(), Ok(Period::from_minutes(36 * 60)), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_or_negative_time_is_refused() {
        assert!("30".parse::<Period>().unwrap_err().contains("no unit"));
        assert!("1:30".parse::<Period>().unwrap_err().contains("1:30:00"));
        assert!("-5m".parse::<Period>().is_err());
        assert!("5m ago".parse::<Period>().is_err());
    }
}
