//! The log: a line for each step of a machine's life, and nothing while nothing changes.

use anyhow::{Context, Result};
use azburst_model::{Health, VmName};
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use tracing::{Level, error, info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use azburst_planner::{
    Action, Alert, Condition, Event, Fault, Machine, Provisioning, Reason, State, StateChange, age,
};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
    Journald,
}

/// Only burstd's own lines are let through, so that no library can log a token.
pub fn start(format: LogFormat) -> Result<()> {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false);
    let layer = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Journald => {
            let journal =
                tracing_journald::layer().context("cannot reach journald. Use --log text")?;
            journal.with_field_prefix(None).boxed()
        }
    };
    let ours = Targets::new().with_target("burstd", Level::INFO);
    Ok(tracing_subscriber::registry()
        .with(layer)
        .with(ours)
        .try_init()?)
}

#[derive(Default)]
pub struct Counters {
    pub requested: Counter,
    pub ready: Counter,
    pub failed: Counter,
}

/// A line with the machine's node, VM and job as fields.
macro_rules! about {
    ($level:ident, $machine:expr, $($rest:tt)+) => {
        tracing::$level!(
            node = $machine.node.as_str(),
            vm = $machine.vm.as_str(),
            job = $machine.job.map(|job| job.0),
            $($rest)+
        )
    };
}
pub(crate) use about;

/// Logs a decision, before it is recorded.
pub fn action(state: &State, action: &Action, counters: &Counters, now: Timestamp) {
    let known = |vm: &VmName| state.machines.get(vm);
    match action {
        Action::State(StateChange::Launch(machine)) => {
            counters.requested.inc();
            let (queue, offer) = (machine.queue.as_str(), &machine.offer);
            about!(
                info,
                machine,
                queue,
                size = offer.size.as_str(),
                zone = offer.zone,
                spot = offer.spot.then_some(true),
                "creating a machine"
            );
        }
        Action::State(StateChange::Adopt(vm)) => {
            info!(
                node = vm.node.as_str(),
                vm = vm.name.as_str(),
                "adopted a machine that has this cluster's tag"
            );
        }
        Action::State(StateChange::Created(vm)) => known(vm)
            .into_iter()
            .for_each(|machine| created(machine, now)),
        Action::State(StateChange::Ready(vm)) => {
            if let Some(machine) = known(vm) {
                counters.ready.inc();
                about!(
                    info,
                    machine,
                    seconds = age(now, machine.requested),
                    "the node is up in Slurm"
                );
            }
        }
        Action::State(StateChange::Retire { vm, reason }) => {
            let Some(machine) = known(vm) else { return };
            let seconds = age(now, machine.requested);
            counters.failed.inc_by(reason.is_failure().into());
            match reason {
                Reason::CreateFailed(fault) => {
                    let request_id = fault.request_id.as_deref();
                    about!(
                        warn,
                        machine,
                        seconds,
                        request_id,
                        "deleting the machine: {}",
                        fault.in_full()
                    );
                }
                _ if reason.is_failure() => {
                    about!(warn, machine, seconds, "deleting the machine: {reason}")
                }
                _ => about!(info, machine, seconds, "deleting the machine: {reason}"),
            }
        }
        Action::State(StateChange::Reappeared(vm)) => {
            warn!(vm = vm.as_str(), "a deleted machine has reappeared")
        }
        Action::State(StateChange::Rebuilt) => info!("the state is rebuilt from Azure's tags"),
        Action::State(StateChange::Resolved(key)) => {
            info!(alert = key.as_str(), "the alert is resolved")
        }
        Action::Alert(Alert { key, message }) => error!(alert = key.as_str(), "{message}"),
        // Calls and changes are logged when they have been made.
        Action::State(_) | Action::Azure(_) | Action::Slurm(_) => {}
    }
}

fn created(machine: &Machine, now: Timestamp) {
    if !matches!(machine.provisioning, Provisioning::Created(_)) {
        about!(
            info,
            machine,
            seconds = age(now, machine.requested),
            "Azure has created the VM"
        );
    }
}

fn call_failed(machine: &Machine, call: &str, fault: &Fault) {
    let same =
        |(_, last, _): &(_, Fault, _)| (last.source, &last.code) == (fault.source, &fault.code);
    if !machine.contact.failing.as_ref().is_some_and(same) {
        about!(
            warn,
            machine,
            request_id = fault.request_id.as_deref(),
            "the {call} failed: {}",
            fault.in_full()
        );
    }
}

/// Logs an event, before it is learnt. Returns whether the planner should hear of it at once.
pub fn event(state: &State, event: &Event, now: Timestamp) -> bool {
    let machine = match event {
        Event::Listed(Ok(vms)) => {
            let news = vms.iter().any(|vm| !state.machines.contains_key(&vm.name));
            return news || state.run.azure_failing.is_some();
        }
        Event::Listed(Err(_)) => return state.run.azure_failing.is_none(),
        Event::Swept(result) => return result.as_ref().is_ok_and(|found| !found.is_empty()),
        Event::Put(vm, _)
        | Event::Provisioned(vm, _)
        | Event::Deleted(vm, _)
        | Event::Inspected(vm, _)
        | Event::AskedToJoin(vm)
        | Event::Tagged(vm, _)
        | Event::Joined(vm)
        | Event::Heard(vm, ..) => state.machines.get(vm),
    };
    let Some(machine) = machine else {
        return false;
    };
    let seconds = age(now, machine.requested);
    match event {
        Event::Put(_, Some(Err(fault))) => call_failed(machine, "create", fault),
        Event::AskedToJoin(_) => return !machine.contact.asked_to_join,
        Event::Tagged(_, Err(fault)) => call_failed(machine, "tagging", fault),
        Event::Deleted(_, Err(fault)) => call_failed(machine, "delete", fault),
        Event::Deleted(_, Ok(())) => {
            let took = machine.phase.retirement().map(|end| age(now, end.at));
            about!(
                info,
                machine,
                seconds,
                delete_seconds = took,
                "the machine is deleted"
            );
        }
        Event::Provisioned(_, Ok(())) | Event::Inspected(_, Ok(Some(Condition::Running))) => {
            created(machine, now);
            return false;
        }
        Event::Joined(_) if machine.joined.is_none() => {
            about!(info, machine, seconds, "the machine has booted and joined");
            return false;
        }
        Event::Heard(_, Health::SlurmdRunning, _) => {
            if machine.contact.slurmd_since.is_none() && !machine.was_ready() {
                about!(info, machine, seconds, "slurmd has started");
            }
            return false;
        }
        Event::Heard(_, Health::Evicted(at), _) if machine.eviction.is_none() => {
            about!(warn, machine, seconds, %at, "Azure will take the Spot machine back")
        }
        Event::Heard(_, Health::Maintenance(at), _) if machine.maintenance != Some(*at) => {
            about!(warn, machine, seconds, %at, "{}", Reason::Maintenance)
        }
        Event::Heard(_, Health::Failed(_), _) => return machine.is_live(),
        Event::Provisioned(_, Err(_)) | Event::Inspected(_, Ok(_)) => {}
        _ => return false,
    }
    true
}
