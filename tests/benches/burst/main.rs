//! Measures burstd at rest, and in a burst of 1,000 machines against ARM's rate limits.
//!
//! Arguments choose among the parts `eviction`, `rest` and `burst`. With `apart` as well, the
//! burst's jobs and copies get only one core.

mod crowd;

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use azburst_tests::{AZURE, Received, Sandbox, Shell, wait_for, wait_until};

const MACHINES: usize = 1000;
/// 200 at once, and then 10 a second.
const ARM_ALLOWS: f64 = 80.0;
const REST: Duration = Duration::from_secs(180);

fn seconds_now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

fn of_burstd(sandbox: &Sandbox, file: &str) -> String {
    (sandbox.admin()).ok(&format!("cat /proc/$(pgrep -of 'burstd ru[n]')/{file}"))
}

fn peak_megabytes(host: &Shell, pattern: &str) -> u32 {
    let peak = host.ok(&format!(
        "awk '/^VmHWM/ {{ print $2 }}' /proc/$(pgrep -of '{pattern}')/status"
    ));
    peak.trim().parse::<u32>().unwrap() / 1024
}

/// With the commands that it has run.
fn cpu_seconds(sandbox: &Sandbox) -> f64 {
    let stat = of_burstd(sandbox, "stat");
    let ticks = stat.split_whitespace().skip(13).take(4);
    ticks
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / 100.0
}

fn at_rest(sandbox: &Sandbox) {
    sleep(Duration::from_secs(5));
    let (cpu, calls) = (cpu_seconds(sandbox), sandbox.azure().requests().len());
    sleep(REST);
    let percent = 100.0 * (cpu_seconds(sandbox) - cpu) / REST.as_secs_f64();
    let calls = (sandbox.azure().requests().len() - calls) as f64 * 60.0 / REST.as_secs_f64();
    println!("at rest: {percent:.2}% of a core, {calls:.1} Azure calls a minute (target: 0.5%, 2)");
}

/// When Slurm ran a power-save program, and for how many nodes.
fn calls_of(sandbox: &Sandbox, program: &str) -> Vec<(f64, usize)> {
    let counted = sandbox.admin().ok(&format!(
        "while read -r time nodes; do echo $time $(scontrol show hostnames \"$nodes\" | wc -l); done </tmp/{program}.times"
    ));
    let pairs = counted.lines().map(|line| line.split_once(' ').unwrap());
    Vec::from_iter(pairs.map(|(time, nodes)| (time.parse().unwrap(), nodes.parse().unwrap())))
}

/// How soon after the first call ARM could have accepted all, given when Slurm asked for each node.
fn soonest_possible(calls: &[(f64, usize)]) -> f64 {
    let (mut left, mut soonest) = (MACHINES, 0.0_f64);
    for (time, nodes) in calls {
        if left > 0 {
            soonest = soonest.max(time - calls[0].0 + left.saturating_sub(200) as f64 / 10.0);
        }
        left = left.saturating_sub(*nodes);
    }
    soonest
}

/// From the first call of a power-save program to the last of 1,000 calls that Azure accepted.
fn report_pace(sandbox: &Sandbox, program: &str, method: &str) {
    let accepted = wait_for(&format!("{MACHINES} of {method}"), 300, || {
        sleep(Duration::from_secs(5));
        let mut calls = sandbox.azure().requests();
        calls.retain(|call| {
            call.method == method && call.status < 300 && call.path.contains("/eus-test-")
        });
        (calls.len() >= MACHINES).then_some(calls)
    });
    let calls = calls_of(sandbox, program);
    let at = |call: &Received| call.time.as_duration().as_secs_f64();
    let asked = calls[0].0;
    let (first, took) = (
        at(&accepted[0]) - asked,
        at(&accepted[MACHINES - 1]) - asked,
    );
    println!("first {method} accepted: {first:.1} s after Slurm's call (target: 2)");
    let ratio = took / ARM_ALLOWS;
    println!(
        "{MACHINES} of {method} accepted: {took:.1} s, {ratio:.2} times ARM's 80 s (target: 1.03)"
    );
    let soonest = soonest_possible(&calls);
    println!(
        "  Slurm asked for the nodes in {} calls, which allowed {soonest:.1} s at best",
        calls.len()
    );
}

/// The seconds until `sbatch` returned, and until the job's first line.
fn on_premises_start(sandbox: &Sandbox) -> [f64; 2] {
    let (user, began) = (sandbox.user2(), seconds_now());
    let job = user.submit("-p local --wrap 'date +%s.%N'");
    let submitted = seconds_now();
    let started = wait_for("the on-premises job", 120, || {
        let output = user.run(&format!("cat slurm-{job}.out")).stdout;
        output.trim().parse::<f64>().ok()
    });
    [submitted - began, started - began]
}

