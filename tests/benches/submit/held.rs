//! An experiment that azburst does not use: the machine starts while its job is held, and the job is released
//! onto it. That avoids Slurm's 30 s tick, at a price.

use std::thread::sleep;
use std::time::Duration;

use azburst_tests::{Sample, Sandbox, wait_for, wait_until};

use crate::{milliseconds, show, submit};

/// Their starts are spread over one tick.
const JOBS: u64 = 10;
const SCRIPT: &str = "--exclusive --wrap 'date +%s.%N'";

fn first_line(sandbox: &Sandbox, job: &str) -> f64 {
    let output = format!("cat slurm-{job}.out");
    wait_for("the job", 180, || {
        milliseconds(&sandbox.in_azure().run(&output).stdout)
    })
}

/// Returns once the node is up.
fn power_up(sandbox: &Sandbox, node: &str) {
    let wait =
        format!("until [ $(sinfo -hn {node} -p eus-test -o %t) = idle ]; do sleep 0.2; done");
    sandbox.admin().ok(&format!(
        "scontrol update node={node} state=power_up; {wait}"
    ));
}

fn wait_of(sandbox: &Sandbox, number: u64, is_held: bool) -> f64 {
    sleep(Duration::from_secs(30 * number / JOBS));
    let node = format!("eus-test-{}", 1 + number + JOBS * u64::from(is_held));
    let hold = if is_held { "--hold" } else { "" };
    let (job, called) = submit(&sandbox.user1(), &format!("{hold} -w {node} {SCRIPT}"));
    if is_held {
        power_up(sandbox, &node);
        sandbox.user1().ok(&format!("scontrol release {job}"));
    }
    first_line(sandbox, &job) - called
}

pub fn released_onto_its_machine() {
    println!("Cold job with a boot of 10 s: from the call to its first line");
    let machines = format!("queues: {{eus-test: {{machines: {}}}}}", 2 * JOBS + 1);
    let sandbox = &Sandbox::builder().boot(10).yaml(&machines).up();
    let [usual, held] = [false, true].map(|is_held| {
        std::thread::scope(|scope| {
            let jobs =
                (0..JOBS).map(|number| scope.spawn(move || wait_of(sandbox, number, is_held)));
            Sample(
                Vec::from_iter(jobs)
                    .into_iter()
                    .map(|it| it.join().unwrap())
                    .collect(),
            )
        })
    });
    show("as azburst does it", &usual);
    show("held, and released onto its machine", &held);

    let (user, node) = (sandbox.user1(), format!("eus-test-{}", 2 * JOBS + 1));
    let (first, _) = submit(&user, &format!("--hold -w {node} {SCRIPT}"));
    sandbox
        .admin()
        .ok(&format!("scontrol update node={node} state=power_up"));
    let (later, _) = submit(&user, &format!("-w {node} {SCRIPT}"));
    let reason = user.ok(&format!("squeue -hj {first} -o %r"));
    wait_until("the node is up", 120, || sandbox.has_host(&node));
    user.ok(&format!("scontrol release {first}"));
    let is_overtaken = first_line(sandbox, &later) < first_line(sandbox, &first);
    println!(
        "  squeue's reason is {}, and a later job overtook the held one: {is_overtaken}",
        reason.trim()
    );
}
