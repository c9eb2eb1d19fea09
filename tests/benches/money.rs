//! Measures `azjob` beside `sacct`, and the admin's commands, with a million attempts in the ledger.

use azburst_tests::{Sandbox, in_turn};

/// A month of ten-minute jobs: a million, by 200 users, on 25,000 machines.
const FILL: &str = r#"
import sqlite3, time
start = int(time.time()) - 30 * 86400
ledger = sqlite3.connect("/var/lib/azburst/ledger.sqlite")
ledger.executescript(f"""
BEGIN;
CREATE TEMP VIEW numbers AS WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT 1000000)
    SELECT i, 'old-' || (i / 40 % 1000) AS node, {start} + i / 40 * 100 AS made FROM n;
INSERT INTO machines SELECT 'vm' || i, node, 'eus-test', 'Standard_D2s_v5', 0, 2, 96000, 1,
    made, made + 240, made + 24540, made + 24600, 'idle', 0, NULL, 1 FROM numbers WHERE i % 40 = 0;
INSERT INTO attempts SELECT 1000 + i, made, 1000 + i, CAST(1000 + i AS TEXT), 'job.sh', 3000 + i % 200,
    'user' || (i % 200), 'lab' || (i % 20), 'eus-test', 'COMPLETED', '0:0', '/home/user/project/run', node, 2,
    made + 240 + i % 40 * 600, made + 840 + i % 40 * 600, 600, 1, 20, 'Standard_D2s_v5', 0, 0, 96000, 16000
    FROM numbers;
INSERT INTO accounts SELECT account, 0, sum(core_minutes), NULL FROM attempts WHERE account LIKE 'lab%' GROUP BY 1;
INSERT INTO members SELECT account, user, 1000000, sum(core_minutes) FROM attempts GROUP BY 1, 2;
COMMIT;""")
"#;

fn main() {
    let sandbox = Sandbox::up();
    let (user, admin) = (sandbox.user1(), sandbox.admin());
    let filled = sandbox
        .on("controller", "slurm")
        .run_with_input("python3", FILL);
    assert!(filled.succeeded(), "{filled:#?}");
    let (job, _) = user.submit_to_azure("--wrap true");
    sandbox.wait_for_success(job);
    sandbox.wait_for_balance(serde_json::json!(["unlimited", 0, 1]), 60);
    assert_eq!(user.azjob(job)["attempts"][0]["in_ledger"], true);

    let [sacct, azjob] = in_turn(
        &user,
        101,
        ":",
        [&format!("sacct -j {job}"), &format!("azjob {job}")],
    )
    .map(|times| times.median());
    println!(
        "sacct {sacct:.1} ms, azjob {azjob:.1} ms: {:.1} ms more (target: 50)",
        azjob - sacct
    );
    let report = "burstd report --from $(date -ud '31 days ago' +%F)";
    let [credit, report] =
        in_turn(&admin, 3, ":", ["burstd credit", report]).map(|times| times.median());
    println!("burstd credit {credit:.1} ms; burstd report of them all {report:.0} ms");
    print!(
        "the ledger: {}",
        admin.ok("du -h /var/lib/azburst/ledger.sqlite")
    );
}
