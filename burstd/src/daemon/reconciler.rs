//! The round: read, plan, record, act.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::Result;
use azburst_api::machine::Secret;
use azburst_policy::credit::split_hold;
use azburst_policy::{Config, SlurmRelease};
use azburst_slurm::{Job, JobFilter, JobId, Power, Slurm, SlurmError};
use jiff::Timestamp;

use super::caller::Caller;
use super::{Settings, Shared, Store, books, story, teller};
use crate::azure::body;
use crate::memory::{Event, Memory};
use crate::plan::{Action, Call, Note, SlurmView, plan};

const PERIOD_BUSY: Duration = Duration::from_secs(2);
const PERIOD_AT_REST: Duration = Duration::from_secs(15);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// So many ids fit into one argument.
const MOVED_AT_ONCE: usize = 10_000;
const RELEASE_GOOD_FOR: Duration = Duration::from_secs(30);

pub struct Reconciler {
    pub shared: Arc<Shared>,
    pub store: Store,
    pub caller: Caller,
    pub release: Option<(Instant, SlurmRelease)>,
    /// The jobs that burstd holds. `None` until it has looked.
    pub holding: Option<BTreeSet<JobId>>,
}

/// Nothing can happen unless Slurm calls ResumeProgram.
fn at_rest(config: &Config, slurm: &SlurmView, memory: &Memory) -> bool {
    let ours = slurm
        .nodes
        .iter()
        .filter(|(name, _)| config.queue_of(name.as_str()).is_some());
    memory.existing().next().is_none()
        && memory.requeued.is_empty()
        && memory.run.prepared.is_empty()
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
        let azure = shared.state.lock().azure.clone();
        let began = Instant::now();
        let (slurm, ended) = shared
            .track("reading Slurm", self.read_slurm(config))
            .map(|(view, ended)| (Arc::new(view), ended))
            .unzip();
        let reading_took = began.elapsed();
        let jobs = slurm.as_ref().zip(ended.as_ref());
        let jobs = jobs.map(|(slurm, ended)| (slurm.jobs.as_slice(), ended.as_slice()));
        books::keep(&shared, config, jobs);

        let (actions, bytes, resting) = {
            let mut state = shared.state.lock();
            let now = Timestamp::now();
            let mut actions = plan(config, slurm.as_deref(), &azure, &state.memory, now);
            for action in &mut actions {
                shared.track("writing a VM's request", equip(action, &settings));
                story::action(&state.memory, action, &shared.counters, now);
                state.memory.commit(action, now);
            }
            let memory = &mut state.memory;
            memory.run.slurm_read = slurm.as_ref().map(|_| now).or(memory.run.slurm_read);
            let resting = slurm
                .as_ref()
                .is_some_and(|slurm| at_rest(config, slurm, memory));
            let bytes = Store::encode(memory);
            (state.slurm, state.last_round) = (slurm, Some(now));
            (actions, bytes, resting)
        };

        // The intent is on disk before a create leaves. A full disk never stops a delete.
        let saved = shared
            .track("saving the state", self.store.save(bytes))
            .is_some();
        self.caller.stop_needless_polls();
        let mut for_slurm = Vec::new();
        for action in actions {
            match action {
                Action::Note(_) => {}
                Action::Call(Call::Put(vm)) if !saved => shared.learn(Event::Put(vm, None)),
                Action::Call(call) => self.caller.start(call),
                other => for_slurm.push(other),
            }
        }
        let period = if resting && for_slurm.is_empty() {
            PERIOD_AT_REST
        } else {
            PERIOD_BUSY
        };
        for action in &for_slurm {
            if let (Action::Hold(hold), Some(holding)) = (action, &mut self.holding) {
                holding.extend(hold.jobs.iter().map(|held| held.job));
            }
        }
        teller::carry_out(&shared, config, &for_slurm);
        (period, reading_took)
    }

    /// With the jobs that have lately ended, which only the ledger needs.
    fn read_slurm(&mut self, config: &Config) -> Result<(SlurmView, Vec<Job>), SlurmError> {
        let slurm = Slurm::new(&config.slurm.bin_dir);
        let release = match self.release {
            Some((at, release)) if at.elapsed() < RELEASE_GOOD_FOR => release,
            _ => self.release.insert((Instant::now(), slurm.release()?)).1,
        };
        let mut view = SlurmView {
            release,
            nodes: slurm.nodes()?.into_iter().collect(),
            jobs: Vec::new(),
        };
        // squeue makes slurmctld pack every job of the site, so it is not run for nothing.
        let holds_none = self.holding.as_ref().is_some_and(BTreeSet::is_empty);
        if holds_none && at_rest(config, &view, &self.shared.state.lock().memory) {
            return Ok((view, Vec::new()));
        }
        let queues: Vec<&str> = config.queues.keys().map(|name| name.as_str()).collect();
        let mut jobs = slurm.jobs(release, JobFilter::Partitions(&queues))?;
        // A job that its owner has moved to the site must not stay held there, or wait out a requeue.
        let is_held = |job: &&Job| split_hold(&job.admin_comment).1.is_some();
        let held_in = |jobs: &[Job]| jobs.iter().filter(is_held).map(|job| job.id).collect();
        let mut moved = match &self.holding {
            Some(holding) => holding.clone(),
            // At a large site this can time out, which must not keep burstd from its machines.
            None => held_in(&slurm.jobs(release, JobFilter::Waiting).unwrap_or_default()),
        };
        moved.extend(self.shared.state.lock().memory.requeued.keys());
        jobs.iter().for_each(|job| _ = moved.remove(&job.id));
        let moved: Vec<JobId> = moved.into_iter().take(MOVED_AT_ONCE).collect();
        let found = slurm.jobs(release, JobFilter::Ids(&moved))?;
        jobs.extend(found.into_iter().filter(|job| moved.contains(&job.id)));

        let ended;
        (ended, view.jobs) = jobs.into_iter().partition(Job::has_ended);
        self.holding = Some(held_in(&view.jobs));
        Ok((view, ended))
    }
}

/// Gives a new machine its token and its request, which a pure planner cannot make up.
fn equip(action: &mut Action, settings: &Settings) -> Result<()> {
    if let Action::Note(Note::Launch(machine)) = action {
        let (machine, token) = (Arc::make_mut(machine), Secret::random());
        machine.body =
            Some(body::build(&settings.config, &settings.endpoint, machine, &token)?.into());
        machine.token = Some(token.fingerprint());
    }
    Ok(())
}
