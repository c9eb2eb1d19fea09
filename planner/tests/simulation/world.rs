//! Runs the real planner and memory between the two models, and checks what must always hold.

use std::collections::BTreeSet;
use std::sync::Arc;

use azburst_api::machine::{Health, VmName};
use azburst_policy::{Config, NodeName};
use azburst_slurm::{Job, JobId, JobState, NodeChange};
use burstd::azure::{AzureView, Condition, Fault, Source};
use burstd::memory::{Admission, Event, Memory};
use burstd::plan::{Action, Call, EVACUATION_LEAD, Note, SlurmView, plan};
use jiff::Timestamp;

use crate::azure::{Agent, Azure};
use crate::slurm::Slurm;

/// The seconds from one round to the next.
pub const ROUND: u64 = 2;

pub type Planner = fn(&Config, Option<&SlurmView>, &AzureView, &Memory, Timestamp) -> Vec<Action>;
/// The broken promise.
pub type Verdict = Result<(), String>;

/// What is lost when burstd is killed.
struct Daemon {
    memory: Memory,
    view: AzureView,
    /// Answers on their way, and when each arrives.
    inbox: Vec<(u64, Event)>,
    following: BTreeSet<VmName>,
}

pub struct World<'a> {
    pub config: &'a Config,
    pub planner: Planner,
    pub rng: fastrand::Rng,
    pub now: u64,
    pub slurm: Slurm,
    pub azure: Azure,
    daemon: Option<Daemon>,
    /// `state.json`.
    pub disk: Option<Memory>,
    restart_at: u64,
    /// Between the site and its machines.
    pub link_down_until: u64,
    pub arm_down_until: u64,
    /// The chance, in percent, that a call or its answer is lost.
    pub loss: u8,
    pub alerts: Vec<String>,
    /// Every decision, kept only when a person will read it.
    pub trace: Option<Vec<String>>,
}

fn clock(seconds: u64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds as i64).unwrap()
}

impl<'a> World<'a> {
    pub fn new(config: &'a Config, seed: u64) -> Self {
        let mut azure = Azure::default();
        azure.create_time = 40;
        Self {
            config,
            planner: plan,
            rng: fastrand::Rng::with_seed(seed),
            now: 0,
            slurm: Slurm::new(config),
            azure,
            daemon: None,
            disk: Some(Memory::new(config)),
            restart_at: 0,
            link_down_until: 0,
            arm_down_until: 0,
            loss: 0,
            alerts: Vec::new(),
            trace: None,
        }
    }

