//! `burstd status`, as text.

use azburst_api::status::{MachineStatus, QueueStatus, Status};
use azburst_model::JobId;
use azburst_policy::Period;

const JOBS_SHOWN: usize = 10;

pub fn text(status: &Status) -> String {
    let alerts = status
        .alerts
        .iter()
        .map(|alert| format!("ALERT: {alert}\n"));
    alerts.chain(status.queues.iter().map(queue)).collect()
}

fn queue(queue: &QueueStatus) -> String {
    let waiting = match queue.waiting_jobs.len() {
        0 => "no job waiting".into(),
        count => format!("{count} waiting ({})", jobs(&queue.waiting_jobs)),
    };
    let (used, most) = (queue.machines.len(), queue.max_machines);
    let mut text = format!("{}: {used} of {most} machines, {waiting}\n", queue.name);
    if let Some(pause) = &queue.pause {
        text += &format!("  PAUSED: {}\n", pause.reason);
    }
    text.extend(queue.machines.iter().map(machine));
    text
}

fn machine(machine: &MachineStatus) -> String {
    let cost = machine.dollars.map(|dollars| format!("${dollars:.3}"));
    let detail = match (&machine.reason, machine.jobs.as_slice()) {
        (Some(reason), _) => reason.clone(),
        (None, []) => String::new(),
        (None, ids) => format!("job {}", jobs(ids)),
    };
    let line = format!(
        "  {:<14} {:<8} {:>10} {:>8}  {}  {}  {detail}",
        machine.node,
        machine.state.as_str(),
        Period::from_seconds(machine.age_seconds),
        cost.unwrap_or_default(),
        machine.size,
        machine.vm,
    );
    format!("{}\n", line.trim_end())
}

fn jobs(ids: &[JobId]) -> String {
    let shown: Vec<String> = ids.iter().take(JOBS_SHOWN).map(JobId::to_string).collect();
    let more = if ids.len() > JOBS_SHOWN { ", ..." } else { "" };
    shown.join(", ") + more
}
