//! The automatic push: a job starts only when its files are in Azure, and is otherwise as submitted.

use azburst_tests::{AZURE, JobId, LONG_WAIT, Sandbox, Service, assert_says, wait_until};

/// With this `sbatch` never waits, so every job is held for its push.
const NO_WAIT: &str = "submit: {wait: 0}";

#[test]
fn with_the_link_down_a_job_stays_held_with_no_machine_until_a_push_succeeds() {
    let sandbox = Sandbox::builder()
        .yaml("{sync: {timeout: 6s}, submit: {retry_for: 0}}")
        .up();
    let user = sandbox.user1();
    user.write("input.txt", "arrived");
    sandbox.stop(Service::Link);
    let (job, said) =
        user.submit_to_azure("--comment='mine, all mine' --wrap 'cp input.txt output.txt'");
    assert_says(&said, &["The job waits"]);
    let report = user.wait_for_azjob(job, "The push failed");
    assert_says(
        &report,
        &["PENDING", "files", "`azsync push` releases the job"],
    );
    sandbox.start(Service::Link);
    assert!(sandbox.is_held(job));
    assert!(sandbox.azure().creates().is_empty());

    assert_says(
        &user.ok("azsync push 2>&1"),
        &[&format!("Released job {job}")],
    );
    assert_eq!(sandbox.job_field(job, "Comment"), "mine, all mine");
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.in_azure().read("output.txt"), "arrived");
}

#[test]
fn the_push_outlives_ctrl_c_and_logout_and_retries_a_dropped_link() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml("sync: {timeout: 2s}")
        .up();
    let user = sandbox.user1();
    user.write("input.txt", "arrived");
    sandbox.stop(Service::Link);
    let session = format!(
        "flock lock sbatch --parsable {AZURE} --wrap true >job; trap '' INT; kill -INT 0; kill -HUP 0"
    );
    user.run(&format!("setsid --wait bash -c \"{session}\""));
    let job = JobId::of(&user.read("job"));
    user.ok("flock --nonblock lock true");
    user.wait_for_azjob(job, "It keeps trying");
    sandbox.start(Service::Link);
    sandbox.wait_for_release(job);
    assert_eq!(sandbox.in_azure().read("input.txt"), "arrived");
}

#[test]
fn jobs_wait_out_a_reconfigure_a_restart_and_a_killed_mover_and_then_run_once() {
    let sandbox = Sandbox::builder().yaml("sync: {timeout: 2s}").up();
    let user = sandbox.user1();
    let submit = |name: &str| {
        user.write(name, name);
        user.submit_to_azure(&format!("--wrap 'cat {name} >>ran'"))
            .0
    };
    sandbox.stop(Service::Link);
    let killed = submit("a");
    sandbox.stop(Service::Mover);
    user.wait_for_azjob(killed, "It waits");
    sandbox.start(Service::Link);
    sandbox.admin().ok("scontrol reconfigure; sleep 3");
    assert!(sandbox.is_held(killed));

    sandbox.stop(Service::Link);
    sandbox.start(Service::Mover);
    let restarted = submit("b");
    // slurmctld saves its jobs every few seconds, and a stop is abrupt.
    sandbox.admin().ok("sleep 6");
    sandbox.stop(Service::Slurmctld);
    sandbox.start(Service::Link);
    wait_until("the push ends", 60, || {
        sandbox.on("files", "root").exists("/export/home/user1/b")
    });
    sandbox.start(Service::Slurmctld);
    sandbox.wait_for_success(killed);
    sandbox.wait_for_success(restarted);
    let ran = sandbox.in_azure().read("ran");
    assert!(ran == "ab" || ran == "ba", "{ran}");
}

