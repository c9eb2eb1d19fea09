//! The passes that make a plan.
//!
//! They look at states, never at changes, so a lost call or a crash costs one round. Each pass sees
//! the state as the earlier ones left it. Its file begins with what it reads and what it writes.

mod alerts;
mod calls;
mod credit;
mod down_cause;
mod evacuation;
mod idle;
mod inventory;
mod jobs;
mod nodes;
mod retirement;
#[cfg(test)]
mod tests;

use azburst_policy::Config;
use jiff::Timestamp;

pub use evacuation::EVACUATION_LEAD;
pub use idle::{OVERDUE, is_warm};

use crate::action::Action;
use crate::azure::AzureView;
use crate::slurm::SlurmView;
use crate::state::{Machine, State};
use crate::time::age;

/// What starts the Reason of a node, and the AdminComment of a job, that burstd has written.
pub const MARK: &str = "azburst: ";

/// What a pass looks at.
struct Round<'a> {
    config: &'a Config,
    azure: &'a AzureView,
    state: &'a State,
    now: Timestamp,
}

impl<'a> Round<'a> {
    fn age(&self, then: Timestamp) -> u64 {
        age(self.now, then)
    }

    fn machines(&self) -> impl Iterator<Item = &'a Machine> + use<'a> {
        self.state.all()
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
    state: &State,
    now: Timestamp,
) -> Vec<Action> {
    let known = state;
    let mut state = state.clone();
    let mut actions = Vec::new();
    let mut pass = |decide: &dyn Fn(&Round) -> Vec<Action>| {
        let decided = decide(&Round {
            config,
            azure,
            state: &state,
            now,
        });
        decided.iter().for_each(|action| state.apply(action, now));
        actions.extend(decided);
    };
    // First, so that every later pass knows of each VM that Azure has.
    pass(&inventory::sync_with_list);
    if let Some(slurm) = slurm {
        pass(&|round| retirement::decide(round, slurm));
        // After that, so that an idle machine is deleted in the round in which it is retired.
        pass(&|round| retirement::allow_deletes(round, slurm));
        pass(&|round| jobs::cancel_interactive(round, slurm));
        pass(&|round| jobs::restart_requeued(round, slurm));
        pass(&|round| jobs::relaunch_overflow(round, slurm));
        pass(&|_| jobs::restore_no_requeue(slurm));
        pass(&|round| evacuation::evacuate(round, slurm));
        // Before any machine is made. The later passes see Slurm as the holds will leave it.
        let allocated = credit::allocate(config, slurm, known, now);
        pass(&|_| allocated.actions.clone());
        let slurm = &*allocated.slurm;
        pass(&|round| nodes::reconcile(round, slurm));
        pass(&|round| idle::reconcile(round, slurm));
        pass(&|round| jobs::prepare(round, slurm));
    }
    // These two go by all that has been decided.
    pass(&calls::choose);
    pass(&|round| alerts::raise(round, slurm));
    actions
}
