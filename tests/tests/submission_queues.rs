//! Submission to queues other than the reference one: interactive, Spot, and in a second region.

use azburst_tests::{LONG_WAIT, Sandbox, Service, assert_says, wait_until};

const WEST: &str = "
submit: {wait: 0}
sync: {ssh: [/tmp/ssh]}
regions: {westus: {home: {server: files.west, path: /srv/west}}}
queues:
  west: {region: westus, accounts: [azr_test], size: Standard_D2s_v5, cores: 2, memory: 7G, machines: 1, max_time: 30m}";

/// The second region's server is the first under another name, and hangs until `/tmp/west-is-up` exists.
const SSH: &str = r#"#!/bin/bash
[[ $* = *files.west* ]] && until [ -e /tmp/west-is-up ]; do sleep 0.2; done
exec ssh "${@/files.west/files}"
"#;

#[test]
fn srun_and_salloc_wait_for_the_push_and_the_machine_and_say_so() {
    let yaml = "{queues: {eus-test: {interactive: true}}, sync: {timeout: 8s}, submit: {wait: 0}}";
    let sandbox = Sandbox::builder().yaml(yaml).up();
    let user = sandbox.user1();
    for (command, text) in [
        ("srun -p eus-test -A azr_test", "first"),
        ("salloc -p eus-test -A azr_test srun", "second"),
        (
            "script -qec 'srun -p eus-test -A azr_test --pty cat input.txt' /dev/null #",
            "third",
        ),
    ] {
        user.write("run/input.txt", text);
        let said = user.ok(&format!("exec 2>&1; cd run; {command} cat input.txt"));
        assert_says(&said, &["Waiting for your home", "Pushed your home", text]);
        assert_eq!(
            said.contains("Waiting for a machine"),
            text == "first",
            "{said}"
        );
        // The message goes by burstd's view, and a short job can end between two of its rounds.
        wait_until("burstd knows that the machine is up", 60, || {
            sandbox.burstd_status()["queues"][0]["machines"][0]["state"] == "idle"
        });
    }
    let outside = user.refused("cd /tmp; srun -p eus-test -A azr_test true");
    assert_says(&outside, &["working directory /tmp is outside"]);

    sandbox.stop(Service::Link);
    let interrupted =
        user.run("timeout --preserve-status -s INT 2 srun -p eus-test -A azr_test true");
    let gave_up_by_itself = interrupted.stderr.contains("was not pushed");
    assert!(
        !interrupted.succeeded() && !gave_up_by_itself,
        "{interrupted:#?}"
    );
    let said = user.refused("srun -p eus-test -A azr_test true");
    assert_says(&said, &["was not pushed", "With --no-push it starts"]);
    assert_eq!(user.ok("squeue -h -t all").lines().count(), 3);
}

#[test]
fn sbatch_warns_of_a_spot_job_that_would_not_be_requeued() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml("queues: {eus-test: {spot: true}}")
        .yaml(LONG_WAIT)
        .up();
    let said = |options: &str| {
        let arguments = format!("--no-push --hold {options} --wrap true");
        sandbox.user1().submit_to_azure(&arguments).1
    };
    assert_says(
        &said("--no-requeue"),
        &["warning", "Spot", "Remove --no-requeue"],
    );
    assert_eq!(said(""), "");
    sandbox
        .admin()
        .ok("echo JobRequeue=0 >>/etc/slurm/slurm.conf && scontrol reconfigure");
    wait_until("the site's default is warned of", 60, || {
        said("").contains("Add --requeue")
    });
    assert_eq!(said("--requeue"), "");
}

#[test]
fn a_push_goes_to_the_home_of_each_of_the_jobs_queues_and_one_regions_outage_holds_up_no_other() {
    let sandbox = Sandbox::builder().without_burstd().yaml(WEST).up();
    let (user, files) = (sandbox.user1(), sandbox.on("files", "root"));
    files.ok("install -d -m1733 /srv/west");
    user.write("/tmp/ssh", SSH);
    user.ok("chmod +x /tmp/ssh");
    let submit = |queues: &str| {
        user.write(queues, "");
        user.submit_to_azure(&format!("-p {queues} --begin=tomorrow --wrap true"))
            .0
    };
    let has = |name: &str| {
        ["/export/home", "/srv/west"].map(|homes| files.exists(&format!("{homes}/user1/{name}")))
    };

    let both = submit("eus-test,west");
    sandbox.wait_for_release(submit("eus-test"));
    assert!(sandbox.is_held(both));
    assert_eq!(has("eus-test"), [true, false]);
    user.write("/tmp/west-is-up", "");
    sandbox.wait_for_release(both);
    assert_eq!(has("eus-test,west"), [true, true]);
    sandbox.wait_for_release(submit("west"));
    assert_eq!(has("west"), [false, true]);
}
