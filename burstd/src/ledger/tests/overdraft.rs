//! No account spends credit that it lacks. Each job here asks for 60 core-minutes, unless it says otherwise.

use azburst_model::JobLabel;
use azburst_policy::Period;

use super::*;

fn running(books: &Books, ids: impl IntoIterator<Item = u32>) -> Vec<Job> {
    ids.into_iter()
        .map(|id| books.job(id, JobState::Running))
        .collect()
}

#[test]
fn of_many_jobs_that_start_at_once_as_many_pass_as_fit_and_a_refusal_is_final() {
    let books = Books::with(119);
    let jobs = running(&books, 1..=4);
    assert!(books.see(&jobs, &[]).is_empty());
    let ask_all = || Vec::from_iter(jobs.chunks(1).map(|job| books.admits(job)));
    assert_eq!(ask_all(), [true, false, false, false]);
    assert_eq!(
        (books.see(&jobs, &[]), books.balance().1),
        (vec![2, 3, 4], 60)
    );

    let grant = Change::Grant(Credit::Unlimited);
    books.ledger.change("azr_test", grant, "root", "").unwrap();
    assert_eq!(ask_all(), [true, false, false, false]);
}

#[test]
fn a_reading_from_before_a_job_passed_the_gate_does_not_free_its_credit() {
    let books = Books::with(60);
    assert!(books.admits(&running(&books, [1])));
    books.see(&[books.job(1, JobState::Configuring)], &[]);
    assert!(!books.admits(&running(&books, [2])));
}

#[test]
fn a_job_either_passes_the_gate_or_is_requeued_whichever_comes_first() {
    let books = Books::with(1000);
    let jobs = running(&books, [1, 2]);
    assert!(books.admits(&jobs[..1]));
    assert_eq!(
        books.ledger.refuse(&books.config, &jobs).unwrap(),
        jobs[1..]
    );
    assert!(!books.admits(&jobs[1..]));
}

#[test]
fn a_heterogeneous_job_passes_whole_or_not_at_all() {
    for (credit, passes, reserved) in [(119, false, 0), (120, true, 120)] {
        let books = Books::with(credit);
        let mut parts = running(&books, [1, 2]);
        (parts[0].label, parts[1].label) = [0, 1]
            .map(|part| JobLabel::Component(JobId(1), part))
            .into();
        assert_eq!(
            (books.admits(&parts), books.balance().1),
            (passes, reserved)
        );
    }
}

#[test]
fn an_allocation_that_may_never_come_to_the_gate_is_judged_when_it_is_seen() {
    let books = Books::with(60);
    let mut jobs = running(&books, [1, 2]);
    jobs.iter_mut().for_each(|job| job.batch = false);
    assert_eq!(books.see(&jobs, &[]), [2]);
    assert!(books.admits(&jobs[..1]));
}

#[test]
fn a_raised_time_limit_takes_what_is_free_and_is_charged_no_more() {
    let books = Books::with(70);
    let mut job = running(&books, [1]);
    assert!(books.admits(&job));
    job[0].time_limit = Some(Period::from_minutes(600));
    assert!(books.see(&job, &[]).is_empty());
    assert_eq!(books.charge(&[books.attempt(1, 36_000)]), [70]);
}

#[test]
fn a_limit_that_is_lowered_as_the_job_ends_does_not_lower_its_charge() {
    let books = Books::with(100);
    assert!(books.admits(&running(&books, [1])));
    let limit = Some(Period::from_minutes(1));
    assert_eq!(
        books.charge(&[AttemptRecord {
            limit,
            ..books.attempt(1, 600)
        }]),
        [20]
    );
}

#[test]
fn a_job_that_shrinks_keeps_the_rest_of_its_reservation_and_is_charged_for_the_rest_of_its_run() {
    let books = Books::with(60);
    assert!(books.admits(&running(&books, [1])));
    let before = AttemptRecord {
        state: "RESIZING".into(),
        ..books.attempt(1, 600)
    };
    for charge in [vec![20], vec![]] {
        assert_eq!(books.charge(std::slice::from_ref(&before)), charge);
        assert_eq!(books.balance(), (Credit::Limited(40), 40));
    }
    let mut after = AttemptRecord {
        submitted: before.ended,
        cores: 1,
        ..books.attempt(1, 300)
    };
    after.seconds_if_started = after.seconds_run.take();
    assert_eq!(books.charge(&[before, after]), [5]);
    assert_eq!(books.balance(), (Credit::Limited(35), 0));
}

#[test]
fn machines_that_are_held_with_no_step_are_charged_within_the_credit() {
    let mut books = Books::with(125);
    books.note_machine(|machine| machine.phase = Phase::Ready(books.began));
    let mut parts = running(&books, [1, 2]);
    (parts[0].label, parts[1].label) = [0, 1]
        .map(|part| JobLabel::Component(JobId(1), part))
        .into();
    assert!(books.admits(&parts));
    let stepless = |books: &Books, job| {
        books.charge(&[AttemptRecord {
            seconds_run: None,
            ..books.attempt(job, 1800)
        }])
    };
    assert_eq!(stepless(&books, 2), [60]);
    // A `salloc` that burstd never saw.
    books.config.queues.get_mut("eus-test").unwrap().interactive = true;
    assert_eq!(stepless(&books, 3), [5]);
}

