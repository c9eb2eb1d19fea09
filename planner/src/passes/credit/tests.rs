//! Who gets an account's credit, as the sentences of `burstd plan`.

use azburst_policy::{CoreMinutes, Period, SlurmRelease};

use super::*;

/// One core for ten minutes.
fn job(id: u32) -> Job {
    Job {
        id: JobId(id),
        label: azburst_model::JobLabel::Whole(JobId(id)),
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

/// With 20 more that running jobs have reserved.
fn decided(free: i64, jobs: Vec<Job>) -> Vec<String> {
    let config = Config::parse(include_str!("../../../../azburst.yaml.example")).unwrap();
    let mut state = State::new(&config);
    state.run.balances = Some(vec![Balance {
        left: Credit::Limited(free + 20),
        reserved: CoreMinutes::new(20),
        ..Balance::of("azr_test", &[])
    }]);
    let spent = (free <= -20).then(|| ("azr_test".into(), Timestamp::UNIX_EPOCH));
    state.run.spent_since.extend(spent);
    let slurm = SlurmView {
        release: SlurmRelease::new(24, 11),
        nodes: Default::default(),
        jobs,
    };
    let actions = allocate(&config, &slurm, &state, Timestamp::UNIX_EPOCH).actions;
    let sentences = actions.iter().filter_map(Action::sentence);
    let what = |sentence: String| sentence.split(':').next().unwrap().to_owned();
    sentences.map(what).collect()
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
    let both = ["hold job 1", "power down eus-test-1"];
    assert_eq!(decided(19, vec![starting]), both);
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

#[test]
fn a_running_job_is_stopped_only_if_it_started_after_the_credit_was_gone() {
    let running = |id, started, may_requeue| {
        let mut job = job(id);
        (job.state, job.may_requeue) = (JobState::Running, may_requeue);
        job.started = Timestamp::from_second(started).ok();
        job
    };
    let jobs = vec![
        running(1, 0, true),
        running(2, 1, true),
        running(3, 1, false),
    ];
    assert!(decided(-19, jobs.clone()).is_empty());
    assert_eq!(decided(-20, jobs), ["hold job 2", "cancel job 3"]);
}
