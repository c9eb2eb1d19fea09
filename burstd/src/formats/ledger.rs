//! The ledger's sample. The expected values are those that the `sqlite3` program shows in it.

use azburst_model::{Job, JobId};
use azburst_policy::Dollars;
use azburst_policy::credit::Credit;
use jiff::Timestamp;
use rusqlite::Connection;
use tempfile::TempDir;

use super::{installed, or_dash};
use crate::ledger::Ledger;
use crate::report::Report;

const BEGAN: i64 = 1_798_602_593;

fn open() -> (Ledger, TempDir) {
    let (config, folder) = installed("v1/burstd/ledger.sqlite", "ledger.sqlite");
    (Ledger::open(&config).unwrap(), folder)
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(BEGAN + seconds).unwrap()
}

/// Seconds since the ledger began.
fn second(time: impl Into<Option<Timestamp>>) -> String {
    or_dash(time.into().map(|time| time.as_second() - BEGAN))
}

fn millionths(dollars: Option<Dollars>) -> String {
    or_dash(dollars.map(Dollars::millionths))
}

#[test]
fn version_1_keeps_its_balances_and_grants() {
    let (ledger, _folder) = open();
    assert_eq!(ledger.coverage().unwrap(), (at(0), at(247)));

    let balances = ledger.balances().unwrap().into_iter().map(|b| {
        let (reserved, charged) = (b.reserved.count(), b.charged.count());
        format!("{} {} {reserved} {charged}", b.account, b.left.bare())
    });
    assert_eq!(
        Vec::from_iter(balances),
        ["azr_test 571 0 4", "physics unlimited 280 36", "poor 0 0 2"]
    );

    let grants = ledger.grants(None).unwrap().into_iter().map(|g| {
        let (at, amount, left) = (second(g.at), g.amount.bare(), g.left.bare());
        let (account, kind, admin, note) = (g.account, g.kind, g.admin, g.note);
        format!("{at} {account} {kind} {amount} {left} {admin} ({note})")
    });
    assert_eq!(
        Vec::from_iter(grants),
        [
            "0 azr_test grant unlimited unlimited root ()",
            "0 physics grant unlimited unlimited root ()",
            "0 poor grant unlimited unlimited root ()",
            "18 azr_test set 500 500 root (spring term)",
            "19 azr_test grant 100 600 root (Zoë's thesis)",
            "19 azr_test correct -25 575 root (a wrong grant)",
            "19 poor set 10 10 root ()",
            "155 poor set 2 2 root ()",
        ]
    );
}

#[test]
fn version_1_keeps_every_attempt_and_its_charge() {
    let (ledger, _folder) = open();
    let jobs = [1, 2, 3, 12, 14, 17].map(JobId);
    let charges = jobs.map(|job| ledger.charges(job, Some(2001)).unwrap());
    let (mut attempts, mut costs) = (Vec::new(), Vec::new());
    for charge in charges.into_iter().flatten() {
        let a = charge.attempt;
        let owner = (a.uid, a.user.as_str(), a.working_directory.as_str());
        assert_eq!(owner, (2001, "user1", "/home/user1/run"));
        let (queue, nodes) = (a.partitions.join(","), or_dash(a.nodes));
        let times = [a.submitted, a.started, a.ended].map(second).join(" ");
        let ran = or_dash(a.seconds_run);
        attempts.push(format!(
            "{} {} {} {} {queue} {nodes} {} {} {} {times} {ran}",
            a.id, a.job, a.name, a.account, a.cores, a.state, a.exit_code
        ));
        let (minutes, dollars) = (charge.core_minutes.count(), millionths(charge.dollars));
        let (size, spot, evicted) = (or_dash(charge.size), charge.spot, charge.evicted);
        costs.push(format!("{minutes} {dollars} {size} {spot} {evicted}"));
    }
    assert_eq!(
        attempts,
        [
            "1 1 first azr_test eus-test eus-test-1 2 COMPLETED 0:0 19 63 67 4",
            "2 2_5 sweep azr_test eus-test eus-test-1 1 FAILED 3:0 19 67 69 2",
            "4 2_4 sweep azr_test eus-test eus-test-1 1 FAILED 3:0 19 67 69 2",
            "3 3 train physics eus-spot eus-spot-1 4 NODE_FAIL 1:0 19 63 82 10",
            "3 3 train physics eus-spot eus-spot-1 4 REQUEUED 0:0 82 123 234 111",
            "12 12 wrap poor eus-test eus-test-1 2 COMPLETED 0:0 155 156 156 0",
            "14 14 wrap physics eus-mem eus-mem-1 1 NODE_FAIL 1:0 155 156 157 -",
            "17 17 a physics eus-new eus-new-1 2 NODE_FAIL 1:0 209 209 213 -",
        ]
    );
    assert_eq!(
        costs,
        [
            "2 1600 Standard_D2s_v5 false false",
            "1 800 Standard_D2s_v5 false false",
            "1 800 Standard_D2s_v5 false false",
            "12 800 Standard_D4s_v5 true true",
            "24 1600 Standard_D4s_v5 true true",
            "2 1600 Standard_D2s_v5 false false",
            "0 0 Standard_E2s_v5 false false",
            "0 0 Standard_D2s_v5 false false",
        ]
    );
}

