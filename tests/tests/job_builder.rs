//! Prices, `azjob new` and `azjob notebook`.

use azburst_tests::{Sandbox, Service, Signal, assert_says, wait_for};
use serde_json::{Value, json};

const LISTED: &str = "queues: {eus-test: {dollars_per_hour: null}, eus-gpu: {region: eastus, \
    accounts: [azr_test], size: Standard_NC4as_T4_v3, cores: 4, memory: 26G, gpus: 1, gpu_type: t4, \
    machines: 1, max_time: 8h, weight: 3}}";

fn wait_for_prices(sandbox: &Sandbox, words: &str) -> String {
    wait_for(&format!("azjob prices says {words:?}"), 60, || {
        Some(sandbox.user1().ok("azjob prices")).filter(|prices| prices.contains(words))
    })
}

#[test]
fn prices_come_from_azure_one_of_each_kind_or_with_the_reason_why_not() {
    let sandbox = Sandbox::builder()
        .yaml(LISTED)
        .azure("conflicting_prices=true")
        .up();
    let user = sandbox.user1();
    let prices = wait_for_prices(
        &sandbox,
        "several Spot prices for Linux, from $0.024 to $0.048",
    );
    assert_says(&prices, &["$0.096     unknown"]);

    sandbox.azure().tell("set conflicting_prices=false");
    sandbox.signal(Service::Burstd, Signal::HUP);
    wait_for_prices(&sandbox, "$0.096     $0.024   20");
    let queues = user.ok("azjob queues");
    assert_says(
        &queues,
        &[
            "up to 1 machine and 30m, batch only",
            "a dollar is about 1250",
            "1 t4 GPU",
        ],
    );

    // They are kept when Azure is out of reach.
    sandbox.stop(Service::Link);
    sandbox.stop(Service::Burstd);
    assert_says(
        &user.ok("azjob prices"),
        &["unknown", "burstd does not answer"],
    );
    sandbox.start(Service::Burstd);
    wait_for_prices(&sandbox, "$0.096     $0.024   20");

    let built = user.run("azjob new array --tasks 1-25 --cores 2 --time 25m");
    let cost = "1250 core-minutes (25 tasks, each 2 cores for 25 minutes)";
    assert_says(&built.stderr, &[cost, "$1.00 on demand and $0.25 on Spot"]);
    assert_says(
        &user.run("azjob new gpu -t 1h").stderr,
        &["180 core-minutes", "$0.1315 on demand"],
    );

    // The builder's verdict is sbatch's, on each side of each limit.
    for (option, fits, is_over) in [
        ("--time=", "00:30:00", "00:31:00"),
        ("--time=", "0-0:30", "0-1"),
        ("--mem=", "7G", "7169M"),
        ("-c ", "2", "3"),
        ("--array=", "1000", "1001"),
        ("--account=", "azr_test", "onprem"),
    ] {
        for (value, verdict) in [(fits, true), (is_over, false)] {
            let account = if option == "--account=" {
                ""
            } else {
                "-A azr_test"
            };
            let options = format!("-p eus-test {account} {option}{value}");
            let verdicts = ["azjob new array", "sbatch --test-only --wrap true"]
                .map(|program| user.run(&format!("{program} {options}")).succeeded());
            assert_eq!(verdicts, [verdict; 2], "{options}");
        }
    }
    assert_eq!(
        user.refused("azjob new -p eus-test --time 45m --memory 9G"),
        "azjob: --time: eus-test allows 30m, and this job asks for 45m.\n\
         azjob: --memory: eus-test allows 7G, and this job asks for 9G.\n"
    );

    let answers = "OpenMP\r\n\r\n\r\nmy job\r\nsolve\r\n\r\n3\r\n2\r\n\r\n10\r\n10 min\r\n\r\n./solve\r\n\r\n";
    let asked = user.run_with_input("azjob new -o job.sh", answers);
    assert_says(
        &asked.stderr,
        &[
            "Job name: use only",
            "Cores: no queue without GPUs allows this job more than 2 cores",
            "has no unit",
            "At most 20 core-minutes",
        ],
    );
    assert_eq!(
        user.read("job.sh"),
        user.ok("azjob new openmp -J solve -t 00:10:00 --command ./solve")
    );
    // A default that was passed over does not tie the job to the queue that it came from.
    let asked = user.run_with_input("azjob new", "\n\n\n\n1\n\n\n\n\n\n\n");
    assert_eq!(asked.stdout, user.ok("azjob new --gpus 1"));
    assert_says(&asked.stdout, &["--partition=eus-gpu", "--time=08:00:00"]);
    assert_says(&user.refused("azjob new serial -o job.sh"), &["--force"]);
    assert_says(&user.refused("azjob new"), &["the answers ended"]);
}

#[test]
fn a_notebook_runs_as_a_job_and_answers_only_to_its_token() {
    let live = "queues: {live: {region: eastus, accounts: [azr_test], size: Standard_D2s_v5, \
                cores: 2, memory: 7G, machines: 1, max_time: 1h, interactive: true}}";
    let sandbox = Sandbox::builder().yaml(live).up();
    let user = sandbox.user1();
    assert_says(
        &user.refused("azjob notebook -p eus-test"),
        &["batch jobs only"],
    );
    assert_says(
        &user.refused("timeout 300 azjob notebook"),
        &["ended as FAILED", "jupyter must be"],
    );

    user.write("mine.txt", "");
    let way = user.ok("PATH=/opt/jupyter/bin:$PATH timeout 400 azjob notebook --time 20m --json");
    let way: Value = serde_json::from_str(&way).unwrap();
    let (job, url) = (&way["job"], way["url"].as_str().unwrap());
    let (server, token) = url.split_once("/lab?token=").unwrap();
    assert_says(
        &user.ok(&format!("curl -sf '{server}/api/contents?token={token}'")),
        &["mine.txt"],
    );
    assert_says(&user.ok(&format!("curl -sfL '{url}'")), &["JupyterLab"]);
    let stranger = sandbox.user2();
    assert_eq!(
        stranger.ok(&format!(
            "curl -s -o /dev/null -w %{{http_code}} {server}/api/contents"
        )),
        "403"
    );
    assert_says(
        &user.ok(&format!("azjob notebook {job}")),
        &[url, "ssh -N -L"],
    );

    let elsewhere = [
        stranger.ok(&format!(
            "scontrol show job {job}; sacct -Pj {job} -o submitline"
        )),
        sandbox.on("live-1", "root").ok("ps -eo args"),
        sandbox.in_azure().ok(&format!("cat slurm-{job}.out")),
    ];
    assert!(!elsewhere.concat().contains(token));
    assert_eq!(
        json!(user.ok(&format!("squeue -hj {job} -o %l"))),
        "20:00\n"
    );
}
