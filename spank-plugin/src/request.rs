//! Turns the options, as Slurm prints them, into a typed request.

use std::ffi::CStr;

use azburst_policy::request::{MachineRange, Memory, Request, TimeLimit, Topology};
use azburst_policy::{Size, SlurmRelease};

use crate::boundary::{self, Options};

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
    Request {
        time: given(c"time").and_then(|text| time(&text)),
        time_min: given(c"time-min").and_then(|text| time(&text)),
        machines: options
            .text(c"nodes")
            .and_then(|text| machines(&text))
            .filter(|range| options.is_set(c"nodes") || range.least > 1),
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
            .or_else(|| memory(c"mem-per-cpu").map(Memory::PerCore)),
        gpu_options: gpu_options(given),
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

fn gpu_options(given: impl Fn(&CStr) -> Option<String>) -> Vec<String> {
    let mut found = Vec::new();
    for name in [
        c"gpus",
        c"gpus-per-node",
        c"gpus-per-socket",
        c"gpus-per-task",
    ] {
        let value = given(name).filter(|value| value.split(',').any(is_more_than_none));
        found.extend(value.map(|value| format!("--{}={value}", name.to_string_lossy())));
    }
    for name in [c"gres", c"tres-per-task"] {
        let value = given(name).unwrap_or_default();
        let gpus = value.split(',').filter_map(gpu_resource);
        found.extend(gpus.map(|gpu| format!("--{}={gpu}", name.to_string_lossy())));
    }
    found
}

/// `gpu:2` from `gres:gpu:2` on 22.05, or from `gres/gpu:2` later.
fn gpu_resource(resource: &str) -> Option<&str> {
    let prefixes = ["gres:", "gres/"].iter();
    let resource = prefixes.fold(resource, |rest, prefix| rest.trim_start_matches(prefix));
    let is_gpu = resource.split([':', '=']).next() == Some("gpu");
    (is_gpu && is_more_than_none(resource)).then_some(resource)
}

/// The count comes last, and is one when it is left out.
fn is_more_than_none(resource: &str) -> bool {
    resource.rsplit([':', '=']).next().map(str::parse) != Some(Ok(0u64))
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

    #[test]
    fn a_gpu_is_found_in_either_spelling_but_not_at_a_count_of_zero() {
        assert_eq!(gpu_resource("gres:gpu:1"), Some("gpu:1"));
        assert_eq!(gpu_resource("gres/gpu:a100"), Some("gpu:a100"));
        assert_eq!(gpu_resource("gres/gpu:a100:0"), None);
        assert_eq!(gpu_resource("gres/gpux:1"), None);
    }
}
