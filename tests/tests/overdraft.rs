//! No account is overdrawn, however many of its jobs start before burstd can look.

use azburst_tests::{AZURE, JobId, Sandbox, Service, Signal, assert_says, wait_until};
use serde_json::json;

const ROOMY: &str = "queues: {eus-test: {machines: 1, cores: 8, size: Standard_D8s_v5}}";

/// Its machines are up, and paid for by unlimited credit.
fn warm(yaml: &str, machines: u32) -> Sandbox {
    let sandbox = Sandbox::builder().yaml(yaml).up();
    let options = format!("--exclusive --array=1-{machines} -t1 -o /dev/null --wrap true");
    sandbox.user1().submit_to_azure(&options);
    wait_until("every machine has run a job", 180, || {
        sandbox.user1().ok("squeue -h").is_empty() && sandbox.balance()[1] == 0
    });
    sandbox
}

fn lines_run(sandbox: &Sandbox) -> usize {
    sandbox.in_azure().run("cat ran").stdout.lines().count()
}

/// Until so many tasks run, and all the others are held.
fn wait_for_tasks(sandbox: &Sandbox, running: usize, held: usize) {
    wait_until(
        &format!("{running} tasks run and {held} are held"),
        180,
        || {
            let rows = sandbox.user1().ok("squeue -h -r -o '%T %r'");
            let count = |start| rows.lines().filter(|row| row.starts_with(start)).count();
            [count("RUNNING"), count("PENDING JobHeld"), count("")]
                == [running, held, running + held]
        },
    );
}

#[test]
fn of_half_an_array_that_its_owner_releases_as_many_tasks_run_as_the_credit_covers() {
    let sandbox = warm(ROOMY, 1);
    sandbox.credit("set azr_test 10");
    let options = "--hold --array=1-1000 -t1 -o /dev/null --wrap 'echo >>ran'";
    let (array, _) = sandbox.user1().submit_to_azure(options);
    sandbox.wait_for_release(array);
    sandbox
        .user1()
        .ok(&format!("scontrol release '{array}_[1-500]'"));
    wait_for_tasks(&sandbox, 0, 990);
    sandbox.wait_for_balance(json!([0, 0, 18]), 60);
    assert_eq!(lines_run(&sandbox), 10);

    // A grant goes to the tasks that were released, and the owner's hold stays on the rest.
    sandbox.credit("grant azr_test 3");
    sandbox.wait_for_balance(json!([0, 0, 21]), 120);
    let reasons = sandbox.user1().ok("squeue -h -r -o %r");
    assert_eq!(
        (lines_run(&sandbox), reasons.matches("JobHeldUser").count()),
        (13, 500)
    );
}

#[test]
fn no_task_starts_once_the_credit_is_taken_away_and_those_that_run_go_on() {
    let sandbox = warm(ROOMY, 1);
    sandbox.credit("set azr_test 40");
    let script = "echo >>ran; until [ -e go ]; do sleep 0.5; done";
    sandbox
        .user1()
        .submit_to_azure(&format!("--array=1-100 -t1 -o /dev/null --wrap '{script}'"));
    wait_until("the machine is full", 120, || lines_run(&sandbox) == 8);
    assert_says(
        &sandbox.credit("set azr_test 0"),
        &["keep the 8 core-minutes"],
    );
    sandbox.end_jobs();
    wait_for_tasks(&sandbox, 0, 92);
    sandbox.wait_for_balance(json!([-8, 0, 16]), 60);
    assert_eq!(lines_run(&sandbox), 8);
}

#[test]
fn on_three_warm_machines_credit_for_one_long_task_runs_one_and_the_others_come_back_unharmed() {
    let large =
        "queues: {eus-test: {machines: 3, cores: 16, size: Standard_D16s_v5, max_time: 24h}}";
    let sandbox = warm(large, 3);
    sandbox.credit("set azr_test 1440");
    let (user, script) = (
        sandbox.user1(),
        "echo restarts $SLURM_RESTART_COUNT >>ran; until [ -e go ]; do sleep 0.5; done",
    );
    let options = format!(
        "--hold --no-push --no-requeue --array=1-48 -t 24:00:00 --mem=100M -o /dev/null --wrap '{script}'"
    );
    let (array, _) = user.submit_to_azure(&options);
    // So that every task, and the last with the array's own id, is at a gate before burstd looks.
    sandbox.signal(Service::Burstd, Signal::STOP);
    user.ok(&format!("scontrol release {array}"));
    wait_for_tasks(&sandbox, 48, 0);
    sandbox.signal(Service::Burstd, Signal::CONT);
    wait_for_tasks(&sandbox, 1, 47);
    sandbox.wait_for_balance(json!([1440, 1440, 48]), 60);
    assert_eq!(lines_run(&sandbox), 1);
    assert_eq!(user.ok("squeue -h -r -O Requeue:1"), "0\n".repeat(48));

    sandbox.credit("grant azr_test 1440");
    wait_until("a second task runs", 120, || lines_run(&sandbox) == 2);
    assert_eq!(sandbox.in_azure().read("ran"), "restarts\n".repeat(2));
}

