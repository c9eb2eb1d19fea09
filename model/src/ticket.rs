//! The mark in a job's comment that says the job waits for files, and how it is kept waiting.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How a mark opens. The format's version follows.
const OPENING: &str = "[azsync";

/// Slurm refuses a job with a longer comment.
const LONGEST_COMMENT: usize = 1024;

const MOST_PARENTS: usize = 100_000;

/// One call of `sbatch`, or one return from the gate.
///
/// The plugin never learns the job's id, so the mover finds the job by this.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

    /// By its host's clock.
    pub fn issued(&self) -> Timestamp {
        self.issued
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }
}

/// How Slurm is kept from starting the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitMethod {
    /// Its start time is years away, which leaves holds to its owner and to admins. Slurm keeps one
    /// hold for each job, and would lose theirs in ours. `begin` is the time that its owner gave.
    Deferred { begin: Option<Timestamp> },
    /// For a job with a deadline, which Slurm would cancel if its start were put off.
    Held,
}

impl WaitMethod {
    /// The start time of a deferred job, as Slurm reads it.
    pub const FAR_OFF: &str = "now+520weeks";
}

/// The Azure jobs whose results a job waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parents {
    #[default]
    None,
    /// It depends on these. Slurm drops each from its own list as it ends.
    After(Vec<RangeInclusive<u32>>),
    /// This one submitted it, and need not have ended.
    From(u32),
}

/// Written `[azsync2:HOST:PID:MILLISECONDS:WAY:PARENTS]`. Version 1 has only the ticket, and is held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub ticket: Ticket,
    pub way: WaitMethod,
    pub parents: Parents,
}

impl Mark {
    pub fn in_comment(comment: &str) -> Option<Self> {
        Some(Self::locate(comment)?.0)
    }

    /// The comment with this mark at its end, unless that is too long for Slurm.
    pub fn added_to(&self, comment: &str) -> Option<String> {
        let gap = if comment.is_empty() { "" } else { " " };
        let marked = format!("{comment}{gap}{self}");
        (marked.len() <= LONGEST_COMMENT).then_some(marked)
    }

    /// The mark in a comment, and the comment as it was without it.
    pub fn taken_from(comment: &str) -> Option<(Self, String)> {
        let (mark, place) = Self::locate(comment)?;
        let before = &comment[..place.start];
        let before = before.strip_suffix(' ').unwrap_or(before);
        Some((mark, [before, &comment[place.end..]].concat()))
    }

    /// The last mark, wherever it stands: a site's job_submit plugin may have added text after it.
    fn locate(comment: &str) -> Option<(Self, Range<usize>)> {
        comment.rmatch_indices(OPENING).find_map(|(start, _)| {
            let end = start + comment[start..].find(']')?;
            let mark = Self::read(&comment[start + OPENING.len()..end])?;
            Some((mark, start..end + 1))
        })
    }

    fn read(text: &str) -> Option<Self> {
        let ([host, pid, issued], way, parents) = match text.split(':').collect::<Vec<_>>()[..] {
            ["1", host, pid, issued] => ([host, pid, issued], "held", ""),
            ["2", host, pid, issued, way, parents] => ([host, pid, issued], way, parents),
            _ => return None,
        };
        let way = match way {
            "held" => WaitMethod::Held,
            "" => WaitMethod::Deferred { begin: None },
            begin => WaitMethod::Deferred {
                begin: Some(Timestamp::from_second(begin.parse().ok()?).ok()?),
            },
        };
        host.chars().all(is_plain).then_some(Self {
            ticket: Ticket {
                issued: Timestamp::from_millisecond(issued.parse().ok()?).ok()?,
                host: host.into(),
                pid: pid.parse().ok()?,
            },
            way,
            parents: parents.parse().ok()?,
        })
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ticket { issued, host, pid } = &self.ticket;
        let way = match self.way {
            WaitMethod::Held => "held".into(),
            WaitMethod::Deferred { begin } => {
                begin.map_or(String::new(), |t| t.as_second().to_string())
            }
        };
        let (issued, parents) = (issued.as_millisecond(), &self.parents);
        write!(f, "{OPENING}2:{host}:{pid}:{issued}:{way}:{parents}]")
    }
}

