//! Random schedules of jobs and faults, each made from its seed alone.

use std::sync::Arc;

use azburst_model::{NodeChange, Power};
use azburst_planner::{
    Action, AzureCall, AzureView, Condition, Fault, Reason, SlurmView, Source, State, plan,
};
use azburst_policy::{Config, Period};
use jiff::Timestamp;

use crate::azure::{Agent, Fate};
use crate::config;
use crate::world::{Planner, Verdict, World};

const QUEUES: &str = "
  wide: {region: eastus, accounts: [a], size: Standard_D2s_v5, fallback_sizes: [Standard_E2s_v5],
         cores: 2, memory: 7G, machines: 3, machines_per_job: 2, max_time: 30m,
         idle_time: 30s, boot_timeout: 3m, retry_time: 15s}
  lone: {region: eastus, accounts: [a], size: Standard_D4s_v5, cores: 4, memory: 14G, machines: 1,
         max_time: 30m, idle_time: 10s, boot_timeout: 3m, retry_time: 15s}
  spot: {region: eastus, accounts: [a], size: Standard_D2s_v5, cores: 2, memory: 7G, machines: 2,
         spot: true, spot_fallback: true, warm_machines: 1,
         max_time: 30m, idle_time: 30s, boot_timeout: 3m, retry_time: 15s}
";
const FAULTS_END: u64 = 500;
const ALL_DONE_BY: u64 = 2 * 3600;
const ADMINS_REASON: &str = "maintenance";

fn submit(world: &mut World) {
    let (name, queue) = world.rng.choice(&world.config.queues).unwrap();
    let width = world.rng.usize(1..=queue.machines_per_job as usize);
    let length = world.rng.u64(..150);
    let cores = world.rng.choice([1, queue.cores]).unwrap();
    let job = world.slurm.submit(name, width, cores, length);
    let tasks = world.rng.choice([1, 1, 1, 3, 6]).unwrap();
    if tasks > 1 {
        world.slurm.jobs.get_mut(&job).unwrap().job.tasks = format!("1-{tasks}").parse().ok();
    }
    world.note(|| {
        format!("* job {job}: {tasks} times {cores} cores on {width} of {name} for {length} s")
    });
}

fn disturb(world: &mut World) {
    let (now, rng) = (world.now, &mut world.rng);
    let (kind, seconds) = (rng.u8(..17), rng.u64(2..400));
    let vm = rng.choice(world.azure.instances.keys()).cloned();
    let instance = vm.as_ref().and_then(|vm| world.azure.instances.get_mut(vm));
    let running = instance.filter(|instance| instance.vm.condition == Condition::Running);
    let fates = [
        Fate::OverQuota,
        Fate::NoCapacity,
        Fate::Vanishes,
        Fate::NeverBoots,
        Fate::BadImage,
        Fate::Slow(seconds),
    ];
    let fate = rng.choice(fates).unwrap();
    let what = match (kind, running, &vm) {
        (0 | 1, ..) => {
            let times = rng.usize(1..4);
            world.azure.fates.extend(std::iter::repeat_n(fate, times));
            format!("creates go wrong: {fate:?}")
        }
        (2, ..) => {
            world.azure.hangs.push_back(seconds);
            "a delete hangs".into()
        }
        (3, Some(instance), _) if seconds < 100 => {
            instance.vm.condition = Condition::Ailing(Fault::new(Source::Operation, "", ""));
            format!("an update of {} fails", instance.vm.name)
        }
        (3, Some(instance), _) if seconds < 200 => {
            instance.agent = Agent::Stopped;
            format!("{} hangs", instance.vm.name)
        }
        (3, Some(instance), _) => {
            let failed = Condition::Failed(Fault::new(Source::Operation, "", ""));
            let conditions = [Condition::Stopped("stopped".into()), failed];
            instance.halt(rng.choice(conditions).unwrap());
            format!("{} halts", instance.vm.name)
        }
        (4, Some(instance), _) if instance.vm.offer.spot && rng.bool() => {
            instance.eviction.get_or_insert(now + 30);
            format!("{} gets its notice", instance.vm.name)
        }
        (4, Some(instance), _) if seconds >= 230 => {
            instance
                .maintenance
                .get_or_insert(now + 3 * (seconds - 220));
            format!("{} is to be restarted", instance.vm.name)
        }
        (4, Some(_), Some(vm)) => {
            world.azure.vanish(vm, now);
            format!("{vm} is evicted")
        }
        (5, ..) => {
            world.slurm.down_until = now + seconds;
            "slurmctld stops".into()
        }
        (6, ..) => {
            world.link_down_until = now + seconds;
            "the link is cut".into()
        }
        (7, ..) => {
            world.arm_down_until = now + seconds;
            "ARM is down".into()
        }
        (8, ..) => {
            let job = rng.choice(world.slurm.jobs.keys()).copied();
            job.inspect(|job| world.slurm.cancel(*job, now));
            format!("{job:?} is cancelled")
        }
        (9, ..) => {
            world.kill_burstd(seconds / 10);
            world.disk = None;
            "burstd is killed and its state removed".into()
        }
        (10, ..) => {
            let credit = rng.i64(0..20);
            world.slurm.ledger.set(Some(credit));
            format!("the credit is set to {credit}")
        }
        (11, ..) => {
            world.ceiling_until = now + seconds;
            "the ceiling is reached".into()
        }
        (12, ..) => {
            world.slurm.mover_away_until = now + seconds;
            "the mover stops".into()
        }
        (13, ..) => {
            world.disk_full_until = now + seconds;
            "the disk is full".into()
        }
        (14, ..) => {
            world.steps_to_crash = Some(rng.u32(..8));
            "burstd is to crash in the middle of a plan".into()
        }
        _ => {
            world.kill_burstd(seconds.pow(2) / 400);
            "burstd is killed".into()
        }
    };
    world.note(|| format!("* {what} ({seconds} s)"));
}

