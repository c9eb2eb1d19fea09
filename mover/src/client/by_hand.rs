//! What `azsync push` does for the jobs that wait for a push.

use std::path::Path;
use std::time::Duration;

use crate::pushes::PushLog;
use azburst_model::JobCommand;
use azburst_policy::user_home::{UserHome, resolve};
use azburst_policy::{Config, ON_MACHINE_MARKER};

use super::burstd::Burstd;
use crate::Context;
use crate::socket::{Ask, Connection, Retried};

/// A push does not need Slurm or burstd, so it does not wait long for them.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// The site's notice, for a user whose home has never been pushed.
pub fn first_push_notice(config: &Config) -> Option<String> {
    let notice = config.submit.first_push_notice.as_ref()?;
    let home = UserHome::of_current_user().ok()?;
    (!PushLog::of(&home.path).has_had_first_push()).then(|| notice.trim_end().into())
}

/// Call after a good push from `pushed_home`. Returns a sentence on the jobs that were released.
pub fn after_push(config: &Config, pushed_home: &Path, whole_home: bool) -> Option<String> {
    let context = Context::new(config.clone()).ok()?;
    if resolve(pushed_home) != context.home.real_path || Path::new(ON_MACHINE_MARKER).exists() {
        return None;
    }
    let ask = if whole_home { Ask::Retry } else { Ask::Look };
    if whole_home {
        // If this fails, the notice is shown again.
        let _ = context.log.note_first_push();
        let noted = context.log.take_releasing().into_iter();
        let jobs: Vec<azburst_model::JobLabel> = noted.filter_map(|job| job.parse().ok()).collect();
        if !jobs.is_empty() {
            // They have no tickets, so their owner can see that only a hold is left.
            let slurm = context.slurm.with_deadline(REQUEST_TIMEOUT);
            let _ = slurm.command(&jobs, JobCommand::Release);
        }
    }
    let Some(mut connection) = Connection::ask(&ask) else {
        Burstd::new(config, REQUEST_TIMEOUT).nudge_movers();
        return None;
    };
    let retried: Retried = whole_home.then(|| connection.receive(None).ok())??;
    let mut sentences = Vec::new();
    match retried.released.as_slice() {
        [] => {}
        [job] => sentences.push(format!("Released job {job}.")),
        jobs => sentences.push(format!("Released {} jobs.", jobs.len())),
    }
    match retried.still_waiting {
        0 => {}
        1 => sentences.push("One job still waits for a push. `azjob JOBID` says why.".into()),
        jobs => sentences.push(format!(
            "{jobs} jobs still wait for a push. `azjob JOBID` says why."
        )),
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}
