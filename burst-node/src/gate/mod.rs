//! The gate: a job starts only when its files are here, and ends only when its results are back.
//!
//! The plugin in each `slurmstepd` asks over a socket, and does nothing else. Each step has a thread
//! here for as long as it runs.

mod attempt;
mod courier;
mod end;
mod relay;
mod returns;
mod start;

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use attempt::Attempt;
use azburst_api::machine::GateDuties;
use azburst_api::{Client, Endpoint};
use azburst_policy::gate::{self, Call, Verdict};
use azburst_policy::{NodeName, handoff};
use azburst_slurm::{JobId, Slurm};
use returns::Plan;
use serde::Serialize;

/// A hook that does not notice a cancel for much longer than these has its node drained.
const BURSTD_PATIENCE: Duration = Duration::from_secs(4);
const SLURM_PATIENCE: Duration = Duration::from_secs(12);

struct Gate {
    node: NodeName,
    duties: GateDuties,
    burstd: Client,
    slurm: Slurm,
}

/// Call before slurmd starts.
pub fn open(node: &NodeName, burstd: &Endpoint, duties: &GateDuties) -> Result<()> {
    let plugin = &duties.plugin;
    ensure!(
        plugin.exists(),
        "its image has no {}, so no job would pass the gate. Install azburst-login there",
        plugin.display()
    );
    let gate = Arc::new(Gate {
        node: node.clone(),
        duties: duties.clone(),
        burstd: Client::new(burstd.clone(), BURSTD_PATIENCE)?,
        slurm: Slurm::new(&duties.slurm_bin_dir).with_deadline(SLURM_PATIENCE),
    });
    let (steps, users) = (
        listen(gate::SOCKET, 0o600)?,
        listen(handoff::MOVER_SOCKET, 0o666)?,
    );
    let relaying = gate.clone();
    std::thread::spawn(move || relay::serve(&relaying.burstd, &users));
    std::thread::spawn(move || {
        for step in steps.incoming().flatten() {
            let gate = gate.clone();
            std::thread::spawn(move || {
                if let Err(error) = gate.accompany(&step) {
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
    fn accompany(&self, step: &UnixStream) -> Result<()> {
        let mut calls = BufReader::new(step).lines();
        let call = serde_json::from_str(&calls.next().context("the step said nothing")??)?;
        let Call::MayStart {
            job,
            script,
            orders,
            has_read_login_files,
        } = call
        else {
            bail!("a step ended that had not begun");
        };
        let Some(mut attempt) = Attempt::begin(self, JobId(job), script.is_some()) else {
            return Ok(answer(step, &Verdict::Requeued)?);
        };
        let script = script
            .map(|path| returns::beginning_of(&path))
            .unwrap_or_default();
        let plan = Plan::of(
            &attempt.job,
            &attempt.job.logs(self.node.as_str()),
            &orders,
            self.duties.pull,
            &script,
        );
        let verdict = start::admit(&mut attempt, &plan, &orders, has_read_login_files);
        answer(step, &verdict)?;
        if matches!(verdict, Verdict::Go { .. }) {
            // The line also ends if the step is killed.
            end::see_out(
                attempt,
                &plan,
                || drop(calls.next()),
                |ending| drop(answer(step, &ending)),
            );
        }
        Ok(())
    }
}

fn answer(mut step: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    step.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}
