//! The builder's page as a page: what it keeps, what it hands over, and a server that hangs.

use azburst_tests::{FIVE_QUEUES, Sandbox, WEB_ADDRESS, WebBuilder, assert_says, wait_until};
use serde_json::{Value, json};

#[test]
fn the_web_builder_follows_what_is_typed_and_loads_nothing_from_elsewhere() {
    let sandbox = Sandbox::builder().yaml(FIVE_QUEUES).up();
    let page = WebBuilder::open(&sandbox);
    page.resize(1180, 860);
    assert_says(
        &page.text("#cost"),
        &["60 core-minutes", "A core-minute is one core"],
    );
    page.set(&[("kind", "openmp")]);
    page.type_into("queue", "eus-test");
    page.type_into("time", "45m");
    assert_eq!(
        page.problem("time"),
        "Time limit: eus-test allows 30m, and this job asks for 45m."
    );
    page.screenshot("refusal");
    page.type_into("time", "20m");
    page.type_into("name", "solve");
    page.type_into("setup", "module load gcc");
    let command = "./solve <mesh.dat >flow.out";
    page.type_into("command", command);
    let script = page.script();
    let same = format!(
        "azjob new openmp -p eus-test -t 20m -J solve --setup 'module load gcc' --command '{command}'"
    );
    assert_eq!(script, sandbox.user1().ok(&same));
    assert_says(
        &page.text("#cost"),
        &["40 core-minutes", "$0.032", "$0.008"],
    );
    page.screenshot("builder");

    page.click("#download");
    let file = page.downloads().join("solve.sbatch");
    wait_until("the script is downloaded", 60, || {
        std::fs::read_to_string(&file).is_ok_and(|text| text == script)
    });
    page.click("#copy");
    page.wait_for_text("#copy", "Copied");
    page.evaluate(
        "document.body.append(Object.assign(document.createElement('textarea'), {name: 'pad'}))",
    );
    page.type_into("pad", "\u{e009}v");
    assert_eq!(
        page.evaluate("document.querySelector('[name=pad]').value"),
        script
    );

    let loaded = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)");
    let loaded = Vec::from_iter(loaded.as_array().unwrap().iter().filter_map(Value::as_str));
    assert!(
        loaded.len() > 2 && loaded.iter().all(|url| url.starts_with(WEB_ADDRESS)),
        "{loaded:?}"
    );
    page.set(&[("kind", "clean-up")]);
    assert_says(&page.problem("folder"), &["name one folder"]);
    page.set(&[("folder", "./out")]);
    assert_says(
        &page.problem("folder"),
        &["not known here. Give it like ~/runs/old"],
    );
    page.set(&[("folder", "~/p2/out")]);
    assert_says(&page.script(), &["folder=\"$HOME\"/p2/out\n"]);
    assert_says(&page.set(&[("kind", "openmp")]).script(), &[command]);
}

#[test]
fn the_form_outlives_a_reload_the_price_page_and_a_server_that_hangs() {
    let sandbox = Sandbox::builder().yaml(FIVE_QUEUES).up();
    let page = WebBuilder::open(&sandbox);
    let command = "# 100% + <img src=x> &amp; é\n./a '#1' && ./b";
    let script = page
        .set(&[
            ("kind", "array"),
            ("queue", "eus-spot"),
            ("tasks", "1-9%2"),
            ("command", command),
        ])
        .script();
    assert_says(&script, &[command, "--array=1-9%2", "=eus-spot"]);
    assert_eq!(page.evaluate("document.images.length"), 0);
    let link = page.evaluate("location.href");
    let link = link.as_str().unwrap();

    page.reload();
    assert_eq!(page.script(), script);
    page.click("a[href=prices]");
    page.wait_for_text("table", "Standard_D2s_v5");
    page.click("a[href='./']");
    assert_eq!(page.script(), script);

    // Somebody else's tab has nothing but the link.
    page.open(&format!("{WEB_ADDRESS}prices"));
    page.evaluate("sessionStorage.clear()");
    page.open(link);
    assert_eq!(page.script(), script);
    page.open(&link.replace("eus-spot", "gone"));
    page.wait_for_text("#queue-message", "there is no Azure queue \"gone\"");
    page.open(&link.replace("=array", "=gone"));
    page.wait_for_text("#kind-message", "choose one from the list");
    page.open(&format!("{WEB_ADDRESS}#needs=/project/a"));
    page.wait_for_text("#needs-message", "copies no project folders");
    assert_says(&page.fill(&[]).script(), &["--job-name=serial"]);
    assert_eq!(page.text("[for=needs]"), "");

    page.signal("STOP");
    page.set(&[("name", "later")]);
    let offered = "[!document.querySelector('#copy').disabled, document.querySelector('#download').hasAttribute('href')]";
    assert_eq!(page.evaluate(offered), json!([false, false]));
    page.wait_for_text("#stale", "out of date");
    page.screenshot("stale");
    page.signal("CONT");
    assert_says(&page.script(), &["--job-name=later"]);
    assert_eq!(page.evaluate(offered), json!([true, true]));
    assert_eq!(page.text("#stale"), "");

    page.set(&[("command", &"x".repeat(16_001))]);
    assert_says(&page.problem("command"), &["16000 bytes"]);
    page.set(&[("command", &"x".repeat(70_000))]);
    page.wait_for_text("#command-message", "over 64 kB");
}
