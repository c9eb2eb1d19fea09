//! A model of slurmctld's power saving and scheduling, with one job to a node.

use std::collections::BTreeMap;

use azburst_api::machine::VmName;
use azburst_policy::{Config, NodeName, QueueName, SlurmRelease};
use azburst_slurm::{Demand, Job, JobId, JobState, Node, NodeChange, Power};
use burstd::plan::SlurmView;

pub const SITE_NODE: &str = "site-1";
const SUSPEND_TIMEOUT: u64 = 120;
const SLURMD_TIMEOUT: u64 = 300;
const REQUEUE_DELAY: u64 = 121;

#[derive(Default)]
pub struct Slot {
    pub node: Node,
    /// When its power state last changed, or its last job ended.
    since: u64,
    /// It is in SuspendExcNodes.
    pub excluded: bool,
    /// The VM whose slurmd has registered, and when that last answered.
    pub slurmd: Option<(VmName, u64)>,
}

pub struct Work {
    pub job: Job,
    queue: QueueName,
    width: usize,
    length: u64,
    /// While it waits, when it may start. While it runs, when it will end.
    due: u64,
    pub starts: u32,
}

pub struct Slurm {
    pub slots: BTreeMap<NodeName, Slot>,
    pub jobs: BTreeMap<JobId, Work>,
    pub finished: BTreeMap<JobId, Work>,
    pub down_until: u64,
}

impl Slurm {
    pub fn new(config: &Config) -> Self {
        let mut slots = BTreeMap::<_, Slot>::new();
        for (name, queue) in &config.queues {
            for number in 1..=queue.machines {
                slots.entry(name.node(number)).or_default().excluded =
                    number <= queue.warm_machines;
            }
        }
        Self {
            slots,
            jobs: BTreeMap::new(),
            finished: BTreeMap::new(),
            down_until: 0,
        }
    }

    pub fn submit(&mut self, queue: &QueueName, width: usize, length: u64) -> JobId {
        let id = JobId((self.jobs.len() + self.finished.len() + 1) as u32);
        let job = Job {
            id,
            array: id,
            uid: 1000,
            state: JobState::Pending,
            reason: String::new(),
            partitions: vec![queue.to_string()],
            nodes: Vec::new(),
            batch: true,
            comment: String::new(),
            admin_comment: String::new(),
            demand: Demand {
                may_requeue: true,
                ..Demand::default()
            },
        };
        let work = Work {
            job,
            queue: queue.clone(),
            width,
            length,
            due: 0,
            starts: 0,
        };
        self.jobs.insert(id, work);
        id
    }

    pub fn cancel(&mut self, id: JobId, now: u64) {
        if let Some(work) = self.jobs.remove(&id) {
            self.free(&work.job.nodes, now);
            self.finished.insert(id, work);
        }
    }

    pub fn view(&self, now: u64) -> Option<SlurmView> {
        // An idle node of the site's own that is down: the kind that burstd would resume.
        let site = Node {
            down: true,
            reason: "Not responding".into(),
            ..Node::default()
        };
        let ours = (self.slots.iter()).map(|(name, slot)| (name.clone(), slot.node.clone()));
        (now >= self.down_until).then(|| SlurmView {
            release: SlurmRelease::new(24, 11),
            nodes: ours.chain([(SITE_NODE.parse().unwrap(), site)]).collect(),
            jobs: self.jobs.values().map(|work| work.job.clone()).collect(),
        })
    }

    /// The running job that has this VM.
    pub fn job_on(&self, vm: &VmName) -> Option<JobId> {
        let has_vm = |node| matches!(&self.slots[node].slurmd, Some((its, _)) if its == vm);
        let mut jobs = self.jobs.values().map(|work| &work.job);
        jobs.find(|job| job.state == JobState::Running && job.nodes.iter().any(has_vm))
            .map(|job| job.id)
    }

    pub fn requeue(&mut self, id: JobId, now: u64) {
        if let Some(node) = self
            .jobs
            .get(&id)
            .and_then(|work| work.job.nodes.first().cloned())
        {
            self.requeue_from(&node, now);
        }
    }

    pub fn start_now(&mut self, id: JobId) {
        let work = self.jobs.get_mut(&id);
        if let Some(work) = work.filter(|work| work.job.state == JobState::Pending) {
            work.due = 0;
        }
    }

    pub fn change(&mut self, name: &NodeName, change: &NodeChange, now: u64) {
        let node = &mut self.slots.get_mut(name).unwrap().node;
        match change {
            NodeChange::Down { reason } => {
                (node.down, node.reason) = (true, reason.clone());
                self.requeue_from(name, now);
            }
            NodeChange::Drain { reason } => (node.drained, node.reason) = (true, reason.clone()),
            NodeChange::Undrain => {
                node.drained = false;
                if !node.down {
                    node.reason.clear();
                }
            }
            NodeChange::Resume => {
                (node.down, node.drained, node.reason) = (false, false, String::new());
                if node.power == Power::Stopping {
                    node.power = Power::Off;
                }
            }
            NodeChange::PowerUp => node.power_up_asked = node.power == Power::Off,
            NodeChange::PowerDown => node.power_down_asked = true,
            NodeChange::PowerDownForce => {
                node.power_down_asked = true;
                self.requeue_from(name, now);
            }
        }
    }

