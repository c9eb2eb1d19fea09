//! Random schedules of jobs and faults, each made from its seed alone.

use std::sync::Arc;

use azburst_policy::Config;
use azburst_slurm::{NodeChange, Power};
use burstd::azure::{AzureView, Condition, Fault, Source};
use burstd::memory::{Memory, Reason};
use burstd::plan::{Action, Call, SlurmView, plan};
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
    let job = world.slurm.submit(name, width, length);
    world.note(|| format!("* job {job}: {width} of {name} for {length} s"));
}

fn disturb(world: &mut World) {
    let (now, rng) = (world.now, &mut world.rng);
    let (kind, seconds) = (rng.u8(..12), rng.u64(2..400));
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
            2..6 => disturb(world),
            _ => {}
        }
        world.step()?;
    }

    world.loss = 0;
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
    let config = config(QUEUES);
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

/// State is lost while lists show a node's deleted machine, and not yet the one that runs its job.
#[test]
fn a_deleted_machine_that_is_adopted_does_not_take_its_successors_job_down() {
    assert_eq!(first_failure(plan, 92_843..92_844), None);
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
        memory: &Memory,
        now: Timestamp,
    ) -> Vec<Action> {
        let mut memory = memory.clone();
        for machine in memory.machines.values_mut().filter(|m| m.ready.is_some()) {
            let listed = |vm: &burstd::azure::Vm| vm.name == machine.vm;
            if azure.vms.iter().any(|list| !list.items.iter().any(listed)) {
                Arc::make_mut(machine).trouble = Some(Reason::Vanished);
            }
        }
        plan(config, slurm, azure, &memory, now)
    }
    assert_caught(planted, "was requeued for nothing");
}

#[test]
fn a_planner_that_ignores_lost_state_is_caught() {
    assert_caught(
        |config, slurm, azure, memory, now| {
            let mut memory = memory.clone();
            memory.blind_until = None;
            plan(config, slurm, azure, &memory, now)
        },
        "seed",
    );
}

#[test]
fn a_planner_that_forgets_orphan_nics_is_caught() {
    assert_caught(
        |config, slurm, azure, memory, now| {
            let mut actions = plan(config, slurm, azure, memory, now);
            actions.retain(|action| !matches!(action, Action::Call(Call::Remove(_))));
            actions
        },
        "left:",
    );
}
