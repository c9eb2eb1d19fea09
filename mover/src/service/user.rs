//! What the mover knows of one user's waiting jobs, and when it next asks Slurm about them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use azburst_model::{JobLabel, Ticket};
use azburst_policy::RegionName;

use super::board::Board;

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

/// A job that was announced is looked for this long. After that, the look at all jobs finds it.
const EXPECTED_FOR: Duration = Duration::from_secs(3);

/// Long enough to recognise a run of submissions.
const LINGER: Duration = Duration::from_secs(10);

pub struct User {
    pub board: Board,
    /// The fetches of parents' results, for the tickets that have got that far.
    pub fetches: BTreeMap<Ticket, Fetch>,
    pub pushes: BTreeMap<RegionName, Machines>,
    pub has_pushed_by_hand: bool,
    /// The connections that are open.
    pub callers: usize,
    /// For the `azsync push` among those.
    pub released: BTreeSet<JobLabel>,
    /// When the last look that has been acted on began.
    pub looked: Option<Instant>,
    must_look_since: Option<Instant>,
    expected_until: Instant,
    /// Slurm is asked often just after this, and seldom long after.
    last_event: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetch {
    UnderWay,
    Done,
    /// It is tried again then.
    Failed(Instant),
}

/// Whether burstd is to start machines for the jobs behind a push.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machines {
    NotYet,
    /// The push has about a boot's time left.
    Wanted,
    AskedFor,
}

impl User {
    pub fn new(retry_for: Duration, now: Instant) -> Self {
        Self {
            board: Board::new(retry_for),
            fetches: BTreeMap::new(),
            pushes: BTreeMap::new(),
            has_pushed_by_hand: false,
            callers: 0,
            released: BTreeSet::new(),
            looked: None,
            must_look_since: None,
            expected_until: now,
            last_event: now,
        }
    }

    pub fn note_event(&mut self, now: Instant) {
        self.last_event = now;
    }

    pub fn look_now(&mut self, now: Instant) {
        (self.last_event, self.must_look_since) = (now, Some(now));
    }

    /// The user has done something new, so what has failed is worth another try.
    pub fn expect_news(&mut self, now: Instant) {
        self.board.revive(now);
        self.fetches
            .retain(|_, fetch| !matches!(fetch, Fetch::Failed(_)));
        self.expected_until = now + EXPECTED_FOR;
        self.look_now(now);
    }

    pub fn next_look(&self, now: Instant) -> Option<Instant> {
        let Some(looked) = self.looked else {
            return self.is_curious(now).then_some(now);
        };
        // In a run, events never cease, and each look lists the run's every job.
        let shortest = SHORTEST_PAUSE + Duration::from_millis(self.board.tickets() as u64);
        let pause = match self.must_look_since > Some(looked) {
            true => shortest,
            false => (looked.saturating_duration_since(self.last_event) / 4).max(shortest),
        };
        self.is_curious(now).then_some(looked + pause)
    }

    /// Whether a look at Slurm could change what happens next.
    fn is_curious(&self, now: Instant) -> bool {
        self.must_look_since > self.looked
            || now < self.expected_until
            || self.board.awaits_slurm()
            || self
                .pushes
                .values()
                .any(|machines| *machines == Machines::Wanted)
    }

    /// Whether all that could be done at once, for the jobs that Slurm had then, has been.
    pub fn has_settled_since(&self, then: Instant) -> bool {
        let fetching = self.fetches.values().any(|fetch| *fetch == Fetch::UnderWay);
        self.looked >= Some(then)
            && self.must_look_since <= self.looked
            && !fetching
            && !self.board.is_busy()
    }

    pub fn can_be_forgotten(&self, now: Instant) -> bool {
        let is_idle = self.board.tickets() == 0 && self.pushes.is_empty() && self.callers == 0;
        is_idle && !self.has_pushed_by_hand && now - self.last_event > LINGER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_announced_job_is_looked_for_ever_less_often_and_then_not_at_all() {
        let start = Instant::now();
        let mut user = User::new(Duration::ZERO, start);
        assert_eq!(user.next_look(start), None);
        user.expect_news(start);
        let (mut now, mut looks) = (start, Vec::new());
        while let Some(next) = user.next_look(now) {
            (now, user.looked) = (next, Some(next));
            looks.push((next - start).as_millis());
        }
        assert_eq!(looks[..3], [0, 20, 40]);
        assert!((15..30).contains(&looks.len()), "{looks:?}");
    }
}
