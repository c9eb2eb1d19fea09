//! `make bench-sync`: azsync beside rsync, rclone and tar over real ssh, against the targets in
//! docs/developers/measurements.md.
//!
//! Arguments choose among the cases `small`, `venv`, `slow`, `large`, `pull`, `log`, `xfs`, `rclone` and `million`.

mod relay;
mod tools;
mod trees;
mod usage;

use std::process::{Command, ExitCode};
use std::time::Duration;

use tools::Tool::{Azsync, AzsyncOnOneStream, Rclone, Rsync, Tar, TunedRsync};
use tools::Way::{Pull, Push, SlowPush};
use tools::{Timing, Tool, Way};
use trees::{GIGABYTE, SITE};

const CASES: [(&str, fn()); 9] = [
    ("small", small),
    ("venv", venv),
    ("slow", slow),
    ("large", large),
    ("pull", pull),
    ("log", log),
    ("xfs", on_xfs),
    ("rclone", beside_rclone),
    ("million", million),
];
const ALL: [Tool; 3] = [Azsync, Rsync, TunedRsync];

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let Some(("--inside", chosen)) = words
        .split_first()
        .map(|(first, rest)| (first.as_str(), rest))
    else {
        let mut enter = Command::new("unshare");
        enter.args([
            "--mount",
            "--net",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]);
        enter.arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/benches/copy/enter.sh"
        ));
        enter
            .arg(env!("CARGO_BIN_EXE_azsync"))
            .arg(std::env::current_exe().unwrap());
        return ExitCode::from(u8::from(!enter.args(words).status().unwrap().success()));
    };
    relay::start();
    Command::new("sh")
        .args([
            "-c",
            "rsync --version | head -1; ssh -V; rclone --version | head -1",
        ])
        .status()
        .unwrap();
    trees::empty(SITE);
    for tool in Tool::with_base(&[Azsync, Rsync]) {
        tool.copy(Push);
    }
    for (name, case) in CASES {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            case();
            Tool::with_base(&[Azsync, AzsyncOnOneStream, Rsync, TunedRsync, Rclone, Tar])
                .iter()
                .for_each(|tool| trees::empty(&tool.home()));
        }
    }
    ExitCode::SUCCESS
}

/// Each tool's median, with the tools taking turns. `prepare` comes before each round.
fn race<const N: usize>(
    title: &str,
    tools: [Tool; N],
    way: Way,
    rounds: usize,
    prepare: impl Fn(),
) -> [Timing; N] {
    let tools = Tool::with_base(&tools);
    let mut timings = vec![Vec::new(); tools.len()];
    for _ in 0..rounds {
        prepare();
        for (tool, timings) in tools.iter().zip(&mut timings) {
            timings.push(tool.copy(way));
        }
    }
    let medians = timings.into_iter().map(|mut timings| {
        timings.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        timings[rounds / 2]
    });
    let medians: Vec<_> = medians.collect();
    println!("{title}");
    for (tool, median) in tools.iter().zip(&medians) {
        println!("  {:12} {median}", tool.name());
    }
    tools[0].check();
    if let Some(base) = medians.get(N) {
        at_most(
            "times the earlier azsync's time",
            medians[0].seconds / base.seconds,
            1.1,
        );
    }
    std::array::from_fn(|at| medians[at])
}

fn first_copy<const N: usize>(
    title: &str,
    tools: [Tool; N],
    way: Way,
    rounds: usize,
) -> [Timing; N] {
    race(title, tools, way, rounds, || {
        for tool in Tool::with_base(&tools) {
            trees::empty(&tool.home());
        }
    })
}

fn at_least(what: &str, figure: f64, target: f64) {
    println!(
        "  => {what}: {figure:.2}, target at least {target}: {}",
        verdict(figure >= target)
    );
}

