//! Reads the rules of the site's Slurm that the script builder judges by.

use std::collections::{BTreeMap, BTreeSet};

use azburst_api::rules::SlurmRules;
use azburst_policy::{Config, Period, Queue, SlurmRelease};
use azburst_slurm::{Settings, Slurm, SlurmError};

use crate::privacy::Privacy;

/// From this release a partition admits the accounts below those in its `AllowAccounts`.
const ADMITS_SUB_ACCOUNTS: SlurmRelease = SlurmRelease::new(23, 2);

pub fn read(config: &Config, privacy: &Privacy) -> Result<SlurmRules, SlurmError> {
    let slurm = Slurm::new(&config.slurm.bin_dir);
    let cluster = slurm.cluster_settings()?;
    let parents = match privacy {
        _ if slurm.release()? < ADMITS_SUB_ACCOUNTS => Some(BTreeMap::new()),
        Privacy::Open => Some(slurm.parent_accounts(config.cluster.as_str())?),
        Privacy::Private { .. } => None,
    };
    let mut partitions = slurm.partition_settings()?;
    partitions.retain(|name, _| !config.queues.contains_key(name.as_str()));
    let is_any_hidden = cluster.lists("PrivateData", "partitions")
        || partitions.values().any(|it| it.lists("Hidden", "YES"));
    let minutes = |it: Settings| it.text("MaxTime").parse().ok().map(Period::minutes);
    let partitions = partitions.into_iter().map(|(name, it)| (name, minutes(it)));
    let scheduler = Settings::of_line(&cluster.text("SchedulerParameters").replace(',', " "));
    Ok(SlurmRules {
        array_size: cluster.number("MaxArraySize"),
        array_tasks: scheduler.number("max_array_tasks"),
        sub_accounts: parents.map(|parents| {
            let queues = config.queues.iter();
            let each = queues.map(|(name, queue)| (name.clone(), below(queue, &parents)));
            each.collect()
        }),
        partitions: (!is_any_hidden).then(|| partitions.collect()),
    })
}

fn below(queue: &Queue, parents: &BTreeMap<String, String>) -> BTreeSet<String> {
    let is_listed = |name: &String| queue.accounts.iter().any(|a| a.eq_ignore_ascii_case(name));
    let is_below = |account: &&String| {
        let above = std::iter::successors(parents.get(*account), |it| parents.get(*it));
        above.take(parents.len()).any(is_listed)
    };
    parents.keys().filter(is_below).cloned().collect()
}
