//! The tracker's promises, on a clock that the tests move.

use jiff::Timestamp;

use super::*;

struct Scene {
    tracker: TicketTracker,
    now: Instant,
}

fn claim(number: u32) -> Claim {
    Claim {
        ticket: Ticket::new("login", number, Timestamp::UNIX_EPOCH),
        regions: ["eastus".parse().unwrap()].into(),
        folders: [OsString::from("run")].into(),
        needs: BTreeSet::new(),
        awaits_parents: false,
        may_start_at_once: true,
    }
}

fn after_parents(number: u32) -> Claim {
    Claim {
        awaits_parents: true,
        ..claim(number)
    }
}

fn pushed() -> Answer {
    Answer::done()
}

fn failed(will_retry: bool) -> Answer {
    let why = "it failed.".into();
    Answer::Failed { why, will_retry }
}

impl Scene {
    fn new() -> Self {
        Self {
            tracker: TicketTracker::new(Duration::from_secs(600)),
            now: Instant::now(),
        }
    }

    fn pass(&mut self, milliseconds: u64) {
        self.now += Duration::from_millis(milliseconds);
    }

    fn submit_held(&mut self, claim: Claim) {
        self.tracker
            .submit(claim.clone(), true, self.now, Duration::ZERO);
        self.tracker.client_left(&claim.ticket, true, self.now);
    }

    /// Makes the push that is due, if one is.
    fn push(&mut self, answer: &Answer) -> bool {
        let batch = self.tracker.begin_push(self.now);
        batch
            .map(|batch| self.tracker.end_push(&batch, answer, self.now))
            .is_some()
    }

    /// The jobs that may start, of those that Slurm lists.
    fn look(&mut self, listed: &[Claim], sbatch_runs: bool) -> Vec<u32> {
        let now = self.now;
        let ready = self
            .tracker
            .observe(listed.to_vec(), now, |_| sbatch_runs, |_| now);
        ready.iter().map(Ticket::pid).collect()
    }
}

#[test]
fn a_push_does_not_cover_a_ticket_that_came_after_it_began() {
    let mut scene = Scene::new();
    scene.submit_held(claim(1));
    let batch = scene.tracker.begin_push(scene.now).unwrap();
    scene.submit_held(claim(2));
    assert_eq!(scene.look(&[claim(1), claim(2), claim(3)], true), [0; 0]);
    scene.tracker.end_push(&batch, &pushed(), scene.now);
    assert_eq!(scene.look(&[claim(1), claim(2), claim(3)], true), [1]);
    assert!(scene.push(&pushed()));
    assert_eq!(scene.look(&[claim(2), claim(3)], true), [2, 3]);
}

#[test]
fn a_job_that_reaches_slurm_long_after_its_push_is_still_released() {
    let mut scene = Scene::new();
    scene.submit_held(claim(1));
    scene.push(&pushed());
    for _ in 0..5 {
        scene.pass(60_000);
        assert_eq!(scene.look(&[], true), [0; 0]);
        assert!(scene.tracker.awaits_slurm());
    }
    assert_eq!(scene.look(&[claim(1)], false), [1]);
}

#[test]
fn a_job_that_slurm_refused_is_forgotten_soon_after_its_sbatch_ends() {
    let mut scene = Scene::new();
    scene.submit_held(claim(1));
    scene.push(&pushed());
    scene.look(&[], false);
    assert_eq!(scene.tracker.tickets(), 1);
    scene.pass(20_000);
    scene.look(&[], false);
    assert_eq!(scene.tracker.tickets(), 0);
}

#[test]
fn a_job_that_was_told_in_time_is_not_looked_for() {
    let mut scene = Scene::new();
    scene
        .tracker
        .submit(claim(1), true, scene.now, Duration::ZERO);
    scene.push(&pushed());
    assert_eq!(scene.tracker.answer(&claim(1).ticket), Some(&pushed()));
    scene
        .tracker
        .client_left(&claim(1).ticket, false, scene.now);
    assert_eq!(scene.tracker.tickets(), 0);
}

#[test]
fn a_later_component_keeps_the_ticket_that_an_earlier_one_did_not_need() {
    let mut scene = Scene::new();
    scene
        .tracker
        .submit(claim(1), true, scene.now, Duration::ZERO);
    scene.push(&pushed());
    scene.submit_held(claim(1));
    scene
        .tracker
        .client_left(&claim(1).ticket, false, scene.now);
    assert!(scene.push(&pushed()));
    assert_eq!(scene.look(&[claim(1)], true), [1]);
}

#[test]
fn five_hundred_submissions_in_a_loop_take_a_few_pushes() {
    let mut scene = Scene::new();
    let claims: Vec<Claim> = (0..500).map(claim).collect();
    let mut pushes = 0;
    for claim in &claims {
        scene.submit_held(claim.clone());
        pushes += usize::from(scene.push(&pushed()));
        scene.pass(30);
    }
    scene.pass(500);
    assert!(scene.push(&pushed()), "the end of the run brings a push");
    assert_eq!(pushes + 1, 7);
    assert_eq!(scene.look(&claims, false).len(), 500);
}

