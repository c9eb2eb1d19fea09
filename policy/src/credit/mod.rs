//! An account's credit, and whether it covers a job.

mod ask;
mod balance;
mod hold;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use azburst_text::counted;

pub use ask::Ask;
pub use balance::{Balance, Member};
pub use hold::{split_hold, with_hold};

/// Far above any real grant, and far enough below 2^63 that no sum of them overflows.
const LARGEST_GRANT: i64 = 1_000_000_000_000;

/// Core-minutes to spend. In JSON it is a number, or `"unlimited"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credit {
    Unlimited,
    /// Below zero when the account is overdrawn.
    #[serde(untagged)]
    Limited(i64),
}

impl Credit {
    pub fn plus(self, count: i64) -> Self {
        match self {
            Self::Unlimited => self,
            Self::Limited(own) => Self::Limited(own.saturating_add(count)),
        }
    }

    /// Reads a member's limit, which unlike a correction cannot be negative.
    pub fn parse_limit(text: &str) -> Result<Self, String> {
        let limit = Some(text.parse::<Self>()?).filter(|limit| limit.count() >= 0);
        limit.ok_or("a limit is 0 or more, or the word unlimited".into())
    }

    /// For comparisons. Unlimited is more than any number.
    pub fn count(self) -> i64 {
        match self {
            Self::Unlimited => i64::MAX,
            Self::Limited(count) => count,
        }
    }

    /// Without the unit, for a column.
    pub fn bare(self) -> String {
        match self {
            Self::Unlimited => self.to_string(),
            Self::Limited(count) => count.to_string(),
        }
    }
}

impl FromStr for Credit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("unlimited") {
            return Ok(Self::Unlimited);
        }
        // 1,250 is clear. 1,25 and 1.250 mean different things in different countries.
        let grouped = text.split(',').skip(1).all(|group| group.len() == 3);
        match text.replace([',', '_'], "").parse::<i64>() {
            Ok(count) if grouped && (-LARGEST_GRANT..=LARGEST_GRANT).contains(&count) => {
                Ok(Self::Limited(count))
            }
            _ => Err(format!(
                "give a whole number of core-minutes, such as 5000 (at most {LARGEST_GRANT}), or \
                 the word unlimited"
            )),
        }
    }
}

impl fmt::Display for Credit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unlimited => f.pad("unlimited"),
            Self::Limited(count) => f.pad(&counted(*count, "core-minute")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_read_as_people_type_it_unless_that_is_ambiguous() {
        for text in ["1250", " 1,250 ", "1_250", "+1250"] {
            assert_eq!(text.parse(), Ok(Credit::Limited(1250)));
        }
        assert_eq!("Unlimited".parse(), Ok(Credit::Unlimited));
        for text in ["", "1.250", "1,25", "$5", "20h", "9999999999999"] {
            assert!(text.parse::<Credit>().is_err(), "{text}");
        }
    }
}
