//! The verdict on a request: every limit of a queue that it breaks.
//!
//! It follows slurmctld, for the partition that `burstd config` prints. Where it cannot tell, it
//! lets the job through, because Slurm judges it again.

mod breach;
mod gpus;
mod layout;
#[cfg(test)]
mod tests;

pub use breach::{Breach, Unit};
use layout::Layout;

use crate::Queue;
use crate::request::{Account, Memory, Request, TimeLimit};

/// Empty if the queue can run the job.
pub fn judge(request: &Request, queue: &Queue) -> Vec<Breach> {
    let layout = Layout::of(request, queue);
    [
        (request.interactive && !queue.interactive).then_some(Breach::Interactive),
        request.account.as_ref().and_then(|a| account(a, queue)),
        time("--time", request.time, queue),
        time("--time-min", request.time_min, queue),
        machines(request, &layout, queue),
        cores(&layout, queue),
        topology(request, queue),
        memory(request, &layout, queue),
        gpus::judge(request, &layout, queue),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Whether `EnforcePartLimits=ALL` refuses the job for this queue even though it lists other partitions.
///
/// That setting covers what slurmctld checks against a partition's own figures. Whether the nodes are
/// big enough is another test, which one of the listed partitions passing is enough for.
pub fn refuses_whole_list(request: &Request, queue: &Queue) -> bool {
    let layout = Layout::of(request, queue);
    let most_named = request.machines.and_then(|range| range.most);
    let memory = match request.memory {
        Some(Memory::PerMachine(asked)) => asked.megabytes(),
        Some(Memory::PerCore(each)) => each.megabytes().saturating_mul(layout.cores_by_the_book),
        Some(Memory::PerGpu(_)) | None => 0,
    };
    (request.account.as_ref()).is_some_and(|named| account(named, queue).is_some())
        || time("--time", request.time, queue).is_some()
        || most_named.is_some_and(|most| most > queue.machines_per_job)
        || layout.least_machines > queue.machines
        || layout.cores_in_all > u64::from(queue.cores) * u64::from(queue.machines)
        || memory > queue.memory.megabytes()
}

fn account(account: &Account, queue: &Queue) -> Option<Breach> {
    let listed = |name: &String| queue.accounts.iter().any(|a| a.eq_ignore_ascii_case(name));
    if !listed(&account.name) && !account.parents.iter().any(listed) {
        return Some(Breach::Account(account.clone()));
    }
    account
        .closed_to_user
        .then(|| Breach::NotInAccount(account.name.clone()))
}

fn time(option: &'static str, asked: Option<TimeLimit>, queue: &Queue) -> Option<Breach> {
    let asked = asked?;
    let fits = matches!(asked, TimeLimit::Limited(t) if t.minutes() <= queue.max_time.minutes());
    (!fits).then_some(Breach::Time { option, asked })
}

fn machines(request: &Request, layout: &Layout, queue: &Queue) -> Option<Breach> {
    // Slurm holds the top of a range to the limit too, though the job could run on fewer.
    let named = request.machines.map(|r| r.most.unwrap_or(0).max(r.least));
    match named {
        Some(asked) if asked > queue.machines_per_job => Some(Breach::Machines { asked }),
        _ => (layout.least_machines > queue.machines_per_job).then_some(Breach::SpreadTasks {
            machines: layout.least_machines,
        }),
    }
}

fn cores(layout: &Layout, queue: &Queue) -> Option<Breach> {
    (layout.cores_per_machine > queue.cores.into()).then(|| Breach::Cores {
        asked: layout.cores_per_machine,
        machines: layout.machines,
        options: layout.options.clone(),
    })
}

/// A node that is given only `CPUs=` has that many sockets, each with one core of one thread.
fn topology(request: &Request, queue: &Queue) -> Option<Breach> {
    let asked = request.topology;
    let options: Vec<String> = [
        ("sockets-per-node", asked.sockets_per_machine, queue.cores),
        ("cores-per-socket", asked.cores_per_socket, 1),
        ("threads-per-core", asked.threads_per_core, 1),
        ("ntasks-per-socket", asked.tasks_per_socket, 1),
    ]
    .into_iter()
    .filter(|&(_, asked, most)| asked > Some(most))
    .filter_map(|(option, asked, _)| Some(format!("--{option}={}", asked?)))
    .collect();
    (!options.is_empty()).then_some(Breach::Topology(options))
}

fn memory(request: &Request, layout: &Layout, queue: &Queue) -> Option<Breach> {
    let most = queue.memory.megabytes();
    let (unit, each, number) = match request.memory? {
        Memory::PerMachine(asked) => {
            return (asked.megabytes() > most).then_some(Breach::Memory { asked });
        }
        Memory::PerCore(each) => {
            // Too many cores is a breach of its own, which must not be blamed on memory as well.
            let granule = (request.topology.tasks_per_core)
                .filter(|_| request.tasks_per_machine.is_none() && !request.overcommit);
            let cores = (layout.cores_per_machine.max(layout.cores_by_the_book))
                .max(granule.unwrap_or(1).into());
            (Unit::Core, each, cores.min(queue.cores.into()))
        }
        Memory::PerGpu(each) => (
            Unit::Gpu,
            each,
            layout.gpus_per_machine.min(queue.gpus.into()),
        ),
    };
    let is_over = each.megabytes().saturating_mul(number) > most;
    is_over.then_some(Breach::MemoryPer { unit, each, number })
}
