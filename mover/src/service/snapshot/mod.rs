//! What one user's jobs, as Slurm lists them, need of the mover. It does no I/O and has no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use azburst_model::{
    Dependency, GateNote, Job, JobId, JobLabel, JobState, Mark, Parents, Ran, Ticket, WaitMethod,
};
use azburst_policy::Config;
use jiff::{SignedDuration, Timestamp};

use super::Claim;

/// A start time further off than this was set by azburst. A nearer one was set by the job's owner.
const OURS_BEYOND: SignedDuration = SignedDuration::from_hours(5 * 365 * 24);

pub struct JobSnapshot<'a> {
    config: &'a Config,
    /// Each job that has not ended, by its own id and by its array's.
    alive: BTreeMap<JobId, Vec<&'a Job>>,
    jobs: &'a [Job],
    marked: BTreeMap<Ticket, Vec<Marked<'a>>>,
}

struct Marked<'a> {
    job: &'a Job,
    mark: Mark,
    /// As it was before the mark.
    comment: String,
}

impl Marked<'_> {
    /// Whether it waits for nothing but its files.
    fn may_start_at_once(&self, now: Timestamp) -> bool {
        let job = self.job;
        job.dependency.is_empty()
            && match self.mark.way {
                WaitMethod::Deferred { begin } => {
                    job.is_pending() && !job.is_held() && begin <= Some(now)
                }
                WaitMethod::Held => job.is_held_by_user() && job.eligible <= Some(now),
            }
    }
}

/// What is done to a job whose files are there. Jobs that are treated alike share one `scontrol`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release<'a> {
    pub comment: &'a str,
    pub start_in: Option<u64>,
    pub lift_hold: bool,
}

impl<'a> JobSnapshot<'a> {
    pub fn of(config: &'a Config, jobs: &'a [Job]) -> Self {
        let (mut alive, mut marked) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for job in jobs {
            for id in BTreeSet::from([job.id, job.label.job()]) {
                alive.entry(id).or_default().push(job);
            }
            if let Some((mark, comment)) = Mark::taken_from(&job.comment) {
                let rows = marked.entry(mark.ticket.clone()).or_default();
                rows.push(Marked { job, mark, comment });
            }
        }
        Self {
            config,
            alive,
            jobs,
            marked,
        }
    }

