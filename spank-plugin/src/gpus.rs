//! Reads the many options that ask for GPUs.

use std::ffi::CStr;

use azburst_policy::request::{GpuAsk, Per};

/// `given` is an option's value as Slurm prints it, if it is set.
pub fn read(given: impl Fn(&CStr) -> Option<String>) -> Vec<GpuAsk> {
    let mut asks = Vec::new();
    for (name, per, lists_resources) in [
        (c"gpus", Per::Job, false),
        (c"gpus-per-node", Per::Machine, false),
        (c"gpus-per-socket", Per::Socket, false),
        (c"gpus-per-task", Per::Task, false),
        (c"gres", Per::Machine, true),
        (c"tres-per-task", Per::Task, true),
    ] {
        for item in given(name).iter().flat_map(|value| value.split(',')) {
            // 22.05 prints `gres:gpu:2`, and later releases `gres/gpu:2`.
            let item = item.trim_start_matches("gres:").trim_start_matches("gres/");
            let mut words = item.split([':', '=']);
            if lists_resources && words.next() != Some("gpu") {
                continue;
            }
            let (kind, count) = kind_and_count(&words.collect::<Vec<_>>());
            // Later releases copy --gpus-per-task into --tres-per-task.
            let is_known = |ask: &GpuAsk| (ask.per, &ask.kind, ask.count) == (per, &kind, count);
            if count > 0 && !asks.iter().any(is_known) {
                let option = format!("--{}={item}", name.to_string_lossy());
                asks.push(GpuAsk {
                    option,
                    per,
                    kind,
                    count,
                });
            }
        }
    }
    asks
}

/// `t4:2`, `t4`, `2` or nothing. Slurm also takes a count such as `1k`, which no machine has.
fn kind_and_count(words: &[&str]) -> (Option<String>, u64) {
    let count = words.last().and_then(|last| last.parse().ok());
    let kind = words[..words.len() - usize::from(count.is_some())].first();
    (kind.map(|&kind| kind.into()), count.unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(option: &CStr, value: &str) -> Vec<(Option<String>, u64)> {
        let asks = read(|name| (name == option).then(|| value.into()));
        asks.into_iter().map(|ask| (ask.kind, ask.count)).collect()
    }

    #[test]
    fn a_gpu_is_found_in_every_spelling_but_not_at_a_count_of_zero() {
        let t4 = || Some(String::from("t4"));
        assert_eq!(of(c"gres", "gres:gpu:2"), [(None, 2)]);
        assert_eq!(of(c"gres", "gres/tmp:9,gres/gpu:t4"), [(t4(), 1)]);
        assert_eq!(of(c"gres", "gres/gpu"), [(None, 1)]);
        assert_eq!(of(c"gpus", "t4:3"), [(t4(), 3)]);
        assert_eq!(of(c"tres-per-task", "cpu=2,gres/gpu:t4=2"), [(t4(), 2)]);
        assert_eq!(of(c"gres", "gres/gpu:t4:0,gres/gpux:1"), []);
    }
}
