//! `azjob JOBID --tail`, and which output file `azjob` names.

use std::process::{Child, Stdio};

use azburst_tests::{
    AZURE, COLD_JOB_SECONDS, JobId, Outcome, Sandbox, Service, Shell, assert_says, wait_until,
};
use serde_json::Value;

/// Prints a line, waits for the file `go` in the home, and prints its last words with no newline.
const TWO_LINES: &str = "--wrap 'echo first; until test -e ~/go; do sleep 0.2; done; printf last'";

/// Leaves what it prints in the files `seen` and `told`.
fn start_tail(user: &Shell, job: JobId) -> Child {
    user.ok("touch seen told");
    let mut tail = user.command(&format!("timeout 300 azjob {job} --tail >seen 2>told"));
    tail.stdout(Stdio::null()).spawn().unwrap()
}

#[track_caller]
fn wait_for_words(user: &Shell, file: &str, words: &str) {
    wait_until(&format!("{file} has {words:?}"), COLD_JOB_SECONDS, || {
        user.read(file).contains(words)
    });
}

#[track_caller]
fn tail(user: &Shell, arguments: &str, code: i32, printed: &str) -> String {
    let outcome: Outcome = user.run(&format!("timeout 200 azjob {arguments} --tail"));
    let found = (outcome.code, outcome.stdout.as_str());
    assert_eq!(found, (Some(code), printed), "{outcome:#?}");
    outcome.stderr
}

#[test]
fn tail_waits_for_an_azure_job_prints_as_it_writes_and_ends_with_it() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    user.write("my run/$(log)", "an earlier job's\n");
    let (job, _) = user.submit_to_azure(&format!("--hold -D 'my run' -o '$(log)' {TWO_LINES}"));
    let mut following = start_tail(&user, job);
    wait_for_words(&user, "told", "PENDING");
    user.ok(&format!("scontrol release {job}"));
    wait_for_words(&user, "seen", "first\n");
    let refusal = sandbox.user2().refused(&format!("azjob {job} --tail"));
    assert_says(&refusal, &["another user's"]);

    let connection = "pgrep -x ssh -P $(pgrep -u user1 -x azjob)";
    user.ok(&format!("kill $({connection})"));
    wait_for_words(&user, "told", "It will try again");
    sandbox.end_jobs();
    assert_eq!(following.wait().unwrap().code(), Some(0));
    assert_eq!(user.read("seen"), "first\nlast");
    assert_says(&user.read("told"), &["COMPLETED (exit code 0:0)"]);

    let pulled = user.ok(&format!("azjob {job} --tail --pull"));
    assert!(pulled.starts_with("first\nlast"), "{pulled}");
    user.ok("azsync rm --yes 'my run'");
    let told = tail(&user, &job.to_string(), 0, "first\nlast");
    assert_says(&told, &["the site's copy"]);
}

#[test]
fn tail_follows_one_task_of_an_array_and_says_which() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    let script =
        "'echo out $SLURM_ARRAY_TASK_ID; echo trouble >&2; test $SLURM_ARRAY_TASK_ID != 5'";
    let (array, _) =
        user.submit_to_azure(&format!("-a 4-6%1 -o %j-%N.out -e %3a.err --wrap {script}"));
    let told = tail(&user, &format!("{array}_5"), 3, "out 5\n");
    assert_says(&told, &["trouble\n", "FAILED"]);
    tail(&user, &format!("{array}_6"), 0, "out 6\n");
    let told = tail(&user, &array.to_string(), 0, "out 4\n");
    assert_says(&told, &["follows its task 4", "_TASK --tail"]);
    assert_says(
        &user.refused(&format!("azjob {array}_9 --tail")),
        &["no job"],
    );
}

#[test]
fn tail_follows_a_requeued_job_from_the_start_of_its_next_attempt() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    let script =
        "'test -e once && echo the second attempt && exit; touch once; echo one; sleep 600'";
    let (job, _) = user.submit_to_azure(&format!("--wrap {script}"));
    let mut following = start_tail(&user, job);
    wait_for_words(&user, "seen", "one\n");
    user.ok(&format!("sleep 1; scontrol requeue {job}"));
    sandbox.wait_for_state(job, "PENDING", 60);
    let release = format!("sleep 1; scontrol update job={job} starttime=now");
    sandbox.admin().ok(&release);
    assert_eq!(following.wait().unwrap().code(), Some(0));
    let seen = user.read("seen");
    assert!(seen.ends_with("\nthe second attempt\n"), "{seen}");
    assert_eq!(
        ["one\n", "second"].map(|it| seen.matches(it).count()),
        [1, 1]
    );
}

