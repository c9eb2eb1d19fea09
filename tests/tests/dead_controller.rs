//! With burstd dead, no job is cut off and no machine bills for long, and a burstd that returns agrees.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use azburst_tests::{
    AZURE, Builder, COLD_JOB_SECONDS, JobId, Sandbox, Service, assert_says, wait_for, wait_until,
};

/// `burstd.orphan_time`, and time for several looks at Slurm after it.
const WELL_PAST: Duration = Duration::from_secs(45);
const POWER_OFF_SECONDS: u64 = 120;
const DAY: u32 = 86_400;

fn site() -> Builder {
    Sandbox::builder().yaml("burstd: {orphan_time: 20s}")
}

fn powers(sandbox: &Sandbox) -> Vec<String> {
    let machines = sandbox.azure().machines().into_iter();
    machines.map(|machine| machine.power).collect()
}

#[track_caller]
fn wait_for_powers(sandbox: &Sandbox, expected: &[&str]) {
    let what = format!("the VMs are {expected:?}");
    let mut seen = Vec::new();
    wait_until(&what, POWER_OFF_SECONDS, || {
        let now = powers(sandbox);
        if now != seen {
            println!("the VMs are {now:?}");
            seen = now;
        }
        seen == expected
    });
}

/// Runs the timer with its clock ahead, and returns the VMs that it has spared.
#[track_caller]
fn spared(sandbox: &Sandbox, ahead: u32) -> BTreeSet<String> {
    let run = sandbox.azure().run_timer(ahead);
    assert!(run.succeeded, "{run:#?}");
    let mut machines = sandbox.azure().machines();
    machines.retain(|machine| machine.state != "Deleting");
    machines.into_iter().map(|machine| machine.name).collect()
}

/// A slurmctld that is killed before it has saved a job's start launches the job again.
#[track_caller]
fn wait_until_saved(sandbox: &Sandbox, job: JobId) {
    let admin = sandbox.admin();
    admin.ok(&format!("scontrol update job={job} comment=saved-running"));
    wait_until("slurmctld has saved the job", 30, || {
        let saved = "grep -qa saved-running /var/lib/slurm/slurmctld/job_state";
        admin.run(saved).succeeded()
    });
}

fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// Waits until the ledger has the first machine as gone at about that time.
#[track_caller]
fn wait_for_end(sandbox: &Sandbox, deleted: u64) {
    let query = r#"python3 -c 'import sqlite3
ledger = sqlite3.connect("/var/lib/azburst/ledger.sqlite")
print(ledger.execute("SELECT gone FROM machines ORDER BY requested").fetchone()[0])'"#;
    let is_right = || {
        let gone = sandbox.on("controller", "slurm").ok(query);
        (gone.trim().parse::<u64>()).is_ok_and(|gone| gone.abs_diff(deleted) <= 5)
    };
    wait_until("the ledger has the time of the delete", 150, is_right);
    sleep(Duration::from_secs(5));
    assert!(is_right(), "a later round has undone it");
}

