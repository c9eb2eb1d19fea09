//! Finds what needs a person. Each is raised once, and again only after it has been resolved.
//!
//! Reads everything. Raises and resolves alerts, and nothing else.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use super::Round;
use crate::action::{Action, Alert, StateChange, some_of};
use crate::availability::{Availability, availability};
use crate::azure::Condition;
use crate::naming;
use crate::slurm::SlurmView;
use crate::state::{Machine, Phase, Scope};

/// Long enough to sit out a restart of slurmctld, a blip of the link or a slow delete.
const ALERT_DELAY: u64 = 10 * 60;
/// Long enough to sit out an upgrade of the mover's package.
const MOVER_ALERT_DELAY: u64 = 60;
const SECRET_WARNING_DAYS: i64 = 14;
const HOME_FULL_PERCENT: u8 = 90;
const HOME_ROOMY_PERCENT: u8 = 85;

/// What holds now, by key. `None` is what cannot be told this round, and stays as it was.
type Concerns = BTreeMap<String, Option<String>>;

pub(super) fn raise(round: &Round, slurm: Option<&SlurmView>) -> Vec<Action> {
    let mut concerns = Concerns::new();
    azure(round, &mut concerns);
    orphans(round, &mut concerns);
    untagged(round, &mut concerns);
    queues(round, slurm, &mut concerns);
    controller(round, slurm, &mut concerns);
    secret(round, &mut concerns);
    credit(round, &mut concerns);
    homes(round, &mut concerns);
    copies(round, &mut concerns);
    let raised = &round.state.alerts;
    let resolved = raised.keys().filter(|key| !concerns.contains_key(*key));
    let mut actions: Vec<Action> = resolved
        .map(|key| StateChange::Resolved(key.clone()).into())
        .collect();
    for (key, message) in concerns {
        if let Some(message) = message.filter(|_| !raised.contains_key(&key)) {
            actions.push(Action::Alert(Alert { key, message }));
        }
    }
    actions
}

fn billing<'a>(machines: impl Iterator<Item = &'a Machine>) -> String {
    let names: Vec<_> = machines
        .map(|m| format!("{} (VM {})", m.node, m.vm))
        .collect();
    match names.as_slice() {
        [] => "No machine is billing".into(),
        names => format!("Still billing: {}", some_of(names)),
    }
}

/// Without Azure nothing can be deleted either, so that one alert stands for both.
fn azure(round: &Round, concerns: &mut Concerns) {
    let state = round.state;
    match &state.run.azure_failing {
        Some((since, fault)) => {
            let fix = match fault.is_sign_in() {
                true => "Fix the credential; a replaced secret is read without a restart",
                false => "Check the route to Azure, the resource group and burstd's role",
            };
            let (cause, billing) = (fault.in_full(), billing(state.existing()));
            let message =
                format!("No machine can be created or deleted: {cause}. {billing}. {fix}.");
            let due = fault.is_sign_in() || round.age(*since) >= ALERT_DELAY;
            concerns.extend([
                ("azure".into(), due.then_some(message)),
                ("undeleted".into(), None),
            ]);
        }
        None if round.azure.vms.is_none() => {
            concerns.extend([("azure".into(), None), ("undeleted".into(), None)]);
        }
        None => {
            let overdue = |m: &&Machine| matches!(&m.phase, Phase::Deleting(since) if round.age(since.at) >= ALERT_DELAY);
            let stuck = || state.existing().filter(overdue);
            if let Some(first) = stuck().next() {
                let failing = first.contact.failing.as_ref();
                let cause = failing.map_or("the delete has not ended".into(), |(_, fault, _)| {
                    fault.in_full()
                });
                let message = format!(
                    "Machines cannot be deleted: {cause}. {}. burstd keeps trying; look for a lock on them in Azure.",
                    billing(stuck())
                );
                concerns.insert("undeleted".into(), Some(message));
            }
        }
    }
}

