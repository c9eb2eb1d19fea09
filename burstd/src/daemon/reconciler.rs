//! The round: read, plan, record, act.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::Result;
use azburst_api::machine::Secret;
use azburst_model::{Job, JobLabel, Power, Selection, VmName};
use azburst_planner::{
    Action, Alert, AzureCall, Event, Executor, SlurmChange, SlurmView, State, StateChange,
    carry_out, plan,
};
use azburst_policy::{Config, SlurmRelease};
use azburst_slurm::{JobFilter, Slurm, SlurmError};
use jiff::Timestamp;

use super::azure_executor::AzureExecutor;
use super::held_jobs::HeldJobs;
use super::{accounting, alert, slurm_executor};
use crate::azure::body;
use crate::ledger::Ledger;
use crate::logging;
use crate::shared::{Settings, Shared};

const PERIOD_BUSY: Duration = Duration::from_secs(2);
const PERIOD_AT_REST: Duration = Duration::from_secs(15);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A slurmctld that has stopped costs each call 9 s, and by then the plan is out of date.
const PLAN_GOOD_FOR: Duration = Duration::from_secs(30);
const RELEASE_GOOD_FOR: Duration = Duration::from_secs(30);

pub struct Reconciler {
    pub shared: Arc<Shared>,
    pub azure: AzureExecutor,
    pub release: Option<(Instant, SlurmRelease)>,
    pub held: HeldJobs,
}

/// Nothing can happen unless Slurm calls ResumeProgram.
fn at_rest(config: &Config, slurm: &SlurmView, state: &State) -> bool {
    let ours = slurm
        .nodes
        .iter()
        .filter(|(name, _)| config.queue_of(name.as_str()).is_some());
    state.existing().next().is_none()
        && state.requeued.is_empty()
        && state.run.prepared.is_empty()
        && ours
            .into_iter()
            .all(|(_, n)| n.power == Power::Off && !(n.busy || n.down || n.drained))
}

impl Reconciler {
    pub fn run(mut self, wake: Receiver<()>) {
        loop {
            let (period, reading_took) = self.round();
            super::systemd::alive();
            // On a big or busy controller, burstd takes at most a third of a client's time when it
            // is woken without end, and a tenth otherwise.
            let pause = SHORTEST_PAUSE.max(reading_took * 2).min(PERIOD_BUSY);
            std::thread::sleep(pause);
            let _ = wake.recv_timeout(period.max(reading_took * 10).min(PERIOD_AT_REST) - pause);
        }
    }

    /// When the next round is due, and how long Slurm took to read.
    fn round(&mut self) -> (Duration, Duration) {
        let (shared, settings) = (self.shared.clone(), self.shared.settings());
        let config = &settings.config;
        // Azure first: a VM in this reading then belongs to a node that Slurm's reading knows of.
        let azure = shared.current.lock().azure.clone();
        let began = Instant::now();
        let (slurm, ended) = shared
            .track("reading Slurm", self.read_slurm(config))
            .map(|(view, ended)| (Arc::new(view), ended))
            .unzip();
        let reading_took = began.elapsed();
        let jobs = slurm.as_ref().zip(ended.as_ref());
        let jobs = jobs.map(|(slurm, ended)| [slurm.jobs.as_slice(), ended.as_slice()]);
        accounting::sync(&shared, config, jobs);

        let (actions, is_at_rest) = {
            let (mut current, now) = (shared.current.lock(), Timestamp::now());
            let state = &mut current.state;
            let mut actions = plan(config, slurm.as_deref(), &azure, state, now);
            state.record(&mut actions, slurm.is_some(), now, |state, action| {
                shared.track(
                    "writing a VM's request",
                    add_request_and_token(action, &settings, &shared),
                );
                logging::action(state, action, &shared.counters, now);
            });
            let is_at_rest = slurm
                .as_ref()
                .is_some_and(|slurm| at_rest(config, slurm, state));
            (current.slurm, current.last_round) = (slurm, Some(now));
            (actions, is_at_rest)
        };
        self.azure.stop_needless_polls();
        let planned = Instant::now();
        carry_out(
            &actions,
            &mut Acting {
                reconciler: self,
                config,
                planned,
            },
        );
        match is_at_rest
            && shared.overflowing.are_none()
            && !actions
                .iter()
                .any(|action| matches!(action, Action::Slurm(_)))
        {
            true => (PERIOD_AT_REST, reading_took),
            false => (PERIOD_BUSY, reading_took),
        }
    }

