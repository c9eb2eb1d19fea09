//! Charges and credit on real Slurm: the refusal, burstd's holds, and a ledger that loses nothing.

use azburst_tests::{
    AZURE, JobId, Sandbox, Service, Signal, WITH_ALERTS, WITHOUT_PLUGIN, assert_says, wait_for,
    wait_until,
};
use serde_json::json;

fn submit_past_the_plugin(sandbox: &Sandbox, arguments: &str) -> JobId {
    JobId::of(&sandbox.user1().ok(&format!(
        "{WITHOUT_PLUGIN}; sbatch --parsable {AZURE} {arguments}"
    )))
}

#[test]
fn a_job_without_credit_is_held_with_no_machine_and_runs_after_a_grant() {
    let sandbox = Sandbox::up();
    sandbox.credit("set azr_test 29");
    let job = submit_past_the_plugin(&sandbox, "--no-requeue --wrap true");
    sandbox.wait_for_credit_hold(job);
    let why = [
        "lacks the credit",
        "has 29 core-minutes left",
        "adds credit",
    ];
    assert_says(&sandbox.user1().ok(&format!("azjob {job}")), &why);
    assert!(
        !sandbox
            .user1()
            .run(&format!("scontrol release {job}"))
            .succeeded()
    );

    // One core would be covered, but it takes both.
    let whole = submit_past_the_plugin(&sandbox, "--exclusive -t20 -b tomorrow --wrap true");
    sandbox.wait_for_credit_hold(whole);
    assert_says(&sandbox.job_field(whole, "admin_comment"), &["on 2 cores"]);
    sandbox.user1().ok(&format!("scancel {whole}"));

    // Its owner can take a held job to the site, where it needs no credit.
    for while_burstd_is_down in [false, true] {
        let moved = submit_past_the_plugin(&sandbox, "--wrap true");
        sandbox.wait_for_credit_hold(moved);
        if while_burstd_is_down {
            sandbox.stop(Service::Burstd);
        }
        let to_site = format!("scontrol update job={moved} partition=local");
        sandbox.user1().ok(&to_site);
        if while_burstd_is_down {
            sandbox.start(Service::Burstd);
        }
        wait_until("the hold is lifted", 60, || {
            !sandbox.job_field(moved, "admin_comment").contains("hold")
        });
        // Even with no burstd, 22.05 fails to launch a job at the site that once had a cloud node.
        if sandbox.release != azburst_tests::Release::V22_05 {
            sandbox.wait_for_success(moved);
        }
    }
    assert!(sandbox.azure().creates().is_empty());

    // A burstd that has forgotten its holds still knows them in Slurm.
    sandbox.stop(Service::Burstd);
    sandbox.credit("grant azr_test 1 --note 'for the test'");
    sandbox.start(Service::Burstd);
    sandbox.wait_for_success(job);
    sandbox.wait_for_balance(json!([29, 0, 1]), 60);
    assert_eq!(sandbox.job_field(job, "Requeue"), "0");
    assert!(!sandbox.job_field(job, "admin_comment").contains("hold"));
    assert_eq!(sandbox.azure().creates().len(), 1);
    assert_says(
        &sandbox.credit("history azr_test"),
        &["set", "for the test"],
    );
}

#[test]
fn a_job_that_is_given_the_node_of_one_without_credit_keeps_it() {
    let sandbox = Sandbox::up();
    sandbox.credit("set azr_test 5");
    sandbox.stop(Service::Burstd);
    for _ in 0..2 {
        let unfunded = submit_past_the_plugin(&sandbox, "--exclusive --wrap true");
        sandbox.wait_for_state(unfunded, "CONFIGURING", 30);
    }
    // Slurm 22.05 can take ten seconds to start them, and a node that is still off needs no power-down.
    wait_until("Slurm is starting both nodes", 60, || {
        sandbox.admin().ok("sinfo -Nh -p eus-test -o %t") == "alloc#\nalloc#\n"
    });
    let funded = submit_past_the_plugin(&sandbox, "--no-requeue -t1 --wrap true");
    sandbox.start(Service::Burstd);
    sandbox.wait_for_success(funded);
    sandbox.wait_for_log("its jobs have no credit", 30);
    assert_eq!(sandbox.azure().creates().len(), 1);
}