#[test]
fn a_loop_on_a_slow_host_is_still_a_run() {
    let mut scene = Scene::new();
    let in_a_run = (0..5).map(|number| {
        scene.pass(900);
        let took = Duration::from_millis(200);
        scene.tracker.submit(claim(number), true, scene.now, took)
    });
    assert_eq!(Vec::from_iter(in_a_run), [false, false, false, true, true]);
}

#[test]
fn a_job_with_a_parent_at_the_site_needs_a_push_that_began_after_the_parent_ended() {
    let mut scene = Scene::new();
    scene.submit_held(after_parents(1));
    let early = scene.tracker.begin_push(scene.now).unwrap();
    assert_eq!(scene.look(&[after_parents(1)], false), [0; 0]);
    assert_eq!(scene.look(&[claim(1)], false), [0; 0]);
    scene.tracker.end_push(&early, &pushed(), scene.now);
    assert_eq!(scene.look(&[claim(1)], false), [0; 0]);
    assert!(scene.push(&pushed()));
    assert_eq!(scene.look(&[claim(1)], false), [1]);
}

#[test]
fn a_job_for_two_regions_needs_a_push_to_each() {
    let mut scene = Scene::new();
    let mut both = claim(1);
    both.regions.insert("westus".parse().unwrap());
    scene.submit_held(both.clone());
    scene.push(&pushed());
    assert_eq!(scene.look(&[both.clone()], false), [0; 0]);
    scene.push(&pushed());
    assert_eq!(scene.look(&[both], false), [1]);
}

#[test]
fn a_region_that_hangs_or_fails_holds_up_only_the_jobs_that_need_it() {
    let mut scene = Scene::new();
    let mut both = claim(1);
    both.regions.insert("westus".parse().unwrap());
    scene.submit_held(both.clone());
    let [east, west] = [(); 2].map(|()| scene.tracker.begin_push(scene.now).unwrap());
    scene.submit_held(claim(2));
    assert!(!scene.push(&pushed()), "a region has one push at a time");
    scene.tracker.end_push(&east, &pushed(), scene.now);
    assert!(scene.push(&pushed()));
    assert_eq!(scene.look(&[both.clone(), claim(2)], false), [2]);
    scene.tracker.end_push(&west, &failed(true), scene.now);
    assert_eq!(scene.look(&[both], false), [0; 0]);
    assert!(scene.tracker.next_push().is_some());
}

#[test]
fn a_dropped_link_is_retried_for_the_configured_time_and_no_longer() {
    let mut scene = Scene::new();
    scene.submit_held(claim(1));
    let mut tries = 0;
    for second in 0..700 {
        tries += usize::from(scene.push(&failed(true)));
        assert_eq!(scene.look(&[claim(1)], false), [0; 0]);
        assert!(second >= 600 || scene.tracker.next_push().is_some());
        scene.pass(1000);
    }
    assert!((20..50).contains(&tries), "{tries}");
    assert_eq!(scene.tracker.next_push(), None);
}

#[test]
fn a_push_that_cannot_succeed_is_tried_again_only_with_the_next_submission() {
    let mut scene = Scene::new();
    scene.submit_held(claim(1));
    scene.push(&failed(false));
    scene.pass(60_000);
    scene.look(&[claim(1)], false);
    assert!(!scene.push(&pushed()));
    scene.submit_held(claim(2));
    assert!(scene.push(&pushed()));
    assert_eq!(scene.look(&[claim(1), claim(2)], false), [1, 2]);
}

#[test]
fn a_cancelled_job_ends_the_retries() {
    let mut scene = Scene::new();
    scene.submit_held(claim(1));
    scene.push(&failed(true));
    scene.look(&[claim(1)], false);
    scene.look(&[], false);
    assert_eq!(scene.tracker.next_push(), None);
}

#[test]
fn a_job_that_is_given_another_folder_or_the_sites_partition_no_longer_waits_in_vain() {
    let mut scene = Scene::new();
    scene.look(&[claim(1), claim(2)], false);
    scene.push(&failed(false));
    let moved = Claim {
        regions: BTreeSet::new(),
        folders: BTreeSet::new(),
        ..claim(1)
    };
    let fixed = Claim {
        folders: [OsString::from("other")].into(),
        ..claim(2)
    };
    assert_eq!(scene.look(&[moved, fixed.clone()], false), [1]);
    assert!(scene.push(&pushed()));
    assert_eq!(scene.look(&[fixed], false), [2]);
}

#[test]
fn a_job_that_became_free_during_its_push_gets_no_credit_for_it() {
    let mut scene = Scene::new();
    scene.submit_held(Claim {
        may_start_at_once: false,
        ..claim(1)
    });
    scene.submit_held(claim(2));
    scene.push(&pushed());
    assert_eq!(scene.look(&[claim(1), claim(2)], false), [1, 2]);
    assert_eq!(
        [1, 2].map(|n| scene.tracker.credited(&claim(n).ticket).len()),
        [0, 1]
    );
}
