//! A job from `sbatch` to its results, and what `azjob` says of it on the way.

use azburst_tests::{AZURE, Sandbox, Service, assert_says};
use serde_json::json;

const JOB: &str = "#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --cpus-per-task=2
echo \"$(cat input.txt) on $(hostname)\" > output.txt
";

#[test]
fn a_job_reads_its_input_on_a_new_machine_and_the_next_sees_an_edit_on_the_same_one() {
    let sandbox = Sandbox::builder().boot(3).up();
    let user = sandbox.user1();
    user.write("run/job.sh", JOB);
    user.write("run/input.txt", "first");
    assert!(sandbox.azure().list().is_empty());

    let first = user.submit("--chdir=run run/job.sh");
    user.wait_for_azjob(first, "Its machine is being created");
    sandbox.wait_for_success(first);
    let report = user.ok(&format!("azjob {first}"));
    assert_says(
        &report,
        &[
            "COMPLETED (exit code 0:0)",
            "eus-test-1 (Standard_D2s_v5, on demand)",
            "2 core-minutes, about $0.0016",
            "/home/user1/run/slurm-1.out (in Azure)",
            "azsync pull run",
        ],
    );
    let report = user.azjob(first);
    assert!(
        report["elapsed_seconds"].as_u64().unwrap() < 3,
        "the boot is not counted: {report}"
    );
    let facts = [
        "state",
        "exit_code",
        "machine",
        "core_minutes",
        "credit_left",
    ]
    .map(|key| &report[key]);
    assert_eq!(
        json!(facts),
        json!(["COMPLETED", "0:0", "eus-test-1", 2, "unlimited"])
    );
    assert_eq!(report["attempts"].as_array().unwrap().len(), 1);

    assert!(!user.exists("run/output.txt"));
    user.ok(report["pull"].as_str().unwrap());
    assert_eq!(user.read("run/output.txt"), "first on eus-test-1\n");

    assert_says(&user.ok("azjob queues"), &["a new one usually takes"]);

    user.write("run/input.txt", "again");
    sandbox.wait_for_success(user.submit("--chdir=run run/job.sh"));
    user.ok("azsync pull run");
    assert_eq!(user.read("run/output.txt"), "again on eus-test-1\n");
    assert_eq!(sandbox.azure().machines().len(), 1);
    assert_eq!(sandbox.azure().creates().len(), 1);
}

#[test]
fn azjob_charges_each_attempt_that_ran_and_no_wait_for_a_machine() {
    let sandbox = Sandbox::builder()
        .boot(5)
        .yaml("queues: {eus-test: {machines: 1}}")
        .up();
    let user = sandbox.user1();
    let (cancelled, _) = user.submit_to_azure("--wrap true");
    sandbox.wait_for_state(cancelled, "CONFIGURING", 30);
    user.ok(&format!("sleep 2; scancel {cancelled}"));
    sandbox.wait_for_state(cancelled, "CANCELLED", 90);
    let report = user.azjob(cancelled);
    let facts = ["state", "elapsed_seconds", "core_minutes", "pull"].map(|key| &report[key]);
    assert_eq!(json!(facts), json!(["CANCELLED", 0, 0, null]));

    let (twice, _) =
        user.submit_to_azure("-n2 --wrap 'test -e once && exit 3; touch once; sleep 600'");
    azburst_tests::wait_until("the first attempt runs", 120, || {
        sandbox.in_azure().exists("once")
    });
    user.ok(&format!("scontrol requeue {twice}"));
    sandbox.wait_for_state(twice, "PENDING", 60);
    sandbox.admin().ok(&format!(
        "sleep 1; scontrol update job={twice} starttime=now"
    ));
    sandbox.wait_for_state(twice, "FAILED", 120);
    let report = user.ok(&format!("azjob {twice}"));
    assert_says(
        &report,
        &[
            "FAILED (exit code 3:0)",
            "4 core-minutes",
            "REQUEUED on eus-test-1",
        ],
    );

    assert_eq!(user.run(&format!("azjob {twice} --wait")).code, Some(3));

    let (array, _) = user.submit_to_azure("--array=1-3 --wrap 'test $SLURM_ARRAY_TASK_ID != 2'");
    let report = user.wait_for_azjob(array, "2 COMPLETED, 1 FAILED");
    assert_says(&report, &["FAILED (exit code 1:0)", "3 core-minutes"]);
    assert_says(
        &user.ok(&format!("azjob {array}_3")),
        &["COMPLETED (exit code 0:0)", "1 core-minute, about $0.0008"],
    );
    let recent: serde_json::Value = serde_json::from_str(&user.ok("azjob --json")).unwrap();
    let jobs = recent["jobs"].as_array().unwrap().iter();
    let listed = Vec::from_iter(jobs.map(|job| json!([job["state"], job["core_minutes"]])));
    assert_eq!(
        json!(listed),
        json!([["CANCELLED", 0], ["FAILED", 4], ["FAILED", 3]])
    );
    assert_says(&user.ok("azjob"), &["CORE-MINUTES", "$0.0032"]);
}