#[test]
fn sbatch_refuses_a_job_that_could_overdraw_the_account_and_a_slow_push_is_free() {
    // The wait is also how long sbatch waits for burstd.
    let sandbox = Sandbox::builder().yaml("submit: {wait: 5s}").up();
    let (user, admin) = (sandbox.user1(), sandbox.admin());
    // On a busy machine burstd can be too slow for sbatch, which then goes on.
    let refusal = |options: &str| {
        wait_for("sbatch refuses", 60, || {
            let asked = user.run(&format!("sbatch --test-only {AZURE} {options} --wrap true"));
            (!asked.succeeded()).then_some(asked.stderr)
        })
    };
    sandbox.credit("set azr_test 0");
    assert_says(
        &refusal(""),
        &[
            "30 core-minutes (1 core for 30 minutes)",
            "0 core-minutes left",
        ],
    );
    sandbox.signal(Service::Burstd, Signal::STOP);
    user.ok(&format!(
        "timeout 30 sbatch --test-only {AZURE} --wrap true"
    ));
    sandbox.signal(Service::Burstd, Signal::CONT);
    assert_says(
        &admin.refused("burstd credit grant azr_test -5"),
        &["credit correct"],
    );
    assert_says(
        &sandbox
            .on("controller", "user1")
            .refused("burstd credit grant azr_test 5"),
        &["root or SlurmUser"],
    );
    assert_says(&sandbox.credit("grant azr_tset 5"), &["check its spelling"]);
    sandbox.credit("grant AZR_TEST 1,000");
    sandbox.credit("correct azr_test -950");

    let running = sandbox.long_job("--time=20");
    sandbox.wait_for_start(running, 1);
    sandbox.wait_for_balance(json!([50, 20, 0]), 30);
    let figures = [
        "32 core-minutes",
        "50 core-minutes left, with 20 reserved",
        "--time=00:15:00",
    ];
    assert_says(&refusal("-c2 --time=16"), &figures);
    let table = user.ok("azjob credit");
    assert_eq!(
        Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace()),
        ["azr_test", "50", "20", "30", "0"]
    );

    // Held for its push, on a machine that is up.
    sandbox.stop(Service::Link);
    let (slow, _) = user.submit_to_azure("--time=5 --wrap true");
    std::thread::sleep(std::time::Duration::from_secs(10));
    sandbox.start(Service::Link);
    sandbox.wait_for_success(slow);
    let report = user.azjob(slow);
    let seconds = |key: &str| report[key].as_u64().unwrap();
    assert!(
        seconds("waiting_seconds") >= 10 && seconds("elapsed_seconds") < 10,
        "{report}"
    );
    assert_eq!(
        json!([report["core_minutes"], report["credit_left"]]),
        json!([1, 49])
    );
}

#[test]
fn an_array_of_100_stops_when_the_credit_does_and_goes_on_after_a_grant() {
    let roomy = "queues: {eus-test: {machines: 1, cores: 8, size: Standard_D8s_v5}}";
    let sandbox = Sandbox::builder().yaml(roomy).up();
    sandbox.credit("set azr_test 30");
    let script = "--array=1-100 --time=1 -o /dev/null --wrap 'echo $SLURM_ARRAY_TASK_ID >>ran'";
    let (array, _) = sandbox.user1().submit_to_azure(script);
    let tasks_run = || {
        let ran = sandbox.in_azure().read("ran");
        let mut tasks: Vec<u32> = ran.lines().map(|task| task.parse().unwrap()).collect();
        tasks.sort_unstable();
        tasks
    };
    sandbox.wait_for_balance(json!([0, 0, 30]), 180);
    assert_eq!(tasks_run(), Vec::from_iter(1..=30));
    let waiting = sandbox.user1().ok("squeue -h -r -o %r");
    assert_eq!(waiting, "JobHeldAdmin\n".repeat(70));
    let report = sandbox.user1().ok(&format!("azjob {array}"));
    assert_says(&report, &["30 COMPLETED, 70 PENDING", "lacks the credit"]);

    sandbox.credit("grant azr_test 75");
    // Killed again and again while it charges, it still charges each task once.
    wait_until("every task has run", 180, || {
        sandbox.stop(Service::Burstd);
        sandbox.start(Service::Burstd);
        std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(300..2500)));
        sandbox.user1().ok("squeue -h").is_empty()
    });
    sandbox.wait_for_balance(json!([5, 0, 100]), 60);
    assert_eq!(tasks_run(), Vec::from_iter(1..=100));
}

#[test]
fn the_ledger_catches_up_after_burstd_or_slurmdbd_was_down() {
    let weighted = "queues: {eus-test: {machines: 1, weight: 3}}";
    let sandbox = Sandbox::builder()
        .yaml(weighted)
        .slurm_conf("MinJobAge=2")
        .up();
    let user = sandbox.user1();
    sandbox.credit("set azr_test 100");
    let job = sandbox.long_job("--time=10 -c2");
    sandbox.wait_for_start(job, 1);
    sandbox.wait_for_balance(json!([100, 60, 0]), 30);

    sandbox.stop(Service::Slurmdbd);
    sandbox.end_jobs();
    let forgotten = || user.ok("squeue -h -t all").is_empty();
    wait_until("slurmctld has forgotten the job", 120, forgotten);
    assert_eq!(sandbox.balance(), json!([100, 60, 0]));
    sandbox.start(Service::Slurmdbd);
    sandbox.wait_for_balance(json!([94, 0, 6]), 90);

    // burstd never sees this one end.
    sandbox.in_azure().ok("rm go");
    let unseen = sandbox.long_job("--time=1");
    sandbox.wait_for_start(unseen, 1);
    sandbox.stop(Service::Burstd);
    sandbox.end_jobs();
    wait_until("only slurmdbd knows the job", 120, || {
        forgotten()
            && user
                .ok(&format!("sacct -nXj {unseen} -o state"))
                .contains("COMPLETED")
    });
    sandbox.start(Service::Burstd);
    sandbox.wait_for_balance(json!([91, 0, 9]), 60);

    // As slurmdbd purges old jobs.
    let purge =
        "mariadb slurm_acct_db -e 'delete from site_step_table; delete from site_job_table'";
    sandbox.admin().ok(purge);
    assert_eq!(user.ok(&format!("sacct -nj {job}")), "");
    let facts = [
        "COMPLETED (exit code 0:0)",
        "6 core-minutes",
        "91 core-minutes left",
        "Folder     /home/user1",
    ];
    assert_says(&user.ok(&format!("azjob {job}")), &facts);
    assert_says(
        &sandbox.user2().refused(&format!("azjob {job}")),
        &["knows no job"],
    );
}

