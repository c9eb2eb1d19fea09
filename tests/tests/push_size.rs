//! Large and first pushes: nobody uploads by surprise, and no machine waits through one.

use azburst_tests::{AZURE, JobId, Sandbox, assert_says, wait_until};

#[test]
fn an_automatic_push_above_the_limit_copies_nothing_until_the_user_pushes() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml("submit: {largest_push: 1M, wait: 60s}")
        .up();
    let user = sandbox.user1();
    user.ok("mkdir data && head -c 2M /dev/urandom >data/big && touch small");
    let said = user.ok(&format!("sbatch {AZURE} --quiet --wrap true 2>&1"));
    let job = JobId::of(&user.ok("squeue -ho %i"));
    assert_says(
        &said,
        &[
            "at most 1 MB",
            "nothing was copied",
            "data/",
            "The job waits",
        ],
    );
    user.wait_for_azjob(job, "at most 1 MB");
    assert_eq!(
        sandbox
            .on("files", "root")
            .run("ls /export/home/user1")
            .stdout,
        ""
    );
    assert!(sandbox.is_held(job));
    user.ok("azsync push");
    assert!(!sandbox.is_held(job) && sandbox.in_azure().exists("data/big"));
}

#[test]
fn a_site_can_show_a_notice_and_have_the_first_push_made_by_hand() {
    let yaml = "submit: {first_push_notice: No patient data., first_push_by_hand: true, wait: 60s}";
    let sandbox = Sandbox::builder().without_burstd().yaml(yaml).up();
    let user = sandbox.user1();
    user.write("input.txt", "");
    let (job, said) = user.submit_to_azure("--wrap true");
    assert_says(
        &said,
        &["No patient data.", "make your first push yourself"],
    );
    user.wait_for_azjob(job, "make your first push yourself");
    assert_eq!(sandbox.on("files", "root").ok("ls -A /export/home"), "");

    assert_says(
        &user.ok("azsync push --yes 2>&1"),
        &["No patient data.", "Released job"],
    );
    let (job, said) = user.submit_to_azure("--wrap true");
    assert!(!sandbox.is_held(job) && !said.contains("patient"), "{said}");
}

#[test]
fn a_long_push_has_the_machine_started_near_its_end_and_not_before() {
    let sandbox = Sandbox::builder()
        .yaml("{sync: {bandwidth: 1M}, submit: {boot_time: 20s}}")
        .up();
    let user = sandbox.user1();
    user.ok("head -c 40M /dev/urandom >big");
    let (job, _) = user.submit_to_azure("--wrap 'test $(wc -c <big) = 41943040'");
    user.wait_for_azjob(job, "% done");

    wait_until("a machine is asked for", 60, || {
        !sandbox.azure().creates().is_empty()
    });
    let report = user.azjob(job);
    let waiting = report["waiting"].as_str().unwrap();
    let percent = waiting
        .split_once("% done")
        .and_then(|(before, _)| before.rsplit(' ').next()?.parse::<u8>().ok());
    assert!(percent.is_some_and(|percent| percent >= 30), "{waiting}");
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.azure().creates().len(), 1);
    assert_eq!(user.azjob(job)["core_minutes"], 1);
}
