//! Keeps Slurm from refusing a job for machines that it never asked for.

use azburst_policy::request::Request;
use azburst_policy::{SlurmRelease, limits};

use crate::boundary::{self, Options};
use crate::target::Target;

/// From this release, a job with no `--nodes` may have as many as it has tasks, and is refused if that
/// is over its partition's `MaxNodes`. `--test-only` does not show it.
const A_MACHINE_FOR_EACH_TASK: SlurmRelease = SlurmRelease::new(26, 5);

/// Spells out what earlier releases take such a job to mean: as few machines as will hold it.
pub fn bound(options: &Options, target: &Target, request: &Request) {
    if boundary::release() < Some(A_MACHINE_FOR_EACH_TASK) || request.machines.is_some() {
        return;
    }
    let queues = target.queues().map(|(_, queue)| queue);
    let fitting = queues.filter(|queue| limits::judge(request, queue).is_empty());
    let most = fitting.map(|queue| queue.machines_per_job).min();
    let tasks = request.tasks.max(request.tasks_per_machine);
    if let Some(most) = most.filter(|&most| tasks > Some(most) || request.tasks_per_gpu.is_some()) {
        options.set(c"nodes", format!("1-{most}"));
        options.set(c"use-min-nodes", "");
    }
}
