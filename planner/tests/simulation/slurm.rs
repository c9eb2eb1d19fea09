//! A model of slurmctld's power saving and scheduling, with the gate's side of a job.

use std::collections::{BTreeMap, BTreeSet};

use azburst_model::{
    Job, JobId, JobLabel, JobState, Node, NodeChange, Power, Selection, Tasks, VmName,
};
use azburst_planner::SlurmView;
use azburst_policy::credit::Balance;
use azburst_policy::{Config, CoreMinutes, NodeName, Period, QueueName, SlurmRelease};

use crate::ledger::{ACCOUNT, Ledger};
use crate::world::clock;

pub const SITE_NODE: &str = "site-1";
const SUSPEND_TIMEOUT: u64 = 120;
const SLURMD_TIMEOUT: u64 = 300;
const REQUEUE_DELAY: u64 = 121;
const GATE_WAIT: u64 = 60;
const TICKET: &str = "[azsync2:machine:1:0::]";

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

#[derive(Clone)]
pub struct Work {
    pub job: Job,
    queue: QueueName,
    width: usize,
    length: u64,
    /// While it waits, when it may start. While it runs, when it will end.
    due: u64,
    /// Since when it has waited at the gate.
    at_gate: Option<u64>,
    /// How often its first line has run.
    pub starts: u32,
}

pub struct Slurm {
    pub slots: BTreeMap<NodeName, Slot>,
    pub jobs: BTreeMap<JobId, Work>,
    pub finished: BTreeMap<JobId, Work>,
    pub down_until: u64,
    pub ledger: Ledger,
    pub mover_away_until: u64,
    /// The jobs that a mover has asked burstd to start a machine for.
    pub soon_pushed: Vec<JobId>,
}

