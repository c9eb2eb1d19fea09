//! The mover's dealings with Slurm: finding the jobs with tickets, and letting them go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::pushes::process_runs;
use azburst_api::Client;
use azburst_model::{Job, JobCommand, JobLabel, JobSetting, Mark, Parents, Ticket, WaitMethod};
use azburst_policy::Config;
use azburst_slurm::{JobFilter, Slurm, SlurmError};
use jiff::Timestamp;

use super::snapshot::{JobSnapshot, labels};
use super::user::{Fetch, Machines};
use super::{FailureLog, Mover};

/// Between looks at all jobs, which find whatever nobody has announced.
const ROUND: Duration = Duration::from_secs(15);

/// Time for another login node's mover to deal with a ticket of its own.
const OTHER_HOST_DELAY: Duration = Duration::from_secs(2);

/// The first jobs of a long run start while the others are still being released.
const JOBS_AT_ONCE: usize = 50;

const BURSTD_TIMEOUT: Duration = Duration::from_secs(5);

impl Mover {
    pub fn watch_slurm(&'static self) {
        let mut failures = FailureLog::about("Slurm");
        let mut next_round = Instant::now();
        loop {
            let (mut users, now) = (self.users.lock(), Instant::now());
            users.retain(|_, user| !user.can_be_forgotten(now));
            let looks = users
                .iter()
                .filter_map(|(uid, user)| Some((user.next_look(now)?, *uid)));
            let (due, later): (Vec<_>, Vec<_>) = looks.partition(|(at, _)| *at <= now);
            let is_round = next_round <= now;
            if due.is_empty() && !is_round {
                let next = later.iter().fold(next_round, |next, (at, _)| next.min(*at));
                self.pause(&mut users, Some(next));
                continue;
            }
            let uids: Vec<u32> = match is_round {
                true => users.keys().copied().collect(),
                false => due.into_iter().map(|(_, uid)| uid).collect(),
            };
            drop(users);
            let listing = if is_round {
                JobFilter::All
            } else {
                JobFilter::Users(&uids)
            };
            let Some(jobs) = failures.track(self.slurm().jobs(listing)) else {
                // What was missed meanwhile is found by a look at all jobs.
                std::thread::sleep(Duration::from_secs(1));
                next_round = now;
                continue;
            };
            let took = now.elapsed();
            let settings = self.settings();
            self.tend_overflow(&settings.config, &jobs);
            let mut by_user = BTreeMap::from_iter(uids.iter().map(|uid| (*uid, Vec::new())));
            for job in jobs {
                by_user.entry(job.uid).or_default().push(job);
            }
            for (uid, jobs) in by_user {
                self.reconcile_user(&settings.config, uid, &jobs, now, uids.contains(&uid));
            }
            // However many events come, listing takes at most a third of the time.
            let rest = took.saturating_mul(2).saturating_sub(now.elapsed() - took);
            std::thread::sleep(rest.min(ROUND));
            if is_round {
                next_round = now + ROUND;
                self.transfers.lock().freshness.forget_old(now);
            }
        }
    }

    /// `asked` is from before Slurm was asked. Whatever fails here is found again by a later look.
    fn reconcile_user(
        &'static self,
        config: &Config,
        uid: u32,
        jobs: &[Job],
        asked: Instant,
        is_known: bool,
    ) {
        let snapshot = JobSnapshot::of(config, jobs);
        let slurm = Slurm::new(&config.slurm.bin_dir);
        for (job, note, minutes) in snapshot.overlong() {
            let comment = format!("{}{note}", job.admin_comment);
            let limit = JobSetting::TimeLimit(minutes);
            let _ = slurm.update(&[job.label], &[limit, JobSetting::AdminComment(&comment)]);
        }
        let unmarked = snapshot.unmarked(Timestamp::now());
        if !is_known && !snapshot.has_tickets() && unmarked.is_empty() {
            return;
        }
        let mut has_adopted = false;
        for (job, way, parents) in unmarked {
            has_adopted |= adopt(&slurm, job, way, parents).is_some();
        }
        let mut ready = self.observe(uid, &snapshot, asked);
        // Without burstd, a job that the gate sent back would be sent back again, and keep its machine up.
        let burstd_is_reachable = self.burstd_is_reachable.load(Ordering::Relaxed);
        ready.retain(|ticket| burstd_is_reachable || !snapshot.is_back_from_the_gate(ticket));
        let released = self.release(uid, &slurm, &snapshot, &ready);
        self.ask_for_machines(config, uid, &snapshot);
        self.with_user(uid, |user| {
            for (job, ticket) in released {
                user.tracker.forget(&ticket);
                user.released.extend((user.clients > 0).then_some(job));
            }
            user.looked = Some(asked);
            if has_adopted {
                user.look_now(Instant::now());
            }
        });
    }

