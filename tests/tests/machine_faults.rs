//! Azure and the image go wrong, and burstd leaves nothing billing and every job able to run.
//!
//! Waits of minutes are shortened here. burstd's simulation has them at their true length.

use std::thread::sleep;
use std::time::{Duration, Instant};

use azburst_tests::{AZURE, Sandbox, WITH_ALERTS, assert_says, wait_for, wait_until};

#[test]
fn a_failed_create_requeues_its_job_with_the_cause_and_leaves_no_nic() {
    let sandbox = Sandbox::builder()
        .idle(3)
        .yaml("queues: {eus-test: {retry_time: 20s}}")
        .azure("failed_create_keeps_nic=true")
        .azure("nic_reserved=30")
        .azure("retry_after=1")
        .up();
    let azure = sandbox.azure();
    azure.fail("AllocationFailed", 1);
    let job = sandbox.long_job("");
    let cause = "Azure has no capacity for the size (AllocationFailed)";
    sandbox.wait_for_reason(cause, 40);
    sandbox.wait_for_state(job, "PENDING", 15);
    sandbox.user1().wait_for_azjob(job, cause);

    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    azure.wait_until_empty(90);
    let refused = |delete: &azburst_tests::Received| {
        delete.path.contains("networkInterfaces") && delete.status >= 400
    };
    assert!(azure.deletes().iter().any(refused));
    assert_eq!(azure.names_created().len(), 2);
}

#[test]
fn boots_that_time_out_are_deleted_and_the_queue_heals_but_for_a_node_an_admin_drained() {
    let sandbox = Sandbox::builder()
        .idle(3)
        .yaml("queues: {eus-test: {machines: 3, boot_timeout: 20s}}")
        .up();
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    admin.ok("scontrol update nodename=eus-test-3 state=drain reason=maintenance");
    azure.fail("hung-create", 2);
    let jobs = [sandbox.long_job("-c2"), sandbox.long_job("-c2")];
    let late = azure.wait_for_machines(2);
    sandbox.wait_for_log("did not boot within its time", 60);
    azure.tell("heal");

    sandbox.end_jobs();
    for job in jobs {
        sandbox.wait_for_success(job);
    }
    let left = azure.machines();
    assert!(late.iter().all(|vm| left.iter().all(|l| l.name != vm.name)));
    azure.wait_until_empty(90);
    assert_eq!(sandbox.reasons(), "eus-test-3 maintenance\n");
}

#[test]
fn a_vm_that_finishes_creating_after_resume_timeout_is_deleted() {
    let partition = "PartitionName=eus-test Nodes=eus-test-[1-2] ResumeTimeout=10 SuspendTime=300";
    let sandbox = Sandbox::builder().slurm_conf(partition).up();
    let azure = sandbox.azure();
    azure.fail("hung-create", 1);
    let job = sandbox.long_job("--no-requeue");
    azure.wait_for_machines(1);
    sandbox.stop(azburst_tests::Service::Burstd);
    sandbox.wait_for_reason("ResumeTimeout reached", 60);
    azure.tell("heal");
    wait_until("the VM runs", 30, || azure.machines()[0].power == "running");

    sandbox.start(azburst_tests::Service::Burstd);
    azure.wait_until_empty(60);
    assert!(sandbox.starts(job).is_empty());
    wait_until("no node is out of service", 60, || {
        sandbox.reasons().is_empty()
    });
}

#[test]
fn a_vm_whose_delete_hangs_counts_against_the_cap_and_the_next_has_another_name() {
    let sandbox = Sandbox::builder()
        .idle(3)
        .yaml("queues: {eus-test: {machines: 1}}")
        .up();
    let azure = sandbox.azure();
    azure.fail("hung-delete", 1);
    let first = sandbox.long_job("");
    sandbox.wait_for_start(first, 1);
    sandbox.user1().ok(&format!("scancel {first}"));
    wait_until("the delete is sent", 60, || !azure.deletes().is_empty());

    sandbox
        .admin()
        .ok("scontrol update nodename=eus-test-1 state=resume");
    let second = sandbox.long_job("");
    sandbox.wait_for_state(second, "CONFIGURING", 60);
    sleep(Duration::from_secs(8));
    assert_eq!(azure.names_created().len(), 1);

    azure.tell("heal");
    sandbox.wait_for_start(second, 1);
    sandbox.end_jobs();
    sandbox.wait_for_success(second);
    assert_eq!(azure.names_created().len(), 2);
    azure.wait_until_empty(90);
}

