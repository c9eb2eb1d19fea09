//! Each job sees the files as of its submission or later, wherever and however fast jobs are submitted.

use azburst_tests::{AZURE, JobId, LONG_WAIT, Sandbox, assert_says, wait_for, wait_until};

fn pushes(sandbox: &Sandbox) -> Vec<(String, String)> {
    let records = sandbox
        .user1()
        .ok(r#"for record in .azsync/pushes/*.push1.json; do cat "$record"; echo; done"#);
    let times = |line| {
        let record: serde_json::Value = serde_json::from_str(line).unwrap();
        (record["began"].to_string(), record["ended"].to_string())
    };
    records.lines().map(times).collect()
}

#[test]
fn five_hundred_submissions_take_a_few_pushes_and_none_is_released_before_its_files() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let user = sandbox.user1();
    // Running them all would take minutes. A job may start once it is released, so each look at
    // Slurm is followed by a look at what Azure has.
    let began = std::time::Instant::now();
    let mut submitting = user
        .command(&format!("for n in $(seq 500); do touch in$n; sbatch -Q {AZURE} --begin=tomorrow -J in$n --wrap true || exit; done"))
        .spawn()
        .unwrap();
    wait_until("all 500 are released", 600, || {
        let jobs = user.ok("squeue -h -o '%j %k'");
        let released: Vec<&str> = jobs
            .lines()
            .filter(|job| !job.contains("azsync"))
            .filter_map(|job| job.split(' ').next())
            .collect();
        let in_azure = sandbox
            .on("files", "root")
            .run("ls /export/home/user1")
            .stdout;
        let in_azure: std::collections::HashSet<&str> = in_azure.lines().collect();
        assert!(
            released.iter().all(|input| in_azure.contains(input)),
            "{released:?} {in_azure:?}"
        );
        released.len() == 500
    });
    assert!(submitting.wait().unwrap().success());
    assert!(!user.ok("squeue -h -o %k").contains("azsync"));
    let pushes = pushes(&sandbox);
    // A run that lasts gets a push each half minute, so that its first jobs start.
    let few = 20 + began.elapsed().as_secs() as usize / 15;
    assert!(pushes.len() <= few, "{} pushes", pushes.len());
    assert!(
        pushes.windows(2).all(|pair| pair[0].1 <= pair[1].0),
        "two at once: {pushes:?}"
    );
}

#[test]
fn two_login_nodes_can_push_one_home_at_once() {
    let sandbox = Sandbox::builder()
        .second_login()
        .without_burstd()
        .yaml("submit: {wait: 0}")
        .up();
    let jobs = std::thread::scope(|scope| {
        let submit_on = |host: &'static str| {
            let user = sandbox.on(host, "user1");
            scope.spawn(move || {
                let submit = |n| {
                    user.write(&format!("{host}-{n}"), host);
                    (
                        user.submit_to_azure("--begin=tomorrow --wrap true").0,
                        format!("{host}-{n}"),
                    )
                };
                (0..8).map(submit).collect::<Vec<_>>()
            })
        };
        ["login", "login2"]
            .map(submit_on)
            .map(|thread| thread.join().unwrap())
    });
    for (job, input) in jobs.iter().flatten() {
        sandbox.wait_for_release(*job);
        assert!(sandbox.in_azure().exists(input), "{input}");
    }
}

#[test]
fn a_job_that_depends_on_one_at_the_site_reads_what_that_job_wrote() {
    let sandbox = Sandbox::builder().yaml(LONG_WAIT).up();
    let user = sandbox.user1();
    let parent = user.submit("--wrap 'until test -e go; do sleep 0.2; done; echo made >input.txt'");
    let (child, _) = user.submit_to_azure(&format!(
        "-d afterok:{parent} --wrap 'cp input.txt middle.txt'"
    ));
    let (grandchild, _) = user.submit_to_azure(&format!(
        "-d afterok:{child} --wrap 'cp middle.txt output.txt'"
    ));
    user.wait_for_azjob(child, "waits for other jobs");

    user.write("go", "");
    sandbox.wait_for_success(grandchild);
    assert_eq!(sandbox.in_azure().read("output.txt"), "made\n");
}

#[test]
fn a_job_at_the_site_can_submit_even_its_own_successor_and_so_can_a_job_in_azure() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    user.write(
        "site.sh",
        format!(
            r#"#!/bin/bash -e
        echo early >early.txt
        other=$(sbatch --parsable --wrap 'until test -e go; do sleep 0.2; done; echo later >>late.txt')
        sbatch --parsable {AZURE} --wrap 'cp early.txt saw-early.txt' >first
        sbatch --parsable {AZURE} -d afterok:$SLURM_JOB_ID:$other azure.sh >successor
        echo late >late.txt
    "#
        ),
    );
    user.write(
        "azure.sh",
        format!(
            "#!/bin/bash
        cp late.txt saw-late.txt
        sbatch {AZURE} -t45 --wrap true 2>refusal.txt
        sbatch --parsable {AZURE} --wrap true >third 2>said.txt
    "
        ),
    );
    sandbox.wait_for_success(user.submit("--no-push site.sh"));
    user.write("go", "");
    for job in ["first", "successor"] {
        sandbox.wait_for_success(JobId::of(&user.read(job)));
    }
    let azure = sandbox.in_azure();
    sandbox.wait_for_success(JobId::of(&azure.read("third")));
    assert_eq!(
        azure.ok("cat saw-early.txt saw-late.txt said.txt"),
        "early\nlate\nlater\n"
    );
    assert_says(&azure.read("refusal.txt"), &["allows 30 minutes"]);
}

#[test]
fn a_job_for_a_list_of_partitions_is_pushed_and_runs_on_either_side() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    user.write("input.txt", "here");
    let run = || {
        let job = user.submit("-p local,eus-test -A azr_test --wrap 'grep here input.txt'");
        sandbox.wait_for_success(job);
        let report = user.azjob(job);
        serde_json::json!([report["machine"], report["core_minutes"]])
    };
    assert_eq!(run(), serde_json::json!(["login", 0]));
    assert!(sandbox.in_azure().exists("input.txt"));
    let blocker = user.submit("--exclusive --wrap 'sleep 600'");
    wait_for("the site is full", 30, || {
        (sandbox.job_field(blocker, "State") == "RUNNING").then_some(())
    });
    assert_eq!(run(), serde_json::json!(["eus-test-1", 1]));
}