#[test]
fn version_1_keeps_the_reservations_of_a_running_job_and_of_an_uncharged_one() {
    let (ledger, _folder) = open();
    let mut reserved = Vec::new();
    let visited = ledger.each_usage(at(300), at(400), |u| {
        let (started, stopped) = (second(u.started), second(u.stopped));
        reserved.push(format!(
            "{} {} {} {} {} {started} {stopped}",
            u.account, u.user, u.queue, u.nodes, u.cores
        ));
    });
    visited.unwrap();
    assert_eq!(
        reserved,
        [
            "physics user1 eus-spot eus-spot-2 4 213 400",
            "physics user1 eus-new eus-new-1 2 243 258",
        ]
    );
    assert_eq!(ledger.uncharged().unwrap(), [JobId(17)]);
}

#[test]
fn version_1_keeps_its_machines() {
    let (ledger, _folder) = open();
    let machines = ledger.machines(at(0), at(400)).unwrap();
    let rows = machines.iter().map(|m| {
        let serial = m.vm.strip_prefix(&format!("{}-3791ee4e0d27e8", m.node));
        let (serial, price) = (serial.unwrap(), millionths(m.price));
        let times = [Some(m.requested), m.ready, m.retired, m.gone, m.last_heard];
        let times = times.map(second).join(" ");
        format!(
            "{} {serial} {} {} {} {} {price} {times} {}",
            m.node, m.queue, m.size, m.spot, m.cores, m.evicted
        )
    });
    assert_eq!(
        Vec::from_iter(rows),
        [
            "eus-spot-1 b2 eus-spot Standard_D4s_v5 true 4 48000 30 35 82 82 68 true",
            "eus-test-1 b3 eus-test Standard_D2s_v5 false 2 96000 30 35 - - - false",
            "eus-spot-1 b4 eus-spot Standard_D4s_v5 true 4 48000 86 120 236 238 234 true",
            "eus-spot-2 b7 eus-spot Standard_D4s_v5 true 4 48000 204 208 - - - false",
            "eus-new-1 b8 eus-new Standard_D2s_v5 false 2 80000 211 - 213 214 - false",
            "eus-new-2 b9 eus-new Standard_D2s_v5 false 2 80000 215 - - - - false",
            "eus-new-1 ba eus-new Standard_D2s_v5 false 2 80000 219 223 - - - false",
            "eus-new-3 bb eus-new Standard_D2s_v5 false 2 80000 227 - - - - false",
            "eus-new-4 bc eus-new Standard_D2s_v5 false 2 80000 233 - - - - false",
        ]
    );
    let reasons = machines.iter().filter_map(|m| m.reason.as_deref());
    let evicted = "Azure took the Spot machine back";
    assert_eq!(
        Vec::from_iter(reasons.map(|reason| reason.split(':').next().unwrap())),
        [evicted, evicted, "the machine failed to boot"]
    );
}

#[test]
fn version_1_keeps_its_prices() {
    let (ledger, _folder) = open();
    let day = jiff::civil::date(2026, 12, 30);
    let prices = ["Standard_D2s_v5", "Standard_D4s_v5", "Standard_E2s_v5"].map(|size| {
        [false, true].map(|spot| {
            let price = ledger.listed_price("eastus", size, spot, day.tomorrow().unwrap());
            let price = price.unwrap().unwrap();
            assert_eq!(price.date, Some(day));
            price.per_hour.millionths()
        })
    });
    let listed = [[96_000, 24_000], [192_000, 48_000], [126_000, 31_500]];
    assert_eq!(prices, listed);
}

#[test]
fn version_1_keeps_what_no_report_shows() {
    let (_ledger, folder) = open();
    let database = Connection::open(folder.path().join("ledger.sqlite")).unwrap();
    let rows = |sql: &str| -> Vec<String> {
        let mut statement = database.prepare(sql).unwrap();
        let rows = statement.query_map([], |row| row.get(0)).unwrap();
        rows.map(Result::unwrap).collect()
    };
    assert_eq!(
        rows("SELECT DISTINCT concat_ws(' ', queue, weight, price) FROM attempts ORDER BY 1"),
        [
            "eus-mem 1 126000",
            "eus-new 1 80000",
            "eus-spot 3 48000",
            "eus-test 1 96000"
        ]
    );
    assert_eq!(
        rows("SELECT concat_ws(' ', job, submitted, core_minutes) FROM reservations ORDER BY 1"),
        ["16 1798602791 240", "17 1798602806 40"]
    );
    assert_eq!(
        rows("SELECT vm FROM machines WHERE NOT billed ORDER BY 1"),
        ["eus-mem-1-3791ee4e0d27e8b5", "eus-spot-2-3791ee4e0d27e8b6"]
    );
}