fn each(tasks: &Tasks) -> BTreeSet<u32> {
    let mut all = BTreeSet::new();
    while let Some(task) = tasks.without(&all).lowest() {
        all.insert(task);
    }
    all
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
            ledger: Ledger::default(),
            mover_away_until: 0,
            soon_pushed: Vec::new(),
        }
    }

    /// The job has so many cores on each of `width` nodes, and shares them with others if there is room.
    pub fn submit(&mut self, queue: &QueueName, width: usize, cores: u32, length: u64) -> JobId {
        let id = self.next_id();
        let job = Job {
            id,
            label: JobLabel::Whole(id),
            uid: 1000,
            state: JobState::Pending,
            partitions: vec![queue.to_string()],
            batch: true,
            account: ACCOUNT.into(),
            cores: cores * width as u32,
            time_limit: Some(Period::from_minutes(length / 60 + 1)),
            may_requeue: true,
            ..Job::default()
        };
        let work = Work {
            job,
            queue: queue.clone(),
            width,
            length,
            due: 0,
            at_gate: None,
            starts: 0,
        };
        self.jobs.insert(id, work);
        id
    }

    fn next_id(&self) -> JobId {
        JobId((self.jobs.len() + self.finished.len() + 1) as u32)
    }

    /// Gives one task of an array a record of its own. The last keeps the array's.
    fn split(&mut self, array: JobId, task: u32) -> JobId {
        let (next, rest) = (self.next_id(), self.jobs.get_mut(&array).unwrap());
        let others = rest.job.tasks.as_ref().unwrap().without(&[task].into());
        let id = if others.count() == 0 { array } else { next };
        let mut own = rest.clone();
        rest.job.tasks = Some(others);
        (own.job.id, own.job.label) = (id, JobLabel::Task(array, task));
        own.job.tasks = task.to_string().parse().ok();
        self.jobs.insert(id, own);
        id
    }

    /// The records that a command changes. An array's bare id names all of its tasks.
    pub fn select(&mut self, selection: &Selection) -> Vec<JobId> {
        let whole = selection.job();
        let records = self.jobs.values().map(|work| work.job.clone());
        let records =
            Vec::from_iter(records.filter(|job| job.id == whole || job.label.job() == whole));
        let mut ids = Vec::new();
        for job in records {
            match (selection, &job.tasks) {
                (Selection::Tasks(_, named), Some(own)) => {
                    let (named, own) = (each(named), each(own));
                    match own.is_subset(&named) {
                        true => ids.push(job.id),
                        false => ids.extend(
                            own.intersection(&named)
                                .map(|task| self.split(whole, *task)),
                        ),
                    }
                }
                _ => ids.push(job.id),
            }
        }
        ids
    }

    pub fn cancel(&mut self, id: JobId, now: u64) {
        if let Some(work) = self.jobs.remove(&id) {
            self.charge(&work, now);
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

    /// The running jobs that have this VM.
    pub fn jobs_on(&self, vm: &VmName) -> impl Iterator<Item = JobId> {
        let has_vm = move |node| matches!(&self.slots[node].slurmd, Some((its, _)) if its == vm);
        let jobs = self.jobs.values().map(|work| &work.job);
        jobs.filter(move |job| job.state == JobState::Running && job.nodes.iter().any(has_vm))
            .map(|job| job.id)
    }

    pub fn balance(&self, config: &Config) -> Balance {
        let jobs = self.jobs.values().map(|work| &work.job);
        let running = jobs.filter(|job| job.state == JobState::Running);
        self.ledger
            .balance(running.filter_map(|job| Some((job.id, job.ask(config)?.charge()))))
    }

    fn charge(&mut self, work: &Work, now: u64) {
        let ran = (now + work.length)
            .saturating_sub(work.due)
            .min(work.length);
        let used = CoreMinutes::for_attempt(work.job.cores, Some(Period::from_seconds(ran)));
        self.ledger.charge(work.job.id, used);
    }

    pub fn requeue(&mut self, id: JobId, now: u64) {
        let Some(mut work) = self.jobs.remove(&id) else {
            return;
        };
        if work.job.state != JobState::Pending {
            self.charge(&work, now);
            (work.job.state, work.due, work.at_gate) =
                (JobState::Pending, now + REQUEUE_DELAY, None);
            self.free(&std::mem::take(&mut work.job.nodes), now);
        }
        self.jobs.insert(id, work);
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

    pub fn tick(&mut self, config: &Config, now: u64, reaches_burstd: bool) {
        for name in Vec::from_iter(self.slots.keys().cloned()) {
            self.save_power(config, &name, now);
        }
        for id in Vec::from_iter(self.jobs.keys().copied()) {
            self.schedule(config, id, now, reaches_burstd);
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

    fn schedule(&mut self, config: &Config, id: JobId, now: u64, reaches_burstd: bool) {
        let has_mover = reaches_burstd && now >= self.mover_away_until;
        let work = self.jobs.get_mut(&id).unwrap();
        if work.job.comment == TICKET && has_mover {
            // The mover pushes for it, and lets it go.
            (work.job.comment, work.due) = (String::new(), now);
        } else if work.job.comment == TICKET
            && now + 20 == self.mover_away_until.next_multiple_of(2)
        {
            self.soon_pushed.push(id);
        }
        if work.job.state == JobState::Pending && now >= work.due && !work.job.held {
            while self.allocate(config, id) && self.jobs[&id].job.is_pending() {}
        }
        let (work, slots) = (self.jobs.get_mut(&id).unwrap(), &self.slots);
        let up = |name| slots[name].node.power == Power::On;
        let in_touch = |name| matches!(slots[name].slurmd, Some((_, heard)) if heard == now);
        if work.job.state == JobState::Configuring && work.job.nodes.iter().all(up) {
            (work.job.state, work.job.started, work.at_gate) =
                (JobState::Running, Some(clock(now)), Some(now));
        }
        match work.at_gate {
            Some(_)
                if has_mover
                    && self
                        .ledger
                        .admit(id, work.job.ask(config).unwrap().charge()) =>
            {
                (work.at_gate, work.due) = (None, now + work.length);
                work.starts += 1;
            }
            Some(since) if now - since >= GATE_WAIT => {
                self.requeue(id, now);
                let work = self.jobs.get_mut(&id).unwrap();
                (work.job.comment, work.due) = (TICKET.into(), u64::MAX);
            }
            None if work.job.state == JobState::Running
                && now >= work.due
                && work.job.nodes.iter().all(in_touch) =>
            {
                self.cancel(id, now)
            }
            _ => {}
        }
    }

    /// Whether the job, or the first task of an array, has been given nodes.
    fn allocate(&mut self, config: &Config, id: JobId) -> bool {
        let work = &self.jobs[&id];
        let queue = &config.queues[&work.queue];
        let cores_each = |work: &Work| work.job.cores / work.width as u32;
        let usable = |name: &NodeName| {
            let node = &self.slots[name].node;
            let others = self
                .jobs
                .values()
                .filter(|other| other.job.nodes.contains(name));
            !(node.down || node.drained || node.power_down_asked)
                && node.power != Power::Stopping
                && others.map(cores_each).sum::<u32>() + cores_each(work) <= queue.cores
        };
        let mut free: Vec<_> = (1..=queue.machines)
            .map(|n| work.queue.node(n))
            .filter(usable)
            .collect();
        free.sort_by_key(|name| self.slots[name].node.power != Power::On);
        let fits = free.len() >= work.width;
        if fits {
            free.truncate(work.width);
            let shares_record = matches!(work.job.label, JobLabel::Whole(_));
            let task = work
                .job
                .tasks
                .as_ref()
                .and_then(Tasks::lowest)
                .filter(|_| shares_record);
            let id = task.map_or(id, |task| self.split(id, task));
            for name in &free {
                self.slots.get_mut(name).unwrap().node.busy = true;
            }
            let job = &mut self.jobs.get_mut(&id).unwrap().job;
            (job.state, job.nodes) = (JobState::Configuring, free);
        }
        fits
    }

    fn requeue_from(&mut self, name: &NodeName, now: u64) {
        let jobs = self
            .jobs
            .values()
            .filter(|work| work.job.nodes.contains(name));
        for id in Vec::from_iter(jobs.map(|work| work.job.id)) {
            self.requeue(id, now);
        }
    }

    /// Call when the job that had them is out of `jobs`.
    fn free(&mut self, nodes: &[NodeName], now: u64) {
        for name in nodes {
            let slot = self.slots.get_mut(name).unwrap();
            slot.node.busy = self.jobs.values().any(|work| work.job.nodes.contains(name));
            if slot.node.power == Power::On {
                slot.since = now;
            }
        }
    }
}
