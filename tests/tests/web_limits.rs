//! The builder's page asks for what its form shows, or says beside a field why it cannot.

use azburst_tests::{
    FIVE_QUEUES, Release, Sandbox, Service, Signal, WebBuilder, assert_says, wait_until,
};

const CHILD_ACCOUNTS: &str = "sacctmgr -i add account azr_child parent=azr_test && \
    sacctmgr -i add account azr_leaf parent=azr_child && \
    sacctmgr -i add user user1 account=azr_leaf && scontrol reconfigure && \
    burstd credit grant azr_leaf unlimited";

#[test]
fn the_web_builder_chooses_one_queue_and_names_the_best_limit_when_none_fits() {
    let sandbox = Sandbox::builder().yaml(FIVE_QUEUES).up();
    let page = WebBuilder::open(&sandbox);
    let none = "no queue without GPUs allows this job more than";
    for (field, typed, words) in [
        ("cores", "3", format!("Cores: {none} 2 cores")),
        (
            "memory",
            "8G",
            format!("Memory: {none} 7G, as eus-test does"),
        ),
        (
            "time",
            "48h",
            format!("Time limit: {none} 24h, as eus-long does"),
        ),
        ("memory", "500K", "give 1M or more".into()),
        ("memory", "1 5G", "is not a size".into()),
    ] {
        assert_says(&page.fill(&[(field, typed)]).problem(field), &[&words]);
    }
    page.fill(&[("memory", "7G"), ("time", "48h")]);
    assert_says(
        &page.problem("time"),
        &["eus-test comes nearest", "allows 24h, but not the rest"],
    );
    page.screenshot("no-queue");

    page.fill(&[("cores", "4"), ("gpus", "2")]);
    assert_says(&page.problem("gpus"), &["more than 1 GPU, as eus-gpu does"]);
    page.set(&[("gpus", "1"), ("queue", "eus-test")]);
    assert_says(&page.problem("gpus"), &["eus-test has no GPU"]);

    page.fill(&[("kind", "apptainer"), ("queue", "eus-gpu"), ("time", "10h")]);
    assert_says(&page.text("#gpus-message"), &["gets no GPU unless it asks"]);
    let script = page.set(&[("gpus", "1")]).script();
    assert_says(&script, &["--gpus-per-node=1", "--nv"]);
    assert_eq!(page.set(&[("queue", "")]).script(), script);
    assert_says(&page.set(&[("time", "13h")]).problem("time"), &["12h"]);

    page.fill(&[
        ("kind", "array"),
        ("tasks", "1 5 9"),
        ("time", "0-20"),
        ("memory", "1500K"),
    ]);
    assert_says(
        &page.script(),
        &["--array=1,5,9\n", "--time=20:00:00", "--mem=2M"],
    );
    assert_says(
        &page.set(&[("tasks", "1-5000")]).problem("tasks"),
        &["0 to 1000"],
    );
    page.set(&[("memory", "7G"), ("time", "20m"), ("kind", "serial")]);
    assert_says(&page.script(), &["--partition=eus-test\n"]);
    assert!(page.text("#machine").starts_with("eus-test: "));

    page.fill(&[("kind", "mpi"), ("cores", "9")]);
    assert_says(&page.problem("cores"), &["8 cores, as eus-wide does"]);
}

#[test]
fn the_web_builder_takes_the_accounts_that_sbatch_takes() {
    let sandbox = Sandbox::builder().yaml(FIVE_QUEUES).up();
    let user = sandbox.user1();
    sandbox.admin().ok(CHILD_ACCOUNTS);
    let submit = "sbatch --test-only -p eus-long -A azr_leaf --wrap true";
    let is_taken = sandbox.release != Release::V22_05;
    sandbox.signal(Service::Burstd, Signal::HUP);
    wait_until("sbatch and the builder agree", 90, || {
        let built = user.run("azjob new -A azr_leaf");
        [built.succeeded(), user.run(submit).succeeded()] == [is_taken; 2]
            && !built.stderr.contains("not known here")
    });
    let page = WebBuilder::open(&sandbox);
    page.set(&[("account", "AZR_leaf")]);
    match is_taken {
        true => assert_says(&page.script(), &["--account=AZR_leaf"]),
        false => assert_says(&page.problem("account"), &["These can: azr_test"]),
    }
    page.set(&[("account", "onprem")]);
    assert_says(&page.problem("account"), &["onprem cannot use any queue"]);
}

#[test]
fn the_builder_does_not_refuse_or_give_away_what_slurm_hides() {
    let builder = Sandbox::builder().yaml(FIVE_QUEUES);
    let sandbox = builder.slurm_conf("PrivateData=accounts,partitions").up();
    let page = WebBuilder::open(&sandbox);
    page.set(&[("try-first", "secret")]);
    assert_says(&page.script(), &["--partition=secret,eus-long"]);
    assert_says(&page.text("#try-first-message"), &["not known here"]);
    assert_eq!(
        page.evaluate("document.querySelector('datalist').options.length"),
        0
    );
    page.set(&[("account", "azr_leaf")]);
    let words = match sandbox.release {
        Release::V22_05 => "cannot use any queue",
        _ => "only if it is below azr_test",
    };
    assert_says(&page.text("#account-message"), &[words]);
}
