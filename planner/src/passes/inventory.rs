//! Squares the state with Azure's list. The list can add a machine, and never condemns one.
//!
//! Reads Azure's list, the machines and the backoffs. Adopts and forgets machines, marks creates as
//! done, forgets old backoffs, and ends a rebuilding of the state.

use std::cell::LazyCell;
use std::collections::HashSet;

use super::Round;
use crate::action::{Action, StateChange};
use crate::azure::{Condition, Vm};
use crate::state::{LIST_LAG, Provisioning};
use crate::time::age;

/// Longer than the longest pause that the default `retry_time` gives.
const BACKOFF_LIFE: u64 = 2 * 3600;

/// Its queue's tag may have been lost or edited, so its node decides while that is in a queue.
fn adopt(round: &Round, vm: &Vm) -> StateChange {
    let mut vm = Box::new(vm.clone());
    if let Some((queue, _)) = round.config.queue_of(vm.node.as_str()) {
        vm.queue = queue.clone();
    }
    StateChange::Adopt(vm)
}

pub(super) fn sync_with_list(round: &Round) -> Vec<Action> {
    let mut notes = Vec::new();
    for backoff in &round.state.backoffs {
        if round.age(backoff.until.unwrap_or(backoff.at)) > BACKOFF_LIFE {
            notes.push(StateChange::ForgetBackoff(backoff.scope.clone()));
        }
    }
    if let Some(listing) = &round.azure.vms {
        // Until then a list may still show a VM that is gone.
        let settled = |gone| age(listing.began, gone) > LIST_LAG;
        for vm in listing.items.iter() {
            let name = || vm.name.clone();
            notes.extend(match round.state.machines.get(&vm.name) {
                None => vm.tagged.then(|| adopt(round, vm)),
                Some(machine) if machine.is_live() => (vm.condition == Condition::Running
                    && !matches!(machine.provisioning, Provisioning::Created(_)))
                .then(|| StateChange::Created(name())),
                Some(machine) => machine
                    .phase
                    .gone()
                    .is_some_and(settled)
                    .then(|| StateChange::Reappeared(name())),
            });
        }
        let names = || HashSet::<_>::from_iter(listing.items.iter().map(|vm| &vm.name));
        let listed = LazyCell::new(names);
        for machine in round.machines() {
            if machine.phase.gone().is_some_and(settled) && !listed.contains(&machine.vm) {
                notes.push(StateChange::Forget(machine.vm.clone()));
            }
        }
        if round
            .state
            .rebuilding_until
            .is_some_and(|until| listing.began >= until)
        {
            notes.push(StateChange::Rebuilt);
        }
    }
    notes.into_iter().map(Action::State).collect()
}