#[test]
fn azjob_gives_the_cause_when_azure_cannot_make_the_machine() {
    let sandbox = Sandbox::up();
    sandbox.azure().fail("SkuNotAvailable", 100);
    let (job, _) = sandbox.user1().submit_to_azure("--wrap true");
    sandbox.user1().wait_for_azjob(job, "SkuNotAvailable");
    assert_eq!(sandbox.user1().azjob(job)["core_minutes"], 0);
}

#[test]
fn azjob_answers_sensibly_for_a_job_that_is_not_an_azure_job_of_ones_own() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let user = sandbox.user1();
    assert_says(&user.refused("azjob 999"), &["Slurm knows no job 999"]);
    assert_eq!(user.run("azjob twelve").code, Some(2));

    let local = user.submit("--job-name=$'a|b\\n\\e[2J' --wrap true");
    sandbox.wait_for_success(local);
    let report = user.ok(&format!("azjob {local}"));
    assert_says(
        &report,
        &[
            "COMPLETED (exit code 0:0)",
            "at the site",
            r"(a|b\n\u{1b}[2J)",
        ],
    );
    assert_eq!(user.azjob(local)["core_minutes"], 0);

    assert_says(&user.ok("azjob"), &["no Azure job"]);
    let others = sandbox.user2().submit(&format!("{AZURE} --wrap true"));
    let report = user.wait_for_azjob(others, "CONFIGURING");
    assert_says(&report, &["burstd does not answer"]);
    assert!(!report.contains("azsync pull"), "{report}");

    sandbox.stop(Service::Slurmdbd);
    assert_says(
        &user.ok(&format!("azjob {others}")),
        &["CONFIGURING", "charges are unknown"],
    );
}

#[test]
fn an_earlier_job_with_the_same_id_is_left_out() {
    let sandbox = Sandbox::up();
    let (user, admin) = (sandbox.user1(), sandbox.admin());
    let run = |options: &str| {
        let job = user.submit(&format!("-p local {options} --wrap true"));
        sandbox.wait_for_success(job);
        user.wait_for_azjob(job, "exit code");
        job
    };
    let old = run("-J old");
    sandbox.stop(Service::Slurmctld);
    admin.ok(
        "rm -r /var/lib/slurm/slurmctld/job_state*; mariadb slurm_acct_db -e 'update site_job_table
         set time_submit = time_submit - 1e6, time_start = time_start - 1e6, time_end = time_end - 1e6'",
    );
    sandbox.start(Service::Slurmctld);
    assert_eq!(run("-J new"), old);
    assert_says(
        &user.ok(&format!("sacct -DXj {old} -o JobName")),
        &["old", "new"],
    );
    assert_eq!(user.azjob(old)["attempts"].as_array().unwrap().len(), 1);

    // The same user and name, minutes later, and not yet run.
    sandbox.stop(Service::Slurmctld);
    admin.ok("rm -r /var/lib/slurm/slurmctld/job_state*; sleep 1");
    sandbox.start(Service::Slurmctld);
    assert_eq!(user.submit("-p local -J new --hold --wrap true"), old);
    let report = user.azjob(old);
    assert_eq!(
        json!([report["state"], report["attempts"]]),
        json!(["PENDING", []])
    );
}
