//! Results come back to whatever waits for them, and otherwise stay in Azure.

use azburst_tests::{AZURE, JobId, Sandbox, Service, assert_says, wait_until};

#[test]
fn results_come_back_when_asked_for_and_only_then() {
    let sandbox = Sandbox::up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    user.ok("mkdir -p run/out");
    let run = |before: &str, options: &str, name: &str| {
        let script = format!("echo said; echo {name} | tee {name} ~/.{name} >out/{name}");
        let command =
            format!("{before} sbatch --parsable {AZURE} -D run {options} --wrap '{script}' 2>&1");
        let job = JobId::of(&user.ok(&command));
        sandbox.wait_for_success(job);
        let paths = [
            format!("run/{name}"),
            format!("run/out/{name}"),
            format!("run/slurm-{job}.out"),
            format!(".{name}"),
        ];
        // The next job must not take these for its own.
        user.ok("sleep 3");
        paths.map(|path| user.exists(&path))
    };
    assert_eq!(run("", "", "plain"), [false; 4]);
    assert_eq!(run("", "--pull", "flag"), [true, true, true, false]);
    assert_eq!(run("", "--pull=out", "folder"), [false, true, true, false]);
    assert_eq!(
        run("AZSYNC_PULL=Yes", "", "variable"),
        [true, true, true, false]
    );
    assert_eq!(
        run("AZSYNC_PULL=1", "--no-pull --wait", "never"),
        [false; 4]
    );
    assert!(!user.exists("run/plain") && azure.exists("run/plain"));
    assert_says(
        &user.refused(&format!("sbatch {AZURE} --pull=/etc --wrap true")),
        &["outside"],
    );
    assert_says(
        &user.refused(&format!("AZSYNC_PULL=out sbatch {AZURE} --wrap true")),
        &["1 or 0"],
    );
    user.ok("AZSYNC_PULL=out sbatch --pull --wrap true");
}

#[test]
fn a_queue_can_pull_and_its_jobs_logs_can_be_followed() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {pull: true}}")
        .up();
    let user = sandbox.user1();
    let script = "echo first; until test -e ~/go; do sleep 0.2; done; echo second; touch result";
    let job = user.submit(&format!("{AZURE} -o log --wrap '{script}'"));
    wait_until("the first line is here", 120, || {
        user.run("cat log").stdout == "first\n"
    });
    let file = user.ok("stat -c %i log");
    sandbox.in_azure().write("go", "");
    sandbox.wait_for_success(job);
    assert_eq!(
        (user.read("log").as_str(), user.ok("stat -c %i log")),
        ("first\nsecond\n", file)
    );
    assert!(user.exists("result"));
}

#[test]
fn sbatch_wait_returns_with_the_results_and_keeps_its_exit_code() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    let wait = |options: &str| {
        user.run(&format!("sbatch -Q --wait {AZURE} {options}"))
            .code
    };
    user.write("result", "the site's");
    assert_eq!(wait("--wrap 'echo new >result'"), Some(0));
    assert_eq!(user.read("result"), "new\n");
    assert_eq!(
        user.ok("find .azsync/attic -name result -exec cat {} +"),
        "the site's"
    );
    assert_eq!(wait("--wrap 'echo partial >result; exit 7'"), Some(7));
    assert_eq!(user.read("result"), "partial\n");
    // `sbatch --wait` exits 0 if it looks between a cancel and the end of the script's step. It looks
    // after 2, 10 and 42 s.
    for ending in ["sleep 12; scancel $SLURM_JOB_ID", "touch limit"] {
        assert_ne!(
            wait(&format!("-t1 --wrap '{ending}; sleep 600'")),
            Some(0),
            "{ending}"
        );
    }
    wait_until("what the last one wrote follows", 30, || {
        user.exists("limit")
    });
}