#[test]
fn a_step_that_is_refused_does_not_have_its_job_requeued() {
    let books = Books::with(0);
    let job = running(&books, [1]);
    let claim = CreditClaim {
        is_for_step: true,
        ..CreditClaim::of(&job[0]).unwrap()
    };
    assert!(
        books
            .ledger
            .admit(&books.config, &[claim])
            .unwrap()
            .is_some()
    );
    assert!(books.see(&job, &[]).is_empty());
}

#[test]
fn an_attempt_that_was_cut_short_before_it_passed_the_gate_is_free_however_often_it_is_read() {
    for (has_gate, passes, state, charge) in [
        (true, false, "NODE_FAIL", 0),
        (true, false, "REQUEUED", 0),
        (true, false, "CANCELLED", 0),
        (true, true, "NODE_FAIL", 2),
        (false, false, "NODE_FAIL", 2),
        // The ledger has been put back from a backup.
        (true, false, "COMPLETED", 2),
    ] {
        let books = Books::with(100);
        books.note_machine(|machine| machine.contact.has_gate = Some(has_gate));
        assert!(!passes || books.admits(&running(&books, [1])));
        let attempt = [AttemptRecord {
            state: state.into(),
            ..books.attempt(1, 30)
        }];
        assert_eq!(
            books.charge(&attempt),
            [charge],
            "{has_gate} {passes} {state}"
        );
        assert!(books.charge(&attempt).is_empty());
    }
}

#[test]
fn a_job_that_passed_the_gate_is_charged_before_its_step_is_recorded() {
    let books = Books::with(100);
    assert!(books.admits(&running(&books, [1])));
    let mut attempt = books.attempt(1, 300);
    attempt.seconds_if_started = attempt.seconds_run.take();
    assert_eq!(books.charge(&[attempt]), [10]);
    assert!(books.charge(&[books.attempt(1, 300)]).is_empty());
}

#[test]
fn no_order_of_starts_ends_requeues_grants_and_limits_overdraws_an_account_or_a_share() {
    let mut refusals = 0;
    for seed in 0..10 {
        let (mut rng, books) = (fastrand::Rng::with_seed(seed), Books::with(0));
        books.note_machine(|machine| machine.contact.has_gate = Some(true));
        books
            .ledger
            .0
            .pragma_update(None, "synchronous", "off")
            .unwrap();
        // Each job with whether it has passed the gate.
        let (mut jobs, mut reading) = (Vec::<(Job, bool)>::new(), Vec::new());
        let (mut granted, mut allowed) = (0, 0);
        for step in 0..400 {
            let one = rng.choice(0..jobs.len());
            match (rng.u8(..12), one) {
                (0..3, _) if jobs.len() < 8 => {
                    // An id that comes again is a requeue.
                    let mut job = books.job(rng.u32(1..30), JobState::Running);
                    (job.submitted, job.user) = (books.at(step), format!("user{}", rng.u8(1..=2)));
                    job.time_limit = Some(Period::from_minutes(rng.u64(1..20)));
                    jobs.push((job, false));
                }
                (3..6, Some(one)) => {
                    jobs[one].1 = books.admits(&[jobs[one].0.clone()]);
                    refusals += u32::from(!jobs[one].1);
                }
                (6..8, Some(one)) => {
                    let (job, has_passed) = jobs.swap_remove(one);
                    let ends = ["NODE_FAIL", "REQUEUED", "CANCELLED", "TIMEOUT"];
                    books.charge(&[AttemptRecord {
                        state: ends[rng.usize(..3 + usize::from(has_passed))].into(),
                        submitted: job.submitted,
                        user: job.user,
                        ..books.attempt(job.id.0, rng.i64(0..1500))
                    }]);
                }
                (8, _) => reading = jobs.iter().map(|(job, _)| job.clone()).collect(),
                (9, _) => drop(books.see(&reading, &[])),
                (10, _) => {
                    let more = rng.i64(0..40);
                    granted += more;
                    books
                        .ledger
                        .change("azr_test", Change::Grant(Credit::Limited(more)), "", "")
                        .unwrap();
                }
                _ => {}
            }
            if step % 50 == 0 {
                allowed += rng.i64(0..30);
                books
                    .ledger
                    .limit("azr_test", "user1", Credit::Limited(allowed), "", "")
                    .unwrap();
            }
            let balance = Balance::of("azr_test", &books.ledger.balances().unwrap());
            let charged = balance.charged.signed();
            assert!(
                charged <= granted && balance.left.count() == granted - charged,
                "seed {seed}: {balance:?}"
            );
            assert!(
                balance.limits[0].charged.signed() <= allowed,
                "seed {seed}: {balance:?}"
            );
        }
    }
    assert!(refusals > 100, "{refusals}");
}
