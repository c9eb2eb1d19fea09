//! Chooses the calls to Azure that are due.
//!
//! Reads the machines, Azure's lists, and which calls are under way. Asks for calls, and nothing else.

use foldhash::HashMap;

use super::Round;
use crate::action::{Action, AzureCall};
use crate::azure::{Condition, Vm};
use crate::state::{LIST_LAG, Machine, Provisioning, Reading};
use crate::time::age;

const LIST_BUSY: u64 = 10;
const LIST_AT_REST: u64 = 60;
const SWEEP_SOON: u64 = 15;
const SWEEP_AT_REST: u64 = 600;
/// Two heartbeats missed, and a little more.
const SILENCE: u64 = 12;
/// Compute allows twelve fetches of one VM in a minute.
const INSPECT_SOONEST: u64 = 6;
const INSPECT_LATEST: u64 = 60;

pub(super) fn choose(round: &Round) -> Vec<Action> {
    let listed: HashMap<_, _> = (round.azure.vms.iter())
        .flat_map(|listing| listing.items.iter())
        .map(|vm| (&vm.name, vm))
        .collect();
    let mut calls = Vec::new();
    for machine in round.state.existing() {
        let vm = || machine.vm.clone();
        if machine.phase.is_vacated() {
            calls.extend(may_call(round, machine).then(|| AzureCall::Delete(vm())));
        } else if machine.is_live() && machine.provisioning == Provisioning::Requested {
            calls.extend(may_call(round, machine).then(|| AzureCall::Put(vm())));
        } else if machine.is_live() {
            let listed = listed.get(&machine.vm).copied();
            if needs_tag(round, machine, listed) && may_call(round, machine) {
                calls.push(AzureCall::Tag(vm()));
            }
            if is_suspect(round, machine, listed.map(|vm| &vm.condition)) {
                calls.push(AzureCall::Inspect(vm()));
            }
        }
    }
    calls.extend(list(round));
    calls.extend(sweep(round));
    calls.into_iter().map(Action::Azure).collect()
}

/// A call that keeps failing is repeated after half the time that it has been failing for.
fn may_call(round: &Round, machine: &Machine) -> bool {
    let waited =
        |(since, _, last): &(_, _, _)| round.age(*last) >= (age(*last, *since) / 2).clamp(2, 30);
    !machine.contact.calling && machine.contact.failing.as_ref().is_none_or(waited)
}

/// A machine joins only once it has the tag. A person or a late PUT can remove it, so it is put back.
fn needs_tag(round: &Round, machine: &Machine, listed: Option<&Vm>) -> bool {
    let (contact, listing) = (&machine.contact, round.azure.vms.as_ref());
    let is_lost = listed.is_some_and(|vm| vm.lacks_joined_tag);
    match (contact.tagged, listing) {
        (None, _) if contact.asked_to_join => true,
        (None, _) => is_lost && (machine.joined.is_some() || machine.was_ready()),
        (Some(at), Some(listing)) => is_lost && age(listing.began, at) > LIST_LAG,
        (Some(_), None) => false,
    }
}

/// Silence and lists only raise a doubt. Fetching the VM by name settles it.
fn is_suspect(round: &Round, machine: &Machine, listed: Option<&Condition>) -> bool {
    let contact = &machine.contact;
    let since_inspected = contact.inspected.map_or(u64::MAX, |at| round.age(at));
    if contact.inspecting || since_inspected < INSPECT_SOONEST {
        return false;
    }
    let unseen = round
        .azure
        .vms
        .as_ref()
        .filter(|listing| contact.inspected < Some(listing.began));
    let listed_badly = unseen.is_some_and(|listing| match listed {
        Some(Condition::Creating | Condition::Running | Condition::Ailing(_)) => false,
        // It has been fetched, and found to be running.
        Some(Condition::Failed(_)) if contact.inspected.is_some() && machine.was_ready() => {
            since_inspected >= INSPECT_LATEST
        }
        Some(Condition::Failed(_) | Condition::Stopped(_) | Condition::Deleting) => true,
        None => {
            age(listing.began, machine.requested) > LIST_LAG && since_inspected >= INSPECT_LATEST
        }
    });
    let began = round.state.run.began;
    let overdue = match (machine.may_run_slurmd(), machine.provisioning) {
        (true, _) => {
            let silent = round.age(contact.heard.or(machine.joined).unwrap_or(began).max(began));
            silent > SILENCE && since_inspected >= (silent / 4).min(INSPECT_LATEST)
        }
        // It has no heartbeat yet, and the list does not show a VM that has stopped.
        (false, Provisioning::Created(at)) => round.age(at).min(since_inspected) >= INSPECT_LATEST,
        (false, Provisioning::Requested | Provisioning::Accepted) => false,
    };
    listed_badly || overdue || contact.in_doubt
}

fn is_due(round: &Round, reading: &Reading, period: u64) -> bool {
    // A time in the future means that the clock was set back.
    let old = |began| began > round.now || round.age(began) >= period;
    !reading.under_way && reading.began.is_none_or(old)
}

fn list(round: &Round) -> Option<AzureCall> {
    let state = round.state;
    let busy = state.existing().next().is_some()
        || state.rebuilding_until.is_some()
        || state.run.azure_failing.is_some()
        || state
            .backoffs
            .iter()
            .any(|s| s.scope == crate::state::Scope::Access);
    is_due(
        round,
        &state.run.list,
        if busy { LIST_BUSY } else { LIST_AT_REST },
    )
    .then_some(AzureCall::List)
}

/// Azure does not promise that a VM takes its NIC and disk with it, least of all a failed one.
fn sweep(round: &Round) -> Vec<AzureCall> {
    let (state, swept) = (round.state, round.azure.leftovers.as_ref());
    // While a VM is being made, its NIC and disk are attached to nothing.
    let orphans: Vec<_> = (swept.iter().flat_map(|listing| listing.items.iter()))
        .filter(|part| match state.machines.get(&part.owner) {
            Some(owner) => !owner.exists(),
            None => state.rebuilding_until.is_none() && round.azure.vms.is_some(),
        })
        .collect();
    let unswept = |gone| swept.is_none_or(|listing| listing.began <= gone);
    let soon = swept.is_none()
        || !orphans.is_empty()
        || round.machines().filter_map(|m| m.phase.gone()).any(unswept);
    let due = is_due(
        round,
        &state.run.sweep,
        if soon { SWEEP_SOON } else { SWEEP_AT_REST },
    );
    let untried = orphans
        .into_iter()
        .filter(|part| !state.run.removing.contains(&part.id));
    untried
        .cloned()
        .map(AzureCall::Remove)
        .chain(due.then_some(AzureCall::Sweep))
        .collect()
}
