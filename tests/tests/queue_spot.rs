//! Spot queues: evictions with and without notice, and Spot that cannot be had.

use azburst_tests::{Received, Sandbox, assert_says, checkout, wait_until};

const SPOT: &str = "queues: {eus-test: {spot: true, machines: 4}}";

#[test]
fn the_example_checkpoints_on_the_notice_and_finishes_on_another_machine() {
    let sandbox = Sandbox::builder().idle(3).yaml(SPOT).up();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    let script = std::fs::read(checkout("examples/07-spot-checkpoint/job.sh")).unwrap();
    user.write("job.sh", script);
    let (job, _) = user.submit_to_azure("job.sh");
    let output = || sandbox.in_azure().run("cat slurm-1.out").stdout;
    wait_until("the job starts", 120, || output().contains("Starting"));

    azure.tell(&format!("evict {}", sandbox.job_field(job, "NodeList")));
    wait_until("the job saves", 25, || output().contains("Saved step"));
    // Slurm alone would keep it waiting for two minutes.
    wait_until("the job has a node again", 25, || {
        ["CONFIGURING", "RUNNING"].contains(&&*sandbox.job_field(job, "State"))
            && sandbox.job_field(job, "RestartCnt") == "1"
    });
    sandbox.wait_for_success(job);

    assert_eq!(sandbox.in_azure().read("sum-of-squares.txt"), "338350\n");
    let output = output();
    let saved = output.lines().find_map(|l| l.strip_prefix("Saved step "));
    assert_says(&output, &[&format!("after step {} on", saved.unwrap())]);
    assert_says(&sandbox.burstd_log(), &["Azure took the Spot machine back"]);
    azure.wait_until_empty(90);
    assert_eq!(sandbox.reasons(), "");
}

#[test]
fn an_evicted_job_runs_again_with_or_without_notice_unless_it_forbids_that() {
    let sandbox = Sandbox::builder()
        .idle(3)
        .yaml(SPOT)
        .azure("eviction_keeps_nic=true")
        .up();
    let azure = sandbox.azure();
    let cases = [(0, ""), (30, ""), (0, "--no-requeue"), (30, "--no-requeue")];
    let jobs = cases.map(|(_, flag)| sandbox.long_job(&format!("-c2 {flag}")));
    let nodes = jobs.map(|job| sandbox.wait_for_start(job, 1));
    for (node, (notice, _)) in nodes.iter().zip(cases) {
        azure.tell(&format!("evict {node} --notice {notice}"));
    }

    for job in &jobs[2..] {
        sandbox.wait_for_state(*job, "NODE_FAIL", 90);
    }
    for job in &jobs[..2] {
        sandbox.wait_for_start(*job, 2);
    }
    sandbox.end_jobs();
    for job in &jobs[..2] {
        sandbox.wait_for_success(*job);
    }
    azure.wait_until_empty(90);
    assert_eq!(azure.names_created().len(), 6);
}

fn is_spot(put: &Received) -> bool {
    put.body.as_ref().unwrap()["properties"]["priority"] == "Spot"
}

#[test]
fn with_no_spot_capacity_a_queue_pays_full_price_only_if_the_admin_says_so() {
    let lenient = "{region: eastus, accounts: [azr_test], size: Standard_D2s_v5, cores: 2, \
                   memory: 7G, machines: 1, max_time: 30m, spot: true, spot_fallback: true}";
    let sandbox = Sandbox::builder()
        .yaml(SPOT)
        .yaml(&format!("queues: {{lenient: {lenient}}}"))
        .azure("retry_after=1")
        .up();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    azure.fail("vanish", 1);
    let strict = sandbox.long_job("");
    let report = user.wait_for_azjob(strict, "no Spot capacity");
    assert_says(&report, &["next try"]);
    assert_eq!(user.azjob(strict)["core_minutes"], 0);
    user.ok(&format!("scancel {strict}"));

    sandbox.admin().ok("burstd unpause lenient");
    azure.tell("quota lowPriorityCores 0");
    let job = sandbox.long_job("-p lenient --no-requeue");
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    let markets: Vec<_> = azure.creates().iter().map(is_spot).collect();
    assert_eq!(markets, [true, true, false]);
}

#[test]
fn the_eviction_of_an_arrays_last_task_leaves_the_others_running() {
    let sandbox = Sandbox::builder().yaml(SPOT).up();
    // The last task keeps the array's own id.
    let last = sandbox.long_job("-c2 --array=0-1");
    let first = azburst_tests::JobId(last.0 + 1);
    sandbox.wait_for_start(first, 1);
    let node = sandbox.wait_for_start(last, 1);
    sandbox.azure().tell(&format!("evict {node}"));
    sandbox.wait_for_start(last, 2);
    assert_eq!(sandbox.starts(first).len(), 1);
    assert_eq!(sandbox.job_field(first, "State"), "RUNNING");
}
