//! Prices, `azjob new`, the web pages and `azjob notebook`.

use std::process::Stdio;

use azburst_tests::{Browser, Sandbox, Service, Signal, assert_says, wait_for, wait_until};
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

    // The builder's verdict is sbatch's, word for word.
    let by_builder = user.refused("azjob new -p eus-test --time 45m --memory 9G");
    let by_sbatch = user.refused("sbatch -p eus-test -A azr_test --time 45 --mem 9G --wrap true");
    assert_eq!(
        by_builder.replace("azjob: ", ""),
        by_sbatch.replace("sbatch: error: ", "")
    );

    let answers =
        "OpenMP\r\n\r\n\r\nmy job\r\nsolve\r\n3\r\n2\r\n\r\n10\r\n10 min\r\n\r\n./solve\r\n";
    let asked = user.run_with_input("azjob new -o job.sh", answers);
    assert_says(
        &asked.stderr,
        &[
            "Job name: use only",
            "has no unit",
            "At most 20 core-minutes",
        ],
    );
    assert_eq!(
        user.read("job.sh"),
        user.ok("azjob new openmp -J solve -t 00:10:00 --command ./solve")
    );
    assert_says(&user.refused("azjob new serial -o job.sh"), &["--force"]);
    assert_says(&user.refused("azjob new"), &["the answers ended"]);
}

#[test]
fn the_web_builder_follows_what_is_typed_and_loads_nothing_from_elsewhere() {
    let sandbox = Sandbox::builder().yaml(LISTED).up();
    wait_for_prices(&sandbox, "$0.024");
    // With neither munged nor a mover on its host, it can hold no credential.
    let server = "mount -t tmpfs none /run/munge && mount -t tmpfs none /run/azburst && exec setpriv --reuid=nobody azjob web";
    let root = sandbox.on("login", "root");
    let mut server = root
        .command("unshare -m sh -c \"$1\"")
        .arg(server)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("it listens", 30, || {
        root.run("curl -s 127.0.0.1:8620").succeeded()
    });
    let site = "http://127.0.0.1:8620/";

    let browser = Browser::beside(&server);
    browser.open(site);
    browser.wait_for_text("#charge", "30 core-minutes");
    browser.click("option[value=openmp]");
    browser.type_into("queue", "eus-test");
    browser.type_into("time", "45m");
    browser.wait_for_text("#problems", "allows 30 minutes and this job asks for 45");
    browser.screenshot("refusal");
    browser.type_into("time", "20m");
    browser.type_into("name", "solve");
    browser.type_into("setup", "module load gcc");
    let command = "./solve <mesh.dat >flow.out";
    browser.type_into("command", command);
    let script = browser.wait_for_text("#script", command);
    let same =
        format!("azjob new openmp -t 20m -J solve --setup 'module load gcc' --command '{command}'");
    assert_eq!(script, sandbox.user1().ok(&same));
    assert_says(
        &browser.wait_for_text(".cost", "40 core-minutes"),
        &["$0.032", "$0.008"],
    );
    browser.screenshot("builder");

    browser.click("#download");
    let file = browser.downloads().join("solve.sbatch");
    wait_until("the script is downloaded", 60, || {
        std::fs::read_to_string(&file).is_ok_and(|text| text == script)
    });
    browser.click("#copy");
    browser.wait_for_text("#copy", "Copied");
    browser.evaluate(
        "document.body.append(Object.assign(document.createElement('textarea'), {name: 'pad'}))",
    );
    browser.type_into("pad", "\u{e009}v");
    assert_eq!(
        browser.evaluate("document.querySelector('textarea').value"),
        script
    );

    let loaded =
        browser.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)");
    let loaded = Vec::from_iter(loaded.as_array().unwrap().iter().filter_map(Value::as_str));
    assert!(
        loaded.len() > 2 && loaded.iter().all(|url| url.starts_with(site)),
        "{loaded:?}"
    );
    browser.click("option[value=clean-up]");
    browser.wait_for_text("#problems", "name one folder");
    browser.type_into("folder", "./out");
    browser.wait_for_text("#problems", "not known here. Give it like ~/runs/old");
    browser.type_into("folder", "~/p2/out");
    browser.wait_for_text("#script", "folder=\"$HOME\"/p2/out\n");

    browser.click("a[href=prices]");
    assert_says(
        &browser.wait_for_text("table", "Standard_D2s_v5"),
        &["$0.096", "$0.024"],
    );
    browser.screenshot("prices");

    browser.resize(400, 1100);
    browser.open(site);
    browser.wait_for_text("#script", "./program");
    assert_eq!(
        browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
        true
    );
    browser.screenshot("narrow");
    drop((browser, sandbox));
    server.wait().unwrap();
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