#[test]
fn without_its_ledger_burstd_starts_no_machine_and_still_deletes_them() {
    let sandbox = Sandbox::builder().idle(5).yaml(WITH_ALERTS).up();
    let admin = sandbox.admin();
    sandbox.collect_alerts();
    let running = sandbox.long_job("-c2");
    sandbox.wait_for_start(running, 1);
    sandbox.credit("backup /tmp/ledger");
    admin.ok("rm /var/lib/azburst/ledger.sqlite*");
    sandbox.wait_for_reason("there is no ledger", 30);
    assert_says(&admin.refused("burstd credit"), &["put a backup there"]);

    let (waiting, _) = sandbox.user1().submit_to_azure("--wrap true");
    sandbox.end_jobs();
    sandbox.wait_for_success(running);
    sandbox.azure().wait_until_empty(90);
    assert_eq!(sandbox.azure().creates().len(), 1);
    assert_says(&sandbox.alerts().concat(), &["there is no ledger"]);

    admin.ok("cd /var/lib/azburst && install -o slurm /tmp/ledger new && mv new ledger.sqlite");
    sandbox.wait_for_success(waiting);
    sandbox.wait_for_balance(json!(["unlimited", 0, 3]), 60);
}

#[test]
fn a_ceiling_stops_new_jobs_and_warm_machines_and_lets_a_running_job_end() {
    // A dollar a second, so a machine has cost a dollar by the time that it has booted.
    let dear = "{ceiling: {monthly: 9000}, queues: {eus-test: {machines: 1, warm_machines: 1, dollars_per_hour: 3600}}}";
    let sandbox = Sandbox::builder().idle(5).yaml(dear).up();
    let running = sandbox.long_job("");
    sandbox.wait_for_start(running, 1);
    let set_ceiling = |dollars: u32| {
        let edit =
            format!("sed -i 's/monthly: [0-9]*/monthly: {dollars}/' /etc/azburst/azburst.yaml");
        sandbox.admin().ok(&edit);
        sandbox.signal(Service::Burstd, Signal::HUP);
    };
    set_ceiling(1);
    sandbox.wait_for_reason("monthly ceiling of $1.00", 60);
    let (waiting, _) = sandbox.user1().submit_to_azure("--wrap true");
    sandbox.user1().wait_for_azjob(waiting, "monthly ceiling");
    sandbox.end_jobs();
    sandbox.wait_for_success(running);
    sandbox.azure().wait_until_empty(90);
    assert_eq!(sandbox.job_field(waiting, "State"), "PENDING");
    assert_eq!(
        (
            sandbox.starts(running).len(),
            sandbox.azure().creates().len()
        ),
        (1, 1)
    );

    set_ceiling(9000);
    sandbox.wait_for_success(waiting);
}

#[test]
fn a_hold_on_a_job_that_moved_to_the_site_is_lifted_though_the_first_search_for_it_fails() {
    let sandbox = Sandbox::up();
    sandbox.credit("set azr_test 0");
    let job = submit_past_the_plugin(&sandbox, "--wrap true");
    sandbox.wait_for_credit_hold(job);
    sandbox.stop(Service::Burstd);
    sandbox
        .user1()
        .ok(&format!("scontrol update job={job} partition=local"));
    let admin = sandbox.admin();
    admin.ok("cp /usr/bin/squeue /tmp/squeue");
    let failing =
        "#!/bin/sh\ncase $* in *--states=PENDING*) exit 1 ;; esac\nexec /tmp/squeue \"$@\"\n";
    admin.write("/tmp/failing", failing);
    admin.ok("chmod 755 /tmp/failing && mount --bind /tmp/failing /usr/bin/squeue");
    sandbox.start(Service::Burstd);
    sandbox.wait_for_log("looking for earlier holds fails", 60);
    admin.ok("umount -l /usr/bin/squeue");
    wait_until("the hold is lifted", 90, || {
        sandbox.job_field(job, "PriorityLong") != "0"
    });
}
