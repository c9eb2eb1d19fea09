//! Warm machines are kept up, replaced when lost, and given up when their queue is paused.

use std::thread::sleep;
use std::time::Duration;

use azburst_tests::{Sandbox, wait_for, wait_until};

#[test]
fn a_warm_machine_outlives_the_idle_time_is_replaced_and_stops_with_its_queue() {
    let sandbox = Sandbox::builder()
        .idle(2)
        .yaml("queues: {eus-test: {warm_machines: 1}}")
        .up();
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    let idle_vm_other_than = |old: &str| {
        wait_for("a warm machine", 90, || {
            let status = sandbox.burstd_status();
            let machines = status["queues"][0]["machines"].as_array().unwrap();
            let idle = machines
                .iter()
                .find(|m| m["state"] == "idle" && m["vm"] != old)?;
            Some(idle["vm"].as_str().unwrap().to_owned())
        })
    };
    let first = idle_vm_other_than("");
    let job = sandbox.long_job("");
    assert_eq!(sandbox.wait_for_start(job, 1), "eus-test-1");
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    sleep(Duration::from_secs(20));
    assert_eq!(Vec::from_iter(azure.names_created()), [&*first]);
    assert!(azure.deletes().is_empty());

    azure.tell("evict eus-test-1");
    let second = idle_vm_other_than(&first);

    admin.ok("burstd pause eus-test");
    azure.wait_until_empty(90);
    wait_until("burstd has seen it go", 30, || {
        admin.ok("burstd status").contains("0 of 2 machines")
    });
    assert_eq!(azure.names_created().len(), 2);
    admin.ok("burstd unpause eus-test");
    idle_vm_other_than(&second);
}
