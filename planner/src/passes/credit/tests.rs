//! Who gets an account's credit, as the sentences of `burstd plan`.

use azburst_model::{GateNote, JobId, JobLabel};
use azburst_policy::credit::{Credit, Member, with_hold};
use azburst_policy::{CoreMinutes, Period, SlurmRelease};

use super::*;
use crate::{Machine, SlurmChange, StateChange};

/// One core for ten minutes.
fn job(id: u32) -> Job {
    Job {
        id: JobId(id),
        label: JobLabel::Whole(JobId(id)),
        uid: 2001,
        state: JobState::Pending,
        reason: "Resources".into(),
        partitions: vec!["eus-test".into()],
        batch: true,
        account: "azr_test".into(),
        cores: 1,
        machines: 1,
        time_limit: Some(Period::from_minutes(10)),
        ..Job::default()
    }
}

fn held(mut job: Job, reason: &str, note: Option<&str>) -> Job {
    (job.held, job.reason) = (true, reason.into());
    job.admin_comment = note.map(|why| with_hold("", why)).unwrap_or_default();
    job
}

fn held_by_burstd(job: Job) -> Job {
    held(job, "JobHeldAdmin", Some("no credit on 1 core"))
}

fn config() -> Config {
    Config::parse(include_str!("../../../../azburst.yaml.example")).unwrap()
}

/// With 20 more that running jobs have reserved.
fn state_with(free: i64) -> State {
    let mut state = State::new(&config());
    state.run.mover_seen = Some(Timestamp::UNIX_EPOCH);
    state.run.balances = Some(vec![Balance {
        left: Credit::Limited(free + 20),
        reserved: CoreMinutes::new(20),
        ..Balance::of("azr_test", &[])
    }]);
    state
}

fn actions(state: &State, jobs: Vec<Job>) -> Vec<Action> {
    let slurm = SlurmView {
        release: SlurmRelease::new(24, 11),
        nodes: Default::default(),
        jobs,
    };
    allocate(&config(), &slurm, state, Timestamp::UNIX_EPOCH).actions
}

fn decided_in(state: &State, jobs: Vec<Job>) -> Vec<String> {
    let what = |sentence: String| sentence.split(':').next().unwrap().to_owned();
    actions(state, jobs)
        .iter()
        .filter_map(Action::sentence)
        .map(what)
        .collect()
}

fn decided(free: i64, jobs: Vec<Job>) -> Vec<String> {
    decided_in(&state_with(free), jobs)
}

#[test]
fn credit_goes_to_the_earliest_jobs_and_last_to_those_that_cannot_start_yet() {
    assert_eq!(decided(29, vec![job(3), job(1), job(2)]), ["hold job 3"]);
    let mut dependant = job(1);
    dependant.dependency = "afterok:9".into();
    assert_eq!(decided(29, vec![job(3), dependant, job(2)]), ["hold job 1"]);
}

#[test]
fn an_array_is_held_as_one_and_let_go_as_far_as_the_credit_reaches() {
    let mut array = job(7);
    array.tasks = "1-100".parse().ok();
    let both = ["hold job 7_[1-100]", "release job 7_[1-3]"];
    assert_eq!(decided(39, vec![array.clone()]), both);
    let array = held_by_burstd(array);
    assert!(decided(9, vec![array.clone()]).is_empty());
    assert_eq!(decided(1000, vec![array]), ["release job 7_[1-100]"]);
}

#[test]
fn a_hold_that_is_not_burstds_is_neither_lifted_nor_given_credit() {
    let theirs = [(1, "JobHeldUser"), (2, "JobHeldAdmin")].map(|(id, by)| held(job(id), by, None));
    let jobs = [theirs.to_vec(), vec![held_by_burstd(job(3))]].concat();
    assert_eq!(decided(10, jobs), ["release job 3"]);
}

#[test]
fn a_grant_does_not_release_a_job_that_still_has_its_ticket() {
    let mut ticketed = held(job(1), "JobHeldUser", None);
    ticketed.comment = "[azsync2:login:1:0:held:]".into();
    assert_eq!(decided(0, vec![ticketed.clone()]), ["hold job 1"]);
    assert!(decided(100, vec![held_by_burstd(ticketed)]).is_empty());
}

#[test]
fn a_job_that_was_given_more_cores_than_it_shows_stays_held_until_those_are_covered() {
    let mut starting = job(1);
    (starting.state, starting.cores) = (JobState::Configuring, 2);
    starting.nodes = vec!["eus-test-1".parse().unwrap()];
    assert_eq!(decided(19, vec![starting.clone()]), ["hold job 1"]);
    let unwanted = StateChange::Unwanted {
        node: starting.nodes[0].clone(),
        why: "its jobs have no credit".into(),
    };
    assert!(actions(&state_with(19), vec![starting]).contains(&unwanted.into()));
    let requeued = held(job(1), "JobHeldAdmin", Some("no credit on 2 cores"));
    assert!(decided(19, vec![requeued.clone()]).is_empty());
    assert_eq!(decided(20, vec![requeued]), ["release job 1"]);
}

#[test]
fn an_interactive_job_without_credit_is_cancelled() {
    let mut interactive = job(1);
    interactive.batch = false;
    assert_eq!(decided(9, vec![interactive]), ["cancel job 1"]);
}

fn running(id: u32, may_requeue: bool) -> Job {
    let mut job = job(id);
    (job.state, job.may_requeue) = (JobState::Running, may_requeue);
    job.nodes = vec!["eus-test-1".parse().unwrap()];
    job
}