fn at_most(what: &str, figure: f64, target: f64) {
    println!(
        "  => {what}: {figure:.2}, target at most {target}: {}",
        verdict(figure <= target)
    );
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

/// The first timing is azsync's, and the others are rsync's.
fn beats(timings: &[Timing], target: f64) {
    let best = timings[1..]
        .iter()
        .map(|timing| timing.seconds)
        .fold(f64::MAX, f64::min);
    at_least(
        "times as fast as the best rsync",
        best / timings[0].seconds,
        target,
    );
}

fn near_the_wire(timing: Timing, target: f64) {
    let wire = timing.wire_bytes as f64 / relay::BYTES_PER_SECOND;
    at_most(
        "times what its bytes take on one stream",
        timing.seconds / wire,
        target,
    );
}

/// azsync is more careful, and so slower, with a file of the last few seconds. Few in a home are.
fn let_files_age() {
    std::thread::sleep(Duration::from_secs(5));
}

fn small() {
    trees::small_files(100_000, 7400);
    let_files_age();
    let tools = [Azsync, Rsync, TunedRsync, Tar];
    let timings = first_copy("100,000 small files, first push", tools, Push, 3);
    beats(&timings[..3], 2.5);
    at_least(
        "times as fast as tar",
        timings[3].seconds / timings[0].seconds,
        1.0,
    );
    let edit = || trees::edit_ten_files(100_000);
    for (title, prepare) in [
        ("the same, unchanged", &(|| {}) as &dyn Fn()),
        ("the same, ten edits", &edit),
    ] {
        let timings = race(title, ALL, Push, 7, prepare);
        beats(&timings, 6.0);
        let mut walks = [0.0; 7].map(|_| trees::bare_walk([SITE, &Azsync.home()]));
        walks.sort_by(f64::total_cmp);
        println!("  {:12} {:.2} s", "a bare walk", walks[3]);
        at_most(
            "times a bare walk of both sides",
            timings[0].seconds / walks[3],
            1.3,
        );
        at_most(
            "kB on the wire",
            timings[0].wire_bytes as f64 / 1000.0,
            100.0,
        );
    }
}

fn use_venv() {
    trees::empty(SITE);
    Command::new("cp")
        .args(["-a", "/data/venv", SITE])
        .status()
        .unwrap();
    Command::new("sh")
        .args([
            "-c",
            "echo $(find /data/site ! -type d | wc -l) files, $(du -sm /data/site)",
        ])
        .status()
        .unwrap();
    let_files_age();
}

fn venv() {
    use_venv();
    let timings = first_copy("a virtual environment, first push", ALL, Push, 3);
    beats(&timings, 1.0);
    near_the_wire(timings[0], 1.3);
}

fn slow() {
    use_venv();
    let tools = [Azsync, TunedRsync];
    beats(
        &first_copy(
            "the environment with 1 ms on each file operation, first push",
            tools,
            SlowPush,
            1,
        ),
        10.0,
    );
    // The kernel trusts what FUSE told it for a second.
    let forget = || std::thread::sleep(Duration::from_secs(2));
    beats(
        &race("the same, unchanged", tools, SlowPush, 1, forget),
        10.0,
    );
}

fn ten_blocks() {
    let title = "the same, ten blocks changed";
    beats(&race(title, ALL, Push, 5, trees::change_ten_blocks), 1.5);
}

fn large() {
    trees::large_file();
    let tools = [Azsync, Rsync, TunedRsync, AzsyncOnOneStream];
    let timings = first_copy("1 GB, incompressible", tools, Push, 1);
    beats(&timings[..3], 3.0);
    near_the_wire(timings[3], 1.05);
    ten_blocks();
    let interrupt = || {
        for tool in Tool::with_base(&ALL) {
            trees::empty(&tool.home());
            tool.interrupt(GIGABYTE / 4 * 3);
        }
    };
    beats(
        &race(
            "the same, after an interruption at three quarters",
            ALL,
            Push,
            1,
            interrupt,
        ),
        1.0,
    );
}

fn pull() {
    trees::small_files(100_000, 7400);
    let_files_age();
    beats(
        &first_copy("100,000 result files, first pull", ALL, Pull, 3),
        2.5,
    );
}

/// Gives each tool the large file without the wait for its first copy.
fn hand_out_large_file(way: Way) {
    trees::large_file();
    for tool in Tool::with_base(&ALL) {
        trees::empty(&tool.home());
        Command::new("cp")
            .args([
                "-a",
                "--reflink=never",
                &format!("{SITE}/large"),
                &tool.home(),
            ])
            .status()
            .unwrap();
        tool.copy(way);
    }
}

fn log() {
    hand_out_large_file(Pull);
    let grown = race(
        "a 1 GB log that grew by 1 MB, pulled",
        ALL,
        Pull,
        5,
        trees::append_a_megabyte,
    );
    beats(&grown, 10.0);
    race(
        "the same, with ten blocks rewritten too",
        [Azsync],
        Pull,
        1,
        || {
            trees::change_ten_blocks();
            trees::append_a_megabyte();
        },
    );
}

/// The file server's file system, which can clone a file.
fn on_xfs() {
    let run = |script| {
        assert!(
            Command::new("sh")
                .args(["-c", script])
                .status()
                .unwrap()
                .success()
        )
    };
    println!("On XFS:");
    run("mount --bind /xfs /data");
    log();
    hand_out_large_file(Push);
    ten_blocks();
    run("rm -r /data/* && umount /data");
}

/// It is so much slower with small files that it has one round, and a tenth of them.
fn beside_rclone() {
    let trees: [(&str, fn()); 3] = [
        ("10,000 small files", || trees::small_files(10_000, 7400)),
        ("a virtual environment", use_venv),
        ("1 GB, incompressible", trees::large_file),
    ];
    for (name, make) in trees {
        make();
        let_files_age();
        let first = first_copy(&format!("{name}, first push"), [Azsync, Rclone], Push, 1);
        for [ours, peer] in [
            first,
            race("the same, unchanged", [Azsync, Rclone], Push, 1, || {}),
        ] {
            at_least("times as fast as rclone", peer.seconds / ours.seconds, 1.0);
        }
    }
}

fn million() {
    let measure = |count| {
        trees::small_files(count, 1000);
        let_files_age();
        std::thread::scope(|scope| {
            let pushes = scope.spawn(|| {
                let [first] = first_copy(
                    &format!("{count} files of up to 1 kB, first push"),
                    [Azsync],
                    Push,
                    1,
                );
                let [again] = race("the same, unchanged", [Azsync], Push, 3, || {});
                [first.seconds, again.seconds]
            });
            let mut memory = 0;
            while !pushes.is_finished() {
                memory = usage::peak_memory().max(memory);
                std::thread::sleep(Duration::from_millis(20));
            }
            (pushes.join().unwrap(), memory)
        })
    };
    let ((fewer, _), (more, memory)) = (measure(100_000), measure(1_000_000));
    at_most("times the first push of 100,000", more[0] / fewer[0], 12.0);
    at_most(
        "times the unchanged push of 100,000",
        more[1] / fewer[1],
        12.0,
    );
    at_most("MB of memory at the larger end", memory as f64, 300.0);
}
