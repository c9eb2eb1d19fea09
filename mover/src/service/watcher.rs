//! The mover's dealings with Slurm: finding the jobs with tickets, and letting them go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::pushes::process_runs;
use azburst_api::Client;
use azburst_model::{Job, JobCommand, JobLabel, JobSetting, Mark, Parents, Ticket, Way};
use azburst_policy::Config;
use azburst_slurm::{JobFilter, Slurm, SlurmError};
use jiff::Timestamp;

use super::sighting::{Sighting, labels};
use super::user::{Fetch, Machines};
use super::{Complaint, Mover};

/// Between looks at all jobs, which find whatever nobody has announced.
const ROUND: Duration = Duration::from_secs(15);

/// Time for another login node's mover to deal with a ticket of its own.
const COURTESY: Duration = Duration::from_secs(2);

/// The first jobs of a long run start while the others are still being released.
const JOBS_AT_ONCE: usize = 50;

const BURSTD_PATIENCE: Duration = Duration::from_secs(5);

impl Mover {
    pub fn watch_slurm(&'static self) {
        let mut complaint = Complaint::about("Slurm");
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
                let next = later
                    .into_iter()
                    .map(|(at, _)| at)
                    .chain([next_round])
                    .min();
                self.pause(&mut users, next);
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
            let Some(jobs) = complaint.track(self.slurm().jobs(listing)) else {
                // What was missed meanwhile is found by a look at all jobs.
                std::thread::sleep(Duration::from_secs(1));
                next_round = now;
                continue;
            };
            let took = now.elapsed();
            let mut by_user = BTreeMap::from_iter(uids.iter().map(|uid| (*uid, Vec::new())));
            for job in jobs {
                by_user.entry(job.uid).or_default().push(job);
            }
            let settings = self.settings();
            for (uid, jobs) in by_user {
                self.tend(&settings.config, uid, &jobs, now, uids.contains(&uid));
            }
            // However many events come, listing takes at most a third of the time.
            std::thread::sleep(
                took.saturating_mul(2)
                    .saturating_sub(now.elapsed() - took)
                    .min(ROUND),
            );
            if is_round {
                next_round = now + ROUND;
                self.transfers.lock().freshness.forget_old(now);
            }
        }
    }

    /// `asked` is from before Slurm was asked. Whatever fails here is found again by a later look.
    fn tend(
        &'static self,
        config: &Config,
        uid: u32,
        jobs: &[Job],
        asked: Instant,
        is_known: bool,
    ) {
        let (sighting, slurm) = (
            Sighting::of(config, jobs),
            Slurm::new(&config.slurm.bin_dir),
        );
        for (job, note, minutes) in sighting.overlong() {
            let comment = format!("{}{note}", job.admin_comment);
            let _ = slurm.update(
                &[job.label],
                &[
                    JobSetting::TimeLimit(minutes),
                    JobSetting::AdminComment(&comment),
                ],
            );
        }
        let unmarked = sighting.unmarked(Timestamp::now());
        if !is_known && !sighting.has_tickets() && unmarked.is_empty() {
            return;
        }
        let mut has_adopted = false;
        for (job, way, parents) in unmarked {
            has_adopted |= adopt(&slurm, job, way, parents).is_some();
        }
        let mut ready = self.observe(uid, &sighting, asked);
        // It would only come back again, and keep its machine up.
        let hears_burstd = self.hears_burstd.load(Ordering::Relaxed);
        ready.retain(|ticket| hears_burstd || !sighting.is_back_from_the_gate(ticket));
        let released = self.release(uid, &slurm, &sighting, &ready);
        self.ask_for_machines(config, uid, &sighting);
        self.with_user(uid, |user| {
            for (job, ticket) in released {
                user.board.forget(&ticket);
                user.released.extend((user.callers > 0).then_some(job));
            }
            user.looked = Some(asked);
            if has_adopted {
                user.look_now(Instant::now());
            }
        });
    }

    /// Starts the fetches that are due, and returns the tickets whose jobs may start.
    fn observe(&'static self, uid: u32, sighting: &Sighting, asked: Instant) -> BTreeSet<Ticket> {
        let here = Ticket::host_label(&self.host);
        let first_push_of = |ticket: &Ticket| match ticket.host() == here {
            true => asked,
            false => asked + COURTESY,
        };
        let sbatch_runs = |ticket: &Ticket| process_runs(ticket.pid());
        let mut fetchable: Vec<Mark> = sighting.fetchable().collect();
        let ready = self.with_user(uid, |user| {
            let claims = sighting.claims(
                |ticket| user.fetches.get(ticket) == Some(&Fetch::Done),
                Timestamp::now(),
            );
            let ready = user
                .board
                .observe(claims, asked, sbatch_runs, first_push_of);
            user.fetches.retain(|ticket, fetch| match fetch {
                Fetch::Failed(again) => asked < *again,
                Fetch::UnderWay | Fetch::Done => user.board.has(ticket),
            });
            fetchable.retain(|mark| !user.fetches.contains_key(&mark.ticket));
            user.fetches.extend(
                fetchable
                    .iter()
                    .map(|mark| (mark.ticket.clone(), Fetch::UnderWay)),
            );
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
        sighting: &Sighting,
        ready: &BTreeSet<Ticket>,
    ) -> Vec<(JobLabel, Ticket)> {
        let mut released = Vec::new();
        for (release, jobs) in sighting.releases(ready, Timestamp::now()) {
            for some in jobs.chunks(JOBS_AT_ONCE) {
                let tickets = some
                    .iter()
                    .filter_map(|job| Some((job.label, Mark::in_comment(&job.comment)?.ticket)));
                let tickets: Vec<_> = tickets.collect();
                for (job, ticket) in &tickets {
                    for region in self.with_user(uid, |user| user.board.credited(ticket)) {
                        self.transfers
                            .lock()
                            .freshness
                            .released(job.job(), region, Instant::now());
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

    fn ask_for_machines(&self, config: &Config, uid: u32, sighting: &Sighting) {
        let jobs = self.with_user(uid, |user| {
            let mut jobs = Vec::new();
            for (region, machines) in user
                .pushes
                .iter_mut()
                .filter(|(_, m)| **m == Machines::Wanted)
            {
                let is_next = |ticket: &Ticket| user.board.is_last_push_for(ticket, region);
                let next = sighting.next_to_run(is_next, Timestamp::now());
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
                Client::from_config(config, BURSTD_PATIENCE).and_then(|burstd| burstd.prepare(job));
        }
    }
}

fn adopt(slurm: &Slurm, job: &Job, way: Way, parents: Parents) -> Option<()> {
    // The job's id keeps apart the tickets of one millisecond.
    let ticket = Ticket::new(&crate::host_name(), job.id.0, Timestamp::now());
    let comment = Mark {
        ticket,
        way,
        parents,
    }
    .added_to(&job.comment)?;
    let (jobs, comment) = ([job.label], JobSetting::Comment(&comment));
    let done: Result<(), SlurmError> = match way {
        Way::Deferred { .. } => slurm.update(&jobs, &[comment, JobSetting::StartFarOff]),
        Way::Held => slurm
            .update(&jobs, &[comment])
            .and_then(|()| slurm.command(&[job.label], JobCommand::HoldForOwner)),
    };
    done.ok()
}
