//! Tells a job's attempts from those of an older job with the same id.
//!
//! Slurm uses an id again when its counter wraps or its state is lost. Its accounts mark neither
//! that nor, in most releases, a requeue.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::AttemptRecord;
use azburst_model::{Job, JobId};

/// How long after its end a job might still be requeued.
const LATEST_REQUEUE: SignedDuration = SignedDuration::from_hours(24);

/// The states of an attempt that Slurm follows with another by itself.
const GOES_ON: [&str; 4] = ["REQUEUED", "NODE_FAIL", "PREEMPTED", "RESIZING"];

/// `records` are those of one id, and `listed` is what slurmctld has under it, if that is known.
pub fn of_the_latest_job(mut records: Vec<AttemptRecord>, listed: &[Job]) -> Vec<AttemptRecord> {
    // Only a requeue changes the time of submission.
    let never_requeued = listed
        .iter()
        .filter(|job| !job.has_restarted && job.gate_note.is_none_or(|note| note.returns == 0));
    let known = never_requeued.filter_map(|job| job.submitted).min();
    let first = known.or_else(|| latest_submission(records.iter().collect()));
    records.retain(|record| record.submitted >= first);
    records
}

/// The same for the records of several ids.
pub(crate) fn of_the_latest_jobs(
    mut records: Vec<AttemptRecord>,
    ids: &[JobId],
) -> Vec<AttemptRecord> {
    let ids = BTreeSet::from_iter(ids);
    let asked_as = |record: &AttemptRecord| {
        BTreeSet::from([record.id, record.whole()])
            .into_iter()
            .filter(|id| ids.contains(id))
    };
    let mut by_id: BTreeMap<JobId, Vec<&AttemptRecord>> = BTreeMap::new();
    for record in &records {
        asked_as(record).for_each(|id| by_id.entry(id).or_default().push(record));
    }
    let firsts = by_id
        .into_iter()
        .map(|(id, records)| (id, latest_submission(records)));
    let firsts: BTreeMap<_, _> = firsts.collect();
    records.retain(|record| asked_as(record).all(|id| record.submitted >= firsts[&id]));
    records
}

/// When the latest job was first submitted. An attempt begins another job if it has another owner,
/// comes long after all before it had ended, or is unlike one that had finished.
fn latest_submission(mut records: Vec<&AttemptRecord>) -> Option<Timestamp> {
    records.sort_by_key(|record| record.submitted);
    let (mut first, mut owner, mut last_seen) = (None, None, None);
    let mut earlier: BTreeMap<JobId, &AttemptRecord> = BTreeMap::new();
    for record in records {
        let in_reach = last_seen.map(|seen| seen + LATEST_REQUEUE);
        let is_unlike = earlier
            .get(&record.id)
            .is_some_and(|before| cannot_follow(before, record));
        if owner != Some(record.uid) || record.submitted > in_reach || is_unlike {
            (first, owner, last_seen) = (record.submitted, Some(record.uid), None);
            earlier.clear();
        }
        last_seen = last_seen.max(record.ended).max(record.submitted);
        earlier.insert(record.id, record);
    }
    first
}

fn cannot_follow(before: &AttemptRecord, after: &AttemptRecord) -> bool {
    let has_finished = before.ended.is_some() && !GOES_ON.contains(&before.state.as_str());
    let differs = before.name != after.name || before.working_directory != after.working_directory;
    has_finished && differs && !before.is_sketchy() && !after.is_sketchy()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(count: i64) -> Option<Timestamp> {
        Timestamp::from_second(count * 60).ok()
    }

    /// It ends a minute after it is submitted.
    fn record(id: u32, job: &str, name: &str, state: &str, submitted: i64) -> AttemptRecord {
        AttemptRecord {
            id: JobId(id),
            job: job.into(),
            name: name.into(),
            state: state.into(),
            partitions: vec!["q".into()],
            submitted: minute(submitted),
            ended: minute(submitted + 1),
            ..AttemptRecord::default()
        }
    }

    #[test]
    fn a_requeue_stays_one_job_and_a_reused_id_makes_two() {
        let later = |name, at| record(7, "7", name, "COMPLETED", at);
        for (state, second, kept) in [
            ("REQUEUED", later("renamed", 1), 2),
            ("FAILED", later("a", 5), 2),
            ("FAILED", later("b", 5), 1),
            ("FAILED", later("a", 2000), 1),
            (
                "FAILED",
                AttemptRecord {
                    uid: 9,
                    ..later("a", 5)
                },
                1,
            ),
        ] {
            let records = vec![record(7, "7", "a", state, 0), second];
            assert_eq!(of_the_latest_job(records.clone(), &[]), records[2 - kept..]);
        }
    }

    #[test]
    fn a_job_that_was_never_requeued_has_no_earlier_attempt() {
        let old = vec![record(7, "7", "a", "COMPLETED", 0)];
        let mut job = Job {
            submitted: minute(5),
            ..Job::default()
        };
        assert_eq!(of_the_latest_job(old.clone(), &[job.clone()]), []);
        job.has_restarted = true;
        assert_eq!(of_the_latest_job(old.clone(), &[job]), old);
    }

    #[test]
    fn each_of_several_ids_has_its_own_latest_job() {
        let records = vec![
            record(8, "7_1", "old", "COMPLETED", 0),
            record(7, "7_2", "old", "COMPLETED", 0),
            record(20, "20", "other", "COMPLETED", 0),
            record(7, "7", "new", "COMPLETED", 9000),
        ];
        assert_eq!(
            of_the_latest_jobs(records.clone(), &[JobId(7), JobId(20)]),
            records[2..]
        );
    }
}