#[test]
fn a_site_job_starts_with_its_parents_results_whenever_it_was_submitted_and_however_that_ended() {
    let sandbox = Sandbox::up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let parent = |name: &str, rest: &str| {
        user.write(&format!("{name}/result"), "old");
        user.submit(&format!(
            "{AZURE} -D {name} --wrap 'printf new >result; {rest}'"
        ))
    };
    let child = |name: &str, dependency: &str| {
        user.submit(&format!(
            "-D {name} -d {dependency} --comment=mine --wrap 'cp result saw'"
        ))
    };
    let saw_new = |name: &str, job: JobId| {
        sandbox.wait_for_success(job);
        assert_eq!(user.read(&format!("{name}/saw")), "new", "{name}");
        assert_eq!(sandbox.job_field(job, "Comment"), "mine");
    };
    let has_begun = |name: &str| {
        wait_until(name, 120, || {
            azure.run(&format!("cat {name}/result")).stdout == "new"
        })
    };

    let first = parent("before", "true");
    let job = child("before", &format!("afterok:{first}"));
    user.wait_for_azjob(job, "results of these Azure jobs");
    saw_new("before", job);

    let failed = parent("after", "false");
    sandbox.wait_for_state(failed, "FAILED", 60);
    saw_new("after", child("after", &format!("afterany:{failed}")));

    let cancelled = parent("during", "sleep 600");
    has_begun("during");
    let job = child("during", &format!("afternotok:{cancelled}"));
    user.ok(&format!("scancel {cancelled}"));
    saw_new("during", job);

    user.write("moved/result", "old");
    let moved = user.submit("-A azr_test -t5 --hold -D moved --wrap 'printf new >result'");
    let job = child("moved", &format!("afterok:{moved}"));
    assert!(!sandbox.is_held(job));
    user.ok(&format!(
        "scontrol update job={moved} partition=eus-test && scontrol release {moved}"
    ));
    saw_new("moved", job);

    user.write("inside/result", "old");
    user.write("inside/site.sh", "#!/bin/sh\ncp result saw\n");
    let submits = "printf new >result; sbatch --parsable -p local --comment=mine site.sh >id";
    sandbox.wait_for_success(user.submit(&format!("{AZURE} -D inside --wrap '{submits}'")));
    saw_new("inside", JobId::of(&azure.read("inside/id")));

    let array = user.submit(&format!(
        "{AZURE} --array=1-3 -D before --wrap 'echo $SLURM_ARRAY_TASK_ID >part$SLURM_ARRAY_TASK_ID'"
    ));
    sandbox.wait_for_success(user.submit(&format!(
        "-D before -d afterok:{array} --wrap 'cat part? slurm-{array}_3.out >sum'"
    )));
    assert_eq!(user.read("before/sum"), "1\n2\n3\n");
}

#[test]
fn a_wait_for_results_is_not_charged_and_cannot_become_a_timeout() {
    let sandbox = Sandbox::up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let script = "touch began; until test -e go; do sleep 0.2; done; touch result";
    let job = user.submit(&format!("{AZURE} -t1 --pull --wrap '{script}'"));
    wait_until("it has begun", 120, || azure.exists("began"));
    sandbox.stop(Service::Mover);
    azure.write("go", "");
    wait_until("it is past its own limit", 150, || {
        sandbox.job_field(job, "TimeLimit") == "3:00"
    });
    sandbox.start(Service::Mover);
    sandbox.wait_for_success(job);
    assert!(user.exists("result"));
    wait_until("only its run is charged", 60, || {
        user.azjob(job)["core_minutes"] == 1
    });
    user.ok(&format!("scontrol requeuehold {job}"));
    wait_until("its limit is its own again", 60, || {
        sandbox.job_field(job, "TimeLimit") == "1:00"
    });
}