#[test]
fn a_job_that_overruns_is_charged_its_limit_and_one_that_never_reached_its_first_line_nothing() {
    let sandbox = warm(
        "{queues: {eus-test: {machines: 1}}, submit: {gate_wait: 5m}}",
        1,
    );
    let user = sandbox.user1();
    sandbox.credit("set azr_test 2");
    let (overruns, _) = user.submit_to_azure("-c2 -t1 --wrap 'sleep 600'");
    sandbox.wait_for_state(overruns, "TIMEOUT", 200);
    sandbox.wait_for_balance(json!([0, 0, 4]), 60);
    let report = user.azjob(overruns);
    assert_eq!(
        json!([report["core_minutes"], report["credit_left"]]),
        json!([2, 0])
    );

    // Slurm has launched it, and then hears no more of its machine.
    sandbox.credit("set azr_test 30");
    let vm = sandbox.azure().machines().remove(0).name;
    let machine = sandbox.on("eus-test-1", "root");
    machine.ok("pkill -STOP -x burst-node");
    let lost = sandbox.long_job("--no-requeue");
    wait_until("the accounts have its step", 60, || {
        user.ok(&format!("sacct -nj {lost}")).contains("batch")
    });
    sandbox.azure().tell(&format!("evict {vm}"));
    sandbox.wait_for_state(lost, "NODE_FAIL", 120);
    wait_until("it is in the ledger", 90, || {
        user.azjob(lost)["attempts"][0]["in_ledger"] == true
    });
    assert_eq!(sandbox.balance(), json!([30, 0, 4]));
}

#[test]
fn a_heterogeneous_job_is_held_whole_and_an_interactive_one_is_ended_with_the_reason() {
    let sandbox = warm("queues: {eus-test: {machines: 2, interactive: true}}", 2);
    let user = sandbox.user1();
    sandbox.credit("set azr_test 19");
    let parts = format!("--hold -t10 -o /dev/null : {AZURE} -t10 --wrap 'echo >>ran'");
    let (whole, _) = user.submit_to_azure(&parts);
    sandbox.wait_for_release(whole);
    sandbox.signal(Service::Burstd, Signal::STOP);
    user.ok(&format!("scontrol release {whole}"));
    wait_for_tasks(&sandbox, 2, 0);
    sandbox.signal(Service::Burstd, Signal::CONT);
    wait_for_tasks(&sandbox, 0, 2);
    sandbox.wait_for_balance(json!([19, 0, 4]), 60);
    assert_eq!(lines_run(&sandbox), 0);
    sandbox.credit("grant azr_test 1");
    wait_until("it has run", 180, || lines_run(&sandbox) == 1);
    sandbox.wait_for_balance(json!([19, 0, 5]), 60);

    // sbatch's own check passes, and then the credit goes.
    let late = format!("srun {AZURE} -t10 --begin=now+10 sh -c 'echo >>ran' >said 2>&1 &");
    user.ok(&format!(
        "{late} until squeue -h | grep -q .; do sleep 0.2; done"
    ));
    let step = JobId::of(&user.ok("squeue -h -o %i"));
    sandbox.credit("set azr_test 9");
    wait_until("it has ended", 90, || user.ok("squeue -h").is_empty());
    assert_says(&user.read("said"), &["lacks the credit"]);
    assert_eq!(
        (lines_run(&sandbox), &user.azjob(step)["core_minutes"]),
        (1, &json!(0))
    );
}

#[test]
fn a_job_that_shrinks_itself_and_lowers_its_limit_is_charged_for_all_that_it_ran() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {machines_per_job: 2}}")
        .up();
    sandbox.credit("set azr_test 100");
    let update = "scontrol update job=$SLURM_JOB_ID";
    let script = format!("sleep 2; {update} NumNodes=1; sleep 62; {update} TimeLimit=1 || true");
    let (job, _) = sandbox
        .user1()
        .submit_to_azure(&format!("-N2 -t10 --wrap '{script}'"));
    sandbox.wait_for_state(job, "RUNNING", 180);
    // Two cores for a minute, and then one for two.
    sandbox.wait_for_balance(json!([96, 0, 4]), 240);
}
