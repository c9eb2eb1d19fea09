//! Times one planning round at 1,000 and 10,000 nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use azburst_model::{Job, JobId, JobState, Node, Power};
use azburst_planner::{AzureView, Condition, Listing, SlurmView, State, Vm, plan};
use azburst_policy::{Config, SlurmRelease};
use jiff::Timestamp;

const ROUNDS: usize = 41;

/// Every node is asked for by a job of its own, and as many jobs wait.
fn burst(config: &Config) -> SlurmView {
    let (name, queue) = config.queues.first_key_value().unwrap();
    let job = |id, state, nodes| Job {
        id: JobId(id),
        label: azburst_model::JobLabel::Whole(JobId(id)),
        uid: 1000,
        state,
        partitions: vec![name.to_string()],
        nodes,
        batch: true,
        ..Job::default()
    };
    let starting = Node {
        power: Power::Starting,
        busy: true,
        ..Node::default()
    };
    let numbers = || 1..=queue.machines;
    let holding = numbers().map(|n| job(n, JobState::Configuring, vec![name.node(n)]));
    let waiting = numbers().map(|n| job(queue.machines + n, JobState::Pending, Vec::new()));
    SlurmView {
        release: SlurmRelease::new(24, 11),
        nodes: numbers()
            .map(|n| (name.node(n), starting.clone()))
            .collect(),
        jobs: holding.chain(waiting).collect(),
    }
}

fn listed(state: &State, began: Timestamp) -> AzureView {
    let vms = state.machines.values().map(|machine| Vm {
        name: machine.vm.clone(),
        node: machine.node.clone(),
        queue: machine.queue.clone(),
        offer: machine.offer.clone(),
        requested: machine.requested,
        token: None,
        tagged: true,
        lacks_joined_tag: false,
        condition: Condition::Running,
    });
    let items = vms.collect();
    AzureView {
        vms: Some(Listing { began, items }),
        leftovers: None,
    }
}

/// The median round that launches every machine, and the median one with all of them up.
fn rounds(nodes: u32, cold: bool) -> [Duration; 2] {
    let example = include_str!("../../azburst.yaml.example");
    let config = Config::parse(&example.replace("machines: 2", &format!("machines: {nodes}")));
    let (config, now) = (
        config.unwrap(),
        Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_hours(500_000),
    );
    let (mut slurm, mut state) = (burst(&config), State::new(&config));
    state.begin_run(now, 0);
    let mut ballast = vec![0_u8; if cold { 256 << 20 } else { 0 }];
    let mut settle = |slurm: &SlurmView, state: &mut State| {
        let azure = listed(state, now);
        let mut times = [Duration::ZERO; ROUNDS].map(|_| {
            // In burstd a round follows two seconds of other work, which empties the caches.
            (ballast.iter_mut().step_by(64)).for_each(|byte| *byte = byte.wrapping_add(1));
            std::hint::black_box(&ballast);
            let began = Instant::now();
            std::hint::black_box(plan(&config, Some(slurm), &azure, state, now));
            began.elapsed()
        });
        let mut actions = plan(&config, Some(slurm), &azure, state, now);
        state.record(&mut actions, true, now, |_, _| ());
        times.sort();
        times[ROUNDS / 2]
    };
    let launching = settle(&slurm, &mut state);
    assert_eq!(state.machines.len(), nodes as usize);
    (slurm.nodes.values_mut()).for_each(|node| node.power = Power::On);
    (state.machines.values_mut()).for_each(|machine| Arc::make_mut(machine).joined = Some(now));
    settle(&slurm, &mut state);
    [launching, settle(&slurm, &mut state)]
}

fn main() {
    println!("one planning round, median of {ROUNDS} (target: 50 ms and 15 times)");
    for (cold, caches) in [(true, "cold caches"), (false, "back to back")] {
        let (small, large) = (rounds(1_000, cold), rounds(10_000, cold));
        for (at, what) in ["launching every node", "every node up"].iter().enumerate() {
            let (small, large) = (small[at], large[at]);
            let ratio = large.div_duration_f64(small);
            println!(
                "  {what}, {caches}: {small:.2?} at 1,000 nodes, {large:.2?} at 10,000, {ratio:.1} times"
            );
        }
    }
}
