//! Counts the steps that are at the gate and past it, and can close it while none is past.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

#[derive(Default)]
pub struct Occupancy {
    steps: Mutex<Steps>,
    reopened: Condvar,
}

#[derive(Default)]
struct Steps {
    is_closed: bool,
    past: usize,
    /// For each step that has come and not gone, when its job's time limit ends.
    limits: Vec<Timestamp>,
}

/// Undoes its change when it is dropped.
#[must_use]
pub struct Entry<'a>(&'a Occupancy, Change);

enum Change {
    Arrived(Timestamp),
    Passed,
    Closed,
}

impl Occupancy {
    fn steps(&self) -> MutexGuard<'_, Steps> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn arrive(&self, limit: Timestamp) -> Entry<'_> {
        self.steps().limits.push(limit);
        Entry(self, Change::Arrived(limit))
    }

    /// Waits while the gate is closed. Keep the entry until the step's results are back.
    pub fn pass(&self) -> Entry<'_> {
        let open = (self.reopened).wait_while(self.steps(), |steps| steps.is_closed);
        open.unwrap_or_else(PoisonError::into_inner).past += 1;
        Entry(self, Change::Passed)
    }

    /// `None` if a step is past the gate. Otherwise none will be, until the entry is dropped.
    pub fn close(&self) -> Option<Entry<'_>> {
        let mut steps = self.steps();
        (steps.past == 0).then(|| {
            steps.is_closed = true;
            Entry(self, Change::Closed)
        })
    }

    pub fn is_in_use(&self) -> bool {
        self.steps().past > 0
    }

    pub fn last_limit(&self) -> Option<Timestamp> {
        self.steps().limits.iter().max().copied()
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let mut steps = self.0.steps();
        match self.1 {
            Change::Arrived(limit) => {
                let index = steps.limits.iter().position(|one| *one == limit);
                index.map(|index| steps.limits.swap_remove(index));
            }
            Change::Passed => steps.past -= 1,
            Change::Closed => {
                steps.is_closed = false;
                self.0.reopened.notify_all();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_gate_closes_only_with_no_step_past_it_and_none_passes_until_it_opens() {
        let occupancy = Occupancy::default();
        let (waiting, running) = (occupancy.arrive(Timestamp::MAX), occupancy.pass());
        assert!(occupancy.close().is_none());
        drop(running);
        let closed = occupancy.close().unwrap();
        assert_eq!(occupancy.last_limit(), Some(Timestamp::MAX));
        drop(waiting);
        assert_eq!(occupancy.last_limit(), None);
        std::thread::scope(|scope| {
            let step = scope.spawn(|| occupancy.pass());
            std::thread::sleep(Duration::from_millis(100));
            assert!(!step.is_finished() && !occupancy.is_in_use());
            drop(closed);
            let _running = step.join().unwrap();
            assert!(occupancy.is_in_use());
        });
    }
}