/// Once burstd has dealt with every old machine.
#[track_caller]
fn assert_no_failure(sandbox: &Sandbox) {
    let log = sandbox.burstd_log();
    let mut deletes = log.lines().filter(|l| l.contains("deleting the machine"));
    assert!(deletes.all(|line| !line.contains("WARN")), "{log}");
    let state = sandbox.admin().read("/var/lib/azburst/state.json");
    assert_says(&state, &[r#""setbacks":[]"#]);
}

#[test]
fn an_idle_machine_powers_off_the_timer_deletes_it_and_a_burstd_that_returns_agrees() {
    let sandbox = site().up();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    sandbox.wait_for_success(user.submit_to_azure("-w eus-test-1 --wrap true").0);
    sleep(Duration::from_secs(30));
    assert_eq!(powers(&sandbox), ["running"]);

    sandbox.stop(Service::Burstd);
    wait_for_powers(&sandbox, &["stopped"]);
    assert_says(&sandbox.reasons(), &["has not heard from burstd"]);
    assert!(spared(&sandbox, 0).is_empty());
    let deleted = seconds_now() + 1;
    azure.wait_until_empty(30);

    sleep(Duration::from_secs(15));
    sandbox.start(Service::Burstd);
    wait_for_end(&sandbox, deleted);
    sandbox.wait_for_success(user.submit_to_azure("-w eus-test-1 --wrap true").0);
    assert_no_failure(&sandbox);
    assert_eq!(sandbox.reasons(), "");
}

#[test]
fn a_machine_that_slurm_shows_as_powered_down_is_collected_and_lost_state_keeps_its_end() {
    let sandbox = site().idle(3).up();
    let job = sandbox.long_job("-w eus-test-1");
    sandbox.wait_for_start(job, 1);
    sandbox.stop(Service::Burstd);
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    wait_until("Slurm powers the node down", 90, || {
        let state = "sinfo -h -n eus-test-1 -O StateComplete:200";
        sandbox.admin().ok(state).contains("powering_down")
    });
    wait_for_powers(&sandbox, &["stopped"]);
    assert!(spared(&sandbox, 0).is_empty());
    let deleted = seconds_now() + 1;

    sandbox.admin().ok("rm /var/lib/azburst/state.json");
    sandbox.azure().wait_until_empty(30);
    sandbox.start(Service::Burstd);
    wait_for_end(&sandbox, deleted);
}

#[test]
fn a_running_job_and_its_results_keep_an_orphan_and_burstd_takes_it_back() {
    let sandbox = site().up();
    let job = sandbox.long_job("--pull --no-requeue");
    sandbox.wait_for_start(job, 1);
    sandbox.stop(Service::Burstd);
    sleep(WELL_PAST);
    assert_eq!(powers(&sandbox), ["running"]);
    assert_eq!(spared(&sandbox, DAY).len(), 1);
    sandbox.wait_for_reason("has not heard from burstd", 60);

    sandbox.end_jobs();
    sleep(Duration::from_secs(20));
    assert_eq!(powers(&sandbox), ["running"]);
    sandbox.start(Service::Burstd);
    sandbox.wait_for_success(job);
    assert!(sandbox.user1().exists(&format!("{job}.starts")));
    // After an undrain, Slurm gives the node no job until it has answered a ping.
    wait_until("the node is in service", 60, || {
        sandbox.admin().ok("sinfo -h -n eus-test-1 -o %t").trim() == "idle"
    });
    assert_eq!(sandbox.reasons(), "");
    sandbox.wait_for_success(sandbox.user1().submit_to_azure("--wrap true").0);
    assert_eq!(sandbox.azure().names_created().len(), 1);
}

#[test]
fn jobs_that_only_wait_at_the_gate_keep_no_orphan_and_each_runs_once_later() {
    let yaml = "{submit: {gate_wait: 40s}, queues: {eus-test: {machines: 1}}}";
    let sandbox = site().yaml(yaml).up();
    let user = sandbox.user1();
    sandbox.wait_for_success(user.submit_to_azure("--wrap true").0);
    let options = format!("{AZURE} --hold --no-requeue -c2 -t5 --wrap 'echo $SLURM_JOB_ID >>ran'");
    let jobs = [(); 4].map(|()| user.submit(&options));
    jobs.iter().for_each(|job| sandbox.wait_for_release(*job));

    sandbox.stop(Service::Burstd);
    for job in jobs {
        user.ok(&format!("scontrol release {job}"));
    }
    sandbox.wait_for_state(jobs[0], "RUNNING", 30);
    wait_for_powers(&sandbox, &["stopped"]);
    let states = jobs.map(|job| sandbox.job_field(job, "State"));
    assert_eq!(states, ["PENDING"; 4]);
    assert!(sandbox.is_held(jobs[0]) && !sandbox.is_held(jobs[3]));

    sandbox.start(Service::Burstd);
    for job in jobs {
        sandbox.wait_for_state(job, "COMPLETED", 2 * COLD_JOB_SECONDS);
    }
    assert_eq!(sandbox.in_azure().read("ran").lines().count(), 4);
    assert_no_failure(&sandbox);
}

#[test]
fn a_job_that_is_at_the_gate_when_the_whole_controller_dies_is_not_lost() {
    let sandbox = site().yaml("submit: {gate_wait: 40s}").up();
    let user = sandbox.user1();
    let job = user.submit(&format!(
        "{AZURE} --hold --no-requeue --wrap 'echo once >>ran'"
    ));
    sandbox.wait_for_release(job);
    sandbox.stop(Service::Mover);
    user.ok(&format!("scontrol release {job}"));
    wait_until("it waits at the gate", COLD_JOB_SECONDS, || {
        sandbox.job_field(job, "admin_comment").contains(":not:")
    });
    wait_until_saved(&sandbox, job);
    sandbox.stop(Service::Slurmctld);
    sandbox.stop(Service::Burstd);
    sleep(WELL_PAST + Duration::from_secs(20));
    assert_eq!(powers(&sandbox), ["running"]);

    sandbox.start(Service::Slurmctld);
    wait_for_powers(&sandbox, &["stopped"]);
    assert_eq!(sandbox.job_field(job, "State"), "PENDING");
    sandbox.start(Service::Burstd);
    sandbox.start(Service::Mover);
    sandbox.wait_for_state(job, "COMPLETED", 2 * COLD_JOB_SECONDS);
    assert_eq!(sandbox.in_azure().read("ran"), "once\n");
}

#[test]
fn a_job_keeps_a_machine_on_which_it_has_no_step_even_when_slurmctld_is_dead_too() {
    let yaml = "queues: {eus-test: {machines: 3, machines_per_job: 2}}";
    let sandbox = site().boot(10).yaml(yaml).up();
    let user = sandbox.user1();
    // It runs no step, since on 22.05 `srun` cannot find the other machine once slurmctld has restarted.
    let script = "hostname >>$SLURM_JOB_ID.starts; until [ -e go ]; do sleep 0.3; done";
    let options = format!("-N2 -w 'eus-test-[1-2]' --no-requeue --wrap '{script}'");
    let job = user.submit_to_azure(&options).0;
    let short = user.submit_to_azure("-w eus-test-3 --wrap true").0;
    sandbox.wait_for_start(job, 1);
    sandbox.wait_for_success(short);
    wait_until_saved(&sandbox, job);
    // The machine with no step learns of the job from the reply to a heartbeat, after a round of burstd's.
    sleep(Duration::from_secs(14));

    sandbox.stop(Service::Slurmctld);
    sandbox.stop(Service::Burstd);
    let only_the_idle_one = ["running", "running", "stopped"];
    wait_for_powers(&sandbox, &only_the_idle_one);
    sleep(Duration::from_secs(25));
    sandbox.start(Service::Slurmctld);
    sleep(Duration::from_secs(15));
    assert_eq!(powers(&sandbox), only_the_idle_one);

    sandbox.end_jobs();
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.starts(job), ["eus-test-1"]);
    wait_for_powers(&sandbox, &["stopped"; 3]);

    sandbox.start(Service::Burstd);
    sandbox.azure().wait_until_empty(90);
    assert_no_failure(&sandbox);
}

#[test]
fn a_salloc_with_no_step_keeps_an_orphan_until_it_ends() {
    let sandbox = site().yaml("queues: {eus-test: {interactive: true}}").up();
    let user = sandbox.user1();
    let script = "srun true && touch began; until [ -e go ]; do sleep 0.3; done";
    let salloc = user
        .command(&format!("salloc -Q {AZURE} sh -c '{script}'"))
        .spawn();
    let mut salloc = salloc.unwrap();
    wait_until("its step has run", COLD_JOB_SECONDS, || {
        user.exists("began")
    });
    sandbox.stop(Service::Burstd);
    sleep(WELL_PAST);
    assert_eq!(powers(&sandbox), ["running"]);
    user.ok("touch go");
    assert!(salloc.wait().unwrap().success());
    wait_for_powers(&sandbox, &["stopped"]);
}

#[test]
fn machines_that_never_joined_are_collected_and_count_as_no_failure() {
    let sandbox = site().boot(15).up();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    azure.fail("no-boot", 1);
    let first = user.submit_to_azure("-w eus-test-1 --wrap true").0;
    azure.wait_for_machines(1);
    let second = user.submit_to_azure("-w eus-test-2 --wrap true").0;
    let machines = azure.wait_for_machines(2);
    sandbox.stop(Service::Burstd);

    // The first has no agent to power it off, and `boot_timeout` is 30 minutes.
    wait_for_powers(&sandbox, &["running", "stopped"]);
    assert_eq!(spared(&sandbox, 40 * 60), [machines[0].name.clone()].into());
    assert!(spared(&sandbox, 46 * 60).is_empty());
    azure.wait_until_empty(30);

    sandbox.start(Service::Burstd);
    for job in [first, second] {
        sandbox.wait_for_state(job, "COMPLETED", 2 * COLD_JOB_SECONDS);
    }
    assert_says(&sandbox.burstd_log(), &["was without burstd for too long"]);
    assert_no_failure(&sandbox);
}

#[test]
fn a_machine_whose_boot_has_failed_powers_off_if_it_is_not_deleted() {
    let sandbox = site().yaml("queues: {eus-test: {machines: 1}}").up();
    sandbox.azure().fail("no-mount", 1);
    sandbox.azure().tell("outage delete 600");
    sandbox.user1().submit_to_azure("--wrap true");
    sandbox.wait_for_log("the machine failed to boot", COLD_JOB_SECONDS);
    sandbox.stop(Service::Burstd);
    wait_for_powers(&sandbox, &["stopped"]);
}

#[test]
fn a_machine_joins_only_once_it_has_the_tag_and_gets_a_lost_tag_back() {
    let sandbox = Sandbox::builder().boot(10).up();
    let azure = sandbox.azure();
    let job = sandbox.long_job("");
    let vm = azure.wait_for_machines(1).remove(0).name;
    azure.tell("outage create 600");
    sandbox.wait_for_log("the tagging failed", 60);
    sandbox.stop(Service::Burstd);
    sandbox.start(Service::Burstd);
    sleep(Duration::from_secs(10));
    assert!(!sandbox.burstd_log().contains("booted and joined"));

    azure.tell("heal");
    sandbox.wait_for_start(job, 1);
    assert_eq!(spared(&sandbox, DAY), [vm.clone()].into());

    sandbox.stop(Service::Burstd);
    azure.tell(&format!("tag {vm} azburst-joined theirs=kept"));
    sandbox.admin().ok("rm /var/lib/azburst/state.json");
    sandbox.start(Service::Burstd);
    let tags = wait_for("the tag is back", 60, || {
        Some(azure.machines().remove(0).tags).filter(|tags| tags.contains_key("azburst-joined"))
    });
    assert_eq!(tags["theirs"], "kept");
}

#[test]
fn a_role_that_cannot_tag_fails_the_boot_with_the_fix() {
    let sandbox = Sandbox::up();
    sandbox
        .azure()
        .tell("forbid Microsoft.Resources/tags/write");
    sandbox.user1().submit_to_azure("--wrap true");
    sandbox.wait_for_log("burstd may not tag it. Deploy the template again", 90);
    let found = sandbox.admin().run("burstd check azure").stdout;
    assert_says(&found, &["lacks Microsoft.Resources/tags/write"]);
}

const LONG_AGO: &str = "azburst-join-by=2020-01-01T00:00:00Z";

fn plant(sandbox: &Sandbox, vm: &str, tags: &str) {
    let tags = String::from_iter(tags.split_whitespace().map(|tag| format!(" --tag {tag}")));
    sandbox.azure().tell(&format!("plant {vm}{tags}"));
}

#[test]
fn the_timer_deletes_only_this_clusters_own_machines_and_only_with_its_role() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .azure("page_size=3")
        .up();
    let azure = sandbox.azure();
    let (ours, joined) = ("azburst-cluster=site azburst-vm=NAME", "azburst-joined=yes");
    let rows = [
        (
            "stopped",
            format!("{ours} {LONG_AGO} {joined}"),
            "stopped",
            false,
        ),
        (
            "deallocated",
            format!("{ours} {joined}"),
            "deallocated",
            false,
        ),
        ("failed", format!("{ours} {joined}"), "failed", false),
        ("unjoined", format!("{ours} {LONG_AGO}"), "", false),
        ("joined", format!("{ours} {LONG_AGO} {joined}"), "", true),
        ("no-deadline", ours.into(), "", true),
        (
            "earlier-release",
            "azburst-cluster=site azburst-requested=2020-01-01T00:00:00Z".into(),
            "",
            true,
        ),
        (
            "stopped-copy",
            format!("azburst-cluster=site azburst-vm=stopped {LONG_AGO}"),
            "stopped",
            true,
        ),
        (
            "other-cluster",
            format!("azburst-cluster=other azburst-vm=NAME {LONG_AGO}"),
            "stopped",
            true,
        ),
        ("stock", String::new(), "deallocated", true),
    ];
    for (vm, tags, condition, _) in &rows {
        plant(&sandbox, vm, &tags.replace("NAME", vm));
        if !condition.is_empty() {
            azure.tell(&format!("present {vm} {condition}"));
        }
    }
    azure.tell("timer forbid Microsoft.Compute/virtualMachines/delete");
    let run = azure.run_timer(DAY);
    assert!(
        !run.succeeded && run.errors[0].contains("AuthorizationFailed"),
        "{run:#?}"
    );
    assert!(azure.machines().iter().all(|vm| vm.state != "Deleting"));

    azure.tell("timer deploy");
    let kept = rows.iter().filter(|(.., is_spared)| *is_spared);
    assert_eq!(
        spared(&sandbox, DAY),
        kept.map(|(vm, ..)| (*vm).into()).collect()
    );
}

