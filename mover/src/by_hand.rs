//! What `azsync push` does for the jobs that are held.

use std::path::Path;
use std::time::Duration;

use azburst_policy::pushes::PushLog;
use azburst_policy::user_home::{UserHome, resolve};
use azburst_policy::{Config, ON_MACHINE_MARKER};

use super::line::{Ask, Line};
use super::{Context, worker};

/// A push does not need Slurm, so it does not wait long for it.
const SLURM_PATIENCE: Duration = Duration::from_secs(8);

/// The site's notice, for a user whose home has never been pushed.
pub fn first_push_notice(config: &Config) -> Option<String> {
    let notice = config.submit.first_push_notice.as_ref()?;
    let home = UserHome::of_current_user().ok()?;
    (!PushLog::of(&home.path).has_had_first_push()).then(|| notice.trim_end().into())
}

/// Call after a good push from `pushed_home`. Returns a sentence on the jobs that were released.
///
/// Which tickets that push covered could be told only by comparing the clocks of login nodes. So
/// another follows, which has little or nothing to copy, for the tickets that Slurm lists now.
pub fn after_push(config: &Config, pushed_home: &Path, whole_home: bool) -> Option<String> {
    let mut context = Context::new(config.clone()).ok()?;
    if resolve(pushed_home) != context.home.real_path || Path::new(ON_MACHINE_MARKER).exists() {
        return None;
    }
    if whole_home {
        // If this fails, the notice is shown again.
        let _ = context.log.note_first_push();
    } else if config.submit.first_push_by_hand && !context.log.has_had_first_push() {
        return None;
    }
    context.slurm = context.slurm.with_deadline(SLURM_PATIENCE);
    let finished = match whole_home {
        true => worker::finish(&context, true),
        false => worker::Finished::untouched(&context),
    };
    let mut sentences = Vec::new();
    match finished.released.as_slice() {
        [] => {}
        [job] => sentences.push(format!("Released job {job}.")),
        jobs => sentences.push(format!("Released {} jobs.", jobs.len())),
    }
    if finished.still_held > 0 && Line::ask(&Ask::Look, None).is_ok() {
        sentences.push(format!(
            "{} held for another push, which goes on in the background. `azjob JOBID` says why.",
            match finished.still_held {
                1 => "One job is".into(),
                jobs => format!("{jobs} jobs are"),
            }
        ));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}
