//! `burstd selftest` tries one machine, says what it saw, and leaves nothing whether it passes or not.

use azburst_tests::{Sandbox, assert_says};

#[test]
fn the_selftest_names_its_cost_then_tries_one_machine_and_leaves_nothing() {
    let sandbox = Sandbox::builder()
        .boot(3)
        .azure("retry_after=1")
        .azure("nic_inherits_tags=true")
        .azure("arm_refill_percent=20")
        .up();
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    sandbox.user2().write("private", "");

    let unasked = admin.run("burstd selftest eus-test");
    assert_eq!(unasked.code, Some(1));
    assert_says(
        &unasked.stdout,
        &["one Standard_D2s_v5 in eastus", "as user1", "about $0.0128"],
    );
    assert_says(&unasked.stderr, &["--yes"]);
    assert_says(&admin.refused("burstd selftest nope"), &["no queue nope"]);
    assert_says(
        &admin.refused("burstd selftest eus-test --user slurm"),
        &["sacctmgr add user slurm"],
    );
    assert!(azure.creates().is_empty());

    let report = admin.ok("SUDO_USER=user2 burstd selftest eus-test --yes");
    println!("{report}");
    assert_says(
        &report,
        &[
            "as user2",
            " s  Azure creates eus-test-2-",
            " s  a second job runs on the same machine",
            " s  Azure has no VM, NIC or disk of it",
            "a warm machine sees a push: at once",
            "the NIC gets the VM's tags: yes",
            "outlives a delete: no",
            "by Azure's list of sizes: 2",
            "can have an ephemeral disk: no",
            "has passed",
        ],
    );
    let line = report
        .lines()
        .find(|it| it.starts_with("Of the wait"))
        .unwrap();
    let parts = Vec::from_iter(line.split(' ').filter_map(|word| word.parse::<u64>().ok()));
    // The simulator takes 3 s.
    assert!(
        parts.len() == 3 && parts[0] >= 2 && parts.iter().all(|it| *it < 90),
        "{line}"
    );
    let costs: serde_json::Value =
        serde_json::from_str(&admin.ok("burstd report --format json")).unwrap();
    let boot = &costs["boots"][0];
    assert_eq!(
        ["azure", "guest", "slurm"].map(|it| boot[format!("{it}_seconds")].as_u64().unwrap()),
        parts[..]
    );
    assert_says(&admin.ok("burstd report"), &["Where a boot's time went"]);
    assert!(
        !report.contains("not observed") && !report.contains("FAILED"),
        "{report}"
    );
    assert_eq!(azure.names_created().len(), 1);
    assert!(azure.list().is_empty());
    assert_eq!(sandbox.on("files", "root").ok("ls /export/home/user2"), "");
    assert_eq!(admin.ok("squeue -h; find /tmp -name 'azburst-*'"), "");
}

#[test]
fn a_selftest_that_fails_gives_the_machines_own_account_and_still_leaves_nothing() {
    let sandbox = Sandbox::builder()
        .azure("retry_after=1")
        .azure("delete_time=10")
        .azure("list_lag=600")
        .up();
    sandbox.azure().fail("no-mount", 9);
    let failed = sandbox.admin().run("burstd selftest eus-test --yes");
    assert_eq!(failed.code, Some(1), "{failed:#?}");
    assert_says(&failed.stderr, &["cannot mount"]);
    assert_says(
        &failed.stdout,
        &[
            "FAILED",
            "sees a push: not observed",
            "list: still missing",
            "is left in the Azure home",
        ],
    );
    assert!(sandbox.azure().list().is_empty());
    assert_eq!(sandbox.admin().ok("squeue -h"), "");
}
