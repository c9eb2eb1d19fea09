//! The processor time and the memory that the two ends use.

use std::fs;

const TICKS_PER_SECOND: f64 = 100.0;

fn of_each_process(file: &str) -> impl Iterator<Item = String> {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let processes = processes.filter(|it| it.file_name().to_string_lossy().parse::<u32>().is_ok());
    processes.filter_map(move |it| fs::read_to_string(it.path().join(file)).ok())
}

/// So far, at the site and in Azure, with ssh and sshd and without the relay. A process that has ended
/// counts in its parent.
pub fn processor_seconds() -> [f64; 2] {
    let mut ticks = [0; 2];
    for stat in of_each_process("stat") {
        let (name, rest) = stat.split_once('(').unwrap().1.rsplit_once(") ").unwrap();
        let times = rest.split(' ').skip(11).take(4);
        let times = Vec::from_iter(times.map(|it| it.parse::<u64>().unwrap()));
        let (own, children) = (times[0] + times[1], times[2] + times[3]);
        match name {
            "benchmark" => ticks[0] += children,
            "ssh" => ticks[0] += own + children,
            "slowfs" => {}
            _ => ticks[1] += own + children,
        }
    }
    ticks.map(|it| it as f64 / TICKS_PER_SECOND)
}

/// The highest peak of memory among the azsync processes that run now, in MB.
pub fn peak_memory() -> u64 {
    let peak = |status: String| {
        let (_, rest) = status
            .strip_prefix("Name:\tazsync\n")?
            .split_once("VmHWM:")?;
        rest.split_whitespace().next()?.parse::<u64>().ok()
    };
    of_each_process("status")
        .filter_map(peak)
        .max()
        .unwrap_or(0)
        * 1024
        / 1_000_000
}