    /// A slurmd that started at `booted` is in touch.
    pub fn hear(&mut self, name: &NodeName, vm: &VmName, booted: u64, now: u64) {
        let slot = self.slots.get_mut(name).unwrap();
        match (slot.node.power, &mut slot.slurmd) {
            (Power::Starting, _) if booted >= slot.since => {
                (slot.node.power, slot.since) = (Power::On, now);
                slot.slurmd = Some((vm.clone(), now));
            }
            (Power::On, Some((its, heard))) if its == vm => *heard = now,
            (Power::On, _) if booted > slot.since && !slot.node.down => {
                slot.slurmd = Some((vm.clone(), now));
                let reason = "Node unexpectedly rebooted".into();
                self.change(name, &NodeChange::Down { reason }, now);
            }
            _ => {}
        }
    }

    pub fn tick(&mut self, config: &Config, now: u64) {
        for name in Vec::from_iter(self.slots.keys().cloned()) {
            self.save_power(config, &name, now);
        }
        for id in Vec::from_iter(self.jobs.keys().copied()) {
            self.schedule(config, id, now);
        }
    }

    /// It gives every node a fresh SlurmdTimeout.
    pub fn restart(&mut self, now: u64) {
        let registered = self.slots.values_mut().filter_map(|s| s.slurmd.as_mut());
        registered.for_each(|(_, heard)| *heard = now);
    }

    fn save_power(&mut self, config: &Config, name: &NodeName, now: u64) {
        let queue = config.queue_of(name.as_str()).unwrap().1;
        let slot = self.slots.get_mut(name).unwrap();
        let (node, age) = (&mut slot.node, now - slot.since);
        let silent = matches!(slot.slurmd, Some((_, heard)) if now - heard > SLURMD_TIMEOUT);
        let (power, down) = match node.power {
            _ if node.power_down_asked && !node.busy => (Power::Stopping, None),
            Power::Off if node.busy || node.power_up_asked => (Power::Starting, None),
            Power::Starting if age > queue.boot_timeout.seconds() + 120 => {
                (Power::Off, Some("ResumeTimeout reached"))
            }
            Power::On if !(node.busy || slot.excluded) && age > queue.idle_time.seconds() => {
                (Power::Stopping, None)
            }
            Power::On if silent && !node.down => (Power::On, Some("Not responding")),
            Power::Stopping if age > SUSPEND_TIMEOUT => (Power::Off, None),
            _ => return,
        };
        (node.power_down_asked, node.power_up_asked) = (false, false);
        (node.power, slot.since) = (power, now);
        if let Some(reason) = down.map(String::from) {
            self.change(name, &NodeChange::Down { reason }, now);
        } else {
            slot.slurmd = None;
        }
    }

    fn schedule(&mut self, config: &Config, id: JobId, now: u64) {
        let work = self.jobs.get_mut(&id).unwrap();
        let slots = &mut self.slots;
        let job = &mut work.job;
        if job.state == JobState::Pending && now >= work.due {
            let usable = |name: &NodeName| {
                let node = &slots[name].node;
                !(node.busy || node.down || node.drained || node.power_down_asked)
                    && node.power != Power::Stopping
            };
            let all = (1..=config.queues[&work.queue].machines).map(|n| work.queue.node(n));
            let mut free: Vec<_> = all.filter(usable).collect();
            free.sort_by_key(|name| slots[name].node.power != Power::On);
            if free.len() >= work.width {
                free.truncate(work.width);
                for name in &free {
                    slots.get_mut(name).unwrap().node.busy = true;
                }
                (job.state, job.nodes) = (JobState::Configuring, free);
            }
        }
        let up = |name| slots[name].node.power == Power::On;
        let in_touch = |name| matches!(slots[name].slurmd, Some((_, heard)) if heard == now);
        if job.state == JobState::Configuring && job.nodes.iter().all(up) {
            (job.state, work.due) = (JobState::Running, now + work.length);
            work.starts += 1;
        } else if job.state == JobState::Running
            && now >= work.due
            && job.nodes.iter().all(in_touch)
        {
            self.cancel(id, now);
        }
    }

    fn requeue_from(&mut self, name: &NodeName, now: u64) {
        let mut jobs = self.jobs.values_mut();
        if let Some(work) = jobs.find(|work| work.job.nodes.contains(name)) {
            (work.job.state, work.due) = (JobState::Pending, now + REQUEUE_DELAY);
            let nodes = std::mem::take(&mut work.job.nodes);
            self.free(&nodes, now);
        }
    }

    fn free(&mut self, nodes: &[NodeName], now: u64) {
        for name in nodes {
            let slot = self.slots.get_mut(name).unwrap();
            slot.node.busy = false;
            if slot.node.power == Power::On {
                slot.since = now;
            }
        }
    }
}
