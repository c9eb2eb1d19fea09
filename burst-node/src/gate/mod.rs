//! The gate: a job starts only when its files are here and its credit is reserved, and ends only when its results are back.
//!
//! The plugin in each `slurmstepd` asks over a socket, and does nothing else. Each step has a thread
//! here for as long as it runs.

mod attempt;
mod belongings;
mod caches;
mod credit;
mod crowd;
mod end;
mod errand;
mod namespace;
mod news;
mod occupancy;
mod projects;
mod relay;
mod returns;
mod start;

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use attempt::Attempt;
use azburst_api::machine::{GateSettings, HEARTBEAT_PERIOD, end_of_limit};
use azburst_api::{Client, Endpoint};
use azburst_model::JobId;
use azburst_plugin_protocol::gate::{Ending, GateRequest, Verdict};
use azburst_plugin_protocol::{gate, handoff};
use azburst_policy::NodeName;
use azburst_policy::passwd::User;
use azburst_policy::projects::View;
use azburst_slurm::Slurm;
use belongings::{Belongings, Tenancy};
use caches::{Caches, InUse};
use crowd::Crowd;
use news::Followed;
pub use occupancy::Occupancy;
use returns::Plan;
use serde::Serialize;
use start::Arrival;

use crate::homes::Homes;

/// A hook that does not notice a cancel for much longer than these has its node drained.
pub const BURSTD_TIMEOUT: Duration = Duration::from_secs(4);
pub const SLURM_TIMEOUT: Duration = Duration::from_secs(12);

/// A machine can have hundreds of jobs at its gate, and slurmctld serves the site too.
const SLURM_COMMANDS_AT_ONCE: usize = 4;

struct Gate {
    node: NodeName,
    settings: GateSettings,
    burstd: Client,
    slurm: Slurm,
    homes: Arc<Homes>,
    caches: Caches,
    crowd: Crowd,
    followed: Followed,
    belongings: Belongings,
    occupancy: Arc<Occupancy>,
}

/// Call before slurmd starts.
pub fn open(
    node: &NodeName,
    burstd: &Endpoint,
    settings: &GateSettings,
    homes: Arc<Homes>,
    occupancy: Arc<Occupancy>,
) -> Result<()> {
    let plugin = &settings.plugin;
    ensure!(
        plugin.exists(),
        "its image has no {}, so no job would pass the gate. Install azburst-login there",
        plugin.display()
    );
    let gate = Arc::new(Gate {
        node: node.clone(),
        settings: settings.clone(),
        burstd: Client::new(burstd.clone(), BURSTD_TIMEOUT)?,
        slurm: Slurm::new(&settings.slurm_bin_dir)
            .with_deadline(SLURM_TIMEOUT)
            .with_at_most(SLURM_COMMANDS_AT_ONCE),
        homes,
        caches: Caches::new()?,
        crowd: Crowd::default(),
        followed: Followed::default(),
        belongings: Belongings::default(),
        occupancy,
    });
    let (steps, users) = (
        listen(gate::SOCKET, 0o600)?,
        listen(handoff::MOVER_SOCKET, 0o666)?,
    );
    let (relaying, sweeping, asking) = (gate.clone(), gate.clone(), gate.clone());
    std::thread::spawn(move || {
        loop {
            let news = |errands: &[u64]| asking.burstd.news(errands).map_err(|it| it.to_string());
            asking.followed.ask(news);
        }
    });
    std::thread::spawn(move || sweeping.belongings.sweep_for_ever(&sweeping.slurm));
    std::thread::spawn(move || relay::serve(&relaying.burstd, &users));
    std::thread::spawn(move || {
        for step in steps.incoming().flatten() {
            let gate = gate.clone();
            std::thread::spawn(move || {
                if let Err(error) = gate.serve_step(&step) {
                    tracing::warn!("at the gate: {error:#}");
                }
            });
        }
    });
    Ok(())
}

fn listen(path: &str, mode: u32) -> Result<UnixListener> {
    let listener = UnixListener::bind(path).with_context(|| format!("cannot listen at {path}"))?;
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    Ok(listener)
}