fn orphans(round: &Round, concerns: &mut Concerns) {
    let (state, run) = (round.state, &round.state.run);
    let overdue = |since: &jiff::Timestamp| round.age(*since) >= ALERT_DELAY;
    let parts = round
        .azure
        .leftovers
        .iter()
        .flat_map(|all| all.items.iter());
    let orphans = parts.filter(|part| !state.machines.get(&part.owner).is_some_and(|m| m.exists()));
    let (stuck, young): (Vec<_>, Vec<_>) = orphans
        .map(|part| &part.id)
        .partition(|id| run.left_since.get(*id).is_some_and(overdue));
    let message = if run.azure_failing.is_some() {
        None
    } else if run.sweeps_failing.as_ref().is_some_and(overdue) {
        Some("NICs and disks cannot be listed, so one that outlives its VM would bill. Check burstd's role.".into())
    } else if !stuck.is_empty() {
        Some(format!(
            "These have outlived their VMs and cannot be deleted: {}. A disk bills. Look for a lock on them, and check burstd's role.",
            some_of(&stuck)
        ))
    } else if young.is_empty() && round.azure.leftovers.is_some() {
        return;
    } else {
        None
    };
    concerns.insert("orphans".into(), message);
}

/// A name alone is too little to delete a VM on, and somebody may have meant to keep it.
fn untagged(round: &Round, concerns: &mut Concerns) {
    let Some(listing) = &round.azure.vms else {
        let raised = round.state.alerts.keys();
        let raised = raised.filter(|key| key.starts_with("untagged-"));
        return concerns.extend(raised.map(|key| (key.clone(), None)));
    };
    for vm in listing.items.iter().filter(|vm| !vm.tagged) {
        if vm.condition != Condition::Deleting && !round.state.machines.contains_key(&vm.name) {
            let (name, tag, cluster) = (&vm.name, naming::CLUSTER_TAG, &round.config.cluster);
            let message = format!(
                "The VM {name} has a name that this cluster made, but not its tag, so it bills and \
                 burstd will not delete it. Tag it {tag}={cluster}, or delete it in Azure."
            );
            concerns.insert(format!("untagged-{name}"), Some(message));
        }
    }
}

fn queues(round: &Round, slurm: Option<&SlurmView>, concerns: &mut Concerns) {
    for (name, queue) in &round.config.queues {
        let release = slurm.map(|slurm| slurm.release);
        let message = match availability(name, queue, release, round.state, round.now) {
            Availability::Closed(_) if round.state.paused.contains_key(name) => continue,
            Availability::Closed(pause) => Some(format!("{name} is paused: {}.", pause.reason)),
            Availability::Failing(_, backoff) if backoff.scope == Scope::Access => continue,
            Availability::Failing(pause, backoff) => Some(format!(
                "{name} is paused: {}. In full: {}",
                pause.reason, backoff.detail
            )),
            // One trouble is one alert, however many times the queue is tried and paused again.
            Availability::Trial(..) => None,
            Availability::Open(_) if slurm.is_none() => None,
            Availability::Open(offer) => {
                let trying = round.live().any(|m| m.queue == *name && !m.was_ready());
                if !trying
                    || !round
                        .state
                        .backoffs
                        .iter()
                        .any(|s| s.scope.covers(name, &offer))
                {
                    continue;
                }
                None
            }
        };
        concerns.insert(format!("paused-{name}"), message);
    }
}

fn controller(round: &Round, slurm: Option<&SlurmView>, concerns: &mut Concerns) {
    let (state, run) = (round.state, &round.state.run);
    let Some(slurm) = slurm else {
        let due = round.age(run.slurm_read.unwrap_or(run.began)) >= ALERT_DELAY
            && state.existing().next().is_some();
        let message = format!(
            "Slurm cannot be read, so no machine is deleted. {}. Start slurmctld.",
            billing(state.existing())
        );
        concerns.extend([
            ("slurm".into(), due.then_some(message)),
            ("unknown-nodes".into(), None),
        ]);
        return;
    };
    let unknown = || {
        round
            .live()
            .filter(|machine| !slurm.nodes.contains_key(&machine.node))
    };
    if unknown().next().is_some() {
        let message = format!(
            "sinfo does not show the nodes of some machines, so burstd cannot tell when to delete them. {}. \
             Put them back with `burstd setup`, or run `burstd purge`.",
            billing(unknown())
        );
        concerns.insert("unknown-nodes".into(), Some(message));
    }
}

