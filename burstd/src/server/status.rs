//! Sums up the queues and machines, for one user or for an admin.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use azburst_api::status::{MachineState, MachineStatus, QueueStatus, Status};
use azburst_model::{Job, JobState};
use azburst_policy::{Queue, QueueName};
use jiff::Timestamp;

use crate::ledger::{Ledger, day_of};
use crate::shared::Shared;
use azburst_planner::{Machine, Phase, Provisioning, age, availability};

/// With `only`, no other user's job is shown. It reads the ledger, which must not hold up the
/// thread that serves heartbeats.
pub async fn of(shared: &Arc<Shared>, only: Option<u32>) -> Status {
    let shared = shared.clone();
    let task = tokio::task::spawn_blocking(move || gather(&shared, only));
    task.await.expect("a panic ends burstd")
}

fn gather(shared: &Shared, only: Option<u32>) -> Status {
    let (settings, now) = (shared.settings(), Timestamp::now());
    let config = &settings.config;
    let (slurm, _, state) = shared.snapshot();
    let slurm = slurm.as_deref();
    let visible = |job: &&Job| only.is_none_or(|uid| job.uid == uid);
    let held = slurm.map(|slurm| slurm.jobs_by_node()).unwrap_or_default();

    let describe = |name: &QueueName, queue: Option<&Queue>| {
        let waiting = slurm.iter().flat_map(|slurm| &slurm.jobs).filter(|job| {
            matches!(job.state, JobState::Pending | JobState::Configuring)
                && job
                    .partitions
                    .iter()
                    .any(|partition| partition == name.as_str())
        });
        let release = slurm.map(|slurm| slurm.release);
        QueueStatus {
            name: name.clone(),
            max_machines: queue.map_or(0, |queue| queue.machines),
            pause: queue.and_then(|queue| {
                availability(name, queue, release, &state, now)
                    .pause()
                    .cloned()
            }),
            waiting_jobs: waiting.filter(visible).map(|job| job.id).collect(),
            machines: Vec::new(),
        }
    };
    let mut queues: BTreeMap<_, _> = (config.queues.iter())
        .map(|(name, queue)| (name, describe(name, Some(queue))))
        .collect();
    let ledger = Ledger::open(config).ok();
    for machine in state.existing() {
        let seconds = age(now, machine.requested);
        let price = ledger
            .as_ref()
            .zip(config.queues.get(&machine.queue))
            .and_then(|(ledger, queue)| {
                let (offer, day) = (&machine.offer, day_of(machine.requested));
                Some(
                    ledger
                        .price(queue, offer.size.as_str(), offer.spot, day)
                        .ok()??
                        .per_hour,
                )
            });
        let jobs = held
            .get(&machine.node)
            .filter(|_| !machine.phase.is_vacated());
        // What Slurm cannot vouch for is not called idle.
        let busy =
            slurm.is_none_or(|slurm| slurm.nodes.get(&machine.node).is_some_and(|node| node.busy));
        let queue = queues
            .entry(&machine.queue)
            .or_insert_with(|| describe(&machine.queue, None));
        queue.machines.push(MachineStatus {
            node: machine.node.clone(),
            vm: machine.vm.clone(),
            size: machine.offer.size.to_string(),
            state: shown_state(machine, busy),
            age_seconds: seconds,
            dollars: price.map(|price| price.an_hour_for(Duration::from_secs(seconds)).as_f64()),
            jobs: jobs
                .into_iter()
                .flatten()
                .copied()
                .filter(visible)
                .map(|job| job.id)
                .collect(),
            reason: machine.phase.retirement().map(|end| end.reason.to_string()),
            boot_seconds: machine.contact.boot,
        });
    }
    Status {
        queues: queues.into_values().collect(),
        movers: Vec::new(),
        gateless: state.run.gateless.iter().cloned().collect(),
        alerts: state
            .alerts
            .values()
            .filter(|_| only.is_none())
            .cloned()
            .collect(),
    }
}

fn shown_state(machine: &Machine, busy: bool) -> MachineState {
    let has_booted =
        matches!(machine.provisioning, Provisioning::Created(_)) || machine.joined.is_some();
    match machine.phase {
        Phase::Starting if has_booted => MachineState::Booting,
        Phase::Starting => MachineState::Creating,
        Phase::Ready(_) if busy => MachineState::Busy,
        Phase::Ready(_) => MachineState::Idle,
        Phase::Retiring(_) | Phase::Deleting(_) | Phase::Gone(..) => MachineState::Deleting,
    }
}