fn in_a_burst(sandbox: &Sandbox, is_apart: bool) {
    let admin = sandbox.admin();
    crowd::gather(sandbox);
    if is_apart {
        crowd::keep_to_one_core(sandbox);
    }
    sandbox
        .azure()
        .tell("set boots=false create_time=240 delete_time=20");
    for program in ["resume", "suspend"] {
        let note = format!("/bin/date \"+%s.%N $1\" >>/tmp/{program}.times");
        admin.ok(&format!("sed -i '1a {note}' /etc/azburst/{program}"));
    }
    admin.ok("scontrol update partition=eus-test state=down");
    let submit = format!("sbatch -Q --no-push {AZURE} -c2 -t1 --wrap true");
    (sandbox.user1()).ok(&format!(
        "for i in $(seq {}); do {submit}; done",
        2 * MACHINES
    ));
    admin.ok("scontrol update partition=eus-test state=up");

    wait_until("the first create", 120, || {
        admin.exists("/tmp/resume.times")
    });
    let mut starts = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| crowd::let_in_and_report(sandbox));
        for _ in 0..5 {
            sleep(Duration::from_secs(5));
            starts.push(on_premises_start(sandbox));
        }
    });
    let began = Instant::now();
    admin.ok("scontrol reconfigure");
    println!(
        "scontrol reconfigure during the burst: {:.1?}",
        began.elapsed()
    );
    starts.push(on_premises_start(sandbox));
    println!(
        "on-premises jobs were submitted and started in {starts:.1?} s, the last just after it (target: 2)"
    );
    report_pace(sandbox, "resume", "PUT");

    let queue = sandbox.burstd_status()["queues"].take();
    let queue = queue
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "eus-test")
        .unwrap();
    let count = |key: &str| queue[key].as_array().unwrap().len();
    let (machines, jobs) = (count("machines"), count("waiting_jobs"));
    admin.ok("scancel -p eus-test -t pending && scancel -p eus-test");
    admin.ok(&format!(
        "scontrol update 'nodename=eus-test-[1-{MACHINES}]' state=power_down_force"
    ));
    report_pace(sandbox, "suspend", "DELETE");
    wait_until("only the crowd's machines are left", 120, || {
        sandbox.azure().machines().len() == 4
    });

    let burstd = peak_megabytes(&admin, "burstd ru[n]");
    let mover = peak_megabytes(&sandbox.on("login", "root"), "azsync move[r]");
    println!(
        "peak memory, with {machines} machines and {jobs} jobs not yet running: burstd {burstd} MB, the mover {mover} MB (target: 150)"
    );
    let requests = sandbox.azure().requests();
    let refused = requests.iter().filter(|call| call.status == 429).count();
    println!(
        "answered 429: {refused} of {} calls (target: 0)",
        requests.len()
    );
}

/// An upper bound for the time until it is eligible, which Slurm gives only in whole seconds.
fn after_an_eviction() {
    let spot = "queues: {eus-test: {spot: true, machines: 10}}";
    let sandbox = Sandbox::builder().yaml(spot).up();
    let script = "trap 'date +%s.%N >stopped; exit' TERM; hostname >node; sleep 1000 & wait";
    sandbox
        .user1()
        .write("job.sh", format!("#!/bin/bash\n{script}"));
    let (job, _) = sandbox.user1().submit_to_azure("job.sh");
    let take = |file: &str| {
        wait_for(file, 120, || {
            let taken = sandbox
                .in_azure()
                .run(&format!("test -s {file} && cat {file} && rm {file}"));
            taken.succeeded().then(|| taken.stdout.trim().to_owned())
        })
    };
    let waits = [(); 5].map(|()| {
        sandbox.azure().tell(&format!("evict {}", take("node")));
        let stopped: f64 = take("stopped").parse().unwrap();
        sandbox.wait_for_state(job, "CONFIGURING", 180);
        seconds_now() - stopped
    });
    println!("an evicted job had a node again {waits:.1?} s after it stopped (target: 5)");
}

fn main() {
    let parts = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let is_chosen = |part: &str| parts.is_empty() || parts.iter().any(|word| word == part);
    if is_chosen("eviction") {
        after_an_eviction();
    }
    let large = is_chosen("burst").then(|| {
        Sandbox::builder()
            .yaml(crowd::QUEUE)
            .yaml(&format!("queues: {{eus-test: {{machines: {MACHINES}}}}}"))
            .up()
    });
    let quiet = is_chosen("rest").then(Sandbox::up);
    std::thread::scope(|scope| {
        scope.spawn(|| quiet.iter().for_each(at_rest));
        let is_apart = parts.iter().any(|word| word == "apart");
        large.iter().for_each(|it| in_a_burst(it, is_apart));
    });
}
