//! The worker's dealings with Slurm: finding the jobs with tickets, and letting them go.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use azburst_api::Client;
use azburst_policy::Ticket;
use azburst_slurm::{JobLabel, ListedJob, Listing, SlurmError};

use super::Context;
use super::board::Claim;
use super::parents::Dependency;

/// The first jobs of a long run start while the others are still being released.
const JOBS_AT_ONCE: usize = 50;

/// How often a release is tried that Slurm hears and does not carry out.
const MOST_TRIES: u32 = 5;

const BURSTD_PATIENCE: Duration = Duration::from_secs(5);

/// The user's jobs at one moment.
pub struct Sighting {
    mine: Vec<ListedJob>,
    /// The rows with each ticket, and the comment that each had before it.
    ticketed: BTreeMap<Ticket, Vec<(ListedJob, String)>>,
    /// The jobs that those depend on.
    parents: Vec<ListedJob>,
}

impl Sighting {
    pub fn take(context: &Context) -> Result<Self, SlurmError> {
        let mine = context.slurm.list(Listing::Mine)?;
        let mut ticketed = BTreeMap::<_, Vec<_>>::new();
        let mut named = BTreeSet::new();
        for job in &mine {
            if let Some((ticket, comment)) = Ticket::taken_from(&job.comment) {
                named.extend(Dependency::of(job).jobs());
                ticketed
                    .entry(ticket)
                    .or_default()
                    .push((job.clone(), comment));
            }
        }
        let parents = context.slurm.list(Listing::Jobs(&Vec::from_iter(named)))?;
        Ok(Self {
            mine,
            ticketed,
            parents,
        })
    }

    pub fn claims(&self, context: &Context) -> Vec<Claim> {
        let config = &context.config;
        let claims = self.ticketed.iter().map(|(ticket, rows)| {
            let waiting = || {
                rows.iter()
                    .map(|(job, _)| job)
                    .filter(|job| job.is_pending())
            };
            let queues = waiting().flat_map(|job| &job.partitions);
            let queues = queues.filter_map(|name| config.queues.get(name.as_str()));
            let folders = waiting().filter_map(|job| {
                context
                    .home
                    .folder_of_job(config, Path::new(&job.working_directory))
            });
            Claim {
                ticket: ticket.clone(),
                regions: queues.map(|queue| queue.region.clone()).collect(),
                folders: folders.map(Into::into).collect(),
                needs: BTreeSet::new(),
                awaits_parents: waiting()
                    .any(|job| Dependency::of(job).awaits(config, &self.parents, &self.mine)),
            }
        });
        claims.collect()
    }

    /// What the jobs with tickets wait for at the site, as terms of `--dependency`.
    pub fn awaited(&self, context: &Context) -> BTreeSet<String> {
        let jobs = self.ticketed.values().flatten().map(|(job, _)| job);
        jobs.filter(|job| job.is_pending())
            .flat_map(|job| Dependency::of(job).awaited(&context.config, &self.parents, &self.mine))
            .collect()
    }

    /// Asks burstd for one machine in each queue where a job will run as soon as the push ends.
    /// Returns false if there is no such job yet.
    pub fn prepare_machines(&self, context: &Context, is_next: impl Fn(&Ticket) -> bool) -> bool {
        let mut first_in_queue = BTreeMap::new();
        for (_, rows) in self.ticketed.iter().filter(|(ticket, _)| is_next(ticket)) {
            for (job, _) in rows {
                // With a list of partitions, Slurm may well choose another.
                if let [queue] = job.partitions.as_slice()
                    && context.config.queues.contains_key(queue.as_str())
                    && job.is_held_by_user()
                    && job.dependency.is_empty()
                    && job.begins.is_none_or(|time| time <= jiff::Timestamp::now())
                {
                    first_in_queue.entry(queue).or_insert(job.id);
                }
            }
        }
        for job in first_in_queue.values() {
            // Without it, the machine is made when the job is released.
            let _ = Client::from_config(&context.config, BURSTD_PATIENCE)
                .and_then(|burstd| burstd.prepare(*job));
        }
        !first_in_queue.is_empty()
    }
}

/// Removes tickets and lifts holds, and sees to it that the one is followed by the other.
pub struct Releaser {
    /// Jobs that have lost their tickets and may still be held, with the tries made.
    unconfirmed: BTreeMap<JobLabel, u32>,
    pub released: BTreeSet<JobLabel>,
}

impl Releaser {
    /// Takes over from any push that was killed between the two steps.
    pub fn new(context: &Context) -> Self {
        let jobs = context.log.take_releasing();
        let releaser = Self {
            unconfirmed: jobs
                .iter()
                .filter_map(|job| Some((job.parse().ok()?, 0)))
                .collect(),
            released: BTreeSet::new(),
        };
        if !releaser.is_settled() {
            releaser.note(context);
        }
        releaser
    }

    pub fn is_settled(&self) -> bool {
        self.unconfirmed.is_empty()
    }

    pub fn release(&mut self, context: &Context, sighting: &Sighting, ready: &BTreeSet<Ticket>) {
        let was_settled = self.is_settled();
        let held = sighting.mine.iter().filter(|job| job.is_held_by_user());
        let held: BTreeSet<JobLabel> = held.map(|job| job.label).collect();
        self.unconfirmed
            .retain(|job, tries| held.contains(job) && *tries < MOST_TRIES);
        let again: Vec<JobLabel> = self.unconfirmed.keys().copied().collect();
        self.lift_holds(context, &again);

        let mut by_comment = BTreeMap::<&str, Vec<&ListedJob>>::new();
        for (job, comment) in ready.iter().flat_map(|ticket| &sighting.ticketed[ticket]) {
            by_comment.entry(comment).or_default().push(job);
        }
        for (comment, jobs) in &by_comment {
            for some in jobs.chunks(JOBS_AT_ONCE) {
                let labels: Vec<JobLabel> = some.iter().map(|job| job.label).collect();
                // An administrator's hold stays, even if the owner could lift it.
                let to_lift = some
                    .iter()
                    .filter(|job| job.is_pending() && job.reason != "JobHeldAdmin");
                let to_lift: Vec<JobLabel> = to_lift.map(|job| job.label).collect();
                self.unconfirmed.extend(to_lift.iter().map(|job| (*job, 0)));
                self.note(context);
                // A ticket that stays is found by the next look.
                let _ = context.slurm.set_comments(&labels, comment);
                self.lift_holds(context, &to_lift);
            }
        }
        if !was_settled || !by_comment.is_empty() {
            self.note(context);
        }
    }

    fn lift_holds(&mut self, context: &Context, jobs: &[JobLabel]) {
        let lifted = jobs.is_empty() || context.slurm.release_jobs(jobs).is_ok();
        for job in jobs {
            if lifted {
                self.unconfirmed.remove(job);
                self.released.insert(*job);
            } else {
                *self.unconfirmed.entry(*job).or_default() += 1;
            }
        }
    }

    fn note(&self, context: &Context) {
        let jobs: Vec<String> = self.unconfirmed.keys().map(JobLabel::to_string).collect();
        // The note matters only if this process is killed in the next few milliseconds.
        let _ = context.log.note_releasing(&jobs);
    }
}
