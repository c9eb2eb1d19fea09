//! By whatever way a job reaches a machine, it starts on the site's files or not at all.

use azburst_tests::{
    AZURE, JobId, Sandbox, Service, WITH_ALERTS, WITHOUT_PLUGIN, assert_says, wait_until,
};

const SHORT_GATE: &str = "{sync: {timeout: 2s}, submit: {gate_wait: 6s}}";

/// Runs a first job, so that Azure has the old input and a machine is up.
fn warm(sandbox: &Sandbox) {
    let user = sandbox.user1();
    user.write("run/input", "old");
    user.write("lib/shared", "old");
    user.write(
        "run/job.sh",
        "#!/bin/sh\ncat input ../lib/shared >saw-$SLURM_JOB_ID\n",
    );
    sandbox.wait_for_success(user.submit_to_azure("--wrap true").0);
}

#[test]
fn a_job_that_came_by_another_way_than_a_plain_sbatch_sees_the_edit() {
    let sandbox = Sandbox::up();
    warm(&sandbox);
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let edit = |text: &str| user.ok(&format!("printf {text} | tee run/input >lib/shared"));
    let saw = |job: JobId, text: &str| {
        sandbox.wait_for_success(job);
        assert_eq!(azure.read(&format!("run/saw-{job}")), text.repeat(2));
    };
    let azure_job = format!("{AZURE} -D run run/job.sh");

    let moved = user.submit("-A azr_test -t5 --hold -D run run/job.sh");
    edit("moved");
    user.ok(&format!(
        "scontrol update job={moved} partition=eus-test && scontrol release {moved}"
    ));
    saw(moved, "moved");

    let held = user.submit(&format!("--hold {azure_job}"));
    sandbox.wait_for_release(held);
    edit("released");
    user.ok("azsync push && azsync rm run/input --yes");
    user.ok(&format!("scontrol release {held}"));
    saw(held, "released");

    edit("requeued");
    user.ok(&format!(
        "scontrol requeue {held} && sleep 2 && scontrol update job={held} starttime=now"
    ));
    saw(held, "requeued");

    let root = sandbox.on("login", "root");
    root.ok("mv /etc/azburst/azburst.yaml /root");
    edit("unjudged");
    saw(user.submit(&azure_job), "unjudged");
    root.ok("mv /root/azburst.yaml /etc/azburst");

    let late = user.submit(&format!(
        "{AZURE} -D run --wrap 'touch began; until test -e task; do sleep 0.2; done'"
    ));
    wait_until("it has begun", 60, || azure.exists("run/began"));
    user.ok("touch run/task");
    sandbox.wait_for_success(late);
}

#[test]
fn a_moved_job_gets_its_folder_or_waits_with_the_reason() {
    let sandbox = Sandbox::up();
    warm(&sandbox);
    let user = sandbox.user1();
    let moved = |options: &str| {
        let job = user.submit(&format!("-A azr_test -t5 --hold --no-requeue {options}"));
        user.ok(&format!(
            "scontrol update job={job} partition=eus-test && scontrol release {job}"
        ));
        job
    };
    user.ok("mkdir never-pushed");
    sandbox.wait_for_success(moved("-D never-pushed --wrap 'touch result'"));
    assert!(sandbox.in_azure().exists("never-pushed/result"));

    let outside = moved("-D /var/tmp --comment=mine --wrap 'echo ran$SLURM_RESTART_COUNT >>~/ran'");
    let report = user.wait_for_azjob(outside, "/var/tmp is outside your home");
    assert_says(&report, &["PENDING", "at no cost"]);
    assert!(!sandbox.in_azure().exists("ran"));
    user.ok(&format!("scontrol update job={outside} workdir=$HOME/run"));
    sandbox.wait_for_success(outside);
    assert_eq!(sandbox.in_azure().read("ran"), "ran\n");
    let kept = ["Comment", "Requeue"].map(|field| sandbox.job_field(outside, field));
    assert_eq!(kept, ["mine", "0"]);
    assert_eq!(user.azjob(outside)["core_minutes"], 1);
}