#[test]
fn version_1_gains_each_members_use_and_the_tables_of_a_new_ledger() {
    let (ledger, folder) = open();
    let member = ledger.member("physics", "user1").unwrap();
    assert_eq!(
        [member.charged, member.reserved].map(|it| it.count()),
        [36, 280]
    );
    let last_granted = ledger
        .balances()
        .unwrap()
        .into_iter()
        .map(|b| b.last_granted);
    assert_eq!(Vec::from_iter(last_granted), [600, 0, 2]);

    let (mut config, new) = (super::example(), tempfile::tempdir().unwrap());
    config.burstd.state_dir = new.path().into();
    Ledger::create(&config).unwrap();
    let [migrated, made] = [folder, new].map(|folder| {
        let database = Connection::open(folder.path().join("ledger.sqlite")).unwrap();
        let sql = "SELECT group_concat(concat_ws(' ', s.name, c.name, c.type, c.dflt_value, c.\"notnull\", c.pk), ', '
                                       ORDER BY s.name, c.cid)
                   FROM sqlite_schema s LEFT JOIN pragma_table_info(s.name) c";
        database.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap()
    });
    assert_eq!(migrated, made);
}

#[test]
fn version_1_bills_for_a_vm_whose_image_never_answered() {
    let (config, folder) = installed("v1/burstd/ledger.sqlite", "ledger.sqlite");
    let sql = "UPDATE machines SET reason = 'the image did not start (OSProvisioningTimedOut)'
               WHERE node = 'eus-mem-1'";
    let old = Connection::open(folder.path().join("ledger.sqlite")).unwrap();
    assert_eq!(old.execute(sql, []).unwrap(), 1);
    let machines = Ledger::open(&config)
        .unwrap()
        .machines(at(0), at(400))
        .unwrap();
    assert!(machines.iter().any(|machine| machine.node == "eus-mem-1"));
}

#[test]
fn version_2_keeps_a_members_limit_and_the_job_that_has_passed_the_gate() {
    let (config, _folder) = installed("v2/burstd/ledger.sqlite", "ledger.sqlite");
    let ledger = Ledger::open(&config).unwrap();
    let balance = ledger.balances().unwrap().remove(0);
    let figures = [balance.left, balance.free(), balance.free_for("user1")];
    assert_eq!(
        (figures.map(Credit::count), balance.last_granted),
        ([99, 89, 9], 100)
    );
    let limit = ledger.grants(None).unwrap().pop().unwrap();
    assert_eq!(
        (limit.user.as_deref(), &*limit.note),
        (Some("user1"), "thesis")
    );
    let running = Job {
        id: JobId(3),
        submitted: Timestamp::from_second(1_798_626_056).ok(),
        ..Job::default()
    };
    assert_eq!(ledger.refuse(&config, &[running]).unwrap(), []);
}

#[test]
fn each_version_gives_a_report_whose_users_and_days_add_up_to_its_total() {
    for sample in ["v1/burstd/ledger.sqlite", "v2/burstd/ledger.sqlite"] {
        let (config, _folder) = installed(sample, "ledger.sqlite");
        let period = at(0)..at(86_400);
        let ledger = Ledger::open(&config).unwrap();
        let report = Report::of(&config, &ledger, period, at(50_000)).unwrap();
        let total = report.total.machine_dollars;
        let users = report.by_user.values().map(|sums| sums.machine_dollars);
        let days = report.spending[0]
            .days
            .iter()
            .map(|day| day.machine_dollars);
        assert_eq!([users.sum::<Dollars>(), days.sum()], [total; 2], "{sample}");
        assert!(report.by_user["user1"].job_dollars > Dollars::default());
    }
}

#[test]
fn version_3_keeps_the_parts_of_a_boot() {
    let (config, _folder) = installed("v3/burstd/ledger.sqlite", "ledger.sqlite");
    let boots = Ledger::open(&config)
        .unwrap()
        .boots(Timestamp::MIN, Timestamp::MAX)
        .unwrap();
    let parts = boots["eus-test"]
        .iter()
        .map(|it| (it.azure, it.guest, it.slurm));
    assert_eq!(Vec::from_iter(parts), [(3, 0, Some(6))]);
}
