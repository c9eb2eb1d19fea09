//! Azure's notices of a reboot, a move or a deletion, on any kind of machine.

use azburst_tests::{Sandbox, assert_says, wait_for, wait_until};
use serde_json::json;

const NOTICE: &str = "Azure gave notice of a restart, move or deletion";

#[test]
fn a_job_is_requeued_before_a_reboot_a_move_or_a_deletion_at_no_charge() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {machines: 6}}")
        .up();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    let jobs = [(); 3].map(|()| sandbox.long_job("-c2"));
    let nodes = jobs.map(|job| sandbox.wait_for_start(job, 1));
    for (node, event) in nodes.iter().zip(["reboot", "redeploy", "terminate"]) {
        azure.tell(&format!("schedule {node} {event} --notice 290"));
    }
    for job in jobs {
        sandbox.wait_for_start(job, 2);
    }
    sandbox.end_jobs();
    jobs.iter().for_each(|job| sandbox.wait_for_success(*job));
    // Two cores for a minute, for each job's second attempt alone.
    sandbox.wait_for_balance(json!(["unlimited", 0, 6]), 60);
    let first = &user.azjob(jobs[0])["attempts"][0];
    assert_eq!(
        json!([first["state"], first["evicted"], first["core_minutes"]]),
        json!(["REQUEUED", false, 0])
    );
    assert_says(&sandbox.burstd_log(), &[NOTICE]);
    assert!(!sandbox.burstd_log().contains("Spot"));
    assert_eq!(azure.names_created().len(), 6);
}

#[test]
fn distant_maintenance_drains_the_node_and_does_not_hide_an_eviction() {
    let spot = "queues: {eus-test: {spot: true, spot_fallback: true}}";
    let sandbox = Sandbox::builder().yaml(spot).up();
    let azure = sandbox.azure();
    let job = sandbox.long_job("");
    let node = sandbox.wait_for_start(job, 1);
    azure.tell(&format!("schedule {node} freeze --notice 5"));
    azure.tell(&format!("schedule {node} redeploy --notice 600000"));
    sandbox.wait_for_reason(NOTICE, 30);
    let next = sandbox.long_job("");
    assert_ne!(sandbox.wait_for_start(next, 1), node);
    assert_eq!(sandbox.job_field(job, "RestartCnt"), "0");
    assert!(azure.machines().iter().all(|vm| vm.spot));

    azure.tell(&format!("evict {node} --notice 120"));
    sandbox.wait_for_log("Azure will take the Spot machine back", 30);
    sandbox.wait_for_start(job, 2);
}

#[test]
fn a_machine_switches_the_notices_on_while_it_boots() {
    let slow = "queues: {eus-test: {warm_machines: 1, vm: {boot_script: sleep 600}}}";
    let sandbox = Sandbox::builder().yaml(slow).up();
    let machine = || sandbox.azure().machines().pop();
    wait_for("the machine", 60, machine);
    wait_until("it asks for Scheduled Events", 60, || {
        machine().is_some_and(|vm| vm.watches_events)
    });
}
