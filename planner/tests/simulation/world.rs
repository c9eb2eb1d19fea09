//! Runs burstd's own round between the two models.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use azburst_model::{Health, VmName};
use azburst_planner::{
    Action, Admission, AzureCall, AzureView, Event, Machine, SlurmView, State, StateChange,
    carry_out, plan,
};
use azburst_policy::Config;
use azburst_policy::credit::Credit;
use jiff::Timestamp;

use crate::azure::{Agent, Azure};
use crate::executor::Acting;
use crate::slurm::Slurm;

/// The seconds from one round to the next.
pub const ROUND: u64 = 2;

pub type Planner = fn(&Config, Option<&SlurmView>, &AzureView, &State, Timestamp) -> Vec<Action>;
/// The broken promise.
pub type Verdict = Result<(), String>;

/// What is lost when burstd is killed.
pub struct Daemon {
    pub state: State,
    view: AzureView,
    /// Answers on their way, and when each arrives.
    pub inbox: Vec<(u64, Event)>,
    pub following: BTreeSet<VmName>,
}

pub struct World<'a> {
    pub config: &'a Config,
    pub planner: Planner,
    pub rng: fastrand::Rng,
    pub now: u64,
    pub slurm: Slurm,
    pub azure: Azure,
    pub daemon: Option<Daemon>,
    /// `state.json`.
    pub disk: Option<State>,
    pub disk_full_until: u64,
    /// burstd dies when it has taken so many more steps of its plans, each of them after its save.
    pub steps_to_crash: Option<u32>,
    /// Until then every queue has reached its dollar ceiling.
    pub ceiling_until: u64,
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

pub fn clock(seconds: u64) -> Timestamp {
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
            disk: Some(State::new(config)),
            disk_full_until: 0,
            steps_to_crash: None,
            ceiling_until: 0,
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

    pub fn is_lost(&mut self) -> bool {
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
        self.tick()?;
        self.power_orphans_off();
        self.run_timer()?;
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
        self.slurm.ledger.is_sound()
    }

    fn start_burstd(&mut self) {
        let lost = || State::lost(self.config, self.time());
        let stored = |state| serde_json::from_value(serde_json::to_value(state).unwrap());
        let mut state = (self.disk.as_ref()).map_or_else(lost, |state| stored(state).unwrap());
        state.begin_run(self.time(), self.rng.u32(..));
        self.daemon = Some(Daemon {
            state,
            view: AzureView::default(),
            inbox: Vec::new(),
            following: BTreeSet::new(),
        });
    }

    fn tick(&mut self) -> Verdict {
        let (now, time) = (self.now, self.time());
        let ends = self.azure.tick(now);
        if let Some(daemon) = &mut self.daemon {
            let due = daemon.inbox.extract_if(.., |(at, _)| *at <= now);
            let followed = ends.into_iter().filter(|end| match end {
                Event::Provisioned(vm, _) | Event::Deleted(vm, _) => daemon.following.remove(vm),
                _ => false,
            });
            for event in due.map(|(_, event)| event).chain(followed) {
                daemon.state.learn(&mut daemon.view, event, time);
            }
        }
        if now >= self.link_down_until {
            self.run_agents()?;
        }
        if now < self.slurm.down_until {
            self.slurm.restart(now);
        } else {
            let reaches_burstd = self.daemon.is_some() && now >= self.link_down_until;
            self.slurm.tick(self.config, now, reaches_burstd);
        }
        Ok(())
    }

    fn run_agents(&mut self) -> Verdict {
        let (now, time) = (self.now, self.time());
        for (name, instance) in &mut self.azure.instances {
            if let (Agent::Serving(since), true) = (instance.agent, now >= self.slurm.down_until) {
                self.slurm.hear(&instance.vm.node, name, since, now);
            }
            let Some(Daemon { state, view, .. }) = &mut self.daemon else {
                continue;
            };
            instance.heard = now;
            let health = match instance.agent {
                Agent::Stopped => continue,
                Agent::Joining => {
                    instance.agent = match state.admit(self.config, name, name.as_str(), time) {
                        Admission::NotYet(_) => continue,
                        Admission::Untagged => {
                            state.learn(view, Event::AskedToJoin(name.clone()), time);
                            continue;
                        }
                        Admission::Never => Agent::Stopped,
                        Admission::Granted(_) if instance.vm.lacks_joined_tag => {
                            return Err(format!("{name} joined without its tag"));
                        }
                        Admission::Granted(_) if instance.has_bad_image() => Agent::Failed,
                        Admission::Granted(_) => Agent::Serving(now),
                    };
                    if instance.agent != Agent::Stopped {
                        state.learn(view, Event::Joined(name.clone()), time);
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
            if state
                .machines
                .get(name)
                .is_some_and(|m| m.phase.is_vacated())
            {
                instance.agent = Agent::Stopped;
            }
            state.learn(view, Event::Heard(name.clone(), health, None), time);
        }
        Ok(())
    }

    fn round(&mut self, reading: Option<&SlurmView>, azure: &AzureView) -> Verdict {
        let (time, config) = (self.time(), self.config);
        let balance = self.slurm.balance(config);
        let capped = config
            .queues
            .keys()
            .filter(|_| self.now < self.ceiling_until);
        let unfunded = BTreeMap::from_iter(capped.map(|name| (name.clone(), "a ceiling".into())));
        let state = &mut self.daemon.as_mut().unwrap().state;
        (state.run.balances, state.run.unfunded) = (Some(vec![balance.clone()]), unfunded);
        state.run.rulings = self.slurm.ledger.rulings();
        if self.now >= self.slurm.mover_away_until {
            state.run.mover_seen = Some(time);
        }
        for job in std::mem::take(&mut self.slurm.soon_pushed) {
            state.run.prepared.entry(job).or_insert(false);
        }

        let mut actions = (self.planner)(config, reading, azure, state, time);
        state.record(&mut actions, reading.is_some(), time, |_, action| {
            if let Action::State(StateChange::Launch(machine)) = action {
                Arc::make_mut(machine).token = Some(machine.vm.to_string());
            }
        });
        for action in &actions {
            if !matches!(action, Action::Azure(AzureCall::List | AzureCall::Sweep)) {
                self.note(|| action.sentence().unwrap_or_else(|| format!("{action:?}")));
            }
            if let Action::State(StateChange::Launch(machine)) = action {
                self.can_afford(machine, reading, balance.free())?;
            }
        }
        let mut acting = Acting {
            world: self,
            reading,
            verdict: Ok(()),
        };
        carry_out(&actions, &mut acting);
        acting.verdict
    }

    fn can_afford(&self, machine: &Machine, reading: Option<&SlurmView>, free: Credit) -> Verdict {
        let mut jobs = reading.iter().flat_map(|reading| &reading.jobs);
        let ask = jobs
            .find(|job| Some(job.id) == machine.job)
            .and_then(|job| job.ask(self.config));
        match (ask, free) {
            _ if self.now < self.ceiling_until => {
                Err(format!("{} was made past a ceiling", machine.vm))
            }
            (Some(ask), Credit::Limited(free)) if ask.charge().signed() > free => {
                Err(format!("{} was made for a job with no credit", machine.vm))
            }
            _ => Ok(()),
        }
    }
}
