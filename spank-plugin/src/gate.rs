//! Asks burst-node whether a step may start, and tells it when the step has ended.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use azburst_plugin_protocol::gate;
use azburst_plugin_protocol::gate::{Ending, GateRequest, Orders, Verdict};
use azburst_policy::ON_MACHINE_MARKER;
use serde::de::DeserializeOwned;

use crate::boundary::{self, Level, Spank};
use crate::guarded;

const BATCH_STEP: u32 = 0xffff_fffb;
/// It only holds the allocation, and runs nothing of the user's.
const EXTERN_STEP: u32 = 0xffff_fffc;

enum GateState {
    Unasked,
    Passed {
        job: u32,
        returns: u32,
        socket: UnixStream,
    },
    Refused(String),
}

static STATE: Mutex<GateState> = Mutex::new(GateState::Unasked);

fn replace_state(new: GateState) -> GateState {
    std::mem::replace(
        &mut STATE.lock().unwrap_or_else(PoisonError::into_inner),
        new,
    )
}

/// Slurm has not yet opened the step's files, nor entered its folder. An error from this hook is
/// ignored or drains the node, so a step that may not run is ended in other ways.
pub fn before_the_step(spank: &Spank) {
    let asked =
        guarded(|| ask(spank)).unwrap_or_else(|| Err(io::Error::other("the plugin failed")));
    let why = |error| format!("it was not started, as the gate did not answer: {error}");
    replace_state(asked.map_err(why).unwrap_or_else(GateState::Refused));
}

fn ask(spank: &Spank) -> io::Result<GateState> {
    let (job, step) = spank
        .job_and_step()
        .ok_or_else(|| io::Error::other("Slurm names no job"))?;
    let node = std::fs::read_to_string(ON_MACHINE_MARKER)?;
    let here = format!("{job} {}", node.trim());
    let passed = spank
        .job_variable(gate::PASSED)
        .filter(|_| step != BATCH_STEP);
    let passed = passed.unwrap_or_default().to_string_lossy().into_owned();
    if step == EXTERN_STEP {
        return Ok(GateState::Unasked);
    }
    if passed == here {
        return enter(spank, job, false).map(|()| GateState::Unasked);
    }
    let orders = spank.job_variable(gate::ORDERS);
    let orders = orders.and_then(|text| serde_json::from_slice(text.as_encoded_bytes()).ok());
    let orders: Orders = orders.unwrap_or_else(crate::orders::of_options);
    let umask = spank.job_variable("SLURM_UMASK").unwrap_or_default();
    let socket = UnixStream::connect(gate::SOCKET)?;
    let passed_elsewhere = passed.starts_with(&format!("{job} "));
    let request = match spank.owner().filter(|_| passed_elsewhere) {
        Some(uid) => GateRequest::MaySpread {
            job,
            uid,
            no_push: orders.no_push,
        },
        None => GateRequest::MayStart {
            job,
            script: (step == BATCH_STEP).then(|| spank.program().unwrap_or_default()),
            orders,
            umask: u16::from_str_radix(&umask.to_string_lossy(), 8).ok(),
            has_read_login_files: step == BATCH_STEP
                && spank.job_variable("SLURM_GET_USER_ENV").is_some(),
        },
    };
    Ok(match exchange(&socket, &request)? {
        Verdict::Go { returns } => {
            enter(spank, job, !passed_elsewhere)?;
            spank.set_job_variable(gate::PASSED, here.as_ref());
            GateState::Passed {
                job,
                returns,
                socket,
            }
        }
        // Were this hook to return, Slurm would empty the log of the job's last run.
        Verdict::Requeued => boundary::vanish(0),
        Verdict::Refused(why) => GateState::Refused(why),
    })
}

/// Gives the step what burst-node has made for its job. A later step keeps the `$TMPDIR` that the script chose.
fn enter(spank: &Spank, job: u32, is_first: bool) -> io::Result<()> {
    if is_first || spank.job_variable("TMPDIR").is_none() {
        spank.set_job_variable("TMPDIR", format!("{}/{job}", gate::SCRATCH).as_ref());
    }
    let namespace = Path::new(gate::NAMESPACES).join(job.to_string());
    match namespace.is_symlink() {
        true => boundary::enter_mounts(&File::open(namespace)?),
        false => Ok(()),
    }
}

/// A script that resumes from a checkpoint when it is restarted has none after a return from the gate.
fn hide_restarts(spank: &Spank, returns: u32) -> Option<()> {
    const COUNT: &str = "SLURM_RESTART_COUNT";
    let restarts: u32 = spank.job_variable(COUNT)?.to_str()?.parse().ok()?;
    match restarts.saturating_sub(returns) {
        0 => spank.unset_job_variable(COUNT),
        own => spank.set_job_variable(COUNT, own.to_string().as_ref()),
    }
    Some(())
}

/// In each task's own process, whose errors go to the user.
pub fn before_a_task(spank: &Spank) {
    match STATE.try_lock().as_deref() {
        Ok(GateState::Refused(why)) => {
            boundary::log(Level::Error, &format!("azburst: {why}"));
            boundary::vanish(gate::FAILURE_CODE.into());
        }
        Ok(GateState::Passed { returns, .. }) => drop(hide_restarts(spank, *returns)),
        Ok(GateState::Unasked) | Err(_) => {}
    }
}

/// To `squeue`, `sacct` and the job's dependants, it is still running.
pub fn after_the_step(_: &Spank) {
    if let GateState::Passed { job, socket, .. } = replace_state(GateState::Unasked)
        && exchange(&socket, &GateRequest::HasEnded)
            .is_ok_and(|ending: Ending| ending == Ending::Failed)
    {
        boundary::fail_job(job, gate::FAILURE_CODE);
    }
}

fn exchange<T: DeserializeOwned>(mut socket: &UnixStream, request: &GateRequest) -> io::Result<T> {
    socket.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
    let mut answer = String::new();
    BufReader::new(socket).read_line(&mut answer)?;
    Ok(serde_json::from_str(&answer)?)
}
