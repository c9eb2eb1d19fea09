//! What the gate writes in a job's AdminComment, which Slurm copies to the accounts of each attempt.
//!
//! It is written `[azgate1:SUBMITTED:RAN:RETURNS:LIMIT:FLAGS]`. It needs no burstd, so a wait for a
//! burstd that is dead is still not charged.

use std::fmt;

use jiff::Timestamp;

const OPENING: &str = "[azgate1:";
const STAYS: &str = "stays";
const NO_REQUEUE: &str = "no-requeue";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GateNote {
    /// The attempt that `ran` is about. The note outlives a requeue, and this does not.
    pub submitted: Timestamp,
    pub ran: Ran,
    /// How often the job has gone back to the queue from the gate.
    pub returns: u32,
    /// Its own time limit in minutes, if that has been raised to make room for a wait.
    pub limit: Option<u64>,
    /// `--no-pull`: its results are not fetched for a dependant.
    pub stays: bool,
    /// `--no-requeue`, which azburst lifts for a moment to send back a job that has not begun. The note
    /// is written first, so that a crash in that moment does not lose it.
    pub no_requeue: bool,
}

/// How much of the time that Slurm counts was the job's own, in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ran {
    Not,
    AllBut(u64),
    Only(u64),
}

impl Default for Ran {
    fn default() -> Self {
        Self::AllBut(0)
    }
}

impl GateNote {
    /// The comment without its note, and the note.
    pub fn split(admin_comment: &str) -> (String, Option<Self>) {
        let found = admin_comment
            .split_once(OPENING)
            .and_then(|(before, rest)| {
                let (note, after) = rest.split_once(']')?;
                Some(([before, after].concat(), Some(Self::read(note)?)))
            });
        found.unwrap_or_else(|| (admin_comment.into(), None))
    }

    /// Of an attempt whose script Slurm has launched. `None` if no line of it ran.
    pub fn seconds_run(&self, submitted: Option<Timestamp>, elapsed: u64) -> Option<u64> {
        match self.ran {
            _ if submitted != Some(self.submitted) => Some(elapsed),
            Ran::Not => None,
            Ran::AllBut(waited) => Some(elapsed.saturating_sub(waited)),
            Ran::Only(ran) => Some(ran.min(elapsed)),
        }
    }

    /// The job's own time limit, when Slurm shows this one.
    pub fn own_limit(&self, minutes: u64) -> u64 {
        self.limit.map_or(minutes, |own| own.min(minutes))
    }

    fn read(text: &str) -> Option<Self> {
        let [submitted, ran, returns, limit, flags] = text.split(':').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            submitted: Timestamp::from_second(submitted.parse().ok()?).ok()?,
            ran: match (ran, ran.strip_prefix('-')) {
                ("not", _) => Ran::Not,
                (_, Some(waited)) => Ran::AllBut(waited.parse().ok()?),
                (ran, None) => Ran::Only(ran.parse().ok()?),
            },
            returns: returns.parse().ok()?,
            limit: limit.parse().ok(),
            stays: flags.contains(STAYS),
            no_requeue: flags.contains(NO_REQUEUE),
        })
    }
}

impl fmt::Display for GateNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ran = match self.ran {
            Ran::Not => "not".into(),
            Ran::AllBut(waited) => format!("-{waited}"),
            Ran::Only(ran) => ran.to_string(),
        };
        let limit = self
            .limit
            .map(|limit| limit.to_string())
            .unwrap_or_default();
        let flags = [(self.stays, STAYS), (self.no_requeue, NO_REQUEUE)].into_iter();
        let flags =
            Vec::from_iter(flags.filter_map(|(is_set, word)| is_set.then_some(word))).join("+");
        let (submitted, returns) = (self.submitted.as_second(), self.returns);
        write!(f, "{OPENING}{submitted}:{ran}:{returns}:{limit}:{flags}]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_taken_from_its_own_attempt_and_no_other() {
        let (this, next) = (
            Timestamp::from_second(100).ok(),
            Timestamp::from_second(200).ok(),
        );
        for (text, ran) in [
            ("[azgate1:100:not:1::]", None),
            ("[azgate1:100:-20:0:5:]", Some(70)),
            ("[azgate1:100:-200:0::stays]", Some(0)),
            ("[azgate1:100:30:0::]", Some(30)),
            ("[azgate1:100:not:1::stays+no-requeue]", None),
        ] {
            let (rest, note) = GateNote::split(&format!("the site's{text}"));
            let note = note.unwrap();
            assert_eq!(
                (rest.as_str(), note.to_string().as_str()),
                ("the site's", text)
            );
            assert_eq!(note.seconds_run(this, 90), ran, "{text}");
            assert_eq!(note.seconds_run(next, 90), Some(90), "{text}");
        }
    }

    #[test]
    fn a_near_miss_is_left_in_the_comment() {
        assert_eq!(GateNote::split("[azgate1:x]"), ("[azgate1:x]".into(), None));
    }
}