impl Gate {
    fn serve_step(&self, step: &UnixStream) -> Result<()> {
        crate::milestones::a_job_has_come();
        let mut requests = BufReader::new(step).lines();
        let request = serde_json::from_str(&requests.next().context("the step said nothing")??)?;
        if let GateRequest::MaySpread { job, uid, no_push } = request {
            return self
                .host_part_of_job((JobId(job), uid, no_push), step, || drop(requests.next()));
        }
        let GateRequest::MayStart {
            job,
            script,
            orders,
            has_read_login_files,
            umask,
        } = request
        else {
            bail!("a step ended that had not begun");
        };
        let Some(mut attempt) = Attempt::begin(self, JobId(job), script.is_some()) else {
            return Ok(answer(step, &Verdict::Requeued)?);
        };
        let _here = self.occupancy.arrive(end_of_limit(&attempt.job));
        let script = script
            .map(|path| returns::beginning_of(&path))
            .unwrap_or_default();
        let mut plan = Plan::of(
            &attempt.job,
            &attempt.job.logs(self.node.as_str()),
            &orders,
            self.settings.pull,
            &script,
        );
        plan.results
            .iter_mut()
            .for_each(|results| results.umask = umask);
        let arrival = Arrival {
            orders: &orders,
            script: &script,
            has_read_login_files,
            umask,
        };
        let (verdict, admitted) = start::admit(&mut attempt, &plan, &arrival);
        let (in_use, _tenancy) = admitted.unzip();
        let _past = in_use.is_some().then(|| self.occupancy.pass());
        answer(step, &verdict)?;
        if let Some(in_use) = in_use {
            // The socket also closes if the step is killed.
            end::finish_job(
                attempt,
                &plan,
                || drop((requests.next(), in_use)),
                |ending| drop(answer(step, &ending)),
            );
        }
        Ok(())
    }

    /// The job's own gate has seen to its pushes and its results. What is left is this machine's.
    fn host_part_of_job(
        &self,
        (job, uid, no_push): (JobId, u32, bool),
        step: &UnixStream,
        await_end: impl FnOnce(),
    ) -> Result<()> {
        let _past = self.occupancy.pass();
        self.ask_for_home(uid);
        let opened = self.open_home(uid).and_then(|in_use| {
            let view = self.view_of(job, uid, None, no_push);
            Ok((in_use, self.furnish((job, uid), &view, (&[], 0), false)?))
        });
        let _held = match opened {
            Ok(held) => held,
            Err(sentence) => return Ok(answer(step, &Verdict::Refused(sentence))?),
        };
        answer(step, &Verdict::Go { returns: 0 })?;
        await_end();
        let _ = self.flush(uid).recv_timeout(end::FLUSH_TIMEOUT);
        Ok(answer(step, &Ending::AsItWas)?)
    }

    /// If burstd does not answer, the homes from the heartbeats are used.
    fn ask_for_home(&self, uid: u32) {
        if !self.homes.is_settled(uid)
            && let Ok(Some(home)) = self.burstd.home(uid)
        {
            self.homes.learn(&[home]);
        }
    }

    /// Fails with a sentence for the job's owner.
    fn open_home(&self, uid: u32) -> Result<InUse<'_>, String> {
        await_account(uid);
        let in_use = self
            .caches
            .refresh(uid, &self.homes.of(uid).unwrap_or_default());
        let entered = self.homes.enter(uid);
        entered.map(|()| in_use).map_err(for_the_admin)
    }

    /// Gives a job its `$TMPDIR` and its view. Fails with a sentence for its owner.
    fn furnish(
        &self,
        (job, uid): (JobId, u32),
        view: &View,
        logs: (&[PathBuf], u16),
        is_script: bool,
    ) -> Result<Tenancy<'_>, String> {
        let namespace = self.namespace_for(uid, view, logs).map_err(for_the_admin)?;
        let given = self.belongings.give(job, uid, namespace, is_script);
        given
            .context("its $TMPDIR cannot be made")
            .map_err(for_the_admin)
    }

    fn flush(&self, uid: u32) -> Receiver<()> {
        self.caches
            .flush(uid, &self.homes.of(uid).unwrap_or_default())
    }
}

/// A user who is new to the site reaches a warm machine's password file by a heartbeat, which their first
/// job can overtake.
fn await_account(uid: u32) {
    let began = Instant::now();
    while matches!(User::from_uid(uid), Ok(None)) && began.elapsed() < 3 * HEARTBEAT_PERIOD {
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn for_the_admin(error: anyhow::Error) -> String {
    format!("it was not started, as {error:#}. Tell your administrator.")
}

fn answer(mut step: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    step.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}
