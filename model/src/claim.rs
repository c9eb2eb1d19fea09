//! What a job that has its machines asks of the ledger.

use azburst_policy::Config;
use azburst_policy::credit::Ask;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Job, JobId};

/// One attempt, with all that its reservation needs. The gate sends it to burstd.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CreditClaim {
    pub job: JobId,
    pub submitted: Timestamp,
    pub started: Option<Timestamp>,
    pub account: String,
    pub user: String,
    pub partition: String,
    /// A hostlist, and the first node in it.
    pub nodes: String,
    pub first_node: String,
    pub cores: u32,
    pub minutes: Option<u64>,
    /// A step of a batch job asks, and not its script.
    pub is_for_step: bool,
}

impl CreditClaim {
    /// `None` while the job has no nodes.
    pub fn of(job: &Job) -> Option<Self> {
        Some(Self {
            job: job.id,
            submitted: job.submitted?,
            started: job.started,
            account: job.account.clone(),
            user: job.user.clone(),
            partition: job.partitions.first()?.clone(),
            nodes: job.node_list.clone(),
            first_node: job.nodes.first()?.to_string(),
            cores: job.cores,
            minutes: job.own_minutes(),
            is_for_step: false,
        })
    }

    /// The job's own, and then those of its other components among `jobs`.
    pub fn of_whole(job: &Job, jobs: &[Job]) -> Vec<Self> {
        let is_sibling = |other: &&Job| other.leader() == job.leader() && other.id != job.id;
        let siblings = job
            .leader()
            .into_iter()
            .flat_map(|_| jobs.iter().filter(is_sibling));
        [job]
            .into_iter()
            .chain(siblings)
            .filter_map(Self::of)
            .collect()
    }

    /// `None` at the site. A partition of the site's own can have a queue's nodes too.
    pub fn ask(&self, config: &Config) -> Option<Ask> {
        let named = config.queues.get_key_value(self.partition.as_str());
        let (name, queue) = named.or_else(|| config.queue_of(&self.first_node))?;
        Some(Ask {
            account: self.account.clone(),
            queue: name.clone(),
            cores: self.cores,
            minutes: self.minutes.unwrap_or(queue.max_time.minutes()),
            weight: queue.weight.get(),
        })
    }
}