/// The ledger has refused jobs 2 and 3.
fn refusing_on_a_machine(has_gate: bool) -> State {
    let (config, mut state) = (config(), state_with(-50));
    let (name, queue) = config.queues.first_key_value().unwrap();
    let (vm, offer) = ("vm".parse().unwrap(), crate::offers(queue).next().unwrap());
    let mut machine = Machine::new(vm, name.node(1), name.clone(), offer, Timestamp::UNIX_EPOCH);
    machine.contact.has_gate = Some(has_gate);
    state.machines.insert(machine.vm.clone(), machine.into());
    state
        .run
        .rulings
        .extend([2, 3].map(|job| (JobId(job), Ruling::Refused)));
    state
}

#[test]
fn a_running_job_is_stopped_only_if_the_ledger_refused_it_and_never_runs_twice_against_its_will() {
    let jobs = vec![running(1, true), running(2, true), running(3, false)];
    assert!(decided(-50, jobs.clone()).is_empty());
    let at_the_gate = decided_in(&refusing_on_a_machine(true), jobs.clone());
    assert_eq!(at_the_gate, ["hold job 2", "hold job 3"]);
    let under_way = decided_in(&refusing_on_a_machine(false), jobs);
    assert_eq!(under_way, ["hold job 2", "cancel job 3"]);
}

#[test]
fn a_job_sent_back_from_the_gate_keeps_its_no_requeue_and_counts_no_restart() {
    let note_after = |job: Job| match actions(&refusing_on_a_machine(true), vec![job]).remove(0) {
        Action::Slurm(SlurmChange::Hold(hold)) => GateNote::split(&hold.admin_comment),
        other => panic!("{other:?}"),
    };
    let mut job = running(3, false);
    for _ in 0..2 {
        (job.admin_comment, job.gate_note) = note_after(job.clone());
        let note = job.gate_note.unwrap();
        assert_eq!((note.returns, note.no_requeue), (1, true));
        // burstd dies when it has only allowed the requeue.
        job.may_requeue = true;
    }
}

#[test]
fn a_heterogeneous_job_is_judged_whole_and_takes_nothing_from_the_next_when_it_does_not_fit() {
    let part = |number| Job {
        label: JobLabel::Component(JobId(1), number),
        ..job(1 + number)
    };
    let jobs = vec![part(0), part(1), job(3)];
    assert_eq!(decided(19, jobs.clone()), ["hold job 1+0, 1+1"]);
    assert_eq!(decided(20, jobs), ["hold job 3"]);
}

#[test]
fn a_members_limit_holds_their_jobs_and_leaves_the_credit_to_the_others() {
    let mut state = state_with(30);
    state.run.balances.as_mut().unwrap()[0].limits.push(Member {
        user: "ann".into(),
        limit: Credit::Limited(15),
        reserved: CoreMinutes::default(),
        charged: CoreMinutes::default(),
    });
    let owners = [(1, "ann"), (2, "ann"), (3, "bo"), (4, "bo")];
    let jobs = owners.map(|(id, user)| Job {
        user: user.into(),
        ..job(id)
    });
    assert_eq!(decided_in(&state, jobs.into()), ["hold job 2"]);
}

#[test]
fn a_job_that_has_passed_the_gate_since_the_reading_is_not_counted_twice() {
    let (mut state, mut starting) = (state_with(0), running(1, true));
    starting.state = JobState::Configuring;
    state.run.rulings.insert(JobId(1), Ruling::Reserved);
    assert!(decided_in(&state, vec![starting]).is_empty());
}

/// It has been eligible for so many seconds, and may burst after 60.
fn overflowing(id: u32, waited: i64, partitions: &str) -> Job {
    Job {
        comment: "[azover1:eus-test=60]".into(),
        eligible: Timestamp::from_second(-waited).ok(),
        partitions: partitions.split(',').map(String::from).collect(),
        ..job(id)
    }
}

#[test]
fn a_job_overflows_when_it_has_waited_and_only_with_credit_that_no_azure_job_wants() {
    let (site, both) = ("local", "local,eus-test");
    assert!(decided(10, vec![overflowing(1, 59, site)]).is_empty());
    assert!(decided(10, vec![overflowing(1, 60, both)]).is_empty());
    let opened = decided(10, vec![overflowing(1, 60, site)]);
    assert_eq!(opened, ["let job 1 run in local,eus-test"]);
    let taken_back = decided(10, vec![overflowing(1, 60, both), job(2)]);
    assert_eq!(taken_back, ["let job 1 run in local"]);
    let refused = decided(0, vec![held_by_burstd(overflowing(1, 60, both))]);
    assert_eq!(refused, ["let job 1 run in local", "release job 1"]);

    let mut paused = state_with(10);
    paused
        .paused
        .insert("eus-test".parse().unwrap(), "x".into());
    let closed = decided_in(&paused, vec![overflowing(1, 60, both)]);
    assert_eq!(closed, ["let job 1 run in local"]);
    let mut moverless = state_with(10);
    moverless.run.mover_seen = Timestamp::from_second(-20).ok();
    let closed = decided_in(&moverless, vec![overflowing(1, 60, both)]);
    assert_eq!(closed, ["let job 1 run in local"]);
    let mut too_long = overflowing(1, 60, site);
    too_long.time_limit = Some(Period::from_minutes(600));
    assert!(decided(9999, vec![too_long]).is_empty());
}

#[test]
fn an_array_overflows_as_far_as_the_credit_and_the_machines_reach() {
    let mut array = overflowing(7, 60, "local");
    array.tasks = "1-100".parse().ok();
    let going = |free| decided(free, vec![array.clone()]);
    assert!(going(9).is_empty());
    assert_eq!(going(39), ["let job 7_[1-3] run in local,eus-test"]);
    assert_eq!(going(9999), ["let job 7_[1-4] run in local,eus-test"]);
}
