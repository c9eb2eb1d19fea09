//! Slurm takes a new machine's boot for one that it asked for, and never for a reboot.

use std::thread::sleep;
use std::time::Duration;

use azburst_tests::{COLD_JOB_SECONDS, Sandbox, wait_until};

#[test]
fn a_reconfigure_straight_after_a_boot_is_not_taken_for_a_reboot() {
    let sandbox = Sandbox::builder().boot(10).up();
    let job = sandbox.long_job("-w eus-test-1 --no-requeue");
    sandbox.wait_for_log("the node is up in Slurm", COLD_JOB_SECONDS);
    let admin = sandbox.admin();
    let time_of = |field: &str| -> i64 {
        let show = "SLURM_TIME_FORMAT=%s scontrol show node eus-test-1";
        let seconds = admin.ok(&format!("{show} | grep -oP '{field}=\\K[0-9]+'"));
        seconds.trim().parse().unwrap()
    };
    // Rounding moves the boot by up to a second each time that the node registers.
    let margin = time_of("SlurmdStartTime") - time_of("BootTime");
    assert!(margin >= 2, "{margin}");

    admin.ok("scontrol reconfigure");
    sandbox.wait_for_start(job, 1);
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.azure().names_created().len(), 1);
}

#[test]
fn a_machine_whose_node_is_asked_for_again_during_its_boot_still_comes_up() {
    let script = "until [ -e /run/go ]; do sleep 0.3; done";
    let yaml = format!("queues: {{eus-test: {{vm: {{boot_script: '{script}'}}}}}}");
    let sandbox = Sandbox::builder().boot(10).yaml(&yaml).up();
    let (user, admin) = (sandbox.user1(), sandbox.admin());
    let job = user.submit_to_azure("-w eus-test-1 --no-requeue --wrap true");
    sandbox.wait_for_log("booted and joined", COLD_JOB_SECONDS);
    admin.ok("scontrol update node=eus-test-1 state=power_up");
    wait_until("Slurm has asked again", 60, || {
        let state = admin.ok("sinfo -h -n eus-test-1 -O StateComplete:200");
        !state.contains("powered_down")
    });
    sleep(Duration::from_secs(1));
    let machine = sandbox.on("eus-test-1", "root");
    machine.ok("touch /run/go");

    sandbox.wait_for_success(job.0);
    machine.ok("pgrep -f '^slurmd .* -b$'");
    assert_eq!(sandbox.azure().names_created().len(), 1);
}
