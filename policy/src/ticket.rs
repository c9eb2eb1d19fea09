//! The mark in a job's comment that says the job is held until its owner's home has been pushed.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How a ticket opens. The digit is the format's version.
const OPENING: &str = "[azsync1:";

/// Slurm refuses a job with a longer comment.
const LONGEST_COMMENT: usize = 1024;

/// One call of `sbatch`, written `[azsync1:HOST:PID:MILLISECONDS]`.
///
/// The plugin never learns the job's id, so the push finds the job by this.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Ticket {
    issued: Timestamp,
    host: String,
    pid: u32,
}

impl Ticket {
    pub fn new(host: &str, pid: u32, issued: Timestamp) -> Self {
        Self {
            issued: Timestamp::from_millisecond(issued.as_millisecond()).unwrap_or(issued),
            host: Self::host_label(host),
            pid,
        }
    }

    /// A host's name as tickets spell it, which is also safe in a file's name.
    pub fn host_label(host: &str) -> String {
        let label = host.chars().take(64);
        label.map(|c| if is_plain(c) { c } else { '_' }).collect()
    }

    /// When `sbatch` was called, by its host's clock.
    pub fn issued(&self) -> Timestamp {
        self.issued
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// The process id of that `sbatch`.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn in_comment(comment: &str) -> Option<Self> {
        Some(Self::locate(comment)?.0)
    }

    /// The comment with this ticket at its end, unless that is too long for Slurm.
    pub fn added_to(&self, comment: &str) -> Option<String> {
        let gap = if comment.is_empty() { "" } else { " " };
        let marked = format!("{comment}{gap}{self}");
        (marked.len() <= LONGEST_COMMENT).then_some(marked)
    }

    /// The ticket in a comment, and the comment as it was without it.
    pub fn taken_from(comment: &str) -> Option<(Self, String)> {
        let (ticket, place) = Self::locate(comment)?;
        let before = &comment[..place.start];
        let before = before.strip_suffix(' ').unwrap_or(before);
        Some((ticket, [before, &comment[place.end..]].concat()))
    }

    /// The last ticket, wherever it stands: a site's job_submit plugin may have added text after it.
    fn locate(comment: &str) -> Option<(Self, Range<usize>)> {
        comment.rmatch_indices(OPENING).find_map(|(start, _)| {
            let end = start + comment[start..].find(']')? + 1;
            Some((comment[start..end].parse().ok()?, start..end))
        })
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

impl FromStr for Ticket {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (host, rest) = text.strip_prefix(OPENING)?.split_once(':')?;
            let (pid, issued) = rest.strip_suffix(']')?.split_once(':')?;
            host.chars().all(is_plain).then_some(Self {
                issued: Timestamp::from_millisecond(issued.parse().ok()?).ok()?,
                host: host.into(),
                pid: pid.parse().ok()?,
            })
        };
        read().ok_or_else(|| format!("{text:?} is not a ticket"))
    }
}

impl TryFrom<String> for Ticket {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Ticket> for String {
    fn from(ticket: Ticket) -> Self {
        ticket.to_string()
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { issued, host, pid } = self;
        write!(f, "{OPENING}{host}:{pid}:{}]", issued.as_millisecond())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket() -> Ticket {
        let issued = Timestamp::from_nanosecond(1_700_000_000_123_456_789).unwrap();
        Ticket::new("login1", 42, issued)
    }

    #[test]
    fn the_written_form_stays_what_released_versions_read() {
        assert_eq!(ticket().to_string(), "[azsync1:login1:42:1700000000123]");
        assert_eq!(ticket().to_string().parse(), Ok(ticket()));
    }

    #[test]
    fn any_comment_comes_back_byte_for_byte() {
        let comments = [
            "",
            " ",
            "two words ",
            "a|b\nc",
            "café",
            "[azsync1:half",
            "[azsync1:older:1:2]",
        ];
        for comment in comments {
            let marked = ticket().added_to(comment).unwrap();
            assert_eq!(
                Ticket::taken_from(&marked),
                Some((ticket(), comment.into()))
            );
        }
    }

    #[test]
    fn text_that_the_site_added_after_the_ticket_is_kept() {
        let comment = format!("mine {} site=7", ticket());
        assert_eq!(Ticket::in_comment(&comment), Some(ticket()));
        let (_, restored) = Ticket::taken_from(&comment).unwrap();
        assert_eq!(restored, "mine site=7");
    }

    #[test]
    fn a_near_miss_is_not_a_ticket() {
        for comment in [
            "azsync",
            "[azsync1:]",
            "[azsync1:../x:1:2]",
            "[azsync2:a:1:2]",
        ] {
            assert_eq!(Ticket::in_comment(comment), None, "{comment}");
        }
    }

    #[test]
    fn a_ticket_never_makes_a_comment_too_long_for_slurm() {
        assert_eq!(ticket().added_to(&"x".repeat(1000)), None);
    }
}