#[test]
fn tail_follows_the_one_script_of_a_heterogeneous_job_by_any_component() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    user.write("both.sh", "#!/bin/sh\necho both\n");
    let job = user.submit(&format!("{AZURE} -n1 : {AZURE} -n1 both.sh"));
    tail(&user, &format!("{job}+1"), 0, "both\n");
    let output = format!("/home/user1/slurm-{job}.out");
    assert_eq!(user.azjob(job)["output"], output);
    let second = user.ok(&format!("azjob {job}+1"));
    let never_made = format!("slurm-{}.out", job.0 + 1);
    assert!(!second.contains(&never_made), "{second}");

    let waiting = user.submit(&format!("{AZURE} -b tomorrow -n1 : {AZURE} -n1 both.sh"));
    assert_eq!(user.azjob(waiting)["parts"]["PENDING"], 2);
    let second = user.ok(&format!("azjob {waiting}+1 --json"));
    let second: serde_json::Value = serde_json::from_str(&second).unwrap();
    assert_eq!(second["state"], "PENDING");
    assert_eq!(second["parts"], serde_json::json!({}));
}

#[test]
fn tail_finds_the_output_in_a_project_folder() {
    let sandbox = Sandbox::builder()
        .yaml("sync: {project_dirs: [/project]}")
        .up();
    let user = sandbox.user1();
    sandbox
        .on("login", "root")
        .ok("install -d -o user1 /project/lab");
    let job = JobId::of(&user.ok(&format!(
        "cd /project/lab && sbatch --parsable {AZURE} --wrap pwd"
    )));
    let told = tail(&user, &job.to_string(), 0, "/project/lab\n");
    assert!(!told.contains("the site's copy"), "{told}");
}

#[test]
fn tail_follows_a_job_at_the_site_through_a_restart_of_slurmctld() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let user = sandbox.user1();
    let job = user.submit(TWO_LINES);
    let mut following = start_tail(&user, job);
    wait_for_words(&user, "seen", "first\n");
    sandbox.admin().ok("sleep 6");
    sandbox.stop(Service::Slurmctld);
    sandbox.start(Service::Slurmctld);
    user.ok("touch go");
    assert_eq!(following.wait().unwrap().code(), Some(0));
    assert_eq!(user.read("seen"), "first\nlast");

    let long = user.submit("--wrap 'seq 500000'");
    sandbox.wait_for_success(long);
    let cut = user.run(&format!(
        "set -o pipefail; azjob {long} --tail | head -n 2 | wc -l"
    ));
    assert_eq!((cut.code, cut.stdout.as_str()), (Some(0), "2\n"), "{cut:?}");
    assert_says(&cut.stderr, &["is left out"]);
}

#[test]
fn tail_finds_the_output_of_a_job_that_slurmctld_has_forgotten() {
    let sandbox = Sandbox::builder().slurm_conf("MinJobAge=2").up();
    let user = sandbox.user1();
    let (array, _) = user.submit_to_azure("-a 1-2 --wrap 'echo task $SLURM_ARRAY_TASK_ID'");
    let named = user.submit("-o named-%j.log --wrap 'echo named'");
    wait_until("slurmctld has forgotten them", 240, || {
        user.ok("squeue -h -t all").is_empty()
    });
    tail(&user, &format!("{array}_2"), 0, "task 2\n");
    tail(&user, &array.to_string(), 0, "task 1\n");
    match user.ok("sacct --helpformat").contains("StdOut") {
        true => tail(&user, &named.to_string(), 0, "named\n"),
        false => tail(&user, &named.to_string(), 1, ""),
    };
}

#[test]
fn no_output_file_is_named_or_followed_for_a_job_that_has_none() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let user = sandbox.user1();
    for command in [
        "srun printenv SLURM_JOB_ID",
        "salloc printenv SLURM_JOB_ID",
        "sbatch --parsable -o /dev/null --wrap true",
    ] {
        let job = JobId::of(&user.ok(command));
        assert_eq!(user.azjob(job)["output"], Value::Null, "{command}");
        let report = user.ok(&format!("azjob {job}"));
        assert!(
            report.contains("Folder") && !report.contains("Output"),
            "{report}"
        );
        assert_says(
            &user.refused(&format!("azjob {job} --tail")),
            &["has no output file"],
        );
    }

    user.write("log", "an earlier job's\n");
    let job = user.submit("--hold -o log --wrap true");
    user.ok(&format!("scancel {job}"));
    assert_says(&tail(&user, &job.to_string(), 3, ""), &["never started"]);
    for wrong in [format!("azjob {job} --tail --json"), "azjob --tail".into()] {
        assert_eq!(user.run(&wrong).code, Some(2), "{wrong}");
    }
}