    /// With the jobs that have lately ended, which only the ledger needs.
    fn read_slurm(&mut self, config: &Config) -> Result<(SlurmView, Vec<Job>), SlurmError> {
        let slurm = Slurm::new(&config.slurm.bin_dir);
        let release = match self.release {
            Some((at, release)) if at.elapsed() < RELEASE_GOOD_FOR => release,
            _ => self.release.insert((Instant::now(), slurm.release()?)).1,
        };
        let slurm = slurm.with_release(release);
        let mut view = SlurmView {
            release,
            nodes: slurm.nodes()?.into_iter().collect(),
            jobs: Vec::new(),
        };
        // squeue makes slurmctld pack every job of the site, so it is not run for nothing.
        let follows_none = self.held.are_none() && self.shared.overflowing.are_none();
        if follows_none && at_rest(config, &view, &self.shared.current.lock().state) {
            return Ok((view, Vec::new()));
        }
        let queues: Vec<&str> = config.queues.keys().map(|name| name.as_str()).collect();
        let mut jobs = slurm.jobs(JobFilter::Partitions(&queues))?;
        // A job that its owner has moved to the site must not stay held there, or wait out a requeue.
        self.held.search_if_due(&self.shared, &slurm);
        let mut moved = self.held.ids.clone();
        moved.extend(self.shared.current.lock().state.requeued.keys());
        jobs.iter().for_each(|job| _ = moved.remove(&job.id));
        let found = slurm.jobs(JobFilter::Jobs(&Vec::from_iter(
            moved.iter().copied().map(JobLabel::Whole),
        )))?;
        jobs.extend(found.into_iter().filter(|job| moved.contains(&job.id)));
        self.shared.overflowing.add_to(&mut jobs, config, &slurm)?;

        let ended;
        (ended, view.jobs) = jobs.into_iter().partition(Job::has_ended);
        self.held.replace(&view.jobs);
        Ok((view, ended))
    }
}

/// The second half of one round.
struct Acting<'a> {
    reconciler: &'a mut Reconciler,
    config: &'a Config,
    planned: Instant,
}

impl Executor for Acting<'_> {
    fn save(&mut self) -> bool {
        let shared = &self.reconciler.shared;
        shared.track("saving the state", shared.save()).is_some()
    }

    fn call_azure(&mut self, call: AzureCall) {
        self.reconciler.azure.start(call);
    }

    fn withhold_create(&mut self, vm: VmName) {
        self.reconciler.shared.learn(Event::Put(vm, None));
    }

    fn refuse_credit(&mut self, jobs: &[Job]) -> Vec<Job> {
        let refuse = |ledger: Ledger| ledger.write(|ledger| ledger.refuse(self.config, jobs));
        let refused = Ledger::open(self.config).and_then(refuse);
        self.reconciler
            .shared
            .track("refusing jobs their credit", refused)
            .unwrap_or_default()
    }

    fn change_slurm(&mut self, change: &SlurmChange) {
        if let SlurmChange::Hold(hold) = change {
            self.reconciler
                .held
                .ids
                .extend(hold.jobs.iter().map(Selection::job));
        }
        if self.planned.elapsed() < PLAN_GOOD_FOR {
            let slurm = Slurm::new(&self.config.slurm.bin_dir);
            slurm_executor::change(&self.reconciler.shared, &slurm, change);
        }
    }

    fn alert(&mut self, alert: &Alert) {
        alert::send(self.config, alert);
    }
}

fn add_request_and_token(action: &mut Action, settings: &Settings, shared: &Shared) -> Result<()> {
    if let Action::State(StateChange::Launch(machine)) = action {
        let (machine, token) = (Arc::make_mut(machine), Secret::random());
        let layout =
            (shared.disk_layouts.read()).of(&settings.config, &machine.queue, &machine.offer.size);
        let placement = layout.and_then(|it| it.placement);
        let body = body::build(
            &settings.config,
            &settings.endpoint,
            machine,
            placement,
            &token,
        )?;
        machine.body = Some(body.into());
        machine.token = Some(token.fingerprint());
    }
    Ok(())
}
