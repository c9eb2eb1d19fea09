//! A machine's life when nothing goes wrong: made for a job, reused, and deleted when idle.

use azburst_tests::{Sandbox, assert_says, checkout, wait_until};
use base64::prelude::{BASE64_STANDARD, Engine};

#[test]
fn a_warm_machine_is_reused_and_an_idle_one_is_deleted_and_then_replaced() {
    let sandbox = Sandbox::builder().idle(15).up();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    let run = |input: &str, output: &str| {
        user.write("input", input);
        let (job, _) = user.submit_to_azure(&format!("--wrap 'cp input {output}'"));
        sandbox.wait_for_success(job);
        assert_eq!(sandbox.in_azure().read(output), input);
    };

    run("first", "one");
    run("edited in between", "two");
    assert_eq!(azure.names_created().len(), 1);
    assert_eq!(azure.list().len(), 3, "a VM, its NIC and its disk");

    azure.wait_until_empty(90);
    run("after the idle time", "three");
    let names = azure.names_created();
    assert_eq!(names.len(), 2);

    sandbox.wait_for_log("the machine is deleted", 30);
    let log = sandbox.burstd_log();
    let deleted = azure.deletes()[0].path.clone();
    let first = deleted.rsplit('/').next().unwrap();
    let story: Vec<_> = log.lines().filter(|line| line.contains(first)).collect();
    assert_says(
        &story.join("\n"),
        &[
            "creating a machine",
            "Azure has accepted the create",
            "request_id=",
            "the machine has booted and joined",
            "the node is up in Slurm",
            "deleting the machine: the machine was idle",
            "the machine is deleted",
            "seconds=",
        ],
    );
    for line in story {
        assert_says(line, &["node=\"eus-test-", "job=1"]);
    }
}

#[test]
fn five_two_core_jobs_run_on_two_machines_and_other_peoples_vms_are_left_alone() {
    let sandbox = Sandbox::builder().idle(5).up();
    let azure = sandbox.azure();
    azure.tell("plant untagged --node eus-test-1");
    azure.tell(
        "plant eus-test-2-0000000000000000 --node eus-test-2 --tag azburst-cluster=other \
         --tag azburst-node=eus-test-2 --tag azburst-queue=eus-test",
    );
    let foreign = azure.list();

    let jobs: Vec<_> = (0..5).map(|_| sandbox.long_job("-c2")).collect();
    let first_two = [jobs[0], jobs[1]].map(|job| sandbox.wait_for_start(job, 1));
    assert_ne!(first_two[0], first_two[1]);
    sandbox.end_jobs();
    for job in jobs {
        sandbox.wait_for_success(job);
        assert_eq!(sandbox.starts(job).len(), 1);
    }
    assert_eq!(azure.names_created().len(), 2);

    wait_until("only the foreign VMs are left", 90, || {
        azure.list() == foreign
    });
    let ours = azure.names_created();
    for delete in azure.deletes() {
        assert!(ours.iter().any(|vm| delete.path.contains(vm)), "{delete:?}");
    }
}

#[test]
fn a_new_vm_with_a_deleted_ones_address_disturbs_no_job() {
    let sandbox = Sandbox::builder()
        .idle(3)
        .yaml("queues: {eus-test: {machines: 3}}")
        .up();
    let azure = sandbox.azure();
    let brief = sandbox.long_job("-c2 -w eus-test-1");
    let reused = azure.wait_for_machines(1)[0].address;
    let survivor = sandbox.long_job("-c2 -w eus-test-2");
    sandbox.wait_for_start(brief, 1);
    sandbox.wait_for_start(survivor, 1);
    sandbox.user1().ok(&format!("scancel {brief}"));
    wait_until("the first VM and its NIC are gone", 90, || {
        azure.list().len() == 3
    });

    let newcomer = sandbox.long_job("-c2 -w eus-test-3");
    sandbox.wait_for_start(newcomer, 1);
    let machines = azure.machines();
    let new = machines.iter().find(|vm| vm.node == "eus-test-3").unwrap();
    assert_eq!(new.address, reused);
    sandbox.admin().ok("scontrol reconfigure");

    sandbox.end_jobs();
    for (job, node) in [(survivor, "eus-test-2"), (newcomer, "eus-test-3")] {
        sandbox.wait_for_success(job);
        assert_eq!(sandbox.starts(job), [node]);
        let from_srun = sandbox.in_azure().read(&format!("slurm-{job}.out"));
        assert_eq!(from_srun.trim(), node);
    }
}

#[test]
fn a_machine_gets_the_clusters_key_for_its_token_and_the_token_then_dies() {
    let sandbox = Sandbox::up();
    let job = sandbox.long_job("");
    let node = sandbox.wait_for_start(job, 1);
    let key = sandbox.key_on("controller");
    assert_eq!(sandbox.key_on(&node), key);
    assert_eq!(sandbox.on(&node, "root").ok("id -u user2"), "2002\n");

    let admins = sandbox
        .on(&node, "root")
        .ok("stat -c '%n %u' ~azburst-admin");
    assert_eq!(admins, "/var/lib/azburst-admin 65533\n");

    let body = sandbox.azure().creates().remove(0).body.unwrap();
    let custom_data = body["properties"]["osProfile"]["customData"].as_str();
    let script = String::from_utf8(BASE64_STANDARD.decode(custom_data.unwrap()).unwrap()).unwrap();
    assert!(!script.contains(&key) && !body.to_string().contains(&key));

    let boot = script.lines().find(|line| line.starts_with('{')).unwrap();
    let join = serde_json::from_str::<serde_json::Value>(boot).unwrap()["join"].clone();
    let replayed = sandbox.user2().run_with_input(
        "curl -sS --cacert /etc/azburst/burstd.crt --json @- -w ' %{http_code}' https://controller:6820/v1/join",
        join.to_string(),
    );
    assert_eq!(
        replayed.stdout,
        "the join token is wrong, used or expired 403"
    );

    let logs = sandbox.burstd_log() + &sandbox.log("vm-");
    let secret = sandbox.azure().access().secret;
    for secret in [&key, &secret, join["token"].as_str().unwrap()] {
        assert!(!logs.contains(secret));
    }
}

#[test]
fn slurm_conf_example_is_what_burstd_config_prints() {
    let output = std::process::Command::new(azburst_tests::programs().join("burstd"))
        .args(["config", "--slurm", "24.11", "--config"])
        .arg(checkout("azburst.yaml.example"))
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        std::fs::read_to_string(checkout("slurm.conf.example")).unwrap()
    );
}
