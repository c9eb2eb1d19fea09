//! Finds out from Slurm where jobs that others wait for have left their results.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::pushes::{Outcome, Record};
use azburst_api::errand::Results;
use azburst_copier::Error;
use azburst_model::{Job, JobId, JobLabel, Parents};
use azburst_policy::RegionName;
use azburst_policy::passwd::own_uid;
use azburst_slurm::{AttemptFilter, JobFilter, SlurmError};
use jiff::{SignedDuration, Timestamp};

use crate::Context;
use crate::work::{Answer, Work};

/// Slurm gives whole seconds.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// One of the user's own jobs, or a task of it, that has been given a machine.
struct Parent {
    job: JobId,
    /// That of the task itself.
    id: JobId,
    has_ended: bool,
    region: RegionName,
    folder: String,
    logs: Vec<String>,
    /// It wrote nothing before this.
    since: Timestamp,
}

pub struct ParentFinder<'a> {
    context: &'a Context,
    found: Result<Vec<Parent>, SlurmError>,
}

impl<'a> ParentFinder<'a> {
    pub fn new(context: &'a Context, works: &[Work]) -> Self {
        let named = works.iter().filter_map(|work| match work {
            Work::Parents(parents) => Some(parents.ids()),
            _ => None,
        });
        let found = find(context, named.flatten().map(JobId).collect());
        Self { context, found }
    }

    pub fn results(&self, parents: &Parents) -> Result<Vec<(RegionName, Results)>, Error> {
        let so_far = matches!(parents, Parents::From(_));
        let found = self.found.as_ref().map_err(unknown)?.iter();
        let wanted =
            found.filter(|parent| parents.contains(parent.job.0) && (so_far || parent.has_ended));
        let results = wanted.map(|parent| {
            let results = Results {
                folders: vec![parent.folder.clone()],
                logs: parent.logs.clone(),
                age: age_of(parent.since),
                since: parent.since,
                restarted: None,
                removals: false,
                keep_replaced: true,
                view_of: Some(parent.id),
                umask: None,
            };
            (parent.region.clone(), results)
        });
        Ok(results.collect())
    }

    /// For `azjob`, which has no other way to learn why a dependant waits.
    pub fn note(&self, region: &RegionName, answer: &Answer) {
        if let Answer::Failed { why, will_retry } = answer {
            let now = Timestamp::now();
            // In a home that is full, `azjob` says less.
            let _ = self.context.log.add(&Record {
                began: now,
                ended: now,
                region: region.clone(),
                files: 0,
                bytes: 0,
                outcome: Outcome::NotFetched(why.clone()),
                will_retry: *will_retry,
            });
        }
    }
}

fn find(context: &Context, mut ids: BTreeSet<JobId>) -> Result<Vec<Parent>, SlurmError> {
    let (config, uid) = (&context.config, own_uid());
    let region = |partitions: &[String]| config.home_of(partitions.first()?).cloned();
    let labels: Vec<_> = ids.iter().copied().map(JobLabel::Whole).collect();
    let listed = context.slurm.jobs(JobFilter::Jobs(&labels))?;
    let own = listed
        .iter()
        .filter(|job| job.uid == uid && !job.gate_note.is_some_and(|note| note.stays));
    let parents = own.filter_map(|job| {
        let logs = job.logs(job.first_node()).into_iter();
        Some(Parent {
            job: if ids.contains(&job.id) {
                job.id
            } else {
                job.label.job()
            },
            id: job.id,
            has_ended: job.has_ended(),
            region: region(&job.partitions)?,
            folder: job.working_directory.clone(),
            logs: logs.map(|log| log.to_string_lossy().into_owned()).collect(),
            // One that was cancelled while it waited has no node, and no results.
            since: job.started.filter(|_| !job.nodes.is_empty())?,
        })
    });
    let mut parents: Vec<Parent> = parents.collect();

    // slurmctld forgets a job within minutes, and knows only its last attempt.
    let asked = Vec::from_iter(ids.iter().copied());
    let is_all_there = |job: &&Job| job.tasks.is_none() && !job.has_restarted;
    for job in listed.iter().filter(is_all_there) {
        ids.remove(&job.id);
        ids.remove(&job.label.job());
    }
    let attempts = match context.slurm.attempts(AttemptFilter::Ids(&asked)) {
        Err(_) if ids.is_empty() => Vec::new(),
        attempts => attempts?,
    };
    let own = attempts
        .into_iter()
        .filter(|attempt| attempt.uid == uid && !attempt.results_stay);
    parents.extend(own.filter_map(|attempt| {
        let attempt = attempt.filled_in(config);
        attempt.ended.and(attempt.seconds_run)?;
        Some(Parent {
            job: if asked.contains(&attempt.id) {
                attempt.id
            } else {
                attempt.whole()
            },
            id: attempt.id,
            has_ended: true,
            region: region(&attempt.partitions)?,
            since: attempt.started?,
            folder: attempt.working_directory,
            logs: Vec::new(),
        })
    }));
    Ok(parents)
}

/// When a job that was requeued first began.
pub fn first_start(context: &Context, job: JobId) -> Result<Option<Timestamp>, Error> {
    let attempts = context.slurm.attempts(AttemptFilter::Ids(&[job]));
    let attempts = attempts.map_err(|error| unknown(&error))?.into_iter();
    let ran = attempts.filter(|attempt| attempt.id == job && attempt.seconds_run.is_some());
    Ok(ran.filter_map(|attempt| attempt.started).min())
}

pub fn age_of(time: Timestamp) -> Duration {
    (Timestamp::now().duration_since(time) + ROUNDING)
        .try_into()
        .unwrap_or_default()
}

fn unknown(error: &SlurmError) -> Error {
    Error::Unreachable(format!("Slurm does not say what belongs to them: {error}"))
}
