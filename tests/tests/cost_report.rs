//! `burstd report` on a made-up month, as text and as a page in a real browser.

use std::process::Stdio;

use azburst_tests::{Browser, Sandbox, assert_says, wait_until};
use serde_json::{Value, json};

const SITE: &str = "{ceiling: {daily: 250, monthly: 3000}, queues: {eus-test: {warm_machines: 1}}}";

/// March 2020. A warm machine runs one minute of a student's. Another costs $12 an hour for ten days,
/// in which 40 users take turns on a quarter of its cores. A third is full for a day.
const FILL: &str = r#"
import sqlite3
start, day = 1583020800, 86400
ledger = sqlite3.connect("/var/lib/azburst/ledger.sqlite")
def machine(node, cores, price, made, gone):
    ledger.execute("INSERT INTO machines VALUES (?, ?, 'eus-test', 'Standard_D2s_v5', 0, ?, ?, 1, ?, ?, ?, ?, 'it was idle', 0, NULL, 1)",
        (node, node, cores, price, made, made + 240, gone - 60, gone))
def attempt(job, user, node, cores, price, began, seconds):
    ledger.execute("INSERT INTO attempts VALUES (?, ?, ?, ?, 'job.sh', 3000, ?, 'lab', 'eus-test', 'COMPLETED', '0:0', '/', ?, ?, ?, ?, ?, 1, ?, NULL, 0, 0, NULL, ?)",
        (job, began, job, str(job), user, node, cores, began, began + seconds, seconds, cores * seconds // 60, price * seconds // 3600))
machine("eus-test-1", 2, 96000, start, start + 30 * day)
attempt(1, "student", "eus-test-1", 1, 48000, start + day, 60)
machine("eus-test-2", 64, 12000000, start + 5 * day, start + 15 * day + 300)
for turn in range(40):
    attempt(10 + turn, f"user{turn:02}", "eus-test-2", 16, 3000000, start + 5 * day + 240 + turn * day // 4, day // 4)
machine("eus-test-3", 64, 6000000, start + 20 * day, start + 21 * day + 600)
attempt(2, "zoe.with.a.very.long.name@physics.example.org", "eus-test-3", 64, 6000000, start + 20 * day + 240, day)
ledger.commit()
"#;

fn march() -> Sandbox {
    let sandbox = Sandbox::builder().yaml(SITE).up();
    let slurm = sandbox.on("controller", "slurm");
    let filled = slurm.run_with_input("python3", FILL);
    assert!(filled.succeeded(), "{filled:#?}");
    sandbox
}

#[test]
fn a_warm_machines_month_is_the_sites_own_cost_in_every_format() {
    let sandbox = march();
    let report = |options: &str| sandbox.admin().ok(&format!("burstd report {options}"));
    let month: Value = serde_json::from_str(&report("--month 2020-03 --json")).unwrap();
    let cost = |name: &str| &month["by_user"][name]["machine_dollars"];
    assert_eq!(
        json!([cost("student"), cost("(standing)")]),
        json!([0.0008, 69.1192])
    );
    assert_eq!(month["by_user"]["user07"]["idle_share"], 0.7498);
    assert_says(
        &report("--month 2020-03 --format csv"),
        &[",(standing),(standing),eus-test,0,0,0.000000,69.119200,"],
    );
    let text = report("--month 2020-03");
    assert_says(
        &text,
        &["By user\n  zoe", "10 days reached the daily ceiling"],
    );

    let late: Value =
        serde_json::from_str(&report("--from 2020-03-30 --to 2020-03-31 --json")).unwrap();
    let whole = &month["total"]["machine_dollars"];
    assert_eq!(
        late["spending"][0]["days"],
        json!([{"day": "2020-03-30", "machine_dollars": 2.304, "month_dollars": whole}])
    );
}

#[test]
fn the_cost_page_can_be_read_on_a_desk_and_on_a_phone() {
    let sandbox = march();
    let admin = sandbox.admin();
    admin.ok("mkdir /tmp/page && burstd report --month 2020-03 -o /tmp/page/index.html");
    // A browser's window cannot be as narrow as a phone, but a frame can.
    let frame =
        "<body style='margin: 0'><iframe src=index.html width=375 height=667 frameborder=0>";
    admin.write("/tmp/page/phone.html", frame);
    let mut server = admin.command("exec python3 -m http.server -b 127.0.0.1 -d /tmp/page 8630");
    let server = server.stdout(Stdio::null()).stderr(Stdio::null());
    let mut server = server.spawn().unwrap();
    wait_until("it listens", 30, || {
        admin.run("curl -s 127.0.0.1:8630").succeeded()
    });
    let browser = Browser::beside(&server);
    browser.resize(1180, 900);

    for (name, file, window) in [("desk", "index", "window"), ("phone", "phone", "frames[0]")] {
        browser.open(&format!("http://127.0.0.1:8630/{file}.html"));
        let ask = |expression: &str| {
            browser.evaluate(&format!(
                "((page, all, box) => {expression})({window},
                 css => [...{window}.document.querySelectorAll(css)], it => it.getBoundingClientRect())"
            ))
        };
        browser.screenshot(&format!("costs-{name}"));
        let users =
            ask("all('.sums tbody:nth-of-type(3) th[scope=row]').map(it => it.textContent)");
        assert!(users[0].as_str().unwrap().starts_with("zoe"), "{users}");
        assert_eq!(
            json!([users[41], users[42]]),
            json!(["(standing)", "student"])
        );

        ask("all('details').forEach(it => it.open = true)");
        let cut_off = "all('th, td, svg, .chart').filter(it => box(it).right > page.innerWidth
                       || it.scrollWidth > it.clientWidth + 1).map(it => it.textContent)";
        assert_eq!(ask(cut_off), json!([]), "{name}");
        assert_eq!(
            ask("page.document.documentElement.scrollWidth <= page.innerWidth"),
            true
        );
        ask("all('details').forEach(it => it.open = false)");

        for column in 4..=8 {
            let spread = ask(&format!(
                "(lefts => Math.max(...lefts) - Math.min(...lefts))(all('.sums td:nth-child({column})').map(it => {{
                    const decimals = new page.Range();
                    decimals.selectNodeContents(it.firstChild);
                    decimals.setStart(it.firstChild, it.textContent.indexOf('.'));
                    return box(decimals).left;
                }}))"
            ));
            assert!(
                spread.as_f64().unwrap() < 0.5,
                "{name}, column {column}: {spread}"
            );
        }

        ask("page.scrollTo(0, 900)");
        let heading = "(it => page.document.elementFromPoint(box(it).right - 12, box(it).top + 12)?.textContent)
                       (all('.sums thead th')[4])";
        assert_eq!(
            json!([ask("page.scrollY"), ask(heading)]),
            json!([900, "Machines"])
        );

        let filled = "all('.timeline g').map(it =>
                      Math.round(100 * box(it.lastChild).height / box(it.querySelector('.idle')).height))";
        assert_eq!(ask(filled), json!([4, 25, 100]), "{name}");

        let over = "all('.day').filter(it => box(it).top < box(all('.ceiling')[0]).top)";
        assert_eq!(
            ask(&format!("{over}.map(it => it.className)")),
            json!(vec!["day reached"; 10])
        );
        assert_eq!(ask("all('.day').length"), 30);
        ask("page.scrollTo(0, 1e6)");
        browser.screenshot(&format!("costs-{name}-end"));
    }
    server.kill().unwrap();
    server.wait().unwrap();
}
