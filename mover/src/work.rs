//! What the service asks of a transfer, and what it hears back.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::pushes::{Doing, Folder};
use azburst_api::errand::{Extras, Results};
use azburst_copier::Amount;
use azburst_model::{JobId, Parents};
use azburst_policy::RegionName;
use serde::{Deserialize, Serialize};

/// The works of one batch are all of one kind.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    /// The text of `azburst.yaml`, which may have gone from the disk.
    pub config: String,
    pub region: RegionName,
    /// The user has pushed by hand, even if a full home could not note it.
    pub by_hand: bool,
    /// The jobs that this mover has let through the gate in the last seconds.
    pub just_passed: BTreeSet<JobId>,
    pub works: Vec<Work>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Work {
    Push(Pushing),
    Logs(Vec<String>),
    Results(Results),
    /// The results of these jobs, from whichever region each ran in.
    Parents(Parents),
}

/// Folders are absolute, as Slurm has them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pushing {
    pub whole_home: bool,
    /// Jobs are about to start in these.
    pub working: BTreeSet<OsString>,
    pub others: BTreeSet<OsString>,
    /// What those jobs cannot start without.
    pub needs: BTreeSet<OsString>,
    /// The jobs at the gate, each with its working directory.
    pub starts: Vec<(JobId, OsString, Extras)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Update {
    Progress(Doing),
    /// One for each work.
    Answers(Vec<Answer>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Done {
        copied: Amount,
        /// Of a push, how each working directory and each need in a project stands.
        folders: Vec<(OsString, Folder)>,
        not_copied: usize,
    },
    Failed {
        why: String,
        will_retry: bool,
    },
}

impl Answer {
    pub fn done() -> Self {
        Self::Done {
            copied: Amount::default(),
            folders: Vec::new(),
            not_copied: 0,
        }
    }

    /// What a push means for the job with these working directories and needs.
    pub fn for_job(&self, own: &BTreeSet<OsString>) -> Self {
        let mut answer = self.clone();
        if let Self::Done { folders, .. } = &mut answer {
            folders.retain(|(path, _)| own.iter().any(|own| Path::new(own) == Path::new(path)));
            if let Some(why) = folders.iter().find_map(|(_, folder)| folder.unfit.clone()) {
                let will_retry = false;
                return Self::Failed { why, will_retry };
            }
        }
        answer
    }
}
