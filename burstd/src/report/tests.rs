//! Reports on made-up machines and jobs.

use std::ops::Range;

use azburst_policy::{Config, CoreMinutes, Dollars};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::formats::{csv, text};
use super::sums::Sums;
use super::tally::{NOBODY, Report, STANDING, Tally};
use crate::ledger::{MachineRecord, Usage};

const DAY: i64 = 24 * 60;

/// A cent a minute.
const PRICE: Dollars = Dollars::from_millionths(600_000);

fn minute(minutes: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes)
}

/// Its one queue has an idle time of 5 minutes.
fn config(warm_machines: u32) -> Config {
    let mut config = Config::parse(include_str!("../../../azburst.yaml.example")).unwrap();
    config.queues.values_mut().next().unwrap().warm_machines = warm_machines;
    config
}

/// It has two cores, and boots for 4 minutes.
fn machine(number: u32, life: Range<i64>) -> MachineRecord {
    MachineRecord {
        vm: format!("vm-{number}"),
        node: format!("eus-test-{number}"),
        queue: "eus-test".into(),
        size: "Standard_D2s_v5".into(),
        spot: false,
        cores: 2,
        price: Some(PRICE),
        requested: minute(life.start),
        ready: Some(minute(life.start + 4)),
        retired: Some(minute(life.end - 1)),
        gone: Some(minute(life.end)),
        reason: None,
        evicted: false,
        last_heard: None,
        has_gate: true,
    }
}

/// On the first node.
fn job(user: &str, cores: u32, ran: Range<i64>) -> Usage {
    let used = CoreMinutes::new(u64::from(cores) * (ran.end - ran.start) as u64);
    Usage {
        account: "lab".into(),
        user: user.into(),
        queue: "eus-test".into(),
        nodes: "eus-test-1".into(),
        cores,
        started: minute(ran.start),
        stopped: minute(ran.end),
        charge: Some((minute(ran.end), used, Some(used.in_dollars(PRICE, 2)))),
    }
}

fn report(
    config: &Config,
    minutes: Range<i64>,
    machines: Vec<MachineRecord>,
    jobs: Vec<Usage>,
) -> Report {
    let period = minute(minutes.start)..minute(minutes.end);
    let mut tally = Tally::new(machines, &period, minute(99 * DAY));
    jobs.into_iter().for_each(|job| tally.add(job, &period));
    tally.finish(config, &period, &[]).unwrap()
}

/// One machine has `user` on both cores for 15 minutes and bob on one for 10. Another has no job.
fn two_machines(user: &str, minutes: Range<i64>) -> Report {
    let machines = vec![machine(1, 0..30), machine(2, 0..10)];
    let jobs = vec![job(user, 2, 4..19), job("bob", 1, 19..29)];
    report(&config(0), minutes, machines, jobs)
}

/// Charged, boot, jobs and idle, in tenths of a cent.
fn figures(sums: &Sums) -> [u64; 4] {
    let [charged, _, boot, jobs, idle] = sums.dollars();
    [charged, boot, jobs, idle].map(|dollars| dollars.millionths() / 1000)
}

#[test]
fn boot_and_idle_time_fall_to_those_who_used_the_machine_in_proportion() {
    let report = two_machines("ann", 0..60);
    assert_eq!(figures(&report.by_user["ann"]), [150, 30, 150, 45]);
    assert_eq!(figures(&report.by_user["bob"]), [50, 10, 50, 15]);
    assert_eq!(figures(&report.by_user[NOBODY]), [0, 40, 0, 60]);
    assert_eq!(report.total.machine_dollars.to_string(), "$0.40");
    assert_eq!(report.by_queue["eus-test"], report.total);
    assert!(!report.by_user.contains_key(STANDING));
}

#[test]
fn two_periods_add_up_to_the_whole_even_when_a_job_spans_them() {
    let mut halves = two_machines("ann", 0..10).total;
    assert_eq!(figures(&halves), [0, 80, 60, 60]);
    halves += two_machines("ann", 10..60).total;
    assert_eq!(halves, two_machines("ann", 0..60).total);
}

