//! Faults that take many minutes, at their true length, on the reference queue.

use std::sync::LazyLock;

use azburst_model::{JobId, JobState, NodeChange};
use azburst_planner::Condition;
use azburst_policy::Config;

use crate::azure::Fate;
use crate::world::{ROUND, World};

static REFERENCE: LazyLock<Config> = LazyLock::new(|| Config::parse(crate::EXAMPLE).unwrap());
const MINUTE: u64 = 60;

fn world() -> World<'static> {
    let mut world = World::new(&REFERENCE, 0);
    world.azure.create_time = 4 * MINUTE;
    world.trace = Some(Vec::new());
    world
}

impl World<'_> {
    fn submit(&mut self, seconds: u64) -> JobId {
        self.slurm
            .submit(&"eus-test".parse().unwrap(), 1, 2, seconds)
    }

    /// How long it took.
    #[track_caller]
    fn until(&mut self, most: u64, holds: impl Fn(&Self) -> bool) -> u64 {
        let began = self.now;
        while !holds(self) {
            let verdict = self.step();
            let story = || self.trace.as_ref().unwrap().join("\n");
            assert!(verdict.is_ok(), "{}\n{verdict:?}", story());
            assert!(self.now - began <= most, "{}\nnot in {most} s", story());
        }
        self.now - began
    }

    #[track_caller]
    fn pass(&mut self, seconds: u64) {
        let end = self.now + seconds;
        self.until(seconds + ROUND, |world| world.now >= end);
    }

    #[track_caller]
    fn until_job(&mut self, job: JobId, state: JobState, most: u64) -> u64 {
        self.until(most, |world| world.slurm.jobs[&job].job.state == state)
    }

    #[track_caller]
    fn run_out(&mut self) {
        self.until(120 * MINUTE, World::is_empty);
    }
}

#[test]
fn a_nic_that_is_reserved_for_three_minutes_is_removed_after_them() {
    let mut world = world();
    world.azure.fates.push_back(Fate::NoCapacity);
    world.submit(MINUTE);
    world.until(5 * MINUTE, |world| !world.azure.leftovers.is_empty());
    let took = world.until(4 * MINUTE, |world| world.azure.leftovers.is_empty());
    assert!(took > 170, "{took}");
    world.run_out();
}

#[test]
fn a_delete_that_hangs_for_twenty_minutes_holds_its_place_and_alerts_once() {
    let mut world = world();
    world.azure.hangs.extend([20 * MINUTE; 2]);
    world.submit(MINUTE);
    world.submit(MINUTE);
    world.until(15 * MINUTE, |world| world.azure.hangs.is_empty());
    let node = "eus-test-1".parse().unwrap();
    world.slurm.change(&node, &NodeChange::Resume, world.now);
    let job = world.submit(10 * MINUTE);
    world.pass(19 * MINUTE);
    assert_eq!(world.azure.creates, 2);
    world.run_out();
    assert_eq!(
        (world.azure.creates, world.slurm.finished[&job].starts),
        (3, 1)
    );
    assert_eq!(world.alerts.len(), 1);
    assert!(world.alerts[0].contains("Still billing: eus-test-1"));
}

#[test]
fn a_vm_that_is_ready_after_the_boot_timeout_is_deleted_and_the_job_runs_on_another() {
    let mut world = world();
    world.azure.fates.push_back(Fate::Slow(29 * MINUTE));
    let job = world.submit(MINUTE);
    world.until_job(job, JobState::Configuring, MINUTE);
    let took = world.until_job(job, JobState::Pending, 31 * MINUTE);
    assert!(took >= 30 * MINUTE, "{took}");
    world.run_out();
    assert_eq!(
        (world.azure.creates, world.slurm.finished[&job].starts),
        (2, 1)
    );
}