    pub fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.marked.keys()
    }

    pub fn has_tickets(&self) -> bool {
        !self.marked.is_empty()
    }

    pub fn is_back_from_the_gate(&self, ticket: &Ticket) -> bool {
        let in_azure = self
            .jobs_of(ticket)
            .filter(|job| job.homes(self.config).next().is_some());
        in_azure
            .filter_map(|job| job.gate_note)
            .any(|note| note.ran == Ran::Not)
    }

    pub fn jobs_of(&self, ticket: &Ticket) -> impl Iterator<Item = &'a Job> {
        self.marked[ticket].iter().map(|row| row.job)
    }

    pub fn claims(&self, has_results: impl Fn(&Ticket) -> bool, now: Timestamp) -> Vec<Claim> {
        let claims = self.marked.iter().map(|(ticket, rows)| {
            let waiting = || rows.iter().filter(|row| row.job.is_pending());
            let homes = |job: &'a Job| job.homes(self.config);
            let in_azure = waiting().filter(|row| homes(row.job).next().is_some());
            Claim {
                ticket: ticket.clone(),
                regions: waiting().flat_map(|row| homes(row.job)).cloned().collect(),
                folders: in_azure
                    .map(|row| row.job.working_directory.clone().into())
                    .collect(),
                needs: BTreeSet::new(),
                may_start_at_once: waiting().all(|row| row.may_start_at_once(now)),
                awaits_parents: !has_results(ticket)
                    && waiting().any(|row| row.mark.parents != Parents::None),
            }
        });
        claims.collect()
    }

    /// The marks whose parents' results can be fetched now, each with all its components' parents.
    pub fn fetchable(&self) -> impl Iterator<Item = Mark> {
        self.marked.values().filter_map(|rows| {
            let may_go = |row: &Marked| match &row.mark.parents {
                // With `?`, or a task for a parent, Slurm needs less than all of them.
                Parents::After(runs) => {
                    let first_alive = |start: &u32| self.alive.range(JobId(*start)..).next();
                    let has_alive = |run: &RangeInclusive<u32>| {
                        first_alive(run.start()).is_some_and(|(id, _)| run.contains(&id.0))
                    };
                    row.job.dependency.is_empty() || !runs.iter().any(has_alive)
                }
                Parents::None | Parents::From(_) => true,
            };
            let waiting = || rows.iter().filter(|row| row.job.is_pending());
            let mut mark = waiting()
                .find(|row| row.mark.parents != Parents::None)?
                .mark
                .clone();
            if let Parents::After(runs) = &mut mark.parents {
                *runs = waiting().flat_map(|row| row.mark.parents.runs()).collect();
            }
            waiting().all(may_go).then_some(mark)
        })
    }

    /// The jobs that need a mark, and how each is to wait: the dependants of Azure jobs that `sbatch`
    /// could not know for such, and the jobs whose owners have replaced a marked comment.
    pub fn unmarked(&self, now: Timestamp) -> Vec<(&'a Job, WaitMethod, Parents)> {
        let waiting = self.jobs.iter().filter(|job| job.is_pending());
        let found = waiting
            .filter(|job| Mark::in_comment(&job.comment).is_none())
            .filter_map(|job| {
                let dependency = Dependency::parse(&job.dependency);
                let named = dependency
                    .ends_of
                    .iter()
                    .filter_map(|id| self.alive.get(id));
                let all = if dependency.singleton { self.jobs } else { &[] };
                let earlier = all
                    .iter()
                    .filter(|other| other.label.job() < job.label.job());
                let candidates = named.flatten().copied().chain(earlier);
                let own = (&*job.name, &*job.partitions);
                let parents = dependency.parents_elsewhere(self.config, own, candidates);
                let way = match job.has_deadline {
                    // Its release would lift its owner's hold. It is found again when they lift it.
                    true if job.is_held() => return None,
                    true => WaitMethod::Held,
                    false => WaitMethod::Deferred {
                        begin: job
                            .eligible
                            .filter(|begin| *begin > now && !is_put_off(job)),
                    },
                };
                let in_azure = job.homes(self.config).next().is_some();
                match parents.is_empty() {
                    true => (in_azure && is_put_off(job)).then_some((job, way, Parents::None)),
                    false => Some((job, way, Parents::after(parents))),
                }
            });
        found.collect()
    }

    /// The jobs that were requeued with a time limit that the gate had raised, and their own limits.
    pub fn overlong(&self) -> impl Iterator<Item = (&'a Job, GateNote, u64)> {
        let waiting = self.jobs.iter().filter(|job| job.is_pending());
        waiting.filter_map(|job| {
            let mut note = job.gate_note?;
            let minutes = note.limit.take()?;
            Some((job, note, minutes))
        })
    }

    pub fn releases(
        &self,
        ready: &BTreeSet<Ticket>,
        now: Timestamp,
    ) -> BTreeMap<Release<'_>, Vec<&'a Job>> {
        let mut releases = BTreeMap::<_, Vec<_>>::new();
        // One that is completing is on its way back from the gate.
        let rows = ready.iter().flat_map(|ticket| &self.marked[ticket]);
        for Marked { job, mark, comment } in
            rows.filter(|row| row.job.state != JobState::Completing)
        {
            let is_ours = job.is_pending()
                && job
                    .eligible
                    .is_none_or(|time| time.duration_since(now) > OURS_BEYOND);
            let start_in = match mark.way {
                WaitMethod::Deferred { begin } if is_ours => {
                    let left = begin.map_or(0, |begin| begin.as_second() - now.as_second());
                    Some(left.try_into().unwrap_or(0))
                }
                _ => None,
            };
            // An administrator's hold stays.
            let lift_hold = mark.way == WaitMethod::Held && job.is_held_by_user();
            let release = Release {
                comment,
                start_in,
                lift_hold,
            };
            releases.entry(release).or_default().push(*job);
        }
        releases
    }

    /// One job in each queue that will run as soon as the push ends.
    pub fn next_to_run(&self, is_next: impl Fn(&Ticket) -> bool, now: Timestamp) -> Vec<JobId> {
        let mut first_in_queue = BTreeMap::new();
        let rows = self.marked.iter().filter(|(ticket, _)| is_next(ticket));
        for row in rows.flat_map(|(_, rows)| rows) {
            let job = row.job;
            // With a list of partitions, Slurm may well choose another.
            if let [queue] = job.partitions.as_slice()
                && self.config.home_of(queue).is_some()
                && row.may_start_at_once(now)
            {
                first_in_queue.entry(queue).or_insert(job.id);
            }
        }
        first_in_queue.into_values().collect()
    }
}

/// Whether its start time is `WaitMethod::FAR_OFF` from about its submission.
fn is_put_off(job: &Job) -> bool {
    let times = job.eligible.zip(job.submitted);
    let delay = times.map(|(begins, submitted)| begins.duration_since(submitted));
    delay.is_some_and(|delay| (delay.as_hours() - 520 * 7 * 24).abs() <= 2)
}

pub fn labels(jobs: &[&Job]) -> Vec<JobLabel> {
    jobs.iter().map(|job| job.label).collect()
}

#[cfg(test)]
mod tests;