fn copies(round: &Round, concerns: &mut Concerns) {
    let run = &round.state.run;
    if run
        .mover_seen
        .is_none_or(|seen| round.age(seen) >= MOVER_ALERT_DELAY)
    {
        let due = round.age(run.began) >= MOVER_ALERT_DELAY;
        let message = "No mover is running, so no Azure job starts and no results come back. Run \
                       `systemctl enable --now azburst-mover` on a login node.";
        concerns.insert("mover".into(), due.then(|| message.into()));
    }
    for queue in &run.gateless {
        let message = format!(
            "The image of {queue} has no gate, so its jobs can start on old files or overdraw their \
             accounts, and their results do not come back. Build it again with this release's azburst-node."
        );
        concerns.insert(format!("gate-{queue}"), Some(message));
    }
}

/// A grant sets the mark anew, so an account that is topped up is reported again when that runs low.
fn credit(round: &Round, concerns: &mut Concerns) {
    let Some(balances) = &round.state.run.balances else {
        let raised = round.state.alerts.keys();
        let raised = raised.filter(|key| key.starts_with("credit-"));
        return concerns.extend(raised.map(|key| (key.clone(), None)));
    };
    for balance in balances {
        let (account, left, granted) = (&balance.account, balance.left, balance.last_granted);
        if granted > 0 && left.count() <= granted / 10 {
            let message = format!(
                "The account {account} has {left} left, of the {granted} that it had after its last \
                 grant. Jobs that do not fit are held. `burstd credit grant {account} AMOUNT` adds more."
            );
            concerns.insert(format!("credit-{account}"), Some(message));
        }
    }
}

fn secret(round: &Round, concerns: &mut Concerns) {
    let today = TimeZone::UTC.to_datetime(round.now).date();
    if let Some(expires) = round.config.azure.credential.expires
        && expires.duration_since(today).as_hours() <= SECRET_WARNING_DAYS * 24
    {
        let message = format!(
            "The Azure secret is good only until {expires}. After that no machine can be created or \
             deleted. Put a new one in its file, and its date in azure.credential.expires."
        );
        concerns.insert(format!("secret-{expires}"), Some(message));
    }
}

/// After a restart, an alert stands until a machine or a mover has looked at the home again.
fn homes(round: &Round, concerns: &mut Concerns) {
    for (name, region) in &round.config.regions {
        let message = match round.state.run.homes_percent_full.get(name).copied() {
            Some(full @ HOME_FULL_PERCENT..) => Some(format!(
                "The Azure home on {} is {full}% full. When it fills, pushes fail and jobs lose \
                 their output. Enlarge it, or ask users to clean up.",
                region.home.server
            )),
            Some(..HOME_ROOMY_PERCENT) => continue,
            _ => None,
        };
        concerns.insert(format!("home-{name}"), message);
    }
}

#[cfg(test)]
mod tests {
    use azburst_api::machine::Heartbeat;
    use azburst_model::VmName;
    use azburst_policy::Config;
    use jiff::Timestamp;

    use super::*;
    use crate::state::State;

    #[test]
    fn an_image_from_before_the_gate_is_reported_until_a_newer_machine_has_one() {
        let config = &Config::parse(include_str!("../../../azburst.yaml.example")).unwrap();
        let (name, queue) = config.queues.first_key_value().unwrap();
        let (mut state, now) = (State::new(config), Timestamp::UNIX_EPOCH);
        for (vm, rest, is_reported) in [
            ("old", "", true),
            ("new", r#","gate_reserves":true"#, false),
        ] {
            let beat = format!(r#"{{"vm":"{vm}","health":"booting","site_version":""{rest}}}"#);
            let beat: Heartbeat = serde_json::from_str(&beat).unwrap();
            let (vm, offer): (VmName, _) = (beat.vm, crate::offers(queue).next().unwrap());
            let machine = Machine::new(vm.clone(), name.node(1), name.clone(), offer, now);
            state.machines.insert(vm.clone(), machine.into());
            state.note_gate(&vm, beat.gate_reserves);
            let (azure, mut concerns) = (&Default::default(), Concerns::new());
            copies(
                &Round {
                    config,
                    azure,
                    state: &state,
                    now,
                },
                &mut concerns,
            );
            assert_eq!(concerns.contains_key("gate-eus-test"), is_reported);
        }
    }
}