#[test]
fn a_job_outlasts_slurmctld_the_link_azure_and_burstd_being_away_for_minutes() {
    let outages: [fn(&mut World); 4] = [
        |world| world.slurm.down_until = world.now + 20 * MINUTE,
        // Past SlurmdTimeout, it is Slurm that gives the job up.
        |world| world.link_down_until = world.now + 290,
        |world| world.arm_down_until = world.now + 20 * MINUTE,
        |world| world.kill_burstd(20 * MINUTE),
    ];
    for outage in outages {
        let mut world = world();
        let job = world.submit(25 * MINUTE);
        world.until_job(job, JobState::Running, 5 * MINUTE);
        outage(&mut world);
        world.run_out();
        assert_eq!(
            (world.azure.creates, world.slurm.finished[&job].starts),
            (1, 1)
        );
    }
}

#[test]
fn a_vm_that_lists_hide_for_a_minute_survives_even_the_loss_of_burstds_state() {
    let mut world = world();
    (world.azure.list_lag, world.azure.create_time) = (60, 20);
    let job = world.submit(MINUTE);
    world.until(MINUTE, |world| world.azure.creates == 1);
    world.kill_burstd(0);
    world.disk = None;
    world.until_job(job, JobState::Running, 2 * MINUTE);
    world.run_out();
    assert_eq!(world.azure.creates, 1);
    assert!(world.disk.unwrap().backoffs.is_empty());
}

#[test]
fn a_machine_that_stops_under_a_job_is_noticed_in_half_a_minute_and_the_job_starts_anew() {
    let mut world = world();
    let job = world.submit(20 * MINUTE);
    world.until_job(job, JobState::Running, 5 * MINUTE);
    world.pass(MINUTE);
    let instance = world.azure.instances.values_mut().next().unwrap();
    instance.halt(Condition::Stopped("deallocated".into()));
    world.until_job(job, JobState::Pending, 30);
    world.until(4 * ROUND, |world| world.azure.creates == 2);
    world.run_out();
    assert_eq!(world.slurm.finished[&job].starts, 2);
}

#[test]
fn a_paused_queue_tries_one_machine_at_a_time_ever_more_rarely_and_recovers_by_itself() {
    let mut world = world();
    world.azure.fates.extend([Fate::BadImage; 100]);
    let jobs = [(); 5].map(|()| world.submit(MINUTE));
    world.until(20 * MINUTE, |world| !world.alerts.is_empty());
    world.until(5 * MINUTE, |world| world.azure.instances.is_empty());
    let before = world.azure.creates;
    for _ in 0..120 * MINUTE / ROUND {
        world.pass(ROUND);
        assert!(world.azure.instances.len() <= 1);
    }
    let trials = world.azure.creates - before;
    assert!((4..=7).contains(&trials), "{trials}");

    world.azure.fates.clear();
    world.run_out();
    assert!(jobs.iter().all(|job| world.slurm.finished[job].starts == 1));
    assert_eq!(world.alerts.len(), 1);
}

#[test]
fn an_idle_machine_that_slurm_would_keep_for_ever_is_deleted() {
    let mut world = world();
    world
        .slurm
        .slots
        .values_mut()
        .for_each(|slot| slot.excluded = true);
    world.submit(MINUTE);
    world.until(10 * MINUTE, |world| world.slurm.jobs.is_empty());
    let took = world.until(11 * MINUTE, World::is_empty);
    assert!(took > 10 * MINUTE, "{took}");
}

#[test]
fn a_nic_that_can_never_be_deleted_alerts_once() {
    let mut world = world();
    world.azure.fates.push_back(Fate::NoCapacity);
    world.submit(MINUTE);
    world.until(5 * MINUTE, |world| !world.azure.leftovers.is_empty());
    world.azure.leftovers[0].1 = u64::MAX;
    world.pass(60 * MINUTE);
    let about_it = |alert: &&String| alert.contains("outlived their VMs") && alert.contains("nic-");
    assert_eq!(world.alerts.iter().filter(about_it).count(), 1);
}

