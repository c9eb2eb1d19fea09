//! Starts the pushes that tickets are due, and the fetches of their parents' results.

use std::time::{Duration, Instant};

use crate::pushes::Doing;
use azburst_model::Mark;

use super::Mover;
use super::board::Batch;
use super::transfers::{Event, Waiter};
use super::user::{Fetch, Machines};
use crate::work::{Answer, Pushing, Work};

/// Until a copy has run for this long, the time that it has left is a guess.
const MEASURED_AFTER: Duration = Duration::from_secs(2);

/// Between fetches: after a dropped link, and after what only the user can mend.
const FETCH_PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));

impl Mover {
    pub fn push_when_due(&'static self) {
        loop {
            let (mut users, now) = (self.users.lock(), Instant::now());
            let due = users.iter_mut().find_map(|(uid, user)| {
                let batch = user.board.begin_push(now)?;
                user.pushes.insert(batch.region.clone(), Machines::NotYet);
                Some((*uid, batch))
            });
            match due {
                Some((uid, batch)) => {
                    drop(users);
                    self.push(uid, batch);
                }
                None => {
                    let next = users
                        .values()
                        .filter_map(|user| user.board.next_push())
                        .min();
                    self.pause(&mut users, next);
                }
            }
        }
    }

    fn push(&'static self, uid: u32, batch: Batch) {
        let (asked, region) = (Instant::now(), batch.region.clone());
        let boot_time = self.settings().config.submit.boot_time.seconds();
        let work = Work::Push(Pushing {
            whole_home: true,
            working: batch.folders.clone(),
            needs: batch.needs.clone(),
            ..Pushing::default()
        });
        let hear = move |event: Event| match event {
            Event::Progress(&Doing::Copying { seconds_left, .. })
                if seconds_left <= boot_time && asked.elapsed() > MEASURED_AFTER =>
            {
                self.with_user(uid, |user| {
                    if let Some(machines @ Machines::NotYet) = user.pushes.get_mut(&batch.region) {
                        *machines = Machines::Wanted;
                        user.note_event(Instant::now());
                    }
                });
            }
            Event::Progress(_) => {}
            Event::Ended(answer) => self.with_user(uid, |user| {
                user.pushes.remove(&batch.region);
                user.board.end_push(&batch, answer, Instant::now());
                user.note_event(Instant::now());
            }),
        };
        self.transfer(uid, region, Waiter::new(work, hear));
    }

    pub fn fetch_parents(&'static self, uid: u32, mark: Mark) {
        let Some(region) = self.settings().config.regions.keys().next().cloned() else {
            return;
        };
        let work = Work::Parents(mark.parents);
        let hear = move |event: Event| {
            let now = Instant::now();
            let fetch = match event {
                Event::Progress(_) => return,
                Event::Ended(Answer::Done { .. }) => Fetch::Done,
                Event::Ended(Answer::Failed {
                    will_retry: true, ..
                }) => Fetch::Failed(now + FETCH_PAUSES.0),
                Event::Ended(Answer::Failed { .. }) => Fetch::Failed(now + FETCH_PAUSES.1),
            };
            self.with_user(uid, |user| {
                user.fetches.insert(mark.ticket.clone(), fetch);
                user.look_now(now);
            });
        };
        self.transfer(uid, region, Waiter::new(work, hear));
    }
}
