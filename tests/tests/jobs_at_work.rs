//! Nothing is called safe to remove, or removed, where a job is at work.

use azburst_tests::{AZURE, JobId, Sandbox, Service, assert_says, wait_until};
use serde_json::{Value, json};

/// It outlasts a cancel, so that it can be seen completing.
const STUBBORN: &str =
    r#"--wrap 'trap "" TERM; touch ~/began; until test -e ~/go; do sleep 0.2; done'"#;

#[test]
fn verify_rm_and_a_clean_up_spare_the_folder_and_the_output_of_a_job_until_it_has_ended() {
    let sandbox = Sandbox::builder()
        .slurm_conf("KillWait=120")
        .yaml("queues: {eus-test: {machines: 1}}")
        .up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let verify = |path: &str| {
        let outcome = user.run(&format!("azsync verify {path} --json"));
        let verdict: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(
            verdict["safe_to_remove"],
            outcome.succeeded(),
            "{outcome:#?}"
        );
        assert_eq!(verdict["notes"], json!([]));
        (outcome.code, verdict["jobs"].clone())
    };
    let start = |options: &str| {
        azure.ok("rm -f began go");
        let job = user.submit(&format!("{AZURE} --mem=100 {options} {STUBBORN}"));
        wait_until("it has begun", 120, || azure.exists("began"));
        job
    };
    let clean_up = |folder: &str| {
        JobId::of(&user.ok(&format!(
            "azjob new clean-up --folder {folder} | sbatch --parsable"
        )))
    };
    user.ok("mkdir -p all/run/part all/run2 logs old spare && touch all/run/part/{a,b} spare/c && ln -s all/run short");
    let job = start("-D short -o ~/logs/%j.out");
    user.ok("azsync pull logs");
    let busy = |state: &str, path: &str| {
        (
            Some(1),
            json!([{"job": job.to_string(), "state": state, "path": path}]),
        )
    };
    let safe = (Some(0), json!([]));

    for path in ["all", "all/run", "all/run/part"] {
        assert_eq!(verify(path), busy("RUNNING", "~/all/run"), "{path}");
    }
    assert_eq!(
        verify("logs"),
        busy("RUNNING", &format!("~/logs/{job}.out"))
    );
    assert_eq!(verify("all/run2"), safe);
    let works = format!("job {job} (RUNNING) works in ~/all/run");
    assert_says(
        &user.run("azsync verify all").stdout,
        &[&works, "NOT safe to remove"],
    );
    let refused = user.run("azsync rm spare all/run/part --yes");
    assert_eq!(refused.code, Some(1));
    assert_says(
        &(refused.stdout + &refused.stderr),
        &[&works, "Nothing was removed"],
    );
    assert!(azure.exists("spare/c") && azure.exists("all/run/part/a"));
    assert_says(
        &user.ok("azsync rm all/run/part/b --force --yes 2>&1"),
        &[&works, "Removed 1 file"],
    );

    let cleaner = clean_up("all");
    sandbox.wait_for_state(cleaner, "FAILED", 120);
    assert_says(
        &azure.read(&format!("slurm-{cleaner}.out")),
        &[&works, "Nothing was removed"],
    );
    sandbox.wait_for_success(clean_up("old"));
    assert!(azure.exists("all/run/part/a") && !azure.exists("old"));

    sandbox.admin().ok(&format!("scontrol suspend {job}"));
    assert_eq!(verify("all"), busy("SUSPENDED", "~/all/run"));
    sandbox.admin().ok(&format!(
        "scontrol resume {job} && sleep 3 && scancel {job}"
    ));
    assert_eq!(verify("all"), busy("COMPLETING", "~/all/run"));
    azure.write("go", "");
    sandbox.wait_for_state(job, "CANCELLED", 60);

    // Neither a job that waits, nor one at the site, writes in Azure.
    user.submit(&format!("{AZURE} -D all --begin=tomorrow --wrap true"));
    let local = user.submit("-D all -o /dev/null --wrap 'sleep 600'");
    sandbox.wait_for_state(local, "RUNNING", 60);
    assert_eq!(verify("all"), safe);

    let job = start("-o /dev/null");
    assert_says(
        &user.run("azsync jobs spare").stdout,
        &[&format!("job {job}"), "your whole home"],
    );
    assert_eq!(verify("spare").0, Some(1));
    assert_says(&user.ok("azsync jobs .azsync/attic"), &["No job"]);
    azure.write("go", "");
    sandbox.wait_for_success(job);

    sandbox.stop(Service::Slurmctld);
    assert_eq!(verify("spare"), (Some(1), Value::Null));
    assert_says(
        &user.refused("azsync rm spare --yes"),
        &["Slurm does not say", "--force"],
    );
    user.ok("azsync rm spare --force --yes");
    assert!(!azure.exists("spare"));
}
