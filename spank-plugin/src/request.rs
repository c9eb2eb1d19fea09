//! Turns the options, as Slurm prints them, into a typed request.

use std::ffi::CStr;

use azburst_policy::request::{MachineRange, Memory, Per, Request, TimeLimit, Topology};
use azburst_policy::{Size, SlurmRelease};

use crate::boundary::{self, Options};
use crate::gpus;

/// By this release, `--cpus-per-task` and `--exclusive` each cancel `--overcommit`.
const STRICTER_OVERCOMMIT: SlurmRelease = SlurmRelease::new(24, 11);

/// What cannot be read counts as not given, which leaves it for Slurm to judge.
pub fn read(options: &Options) -> Request {
    let given = |name: &CStr| options.is_set(name).then(|| options.text(name)).flatten();
    // Slurm derives some counts from other options without marking them as set. One that is neither
    // given nor derived prints as zero or less.
    let count = |name: &CStr| options.text(name)?.parse().ok().filter(|&count| count > 0);
    let memory = |name: &CStr| megabytes(&given(name)?);
    let exclusive = given(c"exclusive").as_deref() == Some("exclusive");
    let each_task_needs_cores = boundary::release() >= Some(STRICTER_OVERCOMMIT)
        && (exclusive || options.text(c"tres-per-task").is_some());
    let gpus = gpus::read(given);
    let in_all = gpus.iter().find(|ask| ask.per == Per::Job);
    let gpus_in_all = in_all
        .and_then(|ask| u32::try_from(ask.count).ok())
        .unwrap_or(u32::MAX);
    // Slurm gives a job no more machines than GPUs.
    let narrowed = |range: MachineRange| MachineRange {
        most: range
            .most
            .map(|most| most.min(gpus_in_all).max(range.least)),
        ..range
    };
    Request {
        time: given(c"time").and_then(|text| time(&text)),
        time_min: given(c"time-min").and_then(|text| time(&text)),
        machines: options
            .text(c"nodes")
            .and_then(|text| machines(&text))
            .filter(|range| options.is_set(c"nodes") || range.least > 1)
            .map(narrowed),
        tasks: count(c"ntasks").filter(|&tasks| options.is_set(c"ntasks") || tasks > 1),
        tasks_per_machine: count(c"ntasks-per-node"),
        cores_per_task: count(c"cpus-per-task"),
        least_cores_per_machine: count(c"mincpus"),
        overcommit: options.is_set(c"overcommit") && !each_task_needs_cores,
        exclusive,
        topology: Topology {
            sockets_per_machine: count(c"sockets-per-node"),
            cores_per_socket: count(c"cores-per-socket"),
            threads_per_core: count(c"threads-per-core"),
            tasks_per_socket: count(c"ntasks-per-socket"),
            tasks_per_core: count(c"ntasks-per-core"),
        },
        memory: (memory(c"mem").map(Memory::PerMachine))
            .or_else(|| memory(c"mem-per-cpu").map(Memory::PerCore))
            .or_else(|| memory(c"mem-per-gpu").map(Memory::PerGpu)),
        gpus,
        cores_per_gpu: count(c"cpus-per-gpu"),
        tasks_per_gpu: count(c"ntasks-per-gpu"),
        ..Request::default()
    }
}

fn time(text: &str) -> Option<TimeLimit> {
    match text {
        "UNLIMITED" => Some(TimeLimit::Unlimited),
        _ => text.parse().ok().map(TimeLimit::Limited),
    }
}

/// `2`, `1-2`, or `2-0` when there is no upper end.
fn machines(text: &str) -> Option<MachineRange> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    Some(MachineRange {
        least: least.parse().ok()?,
        most: most.parse().ok().filter(|&most| most > 0),
    })
}

/// Slurm prints no unit for megabytes, and `0?` for zero.
fn megabytes(text: &str) -> Option<Size> {
    match text.trim_end_matches('?').parse() {
        Ok(megabytes) => Some(Size::from_megabytes(megabytes)),
        Err(_) => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use azburst_policy::Period;

    use super::*;

    #[test]
    fn every_form_that_slurm_prints_is_read() {
        let day = TimeLimit::Limited(Period::from_minutes(24 * 60));
        assert_eq!(time("1-00:00:00"), Some(day));
        assert_eq!(time("UNLIMITED"), Some(TimeLimit::Unlimited));
        let sizes = ["0?", "500", "2G"].map(|text| megabytes(text).map(Size::megabytes));
        assert_eq!(sizes, [Some(0), Some(500), Some(2048)]);
        let ranges = ["2", "1-3", "2-0"].map(|text| machines(text).map(|r| (r.least, r.most)));
        assert_eq!(ranges, [(2, Some(2)), (1, Some(3)), (2, None)].map(Some));
    }
}
