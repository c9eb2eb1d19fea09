//! Takes the machines' errands from burstd, and tells it how they stand.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use azburst_api::Client;
use azburst_api::errand::{Errand, ErrandStatus, LEASE, Nudge, Task};
use azburst_api::site::Home;
use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};

use super::queue::Lane;
use super::transfers::{Event, Waiter};
use super::{FailureLog, Mover, real_home};
use crate::work::{Answer, Pushing, Work};

const BURSTD_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// So that a call stays within what burstd takes.
const REPORTS_AT_ONCE: usize = 100;
const LONGEST_REASON: usize = 500;

/// The errands that burstd has not been told the end of.
#[derive(Default)]
struct Open {
    /// Each errand's lane, and its final status once it has ended.
    errands: Mutex<HashMap<u64, (Lane, Option<ErrandStatus>)>>,
    ended: Condvar,
    /// By errand, the home of a job that may start.
    homes: Mutex<HashMap<u64, Home>>,
}

impl Mover {
    pub fn run_errands(&'static self) {
        let open = Arc::new(Open::default());
        let reported = open.clone();
        std::thread::spawn(move || self.report(&reported));
        let mut failures = FailureLog::about("burstd");
        loop {
            // Made anew after each failure, since burstd may have a new address or certificate.
            let client = Client::from_config(&self.settings().config, BURSTD_TIMEOUT);
            let take = || match &client {
                Ok(client) => client.take(&self.host).map_err(|error| error.to_string()),
                Err(error) => Err(error.to_string()),
            };
            while let Some(batch) = failures.track(take()) {
                self.burstd_is_reachable.store(true, Ordering::Relaxed);
                for nudge in batch.nudges {
                    self.handle_nudge(nudge);
                }
                for (errand, queued_for) in batch.errands {
                    // One that is open is handed out again when burstd has restarted.
                    if !open.errands.lock().contains_key(&errand.id) {
                        self.begin(&open, errand, queued_for, batch.now);
                    }
                }
            }
            self.burstd_is_reachable.store(false, Ordering::Relaxed);
            std::thread::sleep(RETRY_AFTER);
        }
    }

    fn handle_nudge(&self, nudge: Nudge) {
        let now = Instant::now();
        match nudge {
            Nudge::Look(uid) => self.with_user(uid, |user| user.expect_job(now)),
            Nudge::Ending(uid) => {
                if let Some(user) = self.users.lock().get_mut(&uid) {
                    user.note_event(now);
                    self.changed.notify_all();
                }
            }
        }
    }

    fn begin(
        &'static self,
        open: &Arc<Open>,
        errand: Errand,
        queued_for: Duration,
        now_there: Timestamp,
    ) {
        let (id, uid, region) = (errand.id, errand.uid, errand.region);
        let asked = Instant::now();
        let paths = |folders: Vec<String>| folders.into_iter().map(OsString::from);
        let (mut working, mut for_job) = (BTreeSet::new(), None);
        let work = match errand.task {
            Task::Start {
                folders,
                eligible,
                extras,
            } => {
                let mut folders = paths(folders);
                working.extend(folders.next());
                let age = eligible.and_then(|then| now_there.duration_since(then).try_into().ok());
                for_job = age.and_then(|age| Some((errand.whole, asked.checked_sub(age)?)));
                if eligible.is_none() {
                    // It may have been moved here, and then its dependants have no tickets.
                    self.with_user(uid, |user| user.look_now(asked));
                }
                let needs = BTreeSet::from_iter(paths(extras.needs.clone()));
                (self.transfers.lock().freshness).note_needs(errand.whole, &needs, asked);
                let push = Pushing {
                    whole_home: true,
                    working: working.clone(),
                    others: folders.collect(),
                    starts: working
                        .iter()
                        .map(|it| (errand.job, it.clone(), extras.clone()))
                        .collect(),
                    needs: needs.clone(),
                };
                working.extend(needs);
                Work::Push(push)
            }
            Task::Refresh { folders } => Work::Push(Pushing {
                others: paths(folders).collect(),
                ..Pushing::default()
            }),
            Task::Logs { files } => Work::Logs(files),
            Task::Results(mut results) => {
                results.age += queued_for;
                Work::Results(results)
            }
        };
        let (open, lane) = (open.clone(), Lane::of(uid, region.clone(), &work));
        open.errands.lock().insert(id, (lane.clone(), None));
        let on_event = move |event: Event| {
            let Event::Ended(answer) = event else {
                return;
            };
            let mut project_dirs = Vec::new();
            let end = match answer.for_job(&working) {
                Answer::Done { folders, .. } => {
                    if folders.iter().any(|(_, folder)| folder.reaches_projects) {
                        project_dirs.clone_from(&self.settings().config.sync.project_dirs);
                    }
                    ErrandStatus::Done
                }
                Answer::Failed { why, will_retry } => ErrandStatus::Failed {
                    why: why.chars().take(LONGEST_REASON).collect(),
                    will_retry,
                },
            };
            if end == ErrandStatus::Done && !working.is_empty() {
                let now = Instant::now();
                self.transfers.lock().freshness.passed(errand.job, now);
                let home = real_home::of(uid, &project_dirs).map(|home| (id, home));
                open.homes.lock().extend(home);
            }
            open.errands.lock().insert(id, (lane.clone(), Some(end)));
            open.ended.notify_one();
        };
        let mut waiter = Waiter::new(work, on_event);
        waiter.for_job = for_job;
        self.transfer(uid, region, waiter);
    }

    /// A report that does not reach burstd is not repeated, as that only costs a transfer with nothing to copy.
    fn report(&self, open: &Open) {
        let (mut client, mut next_renewal) = (None, Instant::now());
        loop {
            let mut errands = open.errands.lock();
            let none_has_ended =
                |all: &mut HashMap<_, (_, Option<_>)>| all.values().all(|(_, end)| end.is_none());
            open.ended
                .wait_while_until(&mut errands, none_has_ended, next_renewal);
            let ended = errands.extract_if(|_, (_, end)| end.is_some());
            let mut reports: Vec<_> = ended
                .filter_map(|(id, (_, end))| Some((id, end?)))
                .collect();
            if next_renewal <= Instant::now() {
                next_renewal = Instant::now() + LEASE / 8;
                let progress_counts = &self.transfers.lock().progress_counts;
                let status =
                    |lane| ErrandStatus::Working(progress_counts.get(lane).copied().unwrap_or(0));
                reports.extend(errands.iter().map(|(id, (lane, _))| (*id, status(lane))));
            }
            drop(errands);
            for some in reports.chunks(REPORTS_AT_ONCE) {
                let ended = some.iter().filter(|(_, end)| end.is_final());
                let homes =
                    Vec::from_iter(ended.filter_map(|(id, _)| open.homes.lock().remove(id)));
                let connect = || Client::from_config(&self.settings().config, BURSTD_TIMEOUT).ok();
                client = client
                    .or_else(connect)
                    .filter(|client| client.report(some, &homes).is_ok());
            }
        }
    }
}
