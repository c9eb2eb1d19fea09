//! The errands that machines wait on, and the movers that take them. It does no I/O and has no clock.
//!
//! Nothing here is saved: a machine sends its errand again when it hears that it is unknown.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use azburst_api::errand::{Errand, ErrandStatus, LEASE, Nudge, Report};
use tokio::sync::watch;

/// A machine or a mover that is silent for this long has gone.
const SILENCE: Duration = Duration::from_secs(15);

/// Several for each core of a large cluster.
const MOST_ERRANDS: usize = 200_000;

/// Of one call, so that movers share a crowd.
const MOST_TAKEN: usize = 500;

struct Entry {
    errand: Errand,
    came: Instant,
    asked_after: Instant,
    reported: Option<Instant>,
    standing: watch::Sender<ErrandStatus>,
}

struct Mover {
    seen: Instant,
    nudges: BTreeSet<Nudge>,
}

#[derive(Default)]
pub struct ErrandQueue {
    entries: HashMap<u64, Entry>,
    movers: BTreeMap<String, Mover>,
    tidied: Option<Instant>,
}

impl ErrandQueue {
    /// `None` if the queue is full.
    pub fn hand_in(
        &mut self,
        errand: Errand,
        now: Instant,
    ) -> Option<watch::Receiver<ErrandStatus>> {
        self.tidy(now);
        if self.entries.len() >= MOST_ERRANDS && !self.entries.contains_key(&errand.id) {
            return None;
        }
        let entry = self.entries.entry(errand.id).or_insert_with(|| Entry {
            errand,
            came: now,
            asked_after: now,
            reported: None,
            standing: watch::Sender::new(ErrandStatus::Unclaimed),
        });
        entry.asked_after = now;
        Some(entry.standing.subscribe())
    }

    /// `None` for one that is not here.
    pub fn ask_after(
        &mut self,
        ids: &[u64],
        now: Instant,
    ) -> Vec<Option<watch::Receiver<ErrandStatus>>> {
        self.tidy(now);
        let found = ids.iter().map(|id| {
            let entry = self.entries.get_mut(id)?;
            entry.asked_after = now;
            Some(entry.standing.subscribe())
        });
        found.collect()
    }

    pub fn nudge(&mut self, nudge: Nudge, now: Instant) {
        self.tidy(now);
        for mover in self.movers.values_mut() {
            mover.nudges.insert(nudge);
        }
    }

    pub fn take(&mut self, host: &str, now: Instant) -> (Vec<(Errand, Duration)>, Vec<Nudge>) {
        self.tidy(now);
        let nudges = BTreeSet::new();
        let before = self.movers.insert(host.into(), Mover { seen: now, nudges });
        let free = self
            .entries
            .values_mut()
            .filter(|entry| entry.reported.is_none());
        let errands = free.take(MOST_TAKEN).map(|entry| {
            entry.reported = Some(now);
            (entry.errand.clone(), now - entry.came)
        });
        (
            errands.collect(),
            before.into_iter().flat_map(|mover| mover.nudges).collect(),
        )
    }

    pub fn report(&mut self, reports: Vec<Report>, now: Instant) {
        for (id, standing) in reports {
            let entry = self.entries.get_mut(&id);
            if let Some(entry) = entry.filter(|entry| !entry.standing.borrow().is_final()) {
                entry.reported = Some(now);
                entry.standing.send_replace(standing);
            }
        }
    }

    pub fn movers(&self, now: Instant) -> Vec<String> {
        let movers = self
            .movers
            .iter()
            .filter(|(_, mover)| now - mover.seen < SILENCE);
        movers.map(|(host, _)| host.clone()).collect()
    }

    fn tidy(&mut self, now: Instant) {
        if self
            .tidied
            .is_some_and(|last| now - last < Duration::from_secs(1))
        {
            return;
        }
        self.tidied = Some(now);
        self.movers.retain(|_, mover| now - mover.seen < SILENCE);
        self.entries
            .retain(|_, entry| now - entry.asked_after < SILENCE);
        for entry in self.entries.values_mut() {
            let has_lapsed = entry.reported.is_some_and(|last| now - last >= LEASE);
            if has_lapsed && !entry.standing.borrow().is_final() {
                entry.reported = None;
                entry.standing.send_replace(ErrandStatus::Unclaimed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use azburst_api::errand::Task;
    use azburst_model::JobId;

    use super::*;

    fn errand() -> Errand {
        let task = Task::Logs { files: Vec::new() };
        let region = "eastus".parse().unwrap();
        Errand {
            id: 7,
            job: JobId(1),
            whole: JobId(1),
            uid: 1000,
            region,
            task,
        }
    }

    #[test]
    fn an_errand_goes_to_one_mover_and_to_the_next_when_that_falls_silent() {
        let (mut queue, start) = (ErrandQueue::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let standing = queue.hand_in(errand(), at(0)).unwrap();
        assert_eq!(
            queue.take("a", at(1)).0,
            [(errand(), Duration::from_secs(1))]
        );
        queue.report(vec![(7, ErrandStatus::Working(1))], at(5));
        queue.hand_in(errand(), at(10));
        assert_eq!(queue.take("b", at(12)).0, []);
        assert_eq!(queue.take("b", at(13)).0.len(), 1);
        assert_eq!(*standing.borrow(), ErrandStatus::Unclaimed);

        queue.report(
            vec![(7, ErrandStatus::Done), (7, ErrandStatus::Working(2))],
            at(14),
        );
        assert_eq!(queue.take("b", at(24)).0, []);
        assert_eq!(*standing.borrow(), ErrandStatus::Done);
        assert_eq!(queue.movers(at(24)), ["b"]);
    }

    #[test]
    fn an_errand_that_its_machine_no_longer_asks_after_is_dropped() {
        let (mut queue, start) = (ErrandQueue::default(), Instant::now());
        queue.hand_in(errand(), start);
        let mut known =
            |time| Vec::from_iter(queue.ask_after(&[6, 7], time).iter().map(Option::is_some));
        assert_eq!(known(start + SILENCE / 2), [false, true]);
        assert_eq!(known(start + SILENCE), [false, true]);
        assert_eq!(queue.take("a", start + SILENCE * 2).0, []);
    }

    #[test]
    fn every_mover_hears_each_nudge_once() {
        let (mut queue, now) = (ErrandQueue::default(), Instant::now());
        queue.take("a", now);
        queue.take("b", now);
        queue.nudge(Nudge::Look(1000), now);
        queue.nudge(Nudge::Look(1000), now);
        let heard = ["a", "b", "a"].map(|host| queue.take(host, now).1.len());
        assert_eq!(heard, [1, 1, 0]);
    }
}