impl Parents {
    pub fn after(ids: BTreeSet<u32>) -> Self {
        let ids = Vec::from_iter(ids);
        let runs = ids.chunk_by(|a, b| a + 1 == *b);
        Self::After(runs.map(|run| run[0]..=run[run.len() - 1]).collect())
    }

    pub fn runs(&self) -> Vec<RangeInclusive<u32>> {
        match self {
            Self::None => Vec::new(),
            Self::After(runs) => runs.clone(),
            Self::From(id) => vec![*id..=*id],
        }
    }

    pub fn contains(&self, id: u32) -> bool {
        self.runs().iter().any(|run| run.contains(&id))
    }

    /// Anybody can type a mark with long runs, so only their own processes call this.
    pub fn ids(&self) -> impl Iterator<Item = u32> + use<> {
        self.runs().into_iter().flatten().take(MOST_PARENTS)
    }
}

/// Nothing, `from7`, or runs such as `7-9,12`.
impl fmt::Display for Parents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::From(id) = self {
            return write!(f, "from{id}");
        }
        let runs = self.runs().into_iter().map(|run| match run.into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        f.write_str(&Vec::from_iter(runs).join(","))
    }
}

impl FromStr for Parents {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.is_empty() {
            return Ok(Self::None);
        }
        if let Some(id) = text.strip_prefix("from") {
            return id.parse().map(Self::From);
        }
        let runs = text.split(',').map(|run| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            Ok(first.parse::<u32>()?..=last.parse()?)
        });
        runs.collect::<Result<_, _>>().map(Self::After)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(way: WaitMethod, parents: Parents) -> Mark {
        let issued = Timestamp::from_nanosecond(1_700_000_000_123_456_789).unwrap();
        let ticket = Ticket::new("login1", 42, issued);
        Mark {
            ticket,
            way,
            parents,
        }
    }

    fn plain() -> Mark {
        mark(WaitMethod::Deferred { begin: None }, Parents::None)
    }

    #[test]
    fn each_written_form_reads_back() {
        let begin = Timestamp::from_second(1_800_000_000).ok();
        let after = Parents::after([7, 8, 9, 12].into());
        for (mark, end) in [
            (plain(), ":"),
            (
                mark(WaitMethod::Deferred { begin }, after),
                "1800000000:7-9,12",
            ),
            (mark(WaitMethod::Held, Parents::From(7)), "held:from7"),
        ] {
            let text = format!("[azsync2:login1:42:1700000000123:{end}]");
            assert_eq!(mark.to_string(), text);
            assert_eq!(Mark::in_comment(&text), Some(mark));
        }
    }

    #[test]
    fn a_version_1_ticket_is_a_held_job() {
        let read = Mark::in_comment("[azsync1:login1:42:1700000000123]");
        assert_eq!(read, Some(mark(WaitMethod::Held, Parents::None)));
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
            let marked = plain().added_to(comment).unwrap();
            assert_eq!(Mark::taken_from(&marked), Some((plain(), comment.into())));
        }
    }

    #[test]
    fn text_that_the_site_added_after_the_mark_is_kept() {
        let comment = format!("mine {} site=7", plain());
        assert_eq!(
            Mark::taken_from(&comment),
            Some((plain(), "mine site=7".into()))
        );
    }

    #[test]
    fn a_near_miss_is_not_a_mark() {
        for comment in [
            "azsync",
            "[azsync1:]",
            "[azsync1:../x:1:2]",
            "[azsync2:a:1:2]",
            "[azsync3:a:1:2::]",
        ] {
            assert_eq!(Mark::in_comment(comment), None, "{comment}");
        }
    }

    #[test]
    fn a_mark_never_makes_a_comment_too_long_for_slurm() {
        assert_eq!(plain().added_to(&"x".repeat(1000)), None);
    }

    #[test]
    fn a_typed_mark_cannot_name_billions_of_parents() {
        let read = Mark::in_comment("[azsync2:a:1:2::1-4000000000]").unwrap();
        assert_eq!(read.parents.ids().count(), MOST_PARENTS);
    }
}