    fn time(&self) -> Timestamp {
        clock(self.now)
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        let now = self.now;
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{now:>6} {}", line()));
        }
    }

    pub fn kill_burstd(&mut self, seconds: u64) {
        (self.daemon, self.restart_at) = (None, self.now + seconds);
    }

    fn is_lost(&mut self) -> bool {
        self.rng.u8(..100) < self.loss
    }

    /// No job is left, and nothing bills but the warm machines, which are all up.
    pub fn is_empty(&self) -> bool {
        let queues = self.config.queues.iter();
        let warm = queues.flat_map(|(name, q)| (1..=q.warm_machines).map(|n| Some(name.node(n))));
        let serving = self.azure.instances.values().map(|instance| {
            matches!(instance.agent, Agent::Serving(_)).then(|| instance.vm.node.clone())
        });
        self.slurm.jobs.is_empty() && self.azure.leftovers.is_empty() && serving.eq(warm)
    }

    /// burstd reads, the world moves on, and only then does burstd act.
    pub fn step(&mut self) -> Verdict {
        let reading = self.slurm.view(self.now).filter(|_| !self.is_lost());
        let azure = self.daemon.as_ref().map(|daemon| daemon.view.clone());
        self.now += ROUND;
        self.tick();
        match azure {
            Some(azure) => self.round(reading.as_ref(), &azure)?,
            None if self.now >= self.restart_at => self.start_burstd(),
            None => {}
        }
        for (name, queue) in &self.config.queues {
            let instances = self.azure.instances.values();
            if instances.filter(|i| i.vm.queue == *name).count() > queue.machines as usize {
                return Err(format!("{name} is over its cap"));
            }
        }
        Ok(())
    }

    fn start_burstd(&mut self) {
        let lost = || Memory::lost(self.config, self.time());
        let stored = |memory| serde_json::from_value(serde_json::to_value(memory).unwrap());
        let mut memory = (self.disk.as_ref()).map_or_else(lost, |memory| stored(memory).unwrap());
        memory.begin_run(self.time(), self.rng.u32(..));
        self.daemon = Some(Daemon {
            memory,
            view: AzureView::default(),
            inbox: Vec::new(),
            following: BTreeSet::new(),
        });
    }

    fn tick(&mut self) {
        let (now, time) = (self.now, self.time());
        let ends = self.azure.tick(now);
        if let Some(daemon) = &mut self.daemon {
            let due = daemon.inbox.extract_if(.., |(at, _)| *at <= now);
            let followed = ends.into_iter().filter(|end| match end {
                Event::Provisioned(vm, _) | Event::Deleted(vm, _) => daemon.following.remove(vm),
                _ => false,
            });
            for event in due.map(|(_, event)| event).chain(followed) {
                daemon.memory.learn(&mut daemon.view, event, time);
            }
        }
        if now >= self.link_down_until {
            self.run_agents();
        }
        if now < self.slurm.down_until {
            self.slurm.restart(now);
        } else {
            self.slurm.tick(self.config, now);
        }
    }

    fn run_agents(&mut self) {
        let (now, time) = (self.now, self.time());
        for (name, instance) in &mut self.azure.instances {
            if let (Agent::Serving(since), true) = (instance.agent, now >= self.slurm.down_until) {
                self.slurm.hear(&instance.vm.node, name, since, now);
            }
            let Some(Daemon { memory, view, .. }) = &mut self.daemon else {
                continue;
            };
            let health = match instance.agent {
                Agent::Stopped => continue,
                Agent::Joining => {
                    instance.agent = match memory.admit(self.config, name, name.as_str(), time) {
                        Admission::NotYet(_) => continue,
                        Admission::Never => Agent::Stopped,
                        Admission::Granted(_) if instance.has_bad_image() => Agent::Failed,
                        Admission::Granted(_) => Agent::Serving(now),
                    };
                    if instance.agent != Agent::Stopped {
                        memory.learn(view, Event::Joined(name.clone()), time);
                    }
                    continue;
                }
                _ if now % 6 != 0 => continue,
                Agent::Failed => Health::Failed("no slurmd".into()),
                Agent::Serving(_) => match (instance.eviction, instance.maintenance) {
                    (Some(at), _) => Health::Evicted(clock(at)),
                    (None, Some(at)) => Health::Maintenance(clock(at)),
                    (None, None) => Health::SlurmdRunning,
                },
            };
            if memory.machines.get(name).is_some_and(|m| m.is_vacated()) {
                instance.agent = Agent::Stopped;
            }
            memory.learn(view, Event::Heard(name.clone(), health, None), time);
        }
    }

    fn round(&mut self, slurm: Option<&SlurmView>, azure: &AzureView) -> Verdict {
        let time = self.time();
        let memory = &mut self.daemon.as_mut().unwrap().memory;
        // The simulated site has a mover, which calls between any two rounds.
        memory.run.mover_seen = Some(time);
        let mut actions = (self.planner)(self.config, slurm, azure, memory, time);
        for action in &mut actions {
            if let Action::Note(Note::Launch(machine)) = action {
                Arc::make_mut(machine).token = Some(machine.vm.to_string());
            }
            memory.commit(action, time);
        }
        memory.run.slurm_read = slurm.map(|_| time).or(memory.run.slurm_read);
        self.disk = Some(memory.clone());
        for action in actions {
            if !matches!(action, Action::Call(Call::List | Call::Sweep)) {
                self.note(|| action.sentence().unwrap_or_else(|| format!("{action:?}")));
            }
            match action {
                Action::Note(_) => {}
                Action::Call(call) => self.call(call)?,
                Action::Alert { message, .. } => self.alerts.push(message),
                other => self.tell_slurm(other, slurm)?,
            }
        }
        Ok(())
    }

    fn tell_slurm(&mut self, action: Action, reading: Option<&SlurmView>) -> Verdict {
        let (nodes, changes) = match action {
            Action::Release { nodes, reason, .. } => {
                (nodes.iter()).try_for_each(|node| self.spare_healthy(node, reading))?;
                let down = NodeChange::Down { reason };
                (nodes, vec![down, NodeChange::PowerDownForce])
            }
            Action::Change { nodes, change } => (nodes, vec![change]),
            Action::StartNow(jobs) => {
                jobs.iter().for_each(|job| self.slurm.start_now(job.id));
                return Ok(());
            }
            Action::Requeue(jobs) => {
                for Job { id, nodes, .. } in jobs {
                    if nodes
                        .iter()
                        .all(|n| self.spare_healthy(n, reading).is_err())
                    {
                        return Err(format!("job {id} was requeued with no notice"));
                    }
                    if !self.is_lost() {
                        self.slurm.requeue(id, self.now);
                    }
                }
                return Ok(());
            }
            Action::Explain { .. } => return Ok(()),
            other => return Err(format!("a batch job gave rise to {other:?}")),
        };
        for change in changes {
            if self.now < self.slurm.down_until || self.is_lost() {
                break;
            }
            for node in &nodes {
                if !self.slurm.slots.contains_key(node) {
                    return Err(format!("{node} is not ours, and was changed"));
                }
                self.slurm.change(node, &change, self.now);
            }
        }
        Ok(())
    }

    /// A job that starts after the reading may be requeued. One that burstd saw running may not.
    fn spare_healthy(&self, node: &NodeName, reading: Option<&SlurmView>) -> Verdict {
        let seen_running = |id: &JobId| {
            let mut jobs = reading.iter().flat_map(|reading| &reading.jobs);
            jobs.any(|job| job.id == *id && job.state == JobState::Running)
        };
        let registered = self.slurm.slots.get(node).and_then(|s| s.slurmd.as_ref());
        match registered.and_then(|(vm, _)| self.busy_with(vm).filter(seen_running)) {
            // A machine that was already given up can still take a job in the moment before that.
            Some(job) if !self.was_late(node) => Err(format!("job {job} was requeued for nothing")),
            _ => Ok(()),
        }
    }

    fn was_late(&self, node: &NodeName) -> bool {
        let mut machines = self.disk.iter().flat_map(|disk| disk.machines.values());
        machines.any(|m| m.node == *node && m.ready.is_none() && m.exists() && !m.is_live())
    }

    fn busy_with(&self, vm: &VmName) -> Option<JobId> {
        let instance = self.azure.instances.get(vm)?;
        let healthy = matches!(instance.agent, Agent::Serving(_))
            && matches!(
                instance.vm.condition,
                Condition::Running | Condition::Ailing(_)
            )
            && instance.eviction.is_none()
            && (instance.maintenance).is_none_or(|at| at > self.now + EVACUATION_LEAD + ROUND);
        self.slurm.job_on(vm).filter(|_| healthy)
    }

    fn call(&mut self, call: Call) -> Verdict {
        let arrives = self.now >= self.arm_down_until && !self.is_lost();
        let answered = arrives && !self.is_lost();
        let (now, delay) = (self.now, if answered { self.rng.u64(..5) } else { 30 });
        if let Call::Delete(vm) = &call
            && let Some(job) = self.busy_with(vm)
        {
            return Err(format!("{vm} was deleted under job {job}"));
        }
        fn answer<T>(answered: bool, result: Result<T, Fault>) -> Result<T, Fault> {
            let silence = Fault::new(Source::Network, "", "timed out");
            if answered { result } else { Err(silence) }
        }
        let (azure, daemon) = (&mut self.azure, self.daemon.as_mut().unwrap());
        let event = match call {
            Call::List => Event::Listed(answer(answered, Ok(azure.list(now)))),
            Call::Sweep => {
                let nics = azure.leftovers.iter().map(|(nic, _)| nic.clone());
                Event::Swept(answer(answered, Ok(nics.collect())))
            }
            Call::Remove(nic) => {
                if arrives {
                    azure.remove(&nic, now);
                }
                return Ok(());
            }
            Call::Inspect(vm) => {
                let condition = azure.instances.get(&vm).map(|i| i.vm.condition.clone());
                Event::Inspected(vm, answer(answered, Ok(condition)))
            }
            Call::Put(vm) => {
                let put = arrives.then(|| azure.put(&daemon.memory.machines[&vm], now));
                let result = answer(answered, put.unwrap_or(Ok(())));
                daemon.following.extend(result.is_ok().then(|| vm.clone()));
                Event::Put(vm, Some(result))
            }
            Call::Delete(vm) => {
                if arrives && azure.delete(&vm, now) && answered {
                    daemon.following.insert(vm);
                    return Ok(());
                }
                daemon.following.remove(&vm);
                Event::Deleted(vm, answer(answered, Ok(())))
            }
        };
        daemon.inbox.push((now + delay, event));
        Ok(())
    }
}