#[test]
fn maintenance_that_is_announced_early_moves_only_the_job_that_is_still_running_just_before_it() {
    for (length, starts) in [(10 * MINUTE, 1), (25 * MINUTE, 2)] {
        let mut world = world();
        let job = world.submit(length);
        world.until_job(job, JobState::Running, 5 * MINUTE);
        let instance = world.azure.instances.values_mut().next().unwrap();
        let (vm, at) = (instance.vm.name.clone(), world.now + 20 * MINUTE);
        instance.maintenance = Some(at);
        let took = world.until(16 * MINUTE, |w| !w.azure.instances.contains_key(&vm));
        assert!(took >= length.min(15 * MINUTE), "{took}");
        world.run_out();
        assert_eq!(world.slurm.finished[&job].starts, starts);
        assert!(world.disk.unwrap().backoffs.is_empty());
    }
}

#[test]
fn a_vm_that_loses_the_clusters_tag_is_deleted_if_it_is_remembered_and_reported_if_not() {
    for is_remembered in [true, false] {
        let mut world = world();
        let job = world.submit(MINUTE);
        world.until_job(job, JobState::Running, 5 * MINUTE);
        world.until(2 * MINUTE, |world| world.slurm.jobs.is_empty());
        world.azure.instances.values_mut().next().unwrap().vm.tagged = false;
        if !is_remembered {
            world.kill_burstd(0);
            world.disk = None;
            world.pass(30 * MINUTE);
            world.kill_burstd(0);
            world.pass(MINUTE);
            world.azure.instances.values_mut().next().unwrap().vm.tagged = true;
        }
        world.run_out();
        let about_it = |alert: &&String| alert.contains("but not its tag");
        let alerts = world.alerts.iter().filter(about_it).count();
        assert_eq!(alerts, usize::from(!is_remembered));
    }
}

/// Lists then show the node's vanished machine, and not yet the one that runs its job.
#[test]
fn a_deleted_machine_that_is_adopted_does_not_take_its_successors_job_down() {
    let mut world = world();
    (world.azure.list_lag, world.azure.create_time) = (60, 6);
    let job = world.submit(10 * MINUTE);
    world.until_job(job, JobState::Running, MINUTE);
    world.pass(2 * MINUTE);
    let first = world.azure.instances.keys().next().unwrap().clone();
    world.azure.vanish(&first, world.now);
    world.until(50, |world| world.slurm.jobs[&job].starts == 2);
    world.kill_burstd(0);
    world.disk = None;
    world.until(20, |world| {
        world
            .disk
            .iter()
            .any(|disk| disk.machines.keys().eq([&first]))
    });
    world.run_out();
    assert_eq!(
        (world.azure.creates, world.slurm.finished[&job].starts),
        (2, 2)
    );
}

#[test]
fn with_a_full_disk_no_machine_is_made_and_an_idle_one_is_still_deleted() {
    let mut world = world();
    world.submit(MINUTE);
    world.until(10 * MINUTE, |world| world.slurm.jobs.is_empty());
    world.disk_full_until = world.now + 20 * MINUTE;
    world.until(6 * MINUTE, World::is_empty);
    let job = world.submit(MINUTE);
    world.pass(10 * MINUTE);
    assert_eq!(world.azure.creates, 1);
    world.run_out();
    assert_eq!(
        (world.azure.creates, world.slurm.finished[&job].starts),
        (2, 1)
    );
}

#[test]
fn a_crash_between_the_save_and_the_create_makes_one_machine() {
    let mut world = world();
    world.pass(10);
    let job = world.submit(MINUTE);
    world.steps_to_crash = Some(0);
    world.until(MINUTE, |world| world.daemon.is_none());
    assert_eq!(
        (
            world.azure.creates,
            world.disk.as_ref().unwrap().machines.len()
        ),
        (0, 1)
    );
    world.run_out();
    assert_eq!(
        (world.azure.creates, world.slurm.finished[&job].starts),
        (1, 1)
    );
}

