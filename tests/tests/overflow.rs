//! A job that names the site and Azure runs at the site if it can start there soon enough.

use azburst_tests::{JobId, Sandbox, Service, WITH_PROJECTS, assert_says, wait_until};
use serde_json::json;

const BOTH: &str = "-p local,eus-test -A azr_test";

/// Takes all of the site's one node.
fn fill_the_site(sandbox: &Sandbox) -> JobId {
    let job = sandbox.user2().submit("-c4 --wrap 'sleep 900'");
    sandbox.wait_for_state(job, "RUNNING", 60);
    job
}

fn assert_azure_was_not_used(sandbox: &Sandbox) {
    assert_eq!(sandbox.azure().creates().len(), 0);
    assert!(
        !sandbox
            .on("files", "root")
            .exists("/export/home/user1/input")
    );
    assert_eq!(sandbox.balance()[2], json!(0));
}

#[test]
fn a_job_that_the_site_starts_in_time_has_nothing_pushed_booted_or_charged() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    user.write("input", "");
    let at_once = user.submit(&format!(
        "{BOTH} --burst-after=0 -t5 -o first --wrap hostname"
    ));
    sandbox.wait_for_success(at_once);

    let filler = fill_the_site(&sandbox);
    let job = user.submit(&format!(
        "{BOTH} --burst-after=10 -t5 -c2 -o second --wrap hostname"
    ));
    let words = [
        "becomes free to burst to eus-test at 20",
        "at most 10 core-minutes, about $",
    ];
    assert_says(&user.wait_for_azjob(job, "Overflow"), &words);
    let prospect = &user.azjob(job)["overflow"][0];
    assert_eq!(
        json!([prospect["after_seconds"], prospect["most_core_minutes"]]),
        json!([600, 10])
    );
    user.ok("sleep 20");
    sandbox.user2().ok(&format!("scancel {filler}"));
    sandbox.wait_for_success(job);
    assert_eq!(user.ok("cat first second"), "login\nlogin\n");
    assert_azure_was_not_used(&sandbox);

    for bad in ["soon", "-1", "1:30"] {
        let refusal = user.refused(&format!("sbatch {BOTH} --burst-after={bad} --wrap true"));
        assert_says(&refusal, &["--burst-after is", "Give minutes"]);
    }
    let long = user.run(&format!(
        "sbatch {BOTH} --burst-after=1 -t 9:00:00 --hold --wrap true"
    ));
    assert!(
        long.succeeded() && long.stderr.contains("only at the site"),
        "{long:#?}"
    );
}

#[test]
fn a_job_that_has_waited_runs_in_azure_on_fresh_files_and_its_results_come_back() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {burst_after: 15s}}")
        .up();
    let user = sandbox.user1();
    fill_the_site(&sandbox);
    user.write("run/input", "early\n");
    let script = "-D run -o log --wrap 'hostname; cp input result'";
    let job = user.submit(&format!("{BOTH} --hold --comment mine {script}"));
    // The wait counts from when it could first start.
    user.ok("sleep 25; echo late >run/input");
    assert_says(
        &user.ok(&format!("azjob {job}")),
        &["15s after it could first start"],
    );
    user.ok(&format!("scontrol release {job}; sleep 8"));
    assert_eq!(sandbox.job_field(job, "Partition"), "local");
    assert_eq!(sandbox.azure().creates().len(), 0);
    sandbox.wait_for_state(job, "COMPLETED", 180);
    assert_eq!(user.ok("cat run/log run/result"), "eus-test-1\nlate\n");
    assert!(sandbox.job_field(job, "Comment").starts_with("mine"));
    sandbox.wait_for_charge(job);
}

#[test]
fn an_arrays_tasks_overflow_within_the_credit_and_the_rest_run_at_the_site() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {machines: 1}}")
        .up();
    let user = sandbox.user1();
    // Each task can cost 5 and does cost 1, so two of them leave too little for a third.
    sandbox.credit("set azr_test 6");
    let filler = fill_the_site(&sandbox);
    let tasks = "--burst-after=0 -t5 -a1-6 -o task-%a --wrap 'hostname; sleep 2'";
    let array = user.submit(&format!("{BOTH} {tasks}"));
    sandbox.wait_for_balance(json!([4, 0, 2]), 240);
    wait_until("the rest are the site's again", 60, || {
        user.ok("squeue --me -h -r -o '%P %T'") == "local PENDING\n".repeat(4)
    });
    assert_says(
        &user.ok(&format!("azjob {array}")),
        &["at most 20 core-minutes", "does not cover"],
    );
    sandbox.user2().ok(&format!("scancel {filler}"));
    wait_until("all have run", 120, || user.ok("squeue --me -h").is_empty());
    assert_eq!(
        user.ok("cat task-* | sort | uniq -c | tr -s ' '"),
        " 2 eus-test-1\n 4 login\n"
    );
    assert_eq!(sandbox.balance(), json!([4, 0, 2]));
}

#[test]
fn with_burstd_down_it_is_a_site_job() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    user.write("input", "");
    let filler = fill_the_site(&sandbox);
    sandbox.stop(Service::Burstd);
    let first = user.submit(&format!(
        "{BOTH} --burst-after=0 -t5 -o first --wrap hostname"
    ));
    sandbox.stop(Service::Mover);
    let second = user.submit(&format!(
        "{BOTH} --burst-after=0 -t5 -o second --wrap hostname"
    ));
    user.ok("sleep 20");
    assert_eq!(
        user.ok("squeue --me -h -o '%P %T'"),
        "local PENDING\n".repeat(2)
    );
    sandbox.user2().ok(&format!("scancel {filler}"));
    [first, second]
        .into_iter()
        .for_each(|job| sandbox.wait_for_success(job));
    assert_eq!(user.ok("cat first second"), "login\nlogin\n");
    sandbox.start(Service::Burstd);
    assert_azure_was_not_used(&sandbox);
}

#[test]
fn a_job_whose_machine_cannot_be_made_still_runs_at_the_site() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    sandbox.azure().fail("OperationNotAllowed", 100);
    let filler = fill_the_site(&sandbox);
    let job = user.submit(&format!(
        "{BOTH} --burst-after=0 -t5 -o log --wrap hostname"
    ));
    wait_until("Azure was tried", 120, || {
        !sandbox.azure().creates().is_empty()
    });
    sandbox.user2().ok(&format!("scancel {filler}"));
    sandbox.wait_for_state(job, "COMPLETED", 240);
    assert_eq!(user.read("log"), "login\n");
}

#[test]
fn a_job_that_the_gate_cannot_start_runs_at_the_site_with_no_mover() {
    let sandbox = Sandbox::builder().yaml(WITH_PROJECTS).up();
    sandbox.make_lab();
    let (user, filler) = (sandbox.user1(), fill_the_site(&sandbox));
    let script = "printf '#!/bin/sh\\ncd /project\\nhostname\\n'";
    let job = JobId::of(&user.ok(&format!(
        "{script} | sbatch --parsable {BOTH} --burst-after=0 -t5 -o log"
    )));
    wait_until("it has been sent back", 120, || {
        sandbox.job_field(job, "RestartCnt") == "1"
    });
    sandbox.stop(Service::Mover);
    sandbox.user2().ok(&format!("scancel {filler}"));
    sandbox.wait_for_state(job, "COMPLETED", 240);
    assert_eq!(user.read("log"), "login\n");
}
