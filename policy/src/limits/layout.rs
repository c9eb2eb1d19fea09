//! How a request's tasks fall on machines, when they are spread as thinly as the queue allows.

use super::gpus;
use crate::Queue;
use crate::request::Request;

pub struct Layout {
    /// The fewest machines that the request can be met with, whatever their size.
    pub least_machines: u32,
    /// The machines that the tasks are spread over.
    pub machines: u32,
    /// The cores needed on the fullest of them.
    pub cores_per_machine: u64,
    /// The options that lead to that many.
    pub options: Vec<String>,
    pub gpus_per_machine: u64,
    pub cores_in_all: u64,
    /// The cores per machine that slurmctld reckons with before it has chosen any.
    pub cores_by_the_book: u64,
}

impl Layout {
    pub fn of(request: &Request, queue: &Queue) -> Self {
        let given = |count: Option<u32>| count.filter(|&count| count > 0);
        let (tasks, per_machine) = (given(request.tasks), given(request.tasks_per_machine));
        let per_task = given(request.cores_per_task);

        let named = request.machines.map_or(1, |range| range.least.max(1));
        let least_machines = match (tasks, per_machine) {
            (Some(tasks), Some(per_machine)) => named.max(tasks.div_ceil(per_machine)),
            _ => named,
        };
        let most_named = request.machines.and_then(|range| range.most);
        let machines = most_named
            .unwrap_or(u32::MAX)
            .min(tasks.unwrap_or(u32::MAX))
            .min(queue.machines_per_job)
            .max(least_machines);

        let times_cores = |tasks: u32| u64::from(tasks) * u64::from(per_task.unwrap_or(1));
        let on_fullest = tasks.map(|tasks| tasks.div_ceil(machines));
        // Slurm wants room for `--ntasks-per-node` even if the job has fewer tasks, or they share.
        let evenly = on_fullest.filter(|_| !request.overcommit);
        let for_tasks = times_cores(per_machine.or(evenly).unwrap_or(1));
        let floor = request.least_cores_per_machine.unwrap_or(0);

        let with_gpus = on_fullest.or(per_machine).unwrap_or(1);
        let gpus_per_machine = (request.gpus.iter())
            .map(|ask| gpus::per_machine(ask, request, machines, with_gpus))
            .max()
            .unwrap_or(0);
        let per_gpu = request
            .cores_per_gpu
            .map(u64::from)
            .or(request.tasks_per_gpu.map(times_cores));
        let for_gpus = per_gpu
            .unwrap_or(0)
            .saturating_mul(gpus_per_machine.min(queue.gpus.into()));

        let cores_in_all = match request.overcommit {
            true => named.into(),
            false => times_cores(tasks.unwrap_or(named.saturating_mul(per_machine.unwrap_or(1)))),
        };
        let spread = tasks
            .zip(most_named)
            .map(|(tasks, most)| tasks.div_ceil(most));
        let cores_by_the_book = match request.exclusive {
            true => queue.cores.into(),
            false => times_cores(per_machine.max(spread).unwrap_or(1)).max(floor.into()),
        };

        let causes = match u64::from(floor) > for_tasks {
            _ if for_gpus > for_tasks.max(floor.into()) => vec![
                ("cpus-per-gpu", request.cores_per_gpu),
                ("ntasks-per-gpu", request.tasks_per_gpu),
                ("cpus-per-task", per_task),
            ],
            true => vec![("mincpus", Some(floor))],
            false => vec![
                ("ntasks", tasks.filter(|_| per_machine.is_none())),
                ("ntasks-per-node", per_machine),
                ("cpus-per-task", per_task),
            ],
        };
        Self {
            least_machines,
            machines,
            gpus_per_machine,
            cores_in_all,
            cores_by_the_book,
            cores_per_machine: for_tasks.max(floor.into()).max(for_gpus),
            options: causes
                .into_iter()
                .filter_map(|(option, count)| Some(format!("--{option}={}", count?)))
                .collect(),
        }
    }
}
