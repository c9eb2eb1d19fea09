//! Prices on the web pages: side by side, on a phone, and when burstd is down.

use azburst_tests::{
    FIVE_QUEUES, Sandbox, Service, WEB_ADDRESS, WebBuilder, assert_says, wait_until,
};
use serde_json::json;

const ROWS: &str = "[...document.querySelectorAll('tbody tr')].map(row => \
                    [...row.cells].slice(0, 3).map(cell => cell.textContent).join(' | '))";

#[track_caller]
fn assert_dollars_are_in_view(page: &WebBuilder) {
    let edges =
        "[...document.querySelectorAll('.dollars')].map(it => it.getBoundingClientRect().right)";
    let seen = page.evaluate(&format!(
        "[innerWidth, document.documentElement.scrollWidth, {edges}.filter(it => it > 0 && it < 355).length]"
    ));
    assert_eq!(seen, json!([375, 375, 10]));
}

#[test]
fn a_jobs_cost_is_shown_on_every_queue_that_fits_with_the_price_that_is_paid() {
    let sandbox = Sandbox::builder().yaml(FIVE_QUEUES).up();
    let page = WebBuilder::open(&sandbox);
    page.set(&[("kind", "openmp"), ("time", "20h")]).script();
    assert_eq!(
        page.evaluate(ROWS),
        json!([
            "eus-long this script | $1.92 paid | $0.48",
            "eus-spot | $1.92 fallback | $0.48 paid"
        ])
    );
    let caveats = [
        "each attempt is charged",
        "a fallback pays the on-demand price",
    ];
    assert_says(&page.text("#cost"), &caveats);
    let said = sandbox.user1().run("azjob new openmp -t 20h").stderr;
    assert_says(&said, &caveats);
    assert_says(&said, &["eus-spot  $1.92", "A core-minute is"]);

    // Left empty, the time limit and the cores are still the same in every row.
    page.fill(&[("kind", "openmp"), ("queue", "eus-test")])
        .script();
    assert_eq!(page.evaluate(ROWS)[1], "eus-long | $0.048 paid | $0.012");
    page.resize(375, 1700);
    assert_dollars_are_in_view(&page);
    page.screenshot("builder-phone");

    page.open(&format!("{WEB_ADDRESS}prices/"));
    assert_eq!(page.evaluate("location.pathname"), "/prices");
    assert_eq!(
        page.evaluate(ROWS)[2],
        "eus-spot | $0.096 fallback | $0.024 paid"
    );
    assert_dollars_are_in_view(&page);
    page.screenshot("prices-phone");
    page.resize(1180, 860);
    page.screenshot("prices");

    let missing = format!("{WEB_ADDRESS}no/such/page");
    let status = format!("curl -so /dev/null -w %{{http_code}} {missing}");
    assert_eq!(sandbox.user1().ok(&status), "404");
    page.open(&missing);
    page.wait_for_text("h2", "no such page");
    page.click("nav a");
    assert_says(&page.script(), &["=eus-test"]);
}

#[test]
fn the_last_prices_outlive_burstd_and_visitors_see_no_admins_errors() {
    let unlisted = "queues: {odd: {region: eastus, accounts: [azr_test], size: Standard_Z9_v9, \
                    cores: 2, memory: 6G, machines: 1, max_time: 1h}}";
    let sandbox = Sandbox::builder().yaml(FIVE_QUEUES).yaml(unlisted).up();
    wait_until("burstd has a reason for the missing price", 60, || {
        sandbox
            .user1()
            .ok("azjob prices")
            .contains("Standard_Z9_v9 in eastus: ")
    });
    let page = WebBuilder::open(&sandbox);
    page.click("a[href=prices]");
    let missing = "Standard_Z9_v9 in eastus: one of today's prices is not known.";
    assert_eq!(page.wait_for_text("#price-notes", "Z9"), missing);
    let rows = page.evaluate(ROWS);
    assert_eq!(rows[1], "eus-long | $0.096 paid | $0.024");

    sandbox.stop(Service::Burstd);
    let notes = || {
        page.reload();
        page.wait_for_text("#price-notes", missing)
    };
    wait_until("the page has noticed", 120, || notes() != missing);
    assert_says(
        &notes(),
        &["cannot be refreshed just now. These were read on 20"],
    );
    assert_eq!(page.evaluate(ROWS), rows);
    assert!(!page.wait_for_text("body", "").contains("burstd"));
    assert_says(&page.log(), &["burstd does not answer"]);

    sandbox.start(Service::Burstd);
    wait_until("the prices are fresh again", 120, || {
        page.reload();
        !page
            .wait_for_text("body", "")
            .contains("cannot be refreshed")
    });
}