#[test]
fn a_warm_machines_month_is_the_sites_cost_and_its_one_user_has_only_their_minute() {
    let month = |warm_machines| {
        let (machines, jobs) = (vec![machine(1, 0..30 * DAY)], vec![job("ann", 1, 100..101)]);
        report(&config(warm_machines), 0..31 * DAY, machines, jobs)
    };
    let warm = month(1);
    assert_eq!(figures(&warm.by_user["ann"]), [5, 0, 5, 0]);
    assert_eq!(figures(&warm.by_account[STANDING]), [0, 40, 0, 431_955]);
    assert_eq!(warm.total.machine_dollars.to_string(), "$432.00");
    assert_eq!(warm.by_queue["eus-test"], warm.total);

    let no_longer_warm = month(0);
    assert_eq!(figures(&no_longer_warm.by_user["ann"]), [5, 40, 5, 5]);
    assert_eq!(no_longer_warm.total, warm.total);
}

#[test]
fn a_machine_that_stood_with_no_job_at_all_is_the_sites_cost_even_if_its_queue_is_gone() {
    let mut removed = machine(2, -DAY..DAY);
    removed.queue = "removed".into();
    let report = report(&config(1), 0..DAY, vec![machine(1, 0..8), removed], vec![]);
    assert_eq!(Vec::from_iter(report.by_user.keys()), [STANDING]);
    assert_eq!(report.by_user[STANDING], report.total);
}

#[test]
fn a_jobs_wait_for_its_results_and_the_usual_idle_time_stay_its_owners() {
    let mut slow = job("ann", 2, 4..10);
    slow.charge = slow.charge.map(|(_, used, cost)| (minute(60), used, cost));
    let report = report(&config(0), 0..DAY, vec![machine(1, 0..67)], vec![slow]);
    assert_eq!(report.by_user["ann"], report.total);
}

#[test]
fn the_table_has_the_highest_spending_first_with_its_decimals_in_line() {
    let jobs = vec![job("ann", 2, 4..5), job("zoe", 2, 5..1205)];
    let report = report(&config(1), 0..DAY, vec![machine(1, 0..DAY)], jobs);
    let users = "\
By user
  zoe                1          2400   $12.00    $12.00  $0.00  $12.00  $0.00          0%
  (standing)         0             0    $0.00     $2.39  $0.04   $0.00  $2.35         98%
  ann                1             2    $0.01     $0.01  $0.00   $0.01  $0.00          0%
";
    assert!(text(&report).contains(users), "{}", text(&report));
    let rows = report.rows.iter().map(|row| row.who.user.as_str());
    assert_eq!(Vec::from_iter(rows), ["zoe", STANDING, "ann"]);
}

#[test]
fn each_day_has_its_own_part_of_a_machines_life_and_each_month_starts_anew() {
    let mut config = config(0);
    config.ceiling.daily = Dollars::from_f64(10.0);
    config.queues.values_mut().next().unwrap().ceiling.monthly = Dollars::from_f64(20.0);
    let mut other = machine(2, 32 * DAY..32 * DAY + 100);
    other.queue = "other".into();
    let machines = vec![machine(1, 30 * DAY - 60..31 * DAY), other];
    let report = report(&config, 0..59 * DAY, machines, vec![]);
    let day =
        |day, cost, month| json!({"day": day, "machine_dollars": cost, "month_dollars": month});
    let days = [
        day("1970-01-30", 0.6, 0.6),
        day("1970-01-31", 14.4, 15.0),
        day("1970-02-01", 0.0, 0.0),
        day("1970-02-02", 1.0, 1.0),
    ];
    assert_eq!(
        json!(report.spending),
        json!([
            {"queue": null, "daily_ceiling": 10.0, "monthly_ceiling": null, "days": days},
            {"queue": "eus-test", "daily_ceiling": null, "monthly_ceiling": 20.0, "days": days[..2]},
        ])
    );
    let text = text(&report);
    assert!(text.contains("1 day reached the daily ceiling of $10.00."));
    assert!(text.contains("$15.00, or 75% of the monthly ceiling of $20.00."));
}

#[test]
fn a_users_name_stays_text_in_every_format() {
    let report = two_machines("=1+1,\"<b>\n", 0..60);
    let row = "lab,\"'=1+1,\"\"<b>\n\",eus-test,1,30,0.150000,0.225000,0.030000,0.150000,0.045000,0.2000\n";
    assert!(csv(&report).unwrap().contains(row));
    assert!(text(&report).contains("=1+1,\"<b>\\n  "));
    let page = super::page::html(&config(0), &report);
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>"));
}
