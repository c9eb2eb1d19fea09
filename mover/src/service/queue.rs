//! Which transfer starts next. It does no I/O and has no clock.
//!
//! A lane has one transfer at a time, which serves all who were waiting in it when it began.

use std::collections::{BTreeMap, BTreeSet};

use azburst_policy::RegionName;

use crate::work::Work;

const AT_ONCE_FOR_A_USER: usize = 4;

/// Past this, only a user who has none gets one. So nobody's stuck transfers can stop another's.
const AT_ONCE: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub uid: u32,
    pub region: RegionName,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Push,
    Pull,
    /// Apart from pulls, so that a large result does not stop `tail -f`.
    Logs,
}

impl Lane {
    pub fn of(uid: u32, region: RegionName, work: &Work) -> Self {
        let kind = match work {
            Work::Push(_) => Kind::Push,
            Work::Logs(_) => Kind::Logs,
            Work::Results(_) | Work::Parents(_) => Kind::Pull,
        };
        Self { uid, region, kind }
    }
}

pub struct Queue<W> {
    /// With the turn of the first to come.
    waiting: BTreeMap<Lane, (u64, Vec<W>)>,
    running: BTreeSet<Lane>,
    turns: u64,
}

impl<W> Default for Queue<W> {
    fn default() -> Self {
        Self {
            waiting: BTreeMap::new(),
            running: BTreeSet::new(),
            turns: 0,
        }
    }
}

impl<W> Queue<W> {
    pub fn add(&mut self, lane: Lane, waiter: W) {
        self.turns += 1;
        let (_, waiters) = self.waiting.entry(lane).or_insert((self.turns, Vec::new()));
        waiters.push(waiter);
    }

    pub fn begin(&mut self) -> Option<(Lane, Vec<W>)> {
        let has_room = |lane: &Lane| {
            let own = self.running.iter().filter(|it| it.uid == lane.uid).count();
            let is_fair = own < AT_ONCE_FOR_A_USER && self.running.len() < AT_ONCE;
            own == 0 || (is_fair && !self.running.contains(lane))
        };
        let free = self.waiting.iter().filter(|(lane, _)| has_room(lane));
        let lane = free.min_by_key(|(_, (turn, _))| turn)?.0.clone();
        let (_, waiters) = self.waiting.remove(&lane)?;
        self.running.insert(lane.clone());
        Some((lane, waiters))
    }

    pub fn end(&mut self, lane: &Lane) {
        self.running.remove(lane);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lane(uid: u32, region: u32) -> Lane {
        let region = format!("r{region}").parse().unwrap();
        Lane {
            uid,
            region,
            kind: Kind::Push,
        }
    }

    #[test]
    fn one_transfer_serves_all_who_waited_when_it_began_and_nobody_who_came_later() {
        let mut queue = Queue::default();
        queue.add(lane(1, 1), 'a');
        queue.add(lane(1, 1), 'b');
        assert_eq!(queue.begin(), Some((lane(1, 1), vec!['a', 'b'])));
        queue.add(lane(1, 1), 'c');
        assert_eq!(queue.begin(), None);
        queue.end(&lane(1, 1));
        assert_eq!(queue.begin(), Some((lane(1, 1), vec!['c'])));
    }

    #[test]
    fn transfers_are_limited_and_nobody_is_shut_out() {
        for (users, lanes_each, at_once) in [(1, 9, 4), (8, 9, 32), (10, 9, 34), (50, 1, 50)] {
            let mut queue = Queue::default();
            for uid in 0..users {
                (0..lanes_each).for_each(|region| queue.add(lane(uid, region), ()));
            }
            assert_eq!(std::iter::from_fn(|| queue.begin()).count(), at_once);
        }
    }

    #[test]
    fn the_longest_waiting_goes_first() {
        let mut queue = Queue::default();
        [3, 1, 3, 2]
            .into_iter()
            .for_each(|uid| queue.add(lane(uid, 1), ()));
        let order = std::iter::from_fn(|| queue.begin()).map(|(lane, _)| lane.uid);
        assert_eq!(Vec::from_iter(order), [3, 1, 2]);
    }
}
