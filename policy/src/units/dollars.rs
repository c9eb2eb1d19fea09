//! An amount of money.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

/// US dollars, held in millionths so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Written")]
pub struct Dollars(u64);

impl Dollars {
    pub const fn from_millionths(millionths: u64) -> Self {
        Self(millionths)
    }

    /// `None` for what cannot be an amount: a negative number, or a billion and up.
    pub fn from_f64(amount: f64) -> Option<Self> {
        let fits = (0.0..1e9).contains(&amount);
        fits.then(|| Self((amount * 1e6).round() as u64))
    }

    pub const fn millionths(self) -> u64 {
        self.0
    }

    /// This amount times `part / whole`, to the nearest millionth. A share of nothing is nothing.
    pub fn share(self, part: u64, whole: u64) -> Self {
        let (part, whole) = (u128::from(part), u128::from(whole));
        let share = (u128::from(self.0) * part + whole / 2).checked_div(whole);
        Self(share.unwrap_or(0).try_into().unwrap_or(u64::MAX))
    }

    /// What `time` costs at this price for an hour.
    pub fn an_hour_for(self, time: Duration) -> Self {
        self.share(time.as_secs(), 3600)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// With every digit that it has, and no sign: `0.096000`.
    pub fn exact(self) -> String {
        format!("{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an amount of dollars, like 0.096")]
enum Written {
    Number(f64),
    Text(String),
}

impl TryFrom<Written> for Dollars {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let text = match written {
            Written::Number(number) => number.to_string(),
            Written::Text(text) => text,
        };
        let amount = text.trim().trim_start_matches('$').parse().ok();
        amount.and_then(Self::from_f64).ok_or_else(|| {
            format!("{text:?} is not an amount of dollars. Write it like 0.096 or 2500")
        })
    }
}

/// An amount has at most 15 digits, so it comes through a double unchanged.
impl Serialize for Dollars {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.as_f64())
    }
}

impl Add for Dollars {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Dollars {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Dollars {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), Add::add)
    }
}

impl fmt::Display for Dollars {
    /// To a hundredth of a cent below a dollar, since a short job costs less than a cent.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = if self.0 < 999_950 { 4 } else { 2 };
        let text = format!("${:.places$}", self.as_f64());
        let spare_zeros = text.bytes().rev().take(places - 2);
        let spare_zeros = spare_zeros.take_while(|digit| *digit == b'0').count();
        f.pad(&text[..text.len() - spare_zeros])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_shown_with_the_digits_that_matter() {
        let shown = [0, 800, 96_000, 500_000, 999_999, 1_000_000, 12_345_678]
            .map(|millionths| Dollars(millionths).to_string());
        let expected = "$0.00 $0.0008 $0.096 $0.50 $1.00 $1.00 $12.35";
        assert_eq!(shown.join(" "), expected);
    }

    #[test]
    fn an_amount_comes_back_from_json_as_it_was() {
        for amount in [0, 1, 96_000, 999_999_999_999_999].map(Dollars) {
            let json = serde_json::to_string(&amount).unwrap();
            assert_eq!(serde_json::from_str::<Dollars>(&json).unwrap(), amount);
        }
    }
}