#[test]
fn each_step_under_salloc_sees_the_last_edit_and_one_that_cannot_does_not_run() {
    let yaml = "{queues: {eus-test: {interactive: true}}, submit: {gate_wait: 3s}}";
    let sandbox = Sandbox::builder().yaml(yaml).up();
    let user = sandbox.user1();
    user.write(
        "steps.sh",
        "echo one >input; srun cat input; echo two >input; srun cat input",
    );
    assert_eq!(
        user.ok(&format!("salloc -Q {AZURE} sh steps.sh")),
        "one\ntwo\n"
    );

    sandbox.stop(Service::Mover);
    let outcome = user.run(&format!("srun {AZURE} cat input"));
    assert_eq!(
        (outcome.code, outcome.stdout.as_str()),
        (Some(75), ""),
        "{outcome:#?}"
    );
    assert_says(&outcome.stderr, &["not started", "no mover"]);
}

#[test]
fn with_no_mover_or_no_burstd_a_job_goes_back_to_the_queue_uncharged_and_later_runs_once() {
    let sandbox = Sandbox::builder().yaml(SHORT_GATE).up();
    warm(&sandbox);
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    for service in [Service::Mover, Service::Burstd] {
        azure.write("run/log", "the last run's");
        let job = user.submit(&format!(
            "{AZURE} --hold -D run -o log --wrap 'cat input >>ran-$SLURM_JOB_ID'"
        ));
        sandbox.wait_for_release(job);
        sandbox.stop(service);
        user.write("run/input", format!("{service:?}"));
        user.ok(&format!("scontrol release {job}"));
        wait_until("it is sent back", 60, || sandbox.is_held(job));
        assert_eq!(azure.read("run/log"), "the last run's");
        sandbox.wait_for_success(user.submit("--wrap true"));
        if service == Service::Mover {
            user.wait_for_azjob(job, "No mover is running");
            assert_says(
                &sandbox.admin().run("burstd check files").stdout,
                &["no mover has called"],
            );
        }

        sandbox.start(service);
        sandbox.wait_for_success(job);
        assert_eq!(
            azure.read(&format!("run/ran-{job}")),
            format!("{service:?}")
        );
        wait_until("only its run is charged", 60, || {
            user.azjob(job)["core_minutes"] == 1
        });
    }
}

#[test]
fn a_job_that_is_cancelled_at_the_gate_costs_nothing_and_leaves_its_machine_fit() {
    let sandbox = Sandbox::up();
    warm(&sandbox);
    let user = sandbox.user1();
    let job = user.submit(&format!("{AZURE} --hold -D run run/job.sh"));
    sandbox.wait_for_release(job);
    sandbox.stop(Service::Mover);
    user.ok(&format!("scontrol release {job}"));
    wait_until("it waits at the gate", 60, || {
        sandbox.job_field(job, "admin_comment").contains(":not:")
    });
    user.ok(&format!("scancel {job}"));
    sandbox.wait_for_state(job, "CANCELLED", 30);
    sandbox.start(Service::Mover);
    sandbox.wait_for_success(user.submit(&format!("{AZURE} -D run run/job.sh")));
    assert!(!sandbox.in_azure().exists(&format!("run/saw-{job}")));
    assert_eq!(user.azjob(job)["core_minutes"], 0);
    assert_eq!(sandbox.azure().creates().len(), 1);
}

#[test]
fn a_job_that_has_read_old_login_files_starts_again_with_the_new() {
    let sandbox = Sandbox::up();
    warm(&sandbox);
    let user = sandbox.user1();
    let job = user.submit(&format!(
        "{AZURE} --hold --export=NONE --wrap 'echo $SETTING >>saw'"
    ));
    sandbox.wait_for_release(job);
    user.ok(&format!(
        "echo 'export SETTING=new' >.bash_profile && scontrol release {job}"
    ));
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.in_azure().read("saw"), "new\n");
}

