//! How a request's tasks fall on machines, when they are spread as thinly as the queue allows.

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

        let tasks_on_fullest = match (request.overcommit, tasks) {
            (true, _) => 1,
            (false, Some(tasks)) => tasks.div_ceil(machines),
            (false, None) => per_machine.unwrap_or(1),
        };
        let for_tasks = u64::from(tasks_on_fullest) * u64::from(per_task.unwrap_or(1));
        let floor = request.least_cores_per_machine.unwrap_or(0);

        let causes = match u64::from(floor) > for_tasks {
            true => vec![("mincpus", Some(floor))],
            false => vec![
                ("ntasks", tasks),
                ("ntasks-per-node", per_machine),
                ("cpus-per-task", per_task),
            ],
        };
        Self {
            least_machines,
            machines,
            cores_per_machine: for_tasks.max(floor.into()),
            options: causes
                .into_iter()
                .filter_map(|(option, count)| Some(format!("--{option}={}", count?)))
                .collect(),
        }
    }
}
