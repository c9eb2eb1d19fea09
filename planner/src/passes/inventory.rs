//! Squares the memory with Azure's list. The list can add a machine, and never condemns one.

use std::cell::LazyCell;
use std::collections::HashSet;

use super::{Action, Note, Round};
use crate::azure::{Condition, Vm};
use crate::memory::{LIST_LAG, Stage, age};

/// Longer than the longest pause that the default `retry_time` gives.
const SETBACK_LIFE: u64 = 2 * 3600;

/// Its queue's tag may have been lost or edited, so its node decides while that is in a queue.
fn adopt(round: &Round, vm: &Vm) -> Note {
    let mut vm = Box::new(vm.clone());
    if let Some((queue, _)) = round.config.queue_of(vm.node.as_str()) {
        vm.queue = queue.clone();
    }
    Note::Adopt(vm)
}

pub(super) fn take(round: &Round) -> Vec<Action> {
    let mut notes = Vec::new();
    for setback in &round.memory.setbacks {
        if round.age(setback.until.unwrap_or(setback.at)) > SETBACK_LIFE {
            notes.push(Note::ForgetSetback(setback.scope.clone()));
        }
    }
    if let Some(listing) = &round.azure.vms {
        // Until then a list may still show a VM that is gone.
        let settled = |gone| age(listing.began, gone) > LIST_LAG;
        for vm in listing.items.iter() {
            let name = || vm.name.clone();
            notes.extend(match round.memory.machines.get(&vm.name) {
                None => vm.tagged.then(|| adopt(round, vm)),
                Some(machine) => match &machine.end {
                    Some(end) => end
                        .gone
                        .filter(|gone| settled(*gone))
                        .map(|_| Note::Reappeared(name())),
                    None => (vm.condition == Condition::Running
                        && !matches!(machine.stage, Stage::Created(_)))
                    .then(|| Note::Created(name())),
                },
            });
        }
        let names = || HashSet::<_>::from_iter(listing.items.iter().map(|vm| &vm.name));
        let listed = LazyCell::new(names);
        for machine in round.machines() {
            let gone = machine.end.as_ref().and_then(|end| end.gone);
            if gone.is_some_and(settled) && !listed.contains(&machine.vm) {
                notes.push(Note::Forget(machine.vm.clone()));
            }
        }
        if round
            .memory
            .blind_until
            .is_some_and(|until| listing.began >= until)
        {
            notes.push(Note::SeeAgain);
        }
    }
    notes.into_iter().map(Action::Note).collect()
}