#[test]
fn results_that_cannot_come_fail_the_job_free_its_machine_and_stay_safe() {
    let yaml = "submit: {results_wait: 5s, largest_push: 1M}";
    let sandbox = Sandbox::builder().yaml(yaml).up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    user.ok("mkdir large stalled");
    let large = user.submit(&format!(
        "{AZURE} -D large --pull --wrap 'head -c 2000000 /dev/urandom >result'"
    ));
    sandbox.wait_for_state(large, "FAILED", 120);
    assert_says(
        &user.ok(&format!("azjob {large}")),
        &["safe in Azure", "at most 1", "azsync pull large"],
    );
    assert!(!user.exists("large/result"));

    let script = "touch began; until test -e go; do sleep 0.2; done; touch result";
    let stalled = user.submit(&format!("{AZURE} -D stalled --pull --wrap '{script}'"));
    wait_until("it has begun", 60, || azure.exists("stalled/began"));
    sandbox.stop(Service::Mover);
    azure.write("stalled/go", "");
    sandbox.wait_for_state(stalled, "FAILED", 60);
    assert_says(
        &user.ok(&format!("azjob {stalled}")),
        &["safe in Azure", "no mover", "azsync pull stalled"],
    );
    wait_until("its machine is free", 30, || {
        sandbox.admin().ok("sinfo -h -n eus-test-1 -o %t") == "idle\n"
    });
    user.ok("azsync pull stalled && test -e stalled/result");
}

#[test]
fn what_an_earlier_attempt_wrote_comes_back_too() {
    let sandbox = Sandbox::up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let script = "test -e part1 || { touch part1; sleep 600; }; touch part2";
    let job = user.submit(&format!("{AZURE} --pull --wrap '{script}'"));
    wait_until("it has begun", 120, || azure.exists("part1"));
    sandbox.stop(Service::Mover);
    sandbox.admin().ok(&format!("scontrol requeuehold {job}"));
    sandbox.wait_for_state(job, "PENDING", 60);
    // The machine takes the first attempt's errand with it.
    sandbox.admin().ok("burstd purge eus-test --force");
    sandbox.azure().wait_until_empty(120);
    sandbox.admin().ok("sleep 16; burstd unpause eus-test");
    sandbox.start(Service::Mover);
    assert!(!user.exists("part1"));
    sandbox.admin().ok(&format!(
        "scontrol release {job} && scontrol update job={job} starttime=now"
    ));
    sandbox.wait_for_success(job);
    assert!(user.exists("part1") && user.exists("part2"));
}

#[test]
fn only_a_managers_own_removals_reach_the_site_and_only_its_attic() {
    let sandbox = Sandbox::up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let manager = ": snakemake --target-jobs";
    let at_site = || user.ok("ls run | tr '\\n' ' '");
    let submit = |options: &str, script: &str| {
        user.submit(&format!(
            "{AZURE} -D run -o /dev/null {options} --wrap '{script}'"
        ))
    };
    user.ok("mkdir run && touch run/{plain,temporary}");
    sandbox.wait_for_success(submit("--pull", "touch freed earlier; rm plain"));
    assert_eq!(at_site(), "earlier freed plain temporary ");

    azure.ok("rm run/earlier");
    sandbox.wait_for_success(submit("", &format!("{manager}; rm temporary")));
    assert_eq!(at_site(), "earlier freed plain ");
    assert_eq!(
        user.ok("find .azsync/attic -type f -printf %f"),
        "temporary"
    );

    let job = submit(
        "",
        &format!("{manager}; touch ~/began; until test -e ~/go; do sleep 0.2; done"),
    );
    wait_until("it has begun", 60, || azure.exists("began"));
    user.ok("azsync rm run/freed --force --yes");
    azure.write("go", "");
    sandbox.wait_for_success(job);
    assert_eq!(at_site(), "earlier freed plain ");
}

#[test]
fn a_slow_login_loses_none_of_a_short_jobs_results() {
    let slow = "sync: {ssh: [/tmp/ssh], keep_connection: 0s}";
    let sandbox = Sandbox::builder().yaml(slow).up();
    let (user, root) = (sandbox.user1(), sandbox.on("login", "root"));
    root.write("/tmp/ssh", "#!/bin/sh\nsleep 6\nexec ssh \"$@\"\n");
    root.ok("chmod 755 /tmp/ssh");
    user.ok("mkdir run");
    let (job, _) = user.submit_to_azure("--pull -D run -o log --wrap 'echo first | tee result'");
    sandbox.wait_for_state(job, "COMPLETED", 240);
    assert_eq!(user.ok("cat run/log run/result"), "first\nfirst\n");
}