#[test]
fn the_timer_copes_with_a_thousand_vms_and_with_those_that_go_during_its_run() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let azure = sandbox.azure();
    assert_eq!(azure.run_timer(0).actions, 3);
    for number in 0..1000 {
        let vm = format!("vm{number:03}");
        let joined = if number % 4 == 0 {
            ""
        } else {
            "azburst-joined=yes"
        };
        plant(
            &sandbox,
            &vm,
            &format!("azburst-cluster=site azburst-vm={vm} {LONG_AGO} {joined}"),
        );
    }
    // The limit on reads keeps the run from reaching it for half a minute.
    azure.tell("evict vm999 --notice 15");
    let run = azure.run_timer(0);
    assert!(run.succeeded, "{run:#?}");
    assert_says(&run.errors.concat(), &["ResourceNotFound"]);
    // The cost in the docs rests on this.
    assert_eq!(run.actions, 3 + 2 * 1000 + 250);
    let left = azure.wait_for_machines(749);
    assert!(left.iter().all(|vm| vm.tags.contains_key("azburst-joined")));
}

#[test]
fn the_check_fails_unless_the_timer_is_there_enabled_and_has_lately_succeeded() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    let finds = |order: &str, words: &[&str]| {
        azure.tell(order);
        let outcome = admin.run("burstd check azure");
        assert_eq!(outcome.code, Some(1), "{outcome:#?}");
        assert_says(&outcome.stdout, words);
    };
    azure.tell("timer age 1500");
    admin.ok("burstd check azure");
    finds(
        "timer age 900",
        &[
            "the timer has not run in the last 35 minutes",
            "run history",
        ],
    );
    azure.tell("timer forbid Microsoft.Compute/virtualMachines/read");
    finds("timer run", &["the timer has not succeeded"]);
    finds(
        "timer disable",
        &["the timer is disabled", "Enable the Logic App"],
    );
    finds("timer remove", &["has no timer", "Deploy the template"]);
    finds(
        "timer deploy --cluster other",
        &["is for the cluster \"other\"", "cluster = 'site'"],
    );
    finds("timer deploy", &["the timer has not run"]);
    azure.tell("timer run");
    admin.ok("burstd check azure");
    finds(
        "forbid Microsoft.Logic/workflows/runs/read",
        &["lacks Microsoft.Logic/workflows/runs/read"],
    );
}
