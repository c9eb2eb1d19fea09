//! The verdict on the reference queue. `tests/tests/submission_differential.rs` holds it against Slurm.

use super::*;
use crate::request::{GpuAsk, MachineRange, Per};
use crate::{Config, Period, Size};

fn refusals_with(change: impl FnOnce(&mut Queue), ask: impl FnOnce(&mut Request)) -> Vec<String> {
    let config = Config::parse(include_str!("../../../azburst.yaml.example")).unwrap();
    let (name, mut queue) = config.queues.into_iter().next().unwrap();
    change(&mut queue);
    let mut request = Request::default();
    ask(&mut request);
    let breaches = judge(&request, &queue);
    breaches.iter().map(|b| b.explain(&name, &queue)).collect()
}

fn refusals(ask: impl FnOnce(&mut Request)) -> Vec<String> {
    refusals_with(|_| (), ask)
}

fn minutes(minutes: u64) -> Option<TimeLimit> {
    Some(TimeLimit::Limited(Period::from_minutes(minutes)))
}

fn megabytes(megabytes: u64) -> Size {
    Size::from_megabytes(megabytes)
}

fn gpus(kind: Option<&str>, count: u64) -> Vec<GpuAsk> {
    vec![GpuAsk {
        option: format!("--gpus={count}"),
        per: Per::Job,
        kind: kind.map(String::from),
        count,
    }]
}

#[test]
fn a_job_at_every_limit_fits() {
    let refusals = refusals(|r| {
        r.account = Some(Account::named("AZR_test"));
        r.time = minutes(30);
        r.tasks = Some(2);
        r.memory = Some(Memory::PerCore(megabytes(3584)));
    });
    assert_eq!(refusals, [""; 0]);
}

#[test]
fn every_broken_limit_is_named_at_once_with_its_fix() {
    let refusals = refusals(|r| {
        r.account = Some(Account::named("physics"));
        r.time = minutes(45);
        r.machines = Some(MachineRange {
            least: 1,
            most: Some(2),
        });
        r.cores_per_task = Some(4);
        r.memory = Some(Memory::PerMachine(megabytes(7169)));
        r.gpus = gpus(None, 1);
    });
    assert_eq!(
        refusals,
        [
            "eus-test is for the account azr_test and this job names physics. Use --account=azr_test.",
            "eus-test allows 30 minutes and this job asks for 45. Use --time=00:30:00 or less.",
            "eus-test allows 1 machine per job and this job asks for 2. Use --nodes=1.",
            "eus-test allows 2 cores per machine and this job asks for 4 (--cpus-per-task=4). \
             Use --cpus-per-task=2 or fewer.",
            "eus-test allows 7 GB of memory per machine and this job asks for 7169 MB. \
             Use --mem=7G or less.",
            "eus-test has no GPU and this job asks for one. Remove --gpus=1.",
        ]
    );
}

#[test]
fn an_account_under_an_allowed_one_is_allowed() {
    let refusals = refusals(|r| {
        r.account = Some(Account {
            parents: vec!["azr_test".into()],
            ..Account::named("lab")
        });
    });
    assert_eq!(refusals, [""; 0]);
}

#[test]
fn memory_per_core_counts_the_cores_that_the_job_holds() {
    let four_gigabytes = Some(Memory::PerCore(megabytes(4096)));
    assert_eq!(refusals(|r| r.memory = four_gigabytes), [""; 0]);
    assert_eq!(
        refusals(|r| (r.memory, r.tasks) = (four_gigabytes, Some(2))),
        [
            "eus-test allows 7 GB of memory per machine and this job asks for 8 GB \
          (2 cores at 4 GB). Use --mem-per-cpu=3584M or less."
        ]
    );
}

#[test]
fn tasks_spread_over_as_many_machines_as_a_job_may_have() {
    let wide = |queue: &mut Queue| queue.machines_per_job = 2;
    assert_eq!(refusals_with(wide, |r| r.tasks = Some(4)), [""; 0]);
    assert_eq!(
        refusals_with(wide, |r| r.tasks = Some(5)),
        [
            "eus-test allows 2 cores per machine and this job asks for 3 on each of 2 \
          (--ntasks=5). Use --ntasks=4 or fewer."
        ]
    );
}

#[test]
fn the_largest_numbers_are_refused_without_overflow() {
    let refusals = refusals(|r| {
        (r.tasks, r.cores_per_task) = (Some(u32::MAX), Some(u32::MAX));
        r.memory = Some(Memory::PerCore(megabytes(u64::MAX)));
        r.time = Some(TimeLimit::Unlimited);
    });
    assert_eq!(refusals.len(), 3, "{refusals:?}");
}

#[test]
fn a_gpu_queue_holds_a_job_to_its_type_and_number() {
    let with = |kind, count| {
        let one_t4 = |queue: &mut Queue| (queue.gpus, queue.gpu_type) = (1, "t4".parse().ok());
        refusals_with(one_t4, |r| r.gpus = gpus(kind, count))
    };
    assert_eq!(with(Some("t4"), 1), [""; 0]);
    assert_eq!(
        with(Some("a100"), 1),
        ["eus-test's GPUs are of type t4 and this job asks for a100. Leave the type out."]
    );
    assert_eq!(
        with(None, 2),
        [
            "eus-test has 1 GPU per machine and this job asks for 2 (--gpus=2). \
          Use --gpus-per-node=1 instead."
        ]
    );
}
