//! What unusual attempts are charged, and the admin's report of what their machines cost.

use azburst_tests::{AZURE, Sandbox, assert_says, wait_for};
use serde_json::{Value, json};

#[test]
fn a_job_evicted_twice_has_three_attempts_each_charged_at_the_spot_price_and_reported() {
    // On Spot, a core for a minute is 12 cents.
    let spot = "queues: {eus-test: {spot: true, spot_dollars_per_hour: 14.4}}";
    let sandbox = Sandbox::builder().idle(3).yaml(spot).up();
    let (user, admin, azure) = (sandbox.user1(), sandbox.admin(), sandbox.azure());
    let job = sandbox.long_job("");
    for (attempt, notice) in [(1, 30), (2, 0)] {
        let node = sandbox.wait_for_start(job, attempt);
        // burstd tells an eviction from a refused create by the machine's having been ready.
        wait_for("burstd sees the job run", 60, || {
            admin.ok("burstd status").find(" busy ")
        });
        azure.tell(&format!("evict {node} --notice {notice}"));
    }
    sandbox.wait_for_start(job, 3);
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    sandbox.wait_for_balance(json!(["unlimited", 0, 3]), 60);

    let report = user.azjob(job);
    let attempts = report["attempts"].as_array().unwrap().iter();
    let ran = attempts.filter(|attempt| !attempt["started"].is_null());
    let facts = ran.map(|a| {
        json!([
            a["state"],
            a["evicted"],
            a["spot"],
            a["core_minutes"],
            a["dollars"]
        ])
    });
    let expected = json!([
        ["REQUEUED", true, true, 1, 0.12],
        ["NODE_FAIL", true, true, 1, 0.12],
        ["COMPLETED", false, true, 1, 0.12],
    ]);
    assert_eq!(Value::from_iter(facts), expected, "{report:#}");
    let text = user.ok(&format!("azjob {job}"));
    assert_says(
        &text,
        &["REQUEUED (evicted)", "3 core-minutes, about $0.36", "Spot)"],
    );

    azure.wait_until_empty(90);
    // From yesterday, in case a month has just begun.
    let report = |options: &str| {
        admin.ok(&format!(
            "burstd report --from $(date -ud yesterday +%F) {options}"
        ))
    };
    let figures: Value = serde_json::from_str(&report("--json")).unwrap();
    let mine = &figures["by_user"]["user1"];
    assert_eq!(
        json!([
            mine["attempts"],
            mine["core_minutes"],
            mine["charged_dollars"]
        ]),
        json!([3, 3, 0.36])
    );
    let parts =
        ["boot_dollars", "job_dollars", "idle_dollars"].map(|key| mine[key].as_f64().unwrap());
    let whole = mine["machine_dollars"].as_f64().unwrap();
    assert!(
        parts.iter().all(|part| *part > 0.0) && (parts.iter().sum::<f64>() - whole).abs() < 1e-6,
        "{mine}"
    );
    assert_says(
        &report(""),
        &["By account", "azr_test", "$0.36", "disks", "file server"],
    );
    assert_says(
        &report("--format csv"),
        &[",azr_test,user1,eus-test,3,3,0.360000,"],
    );
    report("-o /tmp/costs.html");
    let page = admin.read("/tmp/costs.html");
    assert_eq!(page.matches("Azure took the Spot machine back").count(), 2);
    if let Some(folder) = std::env::var_os("AZBURST_SCREENSHOTS") {
        std::fs::write(std::path::Path::new(&folder).join("costs.html"), page).unwrap();
    }
    assert!(!admin.ok("burstd report --month 2020-02").contains("user1"));
    assert_says(
        &admin.refused("burstd report --from 2020-02-02 --to 2020-02-01"),
        &["before it begins"],
    );
}

#[test]
fn a_spot_machine_that_azure_never_made_costs_nothing() {
    let spot = "queues: {eus-test: {spot: true, spot_dollars_per_hour: 3600}}";
    let sandbox = Sandbox::builder()
        .boot(3)
        .yaml(spot)
        .azure("retry_after=1")
        .up();
    sandbox.azure().fail("vanish", 1);
    let job = sandbox.long_job("");
    sandbox.user1().wait_for_azjob(job, "no Spot capacity");
    wait_for("the report has no cost", 30, || {
        let report: Value =
            serde_json::from_str(&sandbox.admin().ok("burstd report --json")).unwrap();
        (report["total"]["machine_dollars"] == 0.0).then_some(())
    });
    assert_eq!(sandbox.balance(), json!(["unlimited", 0, 0]));
}

#[test]
fn the_time_that_slurm_takes_to_notice_a_frozen_machine_is_free() {
    let sandbox = Sandbox::builder().slurm_conf("SlurmdTimeout=40").up();
    let (user, job) = (sandbox.user1(), sandbox.long_job("--no-requeue"));
    let node = sandbox.wait_for_start(job, 1);
    let freeze = "kill -STOP $(pgrep -x 'slurmd|burst-node')";
    sandbox.on(&node, "root").ok(freeze);
    sandbox.wait_for_state(job, "NODE_FAIL", 180);
    sandbox.wait_for_balance(json!(["unlimited", 0, 1]), 90);
    let slurms = user.ok(&format!("sacct -nXj {job} -o ElapsedRaw"));
    let ours = user.azjob(job)["elapsed_seconds"].as_u64().unwrap();
    assert!(
        ours + 10 < slurms.trim().parse().unwrap(),
        "{ours} of {slurms}"
    );
}

#[test]
fn a_salloc_that_runs_no_step_is_charged_for_the_machine_that_it_held() {
    let yaml = "queues: {eus-test: {interactive: true}}";
    let sandbox = Sandbox::builder().yaml(yaml).up();
    // 22.05 runs the command up to 30 s before the start that it records.
    sandbox.user1().ok(&format!("salloc {AZURE} -c2 sleep 95"));
    sandbox.wait_for_balance(json!(["unlimited", 0, 4]), 60);
}
