//! What burstd reads from Slurm in each round.

use azburst_model::{Job, JobState, Node};
use azburst_policy::{NodeName, SlurmRelease};
use foldhash::HashMap;

/// One successful reading of Slurm.
#[derive(Clone, Debug)]
pub struct SlurmView {
    pub release: SlurmRelease,
    /// The whole cluster's.
    pub nodes: HashMap<NodeName, Node>,
    /// Those that name one of our queues.
    pub jobs: Vec<Job>,
}

impl SlurmView {
    /// The jobs that hold each node.
    pub fn jobs_by_node(&self) -> HashMap<&NodeName, Vec<&Job>> {
        let mut jobs: HashMap<_, Vec<_>> = HashMap::default();
        for job in self
            .jobs
            .iter()
            .filter(|job| job.state != JobState::Pending)
        {
            for node in &job.nodes {
                jobs.entry(node).or_default().push(job);
            }
        }
        jobs
    }
}