#[test]
fn a_held_job_keeps_its_comment_output_exit_code_and_other_options() {
    let sandbox = Sandbox::builder().yaml(NO_WAIT).up();
    let user = sandbox.user1();
    let waited = user.run(&format!(
        "sbatch --parsable --wait --export=NONE --quiet {AZURE} --wrap 'exit 7'"
    ));
    assert_eq!((waited.code, waited.stderr.as_str()), (Some(7), ""));

    for comment in [
        "",
        "two words",
        " \"quoted\" a=b|c,d\n$(x) é ",
        &"long ".repeat(204),
    ] {
        let script = format!(
            r#"sbatch --parsable {AZURE} --begin=tomorrow --no-requeue --comment="$1" --wrap true"#
        );
        let output = user.command(&script).arg(comment).output().unwrap();
        let job = JobId::of(&String::from_utf8(output.stdout).unwrap());
        sandbox.wait_for_release(job);
        assert_eq!(
            user.ok(&format!("squeue -hj {job} -o '<%k>'"))
                .replace("(null)", ""),
            format!("<{comment}>\n")
        );
        assert_eq!(
            (
                sandbox.job_field(job, "State").as_str(),
                sandbox.job_field(job, "Requeue").as_str()
            ),
            ("PENDING", "0")
        );
        let start = user.ok(&format!(
            "SLURM_TIME_FORMAT=%s squeue -hj {job} -O EligibleTime"
        ));
        let midnight = user.ok("date -d 'tomorrow 0' +%s");
        let [start, midnight] = [start, midnight].map(|time| time.trim().parse::<i64>().unwrap());
        assert!((start - midnight).abs() < 10, "{start} {midnight}");
    }

    let (array, _) =
        user.submit_to_azure("--array=1-3 --comment=many --wrap 'touch task$SLURM_ARRAY_TASK_ID'");
    user.wait_for_azjob(array, "3 COMPLETED");
    assert_eq!(
        sandbox
            .job_field(array, "Comment")
            .split_whitespace()
            .collect::<Vec<_>>(),
        ["many"; 3]
    );

    let het = user.submit("-A azr_test -p local --comment=first : -p eus-test --comment=second : -p local --comment=third --wrap true");
    wait_until("the components are released", 30, || !sandbox.is_held(het));
    assert_eq!(
        user.ok(&format!("squeue -hj {het} -t all -S i -o %k")),
        "first\nsecond\nthird\n"
    );
}

#[test]
fn sbatch_and_azjob_name_the_files_that_the_job_will_see_differently() {
    let sandbox = Sandbox::builder().without_burstd().yaml(LONG_WAIT).up();
    let user = sandbox.user1();
    user.ok("mkdir run other && touch run/{newer,deleted,same} other/deleted && echo '*.big' >.azsyncignore");
    let (job, said) = user.submit_to_azure("-D run --comment=mine --wrap true");
    assert_eq!(said.lines().count(), 1, "{said}");
    assert_says(&said, &["Pushed your home to Azure: 5 files"]);
    assert_eq!(
        (
            sandbox.is_held(job),
            sandbox.job_field(job, "Comment").as_str()
        ),
        (false, "mine")
    );

    sandbox
        .in_azure()
        .ok("echo result | tee run/newer run/deleted >run/result");
    user.ok("rm {run,other}/deleted && touch run/{left.big,secret} && chmod 0 run/secret");
    let (job, said) = user.submit_to_azure("-D run --wrap true");
    for told in [said, user.ok(&format!("azjob {job}"))] {
        assert_says(
            &told,
            &[
                "kept: run/newer",
                "only in Azure: run/deleted",
                "skipped: run/left.big",
                "unreadable: run/secret",
            ],
        );
        assert!(
            !["other/", "run/same", "run/result"]
                .iter()
                .any(|name| told.contains(name)),
            "{told}"
        );
    }
    assert!(!sandbox.is_held(job));
    let quiet = user.ok(&format!("sbatch {AZURE} -D run --quiet --wrap true 2>&1"));
    assert_eq!(quiet, "");
}

#[test]
fn no_push_skips_the_push_and_the_users_own_hold_waits_for_it_and_stays() {
    let sandbox = Sandbox::builder().without_burstd().yaml(NO_WAIT).up();
    let user = sandbox.user1();
    user.write("job.sh", "#!/bin/sh\n#SBATCH --no-push\ntrue\n");
    let (job, said) = user.submit_to_azure("job.sh");
    assert_eq!((sandbox.is_held(job), said.as_str()), (false, ""));
    assert_eq!(sandbox.on("files", "root").ok("ls -A /export/home"), "");

    let (job, _) = user.submit_to_azure("--hold --wrap true");
    sandbox.wait_for_release(job);
    assert!(sandbox.in_azure().exists("job.sh"));
    user.ok("azsync push");
    assert_eq!(sandbox.job_field(job, "Reason"), "JobHeldUser");
}

