//! What the site's Slurm allows a job, for a script builder on a host that cannot ask Slurm.

use std::collections::{BTreeMap, BTreeSet};

use azburst_policy::QueueName;
use serde::{Deserialize, Serialize};

/// Anybody may read it, so each part is `None` where Slurm hides it, and until Slurm has said.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SlurmRules {
    /// `MaxArraySize`, which every task's number is below.
    pub array_size: Option<u64>,
    /// `max_array_tasks`, if the site sets it.
    pub array_tasks: Option<u64>,
    /// The accounts that each queue admits for being below one of its own, in lower case.
    pub sub_accounts: Option<BTreeMap<QueueName, BTreeSet<String>>>,
    /// The site's own partitions, each with its time limit in minutes if it has one.
    pub partitions: Option<BTreeMap<String, Option<u64>>>,
}