#[test]
fn a_job_gets_no_machine_until_it_has_credit_and_the_ceiling_is_lifted() {
    let mut world = world();
    world.slurm.ledger.set(Some(3));
    let job = world.submit(MINUTE);
    world.pass(10 * MINUTE);
    assert!(world.slurm.jobs[&job].job.held);
    world.slurm.ledger.set(Some(4));
    world.ceiling_until = world.now + 10 * MINUTE;
    world.pass(9 * MINUTE);
    assert!(!world.slurm.jobs[&job].job.held && world.azure.creates == 0);
    world.run_out();
    assert_eq!(
        (world.azure.creates, world.slurm.ledger.credit()),
        (1, Some(2))
    );
}

#[test]
fn jobs_that_share_a_machine_both_start_anew_when_it_vanishes() {
    let mut world = world();
    let jobs = [(); 2].map(|()| {
        world
            .slurm
            .submit(&"eus-test".parse().unwrap(), 1, 1, 10 * MINUTE)
    });
    world.until_job(jobs[1], JobState::Running, 5 * MINUTE);
    assert_eq!(world.azure.creates, 1);
    let vm = world.azure.instances.keys().next().unwrap().clone();
    world.azure.vanish(&vm, world.now);
    world.run_out();
    assert_eq!(jobs.map(|job| world.slurm.finished[&job].starts), [2, 2]);
}

#[test]
fn a_job_that_the_gate_sends_back_lets_its_machine_go_and_runs_once_when_a_mover_returns() {
    let mut world = world();
    world.slurm.mover_away_until = 30 * MINUTE;
    let job = world.submit(MINUTE);
    world.until_job(job, JobState::Running, 5 * MINUTE);
    world.until(8 * MINUTE, |world| world.azure.instances.is_empty());
    assert_eq!(world.slurm.jobs[&job].starts, 0);
    world.run_out();
    assert_eq!(
        (world.azure.creates, world.slurm.finished[&job].starts),
        (2, 1)
    );
    assert!(world.alerts[0].starts_with("No mover is running"));
}

#[test]
fn a_crash_at_any_step_of_a_forced_requeue_leaves_the_job_held_and_with_its_no_requeue() {
    let mut was_ever_lifted = false;
    for steps in 0..12 {
        let mut world = world();
        world.slurm.ledger.set(Some(0));
        world.pass(10);
        let job = world.submit(MINUTE);
        world.slurm.jobs.get_mut(&job).unwrap().job.may_requeue = false;
        world.steps_to_crash = Some(steps);
        world.pass(2 * ROUND);
        was_ever_lifted |= world.slurm.jobs[&job].job.may_requeue;
        world.pass(MINUTE);
        let job = &world.slurm.jobs[&job].job;
        assert!(
            job.is_pending() && job.held && !job.may_requeue,
            "after {steps} steps: {job:?}"
        );
    }
    assert!(was_ever_lifted);
}

#[test]
fn with_burstd_dead_for_hours_nothing_bills_for_long_and_its_return_counts_no_failure() {
    for fate in [Fate::Healthy, Fate::NeverBoots] {
        let mut world = world();
        let running = world.submit(25 * MINUTE);
        world.until_job(running, JobState::Running, 5 * MINUTE);
        world.azure.fates.push_back(fate);
        let booting = world.submit(MINUTE);
        world.until(MINUTE, |world| world.azure.creates == 2);
        world.kill_burstd(180 * MINUTE);
        world.until(56 * MINUTE, |world| world.azure.instances.is_empty());

        world.until(180 * MINUTE, |world| world.daemon.is_some());
        world.run_out();
        let starts = [running, booting].map(|job| world.slurm.finished[&job].starts);
        assert_eq!((starts, world.azure.creates), ([1, 1], 3));
        let story = world.trace.unwrap().join("\n");
        assert!(!story.contains("Failure"), "{story}");
    }
}