fn run(world: &mut World) -> Verdict {
    world.azure.list_lag = world.rng.u64(..=60);
    world.azure.create_time = world.rng.u64(6..80);
    world.loss = world.rng.choice([0, 0, 5, 25]).unwrap();
    let drained = world.rng.bool().then(|| "wide-3".parse().unwrap());
    if let Some(node) = &drained {
        let reason = ADMINS_REASON.into();
        world.slurm.change(node, &NodeChange::Drain { reason }, 0);
    }
    submit(world);
    while world.now < FAULTS_END {
        match world.rng.u8(..100) {
            0..2 => submit(world),
            2..8 => disturb(world),
            _ => {}
        }
        world.step()?;
    }

    world.loss = 0;
    world.slurm.ledger.set(None);
    world.azure.fates.clear();
    world.azure.hangs.clear();
    world.note(|| "* the faults stop".into());
    let in_service = |world: &World| {
        let mut slots = world.slurm.slots.iter();
        slots.all(|(name, slot)| {
            let node = &slot.node;
            // A paused queue keeps all but enough nodes for one job drained, until that job comes.
            (node.power == Power::Off || slot.excluded)
                && (node.reason == ADMINS_REASON) == (Some(name) == drained.as_ref())
        })
    };
    while !(world.is_empty() && in_service(world)) {
        if world.now > ALL_DONE_BY {
            let (jobs, vms) = (world.slurm.jobs.keys(), world.azure.instances.keys());
            let nodes = Vec::from_iter(world.slurm.slots.iter().map(|(n, s)| (n, &s.node)));
            return Err(format!("left: jobs {jobs:?}, VMs {vms:?}, {nodes:?}"));
        }
        world.step()?;
    }
    Ok(())
}

/// The first schedule that breaks a promise, with its story.
fn first_failure(planner: Planner, seeds: impl Iterator<Item = u64>) -> Option<String> {
    let mut config = config(QUEUES);
    config.burstd.orphan_time = Period::from_minutes(2);
    let attempt = |seed, trace| {
        let mut world = World::new(&config, seed);
        (world.planner, world.trace) = (planner, trace);
        let broken = run(&mut world).err()?;
        let story = world.trace.unwrap_or_default().join("\n");
        Some(format!("{story}\nseed {seed}: {broken}"))
    };
    let mut seeds = seeds;
    let seed = seeds.find(|seed| attempt(*seed, None).is_some())?;
    attempt(seed, Some(Vec::new()))
}

/// AZBURST_SCHEDULES asks for more.
#[test]
fn a_thousand_schedules_of_faults_break_no_promise() {
    let count = std::env::var("AZBURST_SCHEDULES").map_or(1000, |count| count.parse().unwrap());
    let halves = std::thread::scope(|scope| {
        [0, 1]
            .map(|first| scope.spawn(move || first_failure(plan, (first..count).step_by(2))))
            .map(|half| half.join().unwrap())
    });
    if let Some(story) = halves.into_iter().flatten().next() {
        panic!("{story}");
    }
}

fn assert_caught(planner: Planner, promise: &str) {
    let story = first_failure(planner, 0..1000).expect("no schedule shows the planted fault");
    let verdict = story.lines().last().unwrap();
    assert!(verdict.contains(promise), "{verdict}");
}

#[test]
fn a_planner_that_trusts_a_lagging_list_is_caught() {
    fn planted(
        config: &Config,
        slurm: Option<&SlurmView>,
        azure: &AzureView,
        state: &State,
        now: Timestamp,
    ) -> Vec<Action> {
        let mut state = state.clone();
        for machine in state.machines.values_mut().filter(|m| m.was_ready()) {
            let listed = |vm: &azburst_planner::Vm| vm.name == machine.vm;
            if azure.vms.iter().any(|list| !list.items.iter().any(listed)) {
                Arc::make_mut(machine).trouble = Some(Reason::Vanished);
            }
        }
        plan(config, slurm, azure, &state, now)
    }
    assert_caught(planted, "was requeued for nothing");
}

#[test]
fn a_planner_that_ignores_lost_state_is_caught() {
    assert_caught(
        |config, slurm, azure, state, now| {
            let mut state = state.clone();
            state.rebuilding_until = None;
            plan(config, slurm, azure, &state, now)
        },
        "is over its cap",
    );
}

#[test]
fn a_planner_that_forgets_orphan_nics_is_caught() {
    assert_caught(
        |config, slurm, azure, state, now| {
            let mut actions = plan(config, slurm, azure, state, now);
            actions.retain(|action| !matches!(action, Action::Azure(AzureCall::Remove(_))));
            actions
        },
        "left:",
    );
}

#[test]
fn a_planner_that_ignores_credit_or_a_ceiling_is_caught() {
    assert_caught(
        |config, slurm, azure, state, now| {
            let mut state = state.clone();
            state.run.balances = None;
            plan(config, slurm, azure, &state, now)
        },
        "for a job with no credit",
    );
    assert_caught(
        |config, slurm, azure, state, now| {
            let mut state = state.clone();
            state.run.unfunded.clear();
            plan(config, slurm, azure, &state, now)
        },
        "past a ceiling",
    );
}

#[test]
fn holds_alone_do_not_keep_an_account_from_being_overdrawn() {
    let config = config(QUEUES);
    let is_overdrawn = |seed| {
        let mut world = World::new(&config, seed);
        world.slurm.ledger.admits_anything = true;
        run(&mut world).is_err_and(|broken| broken.contains("overdrawn"))
    };
    assert!((0..1000).any(is_overdrawn));
}