#[test]
fn an_expired_secret_gives_one_alert_and_a_new_one_needs_no_restart() {
    let sandbox = Sandbox::builder().idle(3).yaml(WITH_ALERTS).up();
    let azure = sandbox.azure();
    sandbox.collect_alerts();
    let job = sandbox.long_job("");
    sandbox.wait_for_start(job, 1);
    let vm = azure.machines().remove(0).name;

    azure.tell("expire-secret");
    azure.tell("expire-tokens");
    let alert = wait_for("the alert", 60, || sandbox.alerts().pop());
    assert_says(&alert, &["cannot sign in", "Still billing", &vm]);
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    sandbox.wait_for_log("the delete failed", 60);

    azure.tell("replace-secret");
    azure.wait_until_empty(90);
    assert_eq!(sandbox.alerts(), [alert]);
}

#[test]
fn a_machine_that_stops_fails_or_vanishes_under_a_job_is_replaced() {
    let sandbox = Sandbox::builder()
        .idle(3)
        .yaml("queues: {eus-test: {machines: 4}}")
        .up();
    let azure = sandbox.azure();
    let jobs = [(); 4].map(|()| sandbox.long_job("-c2"));
    let nodes = jobs.map(|job| sandbox.wait_for_start(job, 1));
    for (node, condition) in nodes.iter().zip(["stopped", "deallocated", "failed"]) {
        azure.tell(&format!("present {node} {condition}"));
    }
    azure.tell(&format!("evict {}", nodes[3]));

    wait_until("all four are noticed", 30, || {
        sandbox.burstd_log().matches("deleting the machine").count() == 4
    });
    for job in jobs {
        sandbox.wait_for_start(job, 2);
    }
    sandbox.end_jobs();
    for job in jobs {
        sandbox.wait_for_success(job);
    }
    assert_says(
        &sandbox.burstd_log(),
        &["as stopped", "as deallocated", "as failed", "has vanished"],
    );
    azure.wait_until_empty(90);
    assert_eq!(azure.names_created().len(), 8);
}

#[test]
fn with_quota_for_one_machine_a_job_for_two_holds_none_and_is_told_why() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {machines_per_job: 2, retry_time: 10s}}")
        .up();
    let azure = sandbox.azure();
    azure.tell("quota standardDSv5Family 2");
    let job = sandbox.long_job("-N2");
    sandbox.user1().wait_for_azjob(job, "quota of cores");
    azure.wait_until_empty(30);

    let refusals = wait_for("three tries", 120, || {
        let mut puts = azure.creates();
        puts.retain(|put| put.status == 409);
        (puts.len() >= 3).then_some(puts)
    });
    let gap = |at: usize| refusals[at].time.duration_since(refusals[at - 1].time);
    assert!(gap(1).as_secs() >= 10 && gap(2).as_secs() >= 20);

    azure.tell("heal");
    sandbox.admin().ok("burstd unpause eus-test");
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
}

#[test]
fn a_familys_quota_sends_the_job_to_another_family_and_no_capacity_to_another_zone() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {zones: [1, 2], fallback_sizes: [Standard_D4s_v5, Standard_D2as_v5]}}")
        .azure("retry_after=1")
        .up();
    let azure = sandbox.azure();
    azure.tell("quota standardDSv5Family 0");
    azure.tell("fail ZonalAllocationFailed --size Standard_D2as_v5 --zone 1");
    let job = sandbox.long_job("--no-requeue");
    sandbox.end_jobs();
    sandbox.wait_for_success(job);

    let tried = azure.creates().into_iter().map(|put| {
        let body = put.body.unwrap();
        let size = &body["properties"]["hardwareProfile"]["vmSize"];
        format!("{} {}", size.as_str().unwrap(), body["zones"][0])
    });
    assert_eq!(
        tried.collect::<Vec<_>>(),
        [
            r#"Standard_D2s_v5 "1""#,
            r#"Standard_D2as_v5 "1""#,
            r#"Standard_D2as_v5 "2""#
        ]
    );
}

