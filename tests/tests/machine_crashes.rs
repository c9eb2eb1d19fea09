//! burstd, slurmctld and the link each stop at the worst moment, and no machine or job is lost.

use std::thread::sleep;
use std::time::Duration;

use azburst_tests::{Sandbox, Service, Signal, assert_says, wait_until};

const CONFIG: &str = "/etc/azburst/azburst.yaml";

fn wait_for_node(sandbox: &Sandbox, node: &str, flag: &str) {
    let state = format!("sinfo -h -n {node} -O StateComplete:200");
    wait_until(&format!("{node} is {flag}"), 90, || {
        sandbox.admin().ok(&state).contains(flag)
    });
}

#[test]
fn killing_burstd_around_a_create_and_a_delete_leaks_nothing_and_touches_no_job() {
    let sandbox = Sandbox::builder()
        .boot(6)
        .idle(3)
        .azure("delete_time=6")
        .up();
    let azure = sandbox.azure();
    let restart = || {
        sandbox.stop(Service::Burstd);
        sandbox.start(Service::Burstd);
    };

    // ResumeProgram's call is lost.
    sandbox.stop(Service::Burstd);
    let job = sandbox.long_job("-w eus-test-1");
    wait_for_node(&sandbox, "eus-test-1", "powering_up");
    sandbox.start(Service::Burstd);
    assert_eq!(azure.wait_for_machines(1)[0].state, "Creating");
    restart();
    sandbox.wait_for_start(job, 1);
    restart();

    // And so is SuspendProgram's.
    sandbox.stop(Service::Burstd);
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    wait_for_node(&sandbox, "eus-test-1", "powering_down");
    assert!(azure.deletes().is_empty());
    sandbox.start(Service::Burstd);
    wait_until("the delete is sent", 30, || !azure.deletes().is_empty());
    restart();
    azure.wait_until_empty(60);
    restart();

    assert_eq!(azure.names_created().len(), 1);
    assert_eq!(sandbox.starts(job).len(), 1);
    // Well before SuspendTimeout, which is 120 s.
    wait_until("the node can be used again", 60, || {
        sandbox.admin().ok("sinfo -h -n eus-test-1 -o %T") == "idle~\n"
    });
}

#[test]
fn sigterm_leaves_machines_running_and_a_burstd_with_no_state_adopts_them() {
    let sandbox = Sandbox::builder().idle(3).up();
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    let job = sandbox.long_job("");
    sandbox.wait_for_start(job, 1);
    let second = sandbox.on("controller", "slurm").refused("burstd run");
    assert_says(&second, &["another burstd is using /var/lib/azburst"]);

    sandbox.signal(Service::Burstd, Signal::TERM);
    sandbox.wait_for_log("burstd is stopping", 30);
    sandbox.stop(Service::Burstd);
    admin.ok("rm /var/lib/azburst/state.json");
    sandbox.start(Service::Burstd);
    sandbox.wait_for_log("adopted a machine", 30);
    wait_until("the adopted machine shows as busy", 30, || {
        sandbox.burstd_status()["queues"][0]["machines"][0]["state"] == "busy"
    });
    assert!(azure.deletes().is_empty());

    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    azure.wait_until_empty(90);
    assert_eq!(azure.names_created().len(), 1);
    assert_eq!(sandbox.starts(job).len(), 1);
}

/// burstd's simulation has the same outages for many minutes.
#[test]
fn no_busy_machine_is_deleted_while_slurmctld_or_the_link_is_down() {
    let sandbox = Sandbox::builder().idle(3).up();
    let job = sandbox.long_job("");
    sandbox.wait_for_start(job, 1);
    // A slurmctld that is killed before it has saved a job's start launches the job again.
    let admin = sandbox.admin();
    admin.ok(&format!("scontrol update job={job} comment=saved-running"));
    wait_until("slurmctld has saved the job", 30, || {
        let saved = "grep -qa saved-running /var/lib/slurm/slurmctld/job_state";
        admin.run(saved).succeeded()
    });
    for service in [Service::Link, Service::Slurmctld] {
        sandbox.stop(service);
        sleep(Duration::from_secs(35));
        sandbox.start(service);
    }
    sandbox.wait_for_log("reading Slurm works again", 60);
    assert!(sandbox.azure().deletes().is_empty());

    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.starts(job).len(), 1);
    sandbox.azure().wait_until_empty(90);
}

#[test]
fn sighup_keeps_a_good_configuration_and_a_removed_queue_strands_no_machine() {
    let sandbox = Sandbox::builder().idle(3).up();
    let admin = sandbox.admin();
    let job = sandbox.long_job("");
    sandbox.wait_for_start(job, 1);

    let good = admin.read(CONFIG);
    admin.write(CONFIG, good.replace("cores:", "coers:"));
    sandbox.signal(Service::Burstd, Signal::HUP);
    sandbox.wait_for_log("keeping the old configuration", 30);
    assert_says(&sandbox.burstd_log(), &["coers"]);
    admin.write(CONFIG, &good);
    assert_eq!(sandbox.burstd_status()["queues"][0]["max_machines"], 2);

    admin.write(CONFIG, good.replace("eus-test:", "another:"));
    sandbox.signal(Service::Burstd, Signal::HUP);
    sandbox.wait_for_log("the configuration is reloaded", 30);
    assert_says(
        &admin.ok("burstd status"),
        &["eus-test: 1 of 0 machines", "busy"],
    );
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.starts(job).len(), 1);
    sandbox.azure().wait_until_empty(90);
}