#[test]
fn what_users_and_admins_do_to_holds_during_the_push_stands() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml("sync: {timeout: 2s}")
        .up();
    let user = sandbox.user1();
    sandbox.stop(Service::Link);
    let submit = |options: &str| {
        user.submit_to_azure(&format!("{options} --comment=mine --wrap true"))
            .0
    };
    let [by_admin, by_user, released] = [""; 3].map(submit);
    let with_deadline = submit("-t5 --deadline=now+1day");
    sandbox.admin().ok(&format!("scontrol hold {by_admin}"));
    user.ok(&format!(
        "scontrol hold {by_user} && scontrol release {released} && sleep 4"
    ));
    assert_eq!(
        [released, with_deadline].map(|job| sandbox.job_field(job, "State")),
        ["PENDING"; 2]
    );
    sandbox.start(Service::Link);
    for job in [by_admin, by_user, released, with_deadline] {
        wait_until("the ticket is gone", 60, || {
            sandbox.job_field(job, "Comment") == "mine"
        });
    }
    let reasons = [by_admin, by_user].map(|job| sandbox.job_field(job, "Reason"));
    assert_eq!(reasons, ["JobHeldAdmin", "JobHeldUser"]);
    sandbox.wait_for_state(with_deadline, "CONFIGURING", 60);
}

#[test]
fn a_job_that_version_1_left_held_is_pushed_for_and_released() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let user = sandbox.user1();
    user.write("input.txt", "arrived");
    let ticket = "--hold --comment='my note [azsync1:login:543:1798602748139]'";
    let job = user.submit(&format!("{AZURE} --no-push {ticket} --wrap true"));
    sandbox.wait_for_state(job, "CONFIGURING", 60);
    sandbox.wait_for_release(job);
    assert_eq!(sandbox.job_field(job, "Comment"), "my note");
    assert_eq!(sandbox.in_azure().read("input.txt"), "arrived");
}

#[test]
fn sbatch_says_only_what_is_news_and_with_parsable_only_the_id() {
    let sandbox = Sandbox::builder().yaml(LONG_WAIT).up();
    let user = sandbox.user1();
    let (cold, said) = user.submit_to_azure("--wrap true");
    assert_says(&said, &["state CF are normal"]);
    sandbox.wait_for_success(cold);
    wait_until("the machine is warm", 30, || {
        user.ok("burstd status").contains("idle")
    });
    assert_eq!(user.submit_to_azure("--wrap true").1, "");
    user.ok("touch new && ln -s /nowhere/else dangling");
    JobId::of(&user.ok(&format!("sbatch --parsable {AZURE} --wrap true 2>&1")));
}

#[test]
fn a_full_home_at_the_site_stops_no_job_and_a_full_one_in_azure_keeps_it_held() {
    let sandbox = Sandbox::builder().without_burstd().yaml(NO_WAIT).up();
    let user = sandbox.user1();
    user.write("input.txt", "arrived");
    sandbox.on("login", "root").ok("touch /home/user1/.azsync");
    sandbox.wait_for_release(user.submit_to_azure("--wrap true").0);
    assert_eq!(sandbox.in_azure().read("input.txt"), "arrived");

    user.ok("rm -f .azsync; head -c 3000000 /dev/urandom >big");
    sandbox
        .on("files", "root")
        .ok("mount -o remount,size=1m /export/home");
    let (job, _) = user.submit_to_azure("--wrap true");
    user.wait_for_azjob(job, "No space left");
    assert!(sandbox.is_held(job));
}

#[test]
fn a_job_stays_held_when_its_own_folder_did_not_get_there_and_is_warned_of_others() {
    let sandbox = Sandbox::builder().without_burstd().yaml(LONG_WAIT).up();
    let user = sandbox.user1();
    user.ok("mkdir -p real run");
    user.submit_to_azure("--wrap true");
    sandbox.in_azure().ok("ln -s real proj");
    user.ok("mkdir -p proj/one && touch proj/one/input");
    let (job, said) = user.submit_to_azure("-D proj/one --wrap true");
    for told in [said, user.wait_for_azjob(job, "not whole")] {
        assert_says(&told, &["~/proj/one is not whole", "conflict"]);
    }
    let (other, said) = user.submit_to_azure("-D run --wrap true");
    assert_says(
        &said,
        &["1 file elsewhere in your home could not be copied"],
    );
    assert!(sandbox.is_held(job) && !sandbox.is_held(other));
    user.ok("azsync push --force");
    sandbox.wait_for_release(job);
    assert!(sandbox.in_azure().exists("proj/one/input"));
}

#[test]
fn a_job_is_released_though_its_submitter_ignores_sigchld() {
    let sandbox = Sandbox::builder().without_burstd().yaml(NO_WAIT).up();
    let script = format!("env --ignore-signal=CHLD sbatch --parsable {AZURE} --wrap true");
    sandbox.wait_for_release(JobId::of(&sandbox.user1().ok(&script)));
}
