//! How many GPUs a request needs on one machine, and whether the queue's machines have them.

use super::{Breach, Layout};
use crate::Queue;
use crate::request::{GpuAsk, Per, Request};

/// On the fullest machine, when they are spread as thinly as the queue allows.
pub fn per_machine(ask: &GpuAsk, request: &Request, machines: u32, tasks_on_fullest: u32) -> u64 {
    let times = |factor: u32| ask.count.saturating_mul(factor.into());
    match ask.per {
        Per::Job => ask.count.div_ceil(machines.into()),
        Per::Machine => ask.count,
        Per::Socket => times(request.topology.sockets_per_machine.unwrap_or(1)),
        Per::Task => times(tasks_on_fullest),
    }
}

pub fn judge(request: &Request, layout: &Layout, queue: &Queue) -> Option<Breach> {
    let options = || request.gpus.iter().map(|ask| ask.option.clone()).collect();
    if queue.gpus == 0 {
        return (!request.gpus.is_empty()).then(|| Breach::NoGpu(options()));
    }
    let offered = queue.gpu_type.as_ref().map(|kind| kind.as_str());
    let mut kinds = request.gpus.iter().filter_map(|ask| ask.kind.as_deref());
    if let Some(other) = kinds.find(|&kind| Some(kind) != offered) {
        return Some(Breach::GpuType(other.into()));
    }
    (layout.gpus_per_machine > queue.gpus.into()).then(|| Breach::Gpus {
        asked: layout.gpus_per_machine,
        options: options(),
    })
}