fn a_bad_image_pauses_the_queue_with_its_cause(fault: &str, cause: &str) {
    // sbatch tells of a pause only if burstd answers within its wait.
    let sandbox = Sandbox::builder()
        .yaml(WITH_ALERTS)
        .yaml("submit: {wait: 20s}")
        .up();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    sandbox.collect_alerts();
    azure.fail(fault, 100);
    let job = sandbox.long_job("");
    let way_out = "burstd unpause eus-test";
    let accounts = [
        sandbox.wait_for_reason(way_out, 150),
        user.wait_for_azjob(job, way_out),
        user.run(&format!("sbatch --no-push {AZURE} --wrap true"))
            .stderr,
        sandbox.admin().ok("burstd status"),
        wait_for("the alert", 30, || sandbox.alerts().pop()),
    ];
    for account in accounts {
        assert_says(&account, &[cause, way_out]);
    }
    azure.wait_until_empty(60);
    assert_eq!(azure.names_created().len(), 3);
    assert!(sandbox.starts(job).is_empty());
    let slurmd_ran = sandbox.burstd_log().contains("slurmd has started");
    assert_eq!(slurmd_ran, fault == "no-slurmd");
    assert_eq!(sandbox.alerts().len(), 1);
}

#[test]
fn an_image_whose_slurmd_exits_pauses_the_queue() {
    a_bad_image_pauses_the_queue_with_its_cause(
        "no-slurmd",
        "slurmd ended: slurmd: this image is broken",
    );
}

#[test]
fn slurmd_never_runs_on_a_local_home() {
    a_bad_image_pauses_the_queue_with_its_cause("no-mount", "cannot mount");
}

#[test]
fn a_size_with_too_little_memory_pauses_the_queue() {
    a_bad_image_pauses_the_queue_with_its_cause("low-memory", "the queue promises 7");
}

#[test]
fn a_throttled_class_waits_while_others_go_on_and_a_lagging_list_fails_nothing() {
    let sandbox = Sandbox::builder().idle(3).azure("list_lag=60").up();
    let azure = sandbox.azure();
    let first = sandbox.long_job("-c2");
    sandbox.wait_for_start(first, 1);

    azure.tell("throttle create 120");
    let throttled = Instant::now();
    let second = sandbox.long_job("-c2");
    sandbox.wait_for_log("Azure is limiting burstd's calls", 30);
    let reads = || {
        azure
            .requests()
            .iter()
            .filter(|r| r.method == "GET")
            .count()
    };
    let reads_before = reads();
    wait_until("a read goes on", 30, || reads() > reads_before);
    wait_until("the create is sent again", 150, || {
        azure.creates().len() == 3
    });
    assert!(throttled.elapsed().as_secs() >= 120);
    sandbox.wait_for_start(second, 1);

    let statuses: Vec<_> = azure.creates().iter().map(|put| put.status).collect();
    assert_eq!(statuses, [201, 429, 201]);
    assert!(!sandbox.burstd_log().contains("deleting the machine"));
    sandbox.end_jobs();
    for job in [first, second] {
        sandbox.wait_for_success(job);
        assert_eq!(sandbox.starts(job).len(), 1);
    }
}

#[test]
fn a_prolog_that_the_image_lacks_pauses_the_queue_and_strands_no_node() {
    pauses_for_its_prolog("/etc/slurm/site-only", "its image lacks the Prolog");
}

#[test]
fn a_prolog_that_fails_pauses_the_queue_and_strands_no_node() {
    pauses_for_its_prolog("/bin/false", "Slurm drained the node (Prolog error)");
}

fn pauses_for_its_prolog(prolog: &str, reason: &str) {
    let sandbox = Sandbox::builder()
        .slurm_conf(&format!("Prolog={prolog}"))
        .up();
    let job = sandbox.long_job("");
    let reasons = sandbox.wait_for_reason("burstd unpause eus-test", 120);
    assert_says(&reasons, &[reason]);
    // Its next machine would pause the queue again.
    sandbox.admin().ok(&format!("scancel {job}"));
    sandbox.azure().wait_until_empty(60);
    sandbox.admin().ok("burstd unpause eus-test");
    wait_until("no node is out of service", 60, || {
        sandbox.reasons().is_empty()
    });
}

#[test]
fn a_boot_script_that_fails_keeps_slurmd_from_starting_and_is_quoted() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {vm: {boot_script: 'echo no licence server; false; true'}}}")
        .up();
    sandbox.long_job("");
    sandbox.wait_for_log(
        "boot_script ended with exit status: 1: no licence server",
        60,
    );
    assert!(!sandbox.burstd_log().contains("slurmd has started"));
}
