//! The planner: a pure function from what is known to what should be done.
//!
//! It looks at states, never at changes, so a lost call or a crash costs one round. A plan is made
//! in passes, each of which sees the memory as the earlier ones left it.

mod action;
mod alerts;
mod blame;
mod calls;
mod credit;
mod evacuation;
mod idle;
mod inventory;
mod jobs;
mod nodes;
mod outlook;
mod verdicts;

use azburst_policy::{Config, NodeName, SlurmRelease};
use azburst_slurm::{Job, JobState, Node};
use foldhash::HashMap;
use jiff::Timestamp;

pub use action::{Action, Call, Note, some_of};
pub use credit::{Hold, ask_of};
pub use evacuation::EVACUATION_LEAD;
pub use outlook::{Outlook, offers, outlook};

use crate::azure::AzureView;
use crate::memory::{Machine, Memory, age};

/// What starts the Reason of a node, and the AdminComment of a job, that burstd has written.
pub const MARK: &str = "azburst: ";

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

/// What a pass looks at.
struct Round<'a> {
    config: &'a Config,
    azure: &'a AzureView,
    memory: &'a Memory,
    now: Timestamp,
}

impl<'a> Round<'a> {
    fn age(&self, then: Timestamp) -> u64 {
        age(self.now, then)
    }

    fn machines(&self) -> impl Iterator<Item = &'a Machine> + use<'a> {
        self.memory.all()
    }

    fn live(&self) -> impl Iterator<Item = &'a Machine> + use<'a> {
        self.machines().filter(|machine| machine.is_live())
    }
}

/// `slurm` is `None` when it could not be read. Earlier decisions are then carried on with, and no
/// machine is judged.
pub fn plan(
    config: &Config,
    slurm: Option<&SlurmView>,
    azure: &AzureView,
    memory: &Memory,
    now: Timestamp,
) -> Vec<Action> {
    let known = memory;
    let mut memory = memory.clone();
    let mut actions = Vec::new();
    let mut pass = |decide: &dyn Fn(&Round) -> Vec<Action>| {
        let decided = decide(&Round {
            config,
            azure,
            memory: &memory,
            now,
        });
        decided.iter().for_each(|action| memory.commit(action, now));
        actions.extend(decided);
    };
    pass(&inventory::take);
    if let Some(slurm) = slurm {
        pass(&|round| verdicts::judge(round, slurm));
        pass(&|round| verdicts::vacate(round, slurm));
        pass(&|round| jobs::cancel_interactive(round, slurm));
        pass(&|round| jobs::restart_requeued(round, slurm));
        pass(&|round| evacuation::evacuate(round, slurm));
        let rationed = credit::ration(config, slurm, known, now);
        pass(&|_| rationed.actions.clone());
        let slurm = &*rationed.slurm;
        pass(&|round| nodes::tend(round, slurm));
        pass(&|round| idle::tend(round, slurm));
        pass(&|round| jobs::prepare(round, slurm));
    }
    pass(&calls::choose);
    pass(&|round| alerts::raise(round, slurm));
    actions
}
