//! Limits on an account's members, and who may see or set what.

use azburst_tests::{
    AZURE, LONG_WAIT, Sandbox, Service, Signal, WITH_ALERTS, assert_says, wait_for, wait_until,
};
use serde_json::{Value, json};

#[test]
fn a_coordinator_caps_one_member_and_the_admin_hears_when_a_tenth_is_left() {
    let sandbox = Sandbox::builder().yaml(LONG_WAIT).yaml(WITH_ALERTS).up();
    let (student, head, admin) = (sandbox.user1(), sandbox.user2(), sandbox.admin());
    sandbox.collect_alerts();
    sandbox.credit("set azr_test 10");
    let limit = "azjob credit limit azr_test --user user1";
    assert_says(
        &head.refused(&format!("{limit} 2")),
        &["only a coordinator"],
    );
    admin.ok("sacctmgr -i add coordinator account=azr_test names=user2");
    assert_says(
        &head.ok(&format!("{limit} 2 --note thesis")),
        &["user1 may use 2 core-minutes"],
    );
    assert_says(
        &student.refused(&format!("{limit} unlimited")),
        &["only a coordinator"],
    );
    assert_says(
        &head.refused("azjob credit limit onprem --user user1 2"),
        &["only a coordinator"],
    );
    assert_says(
        &head.refused("azjob credit limit azr_test --user usr1 2"),
        &["not a member"],
    );

    let said = student.refused(&format!("sbatch {AZURE} -t3 --wrap true"));
    assert_says(
        &said,
        &[
            "your share of the account azr_test has 2 core-minutes left",
            "coordinator",
        ],
    );
    let (array, _) = student.submit_to_azure("--array=1-5 -t1 -o /dev/null --wrap true");
    let (other, _) = head.submit_to_azure("-t5 -o /dev/null --wrap true");
    sandbox.wait_for_success(other);
    sandbox.wait_for_balance(json!([7, 0, 3]), 120);
    let report = student.ok(&format!("azjob {array}"));
    assert_says(
        &report,
        &[
            "2 COMPLETED, 3 PENDING",
            "share of the account",
            "raises the limit",
        ],
    );
    let table = student.ok("azjob credit");
    let row = table.lines().find(|row| row.contains("user1")).unwrap();
    assert_eq!(
        Vec::from_iter(row.split_whitespace()),
        ["azr_test", "user1", "2", "0", "0", "2"]
    );

    assert_says(
        &sandbox.credit("limit azr_test --user usr1 5"),
        &["no such member"],
    );
    assert_says(
        &sandbox.credit("limit AZR_TEST --user user1 unlimited"),
        &["no limit"],
    );
    sandbox.wait_for_balance(json!([4, 0, 6]), 120);
    assert_says(
        &sandbox.credit("history azr_test"),
        &["limit user1", "user2", "thesis"],
    );

    let listed: Value =
        serde_json::from_str(&student.ok("azjob --from $(date -d yesterday +%F) --json")).unwrap();
    assert_eq!(
        json!([
            listed["jobs"].as_array().unwrap().len(),
            listed["core_minutes"]
        ]),
        json!([1, 5])
    );
    assert_says(
        &head.ok("azjob --from 2020-01-01"),
        &["Total from 2020-01-01", "1 job, 1 core-minute"],
    );
    assert_says(
        &head.ok("azjob --to 2020-01-31"),
        &["no Azure job that ended from 2020-01-01 to 2020-01-31"],
    );

    assert_eq!(sandbox.alerts(), [""; 0]);
    sandbox.credit("correct azr_test -3");
    wait_until("the admin is told", 60, || !sandbox.alerts().is_empty());
    assert_says(
        &sandbox.alerts()[0],
        &["azr_test has 1 core-minute left, of the 10"],
    );
}

#[test]
fn where_slurm_keeps_usage_private_so_does_azburst() {
    let sandbox = Sandbox::builder()
        .slurm_conf("PrivateData=accounts,usage,cloud")
        .up();
    let (member, other, admin) = (sandbox.user1(), sandbox.user2(), sandbox.admin());
    sandbox.credit("set azr_test 100");
    sandbox.credit("limit azr_test --user user2 50");
    let (job, _) = other.submit_to_azure("-t1 -o /dev/null --wrap true");
    sandbox.wait_for_balance(json!([99, 0, 1]), 180);
    let seen_by = |user: &azburst_tests::Shell| {
        let said = user.run("azjob credit azr_test --json");
        let all: Value = serde_json::from_str(&said.stdout).unwrap_or(json!([null]));
        let limits = all[0]["limits"].as_array().map(Vec::len);
        json!([all[0]["left"], all[0]["charged"], limits])
    };
    assert_eq!(seen_by(&member), json!([99, 0, 0]));
    assert_eq!(seen_by(&other), json!([49, 1, 1]));

    let change = |command: &str, sight: Value| {
        admin.ok(&format!("sacctmgr -i {command}"));
        sandbox.signal(Service::Burstd, Signal::HUP);
        wait_for(command, 30, || (seen_by(&member) == sight).then_some(()));
    };
    let nothing = json!([null, null, null]);
    change("delete user user1 account=azr_test", nothing.clone());
    assert_says(&member.refused("azjob credit azr_test"), &["is private"]);
    assert_eq!(member.azjob(job)["credit_left"], Value::Null);
    change(
        "add coordinator account=azr_test names=user1",
        json!([99, 1, 1]),
    );
    change("delete coordinator account=azr_test names=user1", nothing);
    change(
        "modify user user1 set adminlevel=operator",
        json!([99, 1, 1]),
    );
}

#[test]
fn slurmdbds_own_private_data_counts_too() {
    let sandbox = Sandbox::up();
    let look = || sandbox.user1().run("azjob credit elsewhere").succeeded();
    wait_until("any account can be seen", 30, look);
    sandbox
        .admin()
        .ok("echo PrivateData=usage >>/etc/slurm/slurmdbd.conf");
    sandbox.stop(Service::Slurmdbd);
    sandbox.start(Service::Slurmdbd);
    sandbox.signal(Service::Burstd, Signal::HUP);
    wait_until("it is private", 90, || !look());
}
