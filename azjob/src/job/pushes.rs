//! Finds the push that a job's files came from.

use std::path::Path;

use azburst_mover::pushes::{Outcome, PushLog};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

/// Slurm's times are whole seconds, rounded down.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// How long before Slurm records a job its push may have ended: `sbatch` retries a busy controller.
const SUBMISSION: SignedDuration = SignedDuration::from_secs(120);

#[derive(Debug, PartialEq, Serialize)]
pub struct Push {
    pub ended: Timestamp,
    /// Files under the working directory that the job sees otherwise than the site has them.
    pub differences: Vec<String>,
    /// How many more of those there are.
    pub more_differences: usize,
}

/// The last push for the job's folder before the job started.
///
/// It is found by time, because a push that ends within `sbatch`'s wait never learns the job's id.
pub fn seen_by_job(
    log: &PushLog,
    folder: &Path,
    submitted: Option<Timestamp>,
    started: Option<Timestamp>,
) -> Option<Push> {
    let earliest = submitted? - SUBMISSION;
    log.records()
        .skip_while(|record| started.is_some_and(|started| record.ended > started + ROUNDING))
        .take_while(|record| record.ended >= earliest)
        .find_map(|record| {
            let Outcome::Pushed(folders) = record.outcome else {
                return None;
            };
            let found = folders
                .into_iter()
                .find(|f| f.path == folder.to_string_lossy())?;
            Some(Push {
                ended: record.ended,
                differences: found.differences,
                more_differences: found.more,
            })
        })
}