    /// Starts the fetches that are due, and returns the tickets whose jobs may start.
    fn observe(
        &'static self,
        uid: u32,
        snapshot: &JobSnapshot,
        asked: Instant,
    ) -> BTreeSet<Ticket> {
        let here = Ticket::host_label(&self.host);
        let first_push_of = |ticket: &Ticket| match ticket.host() == here {
            true => asked,
            false => asked + OTHER_HOST_DELAY,
        };
        let sbatch_runs = |ticket: &Ticket| process_runs(ticket.pid());
        let mut fetchable: Vec<Mark> = snapshot.fetchable().collect();
        let needs_of = |ticket: &Ticket| {
            let freshness = &self.transfers.lock().freshness;
            let jobs = snapshot.jobs_of(ticket);
            BTreeSet::from_iter(jobs.flat_map(|job| freshness.needs_of(job.label.job())))
        };
        let mut needs = BTreeMap::from_iter(snapshot.tickets().map(|it| (it, needs_of(it))));
        let ready = self.with_user(uid, |user| {
            let has_results = |ticket: &Ticket| user.fetches.get(ticket) == Some(&Fetch::Done);
            let mut claims = snapshot.claims(has_results, Timestamp::now());
            for claim in &mut claims {
                claim.needs = needs.remove(&claim.ticket).unwrap_or_default();
            }
            let ready = user
                .tracker
                .observe(claims, asked, sbatch_runs, first_push_of);
            user.fetches.retain(|ticket, fetch| match fetch {
                Fetch::Failed(again) => asked < *again,
                Fetch::UnderWay | Fetch::Done => user.tracker.has(ticket),
            });
            fetchable.retain(|mark| !user.fetches.contains_key(&mark.ticket));
            for mark in &fetchable {
                user.fetches.insert(mark.ticket.clone(), Fetch::UnderWay);
            }
            ready
        });
        fetchable
            .into_iter()
            .for_each(|mark| self.fetch_parents(uid, mark));
        ready
    }

    fn release(
        &self,
        uid: u32,
        slurm: &Slurm,
        snapshot: &JobSnapshot,
        ready: &BTreeSet<Ticket>,
    ) -> Vec<(JobLabel, Ticket)> {
        let mut released = Vec::new();
        for (release, jobs) in snapshot.releases(ready, Timestamp::now()) {
            for some in jobs.chunks(JOBS_AT_ONCE) {
                let tickets = some
                    .iter()
                    .filter_map(|job| Some((job.label, Mark::in_comment(&job.comment)?.ticket)));
                let tickets: Vec<_> = tickets.collect();
                for (job, ticket) in &tickets {
                    for region in self.with_user(uid, |user| user.tracker.credited(ticket)) {
                        let freshness = &mut self.transfers.lock().freshness;
                        freshness.released(job.job(), region, Instant::now());
                    }
                }
                // The ticket goes last, so that no job waits without one.
                if release.lift_hold && slurm.command(&labels(some), JobCommand::Release).is_err() {
                    continue;
                }
                let mut settings = vec![JobSetting::Comment(release.comment)];
                settings.extend(release.start_in.map(JobSetting::StartIn));
                if slurm.update(&labels(some), &settings).is_ok() {
                    released.extend(tickets);
                }
            }
        }
        released
    }

    fn ask_for_machines(&self, config: &Config, uid: u32, snapshot: &JobSnapshot) {
        let jobs = self.with_user(uid, |user| {
            let mut jobs = Vec::new();
            let pushes = user.pushes.iter_mut();
            for (region, machines) in pushes.filter(|(_, m)| **m == Machines::Wanted) {
                let is_next = |ticket: &Ticket| user.tracker.is_last_push_for(ticket, region);
                let next = snapshot.next_to_run(is_next, Timestamp::now());
                if !next.is_empty() {
                    *machines = Machines::AskedFor;
                }
                jobs.extend(next);
            }
            jobs
        });
        for job in jobs {
            // Without it, the machine is made when the job is released.
            let _ =
                Client::from_config(config, BURSTD_TIMEOUT).and_then(|burstd| burstd.prepare(job));
        }
    }
}

fn adopt(slurm: &Slurm, job: &Job, way: WaitMethod, parents: Parents) -> Option<()> {
    // The job's id keeps apart the tickets of one millisecond.
    let ticket = Ticket::new(&azburst_policy::host_name(), job.id.0, Timestamp::now());
    let mark = Mark {
        ticket,
        way,
        parents,
    };
    let comment = mark.added_to(&job.comment)?;
    let (jobs, comment) = ([job.label], JobSetting::Comment(&comment));
    let done: Result<(), SlurmError> = match way {
        WaitMethod::Deferred { .. } => slurm.update(&jobs, &[comment, JobSetting::StartFarOff]),
        WaitMethod::Held => slurm
            .update(&jobs, &[comment])
            .and_then(|()| slurm.command(&[job.label], JobCommand::HoldForOwner)),
    };
    done.ok()
}
