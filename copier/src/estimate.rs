//! How large a copy is and how long it will take, at rates learnt from earlier copies.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use azburst_policy::Period;
use serde::{Deserialize, Serialize};

use crate::{Amount, RelPath};

const FOLDERS_SHOWN: usize = 5;
/// A shorter or smaller copy measures latency, or one stall, rather than a rate.
const SHORTEST_LESSON: Duration = Duration::from_secs(1);
const SMALLEST_LESSON: Amount = Amount {
    files: 200,
    bytes: 1 << 20,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Estimate {
    pub total: Amount,
    pub time: Duration,
    /// The folders that take longest, and their share.
    pub largest: Vec<(RelPath, Amount)>,
}

impl Estimate {
    /// By the estimate at first, and more and more by the pace of the copy itself.
    pub(crate) fn time_left(&self, done: Amount, elapsed: Duration) -> Duration {
        let share = done.share_of(self.total);
        let trust = elapsed.as_secs_f64() / (elapsed.as_secs_f64() + 2.0);
        let whole = match share > 0.0 {
            true => trust * elapsed.as_secs_f64() / share + (1.0 - trust) * self.time.as_secs_f64(),
            false => self.time.as_secs_f64(),
        };
        Duration::from_secs_f64((whole * (1.0 - share)).min(1e9))
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = Period::from_seconds(self.time.as_secs_f64().ceil().max(1.0) as u64);
        write!(f, "{}, which would take about {time}", self.total)?;
        if !self.largest.is_empty() {
            write!(f, ". The largest folders:")?;
        }
        for (path, amount) in &self.largest {
            write!(f, "\n  {}/: {amount}", path.in_home())?;
        }
        Ok(())
    }
}

/// What one direction to one destination has managed in a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rates {
    pub bytes: f64,
    pub files: f64,
}

impl Default for Rates {
    /// A fair link and a network file system, until a copy shows better or worse.
    fn default() -> Self {
        Self {
            bytes: 80e6,
            files: 2000.0,
        }
    }
}

impl Rates {
    /// Under a site's cap on the bandwidth. Zero is none.
    pub fn capped(mut self, cap: u64) -> Self {
        if cap > 0 {
            self.bytes = self.bytes.min(cap as f64);
        }
        self
    }

    fn seconds(&self, amount: Amount) -> (f64, f64) {
        let bytes = amount.bytes as f64 / self.bytes.max(1.0);
        (bytes, amount.files as f64 / self.files.max(0.001))
    }

    pub fn time(&self, amount: Amount) -> Duration {
        let (bytes, files) = self.seconds(amount);
        Duration::from_secs_f64(bytes.max(files).min(1e9))
    }

    /// A copy measures the rate that held it back, and shows only a lower bound of the other.
    pub fn after(self, copied: Amount, wire_bytes: u64, took: Duration) -> Option<Self> {
        let small = copied.files < SMALLEST_LESSON.files && copied.bytes < SMALLEST_LESSON.bytes;
        // A delta's time is that of its disks, and says nothing about new data.
        let mostly_reused = copied.bytes / 20 > wire_bytes;
        if small || mostly_reused || took.is_zero() {
            return None;
        }
        let bytes = copied.bytes as f64 / took.as_secs_f64();
        let files = copied.files as f64 / took.as_secs_f64();
        // A long copy replaces the old figure, a short one nudges it, and a brief one can only raise it.
        let weight = match took < SHORTEST_LESSON {
            true => 0.0,
            false => (took.as_secs_f64() / 10.0).min(1.0),
        };
        let blend = |old: f64, new: f64| (old + (new - old) * weight).max(new);
        let (for_bytes, for_files) = self.seconds(copied);
        let (bytes, files) = match for_bytes >= for_files {
            true => (blend(self.bytes, bytes), self.files.max(files)),
            false => (self.bytes.max(bytes), blend(self.files, files)),
        };
        Some(Self { bytes, files })
    }
}

/// Sums what a copy will carry, by the folders just under the one being copied.
pub(crate) struct Tally {
    depth: usize,
    total: Amount,
    folders: HashMap<RelPath, Amount>,
}

impl Tally {
    pub fn under(target: &RelPath) -> Self {
        Self {
            depth: target.names().count() + 1,
            total: Amount::default(),
            folders: HashMap::new(),
        }
    }

    pub fn add(&mut self, folder: &RelPath, amount: Amount) {
        if amount.files > 0 {
            self.total += amount;
            let shown = folder.truncated(self.depth);
            *self.folders.entry(shown).or_default() += amount;
        }
    }

    pub fn estimate(self, rates: Rates) -> Estimate {
        let mut largest: Vec<_> = self.folders.into_iter().collect();
        largest.sort_by(|(a, x), (b, y)| {
            (rates.time(*y), y.bytes, a).cmp(&(rates.time(*x), x.bytes, b))
        });
        largest.truncate(FOLDERS_SHOWN);
        Estimate {
            total: self.total,
            time: rates.time(self.total),
            largest,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATES: Rates = Rates {
        bytes: 1000.0,
        files: 10.0,
    };

    #[test]
    fn the_estimate_is_the_larger_of_the_bytes_time_and_the_files_time() {
        let time = |files, bytes| RATES.time(Amount { files, bytes }).as_secs();
        assert_eq!(time(20, 5000), 5);
        assert_eq!(time(70, 5000), 7);
        assert!(time(u64::MAX, u64::MAX) > 60);
    }

    #[test]
    fn one_slow_large_file_teaches_the_byte_rate_and_leaves_the_file_rate() {
        let learnt = RATES.after(
            Amount::file(2_000_000),
            2_000_000,
            Duration::from_secs(20_000),
        );
        let expected = Rates {
            bytes: 100.0,
            files: 10.0,
        };
        assert_eq!(learnt, Some(expected));
    }

    #[test]
    fn a_delta_or_a_stalled_trifle_teaches_nothing_and_a_brief_copy_fixes_a_low_rate() {
        let minute = Duration::from_secs(60);
        assert_eq!(RATES.after(Amount::file(1 << 30), 1 << 20, minute), None);
        assert_eq!(RATES.after(Amount::file(10), 500, minute), None);
        let brief = RATES.after(
            Amount::file(2_000_000),
            2_000_000,
            Duration::from_millis(500),
        );
        assert_eq!(brief.unwrap().bytes, 4e6);
    }
}