#[test]
fn a_job_from_scrontab_sees_the_edit() {
    let sandbox = Sandbox::up();
    // Debian's package of that release leaves the command out.
    if sandbox.release == azburst_tests::Release::V22_05 {
        return;
    }
    warm(&sandbox);
    let user = sandbox.user1();
    let enable = "echo ScronParameters=enable >>/etc/slurm/slurm.conf";
    sandbox.on("login", "root").ok(enable);
    sandbox
        .admin()
        .ok(&format!("{enable} && scontrol reconfigure && sleep 3"));
    user.write(
        "table",
        format!("#SCRON {AZURE} -t1\n* * * * * cat run/input >saw\n"),
    );
    user.ok("scrontab table && printf new >run/input");
    wait_until("it has run", 150, || {
        !sandbox.in_azure().run("cat saw").stdout.is_empty()
    });
    assert_eq!(sandbox.in_azure().read("saw"), "new");
}

#[test]
fn the_mover_copies_as_the_user_and_only_root_reaches_the_gate() {
    let sandbox = Sandbox::up();
    let (user, root) = (sandbox.user1(), sandbox.on("login", "root"));
    root.ok("echo secret >/home/user1/roots && chmod 600 /home/user1/roots");
    let job = user.submit(&format!("{AZURE} --pull --wrap 'touch result'"));
    sandbox.wait_for_success(job);
    assert_eq!(user.ok("stat -c %U result"), "user1\n");
    assert!(!sandbox.in_azure().exists("roots"));
    assert_says(&user.run("azsync mover").stderr, &["runs as root"]);
    assert_says(&root.run("azsync mover").stderr, &["already"]);
    let modes = sandbox
        .on("eus-test-1", "root")
        .ok("stat -c %a /run/azburst/gate.sock");
    assert_eq!(modes, "600\n");
}

#[test]
fn a_job_that_a_job_submit_plugin_sends_to_azure_sees_the_edit() {
    let sandbox = Sandbox::builder()
        .slurm_conf("JobSubmitPlugins=all_partitions")
        .up();
    warm(&sandbox);
    let user = sandbox.user1();
    sandbox
        .admin()
        .ok("scontrol update partitionname=local state=down");
    user.ok("printf new | tee run/input >lib/shared");
    let job = user.submit("-A azr_test -t5 -D run run/job.sh");
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.in_azure().read(&format!("run/saw-{job}")), "newnew");
}

#[test]
fn a_site_with_no_mover_is_alerted_once_and_loses_no_job() {
    let sandbox = Sandbox::builder().without_mover().yaml(WITH_ALERTS).up();
    sandbox.collect_alerts();
    let user = sandbox.user1();
    user.write("input", "here");
    let (job, _) = user.submit_to_azure("--wrap 'grep here input'");
    sandbox.wait_for_success(user.submit("--wrap true"));
    wait_until("the alert", 150, || !sandbox.alerts().is_empty());
    assert!(sandbox.azure().creates().is_empty());
    sandbox.start(Service::Mover);
    sandbox.wait_for_success(job);
    let [alert] = &sandbox.alerts()[..] else {
        panic!("{:?}", sandbox.alerts())
    };
    assert_says(alert, &["No mover is running", "azburst-mover"]);
}

#[test]
fn a_job_that_carries_only_its_options_as_in_version_1_keeps_its_no_push() {
    let sandbox = Sandbox::up();
    warm(&sandbox);
    let user = sandbox.user1();
    user.write("run/input", "new");
    let script = "echo orders=$SLURM_AZBURST_JOB $(cat input) >saw";
    // This is how Slurm passes a plugin's option on.
    let option = "_SLURM_SPANK_OPTION_azburst_no_push=";
    let job = JobId::of(&user.ok(&format!(
        "{WITHOUT_PLUGIN}; {option} sbatch --parsable {AZURE} -D run --wrap '{script}'"
    )));
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.in_azure().read("run/saw"), "orders= old\n");
}
