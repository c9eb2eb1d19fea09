//! Whether a job may run its first line.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use azburst_api::errand::{Extras, Nudge, Task};
use azburst_api::machine::GateSettings;
use azburst_model::{Job, Ran};
use azburst_plugin_protocol::gate::{Orders, Pull, Verdict};
use azburst_policy::projects::reaches;
use tracing::info;

use super::Gate;
use super::attempt::Attempt;
use super::belongings::Tenancy;
use super::caches::{self, InUse};
use super::credit;
use super::errand::Wait;
use super::returns::Plan;

const LOGIN_FILES: [&str; 9] = [
    ".bash_login",
    ".bash_profile",
    ".bashrc",
    ".cshrc",
    ".login",
    ".profile",
    ".tcshrc",
    ".zprofile",
    ".zshenv",
];

/// Slurm counts whole seconds, and a shorter wait is not worth a call to it.
pub const MIN_NOTED_WAIT: Duration = Duration::from_secs(1);

/// What the plugin says of a step.
pub struct Arrival<'a> {
    pub orders: &'a Orders,
    pub script: &'a str,
    pub has_read_login_files: bool,
    pub umask: Option<u16>,
}

/// The checks that a job must pass are made here, in order. Returns what it holds only with `Verdict::Go`.
pub fn admit<'a>(
    attempt: &mut Attempt<'a>,
    plan: &Plan,
    arrival: &Arrival,
) -> (Verdict, Option<(InUse<'a>, Tenancy<'a>)>) {
    let Arrival {
        orders,
        has_read_login_files,
        ..
    } = *arrival;
    let (gate, uid) = (attempt.gate, attempt.job.uid);
    let working_directory = PathBuf::from(&attempt.job.working_directory);
    let is_in_home = || {
        gate.homes.contains(uid, &working_directory)
            || gate.in_projects(uid, &working_directory).is_some()
    };
    let login = || has_read_login_files.then(|| login(gate, uid));
    let before = login();
    if !plan.pushes {
        gate.ask_for_home(uid);
    }
    let mut passed = Ok(());
    if plan.pushes || !is_in_home() {
        passed = fresh_files(attempt, plan, orders).and_then(|()| {
            gate.ask_for_home(uid);
            if !is_in_home()
                && let Ok(Some(home)) = gate.burstd.home(uid)
            {
                gate.homes.learn(&[home]);
            }
            // Slurm would make the folder on the machine's own disk, and run the job there.
            let unknown = || Some("this machine does not have its working directory.".into());
            is_in_home().then_some(()).ok_or_else(unknown)
        });
    }
    let passed = passed.map_err(|why| why.map(|why| format!("its files are not in Azure: {why}")));
    let sentence = match passed.map(|()| settle_in(attempt, arrival)) {
        Ok(Ok(held)) => {
            // A job that cannot be requeued runs with its old environment, which is better than failing it.
            if login() != before && !attempt.has_just_returned && send_back(attempt) {
                return (Verdict::Requeued, None);
            }
            // Last, since the ledger takes a job that it lets through for one that has run.
            match credit::reserve(attempt) {
                Ok(()) => return (allow_start(attempt, orders), Some(held)),
                Err(why) => turn_away(attempt, why),
            }
        }
        Ok(Err(sentence)) if attempt.has_overflowed() => {
            info!(
                job = attempt.job.id.0,
                sentence, "a job goes back to the site"
            );
            (!send_back(attempt)).then_some(sentence)
        }
        Ok(Err(sentence)) => Some(sentence),
        Err(why) => turn_away(attempt, why),
    };
    let Some(sentence) = sentence else {
        return (Verdict::Requeued, None);
    };
    attempt.note.ran = Ran::Not;
    attempt.explain(&sentence);
    (Verdict::Refused(sentence), None)
}

/// Fails with a sentence for the job's owner.
fn settle_in<'a>(
    attempt: &Attempt<'a>,
    arrival: &Arrival,
) -> Result<(InUse<'a>, Tenancy<'a>), String> {
    let (gate, job, no_push) = (attempt.gate, &attempt.job, arrival.orders.no_push);
    let in_use = gate.open_home(job.uid)?;
    let view = gate.view_of(job.id, job.uid, Some(number_of(job)), no_push);
    let working = gate.in_projects(job.uid, job.working_directory.as_ref());
    if working.is_some_and(|real| !reaches(&view.paths, &real)) {
        return Err("it was not started, as Azure does not have its working directory.".into());
    }
    if let Some(fault) = gate
        .fault_in_script(job, arrival.script, &view)
        .filter(|_| !no_push)
    {
        return Err(fault);
    }
    let logs = job.logs(gate.node.as_str());
    let logs = Vec::from_iter(logs.iter().filter_map(|log| gate.in_projects(job.uid, log)));
    let logs = (&logs[..], 0o666 & !arrival.umask.unwrap_or(0o022));
    Ok((
        in_use,
        gate.furnish((job.id, job.uid), &view, logs, attempt.is_batch)?,
    ))
}

/// What tells this attempt's view from an older one.
fn number_of(job: &Job) -> i64 {
    job.submitted.unwrap_or_default().as_second()
}

/// Returns the sentence for a job that is still here, because it cannot go back to the queue.
fn turn_away(attempt: &mut Attempt, why: Option<String>) -> Option<String> {
    let why = why?;
    info!(job = attempt.job.id.0, why, "a job does not start");
    (!send_back(attempt)).then(|| format!("it was not started, as {why}"))
}

fn allow_start(attempt: &mut Attempt, orders: &Orders) -> Verdict {
    let waited = attempt.arrived.elapsed();
    attempt.note.stays = orders.pull == Pull::Never;
    if waited >= MIN_NOTED_WAIT
        || attempt.note.stays
        || attempt.has_just_returned
        || attempt.note.ran == Ran::Not
        || attempt.job.gate_note.is_some_and(|note| note.no_requeue)
    {
        attempt.start_counting(waited.as_secs_f64().ceil() as u64);
    }
    Verdict::Go {
        returns: attempt.note.returns,
    }
}

fn send_back(attempt: &mut Attempt) -> bool {
    let is_back = attempt.send_back();
    // Without it, a mover finds the job some seconds later.
    let _ = attempt.gate.burstd.nudge(Nudge::Look(attempt.job.uid));
    is_back
}

/// Fails with a sentence, or with none if the job has gone meanwhile.
fn fresh_files(attempt: &mut Attempt, plan: &Plan, orders: &Orders) -> Result<(), Option<String>> {
    let (gate, job) = (attempt.gate, attempt.job.clone());
    // A step's folder may be any, and the job's own time says nothing of when it was typed.
    let eligible = job
        .eligible
        .filter(|_| orders.for_azure && attempt.is_batch);
    let logs = job
        .logs(gate.node.as_str())
        .into_iter()
        .filter(|_| attempt.is_batch);
    let logs = Vec::from_iter(logs.map(|log| log.to_string_lossy().into_owned()));
    let task = || Task::Start {
        folders: plan.folders.clone(),
        eligible,
        extras: Extras {
            attempt: number_of(&job),
            needs: orders.needs.clone(),
            logs: logs.clone(),
        },
    };
    gate.run_errand(&job, task, |wait| {
        // In this order, so that the note is added to the comment as burstd has left it.
        if attempt.is_over() {
            return ControlFlow::Break(None);
        }
        attempt.count_as(Ran::Not);
        attempt.extend_limit_if_near(1);
        let must_stay = !attempt.is_batch || attempt.has_just_returned;
        match is_too_long(&wait, &gate.settings, must_stay) {
            true => ControlFlow::Break(Some(wait.trouble.unwrap_or("the push is slow.".into()))),
            false => ControlFlow::Continue(()),
        }
    })
}

/// A job that has been back to the queue stays while its push runs, or a slow push would requeue it for ever.
fn is_too_long(wait: &Wait, settings: &GateSettings, must_stay: bool) -> bool {
    let is_under_way = wait.trouble.is_none() && wait.stalled_for < settings.results_wait;
    wait.is_permanent || (wait.so_far >= settings.gate_wait && !(must_stay && is_under_way))
}

/// What the environment that Slurm took from the owner's login files depends on: those files, and
/// the paths of the home that they may name.
fn login(gate: &Gate, uid: u32) -> impl PartialEq + use<> {
    let home = gate.homes.of(uid).unwrap_or_default();
    let files = LOGIN_FILES.map(|name| caches::stamp(uid, &home.join(name)));
    (files, gate.homes.paths_of(uid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_leaves_the_gate_when_waiting_there_is_of_no_use() {
        let seconds = Duration::from_secs;
        let settings = GateSettings {
            region: "eastus".parse().unwrap(),
            homes: "/home".into(),
            slurm_bin_dir: "/usr/bin".into(),
            plugin: "/plugin.so".into(),
            pull: false,
            gate_wait: seconds(60),
            results_wait: seconds(600),
            project_dirs: Vec::new(),
            shared_folders: Vec::new(),
        };
        for (so_far, stalled_for, has_trouble, is_permanent, must_stay, leaves) in [
            (1, 1, true, true, true, true),
            (59, 59, true, false, false, false),
            (60, 0, false, false, false, true),
            (60, 60, true, false, true, true),
            (900, 599, false, false, true, false),
            (900, 600, false, false, true, true),
        ] {
            let (so_far, stalled_for) = (seconds(so_far), seconds(stalled_for));
            let wait = Wait {
                so_far,
                stalled_for,
                trouble: has_trouble.then(String::new),
                is_permanent,
            };
            assert_eq!(
                is_too_long(&wait, &settings, must_stay),
                leaves,
                "{so_far:?} {stalled_for:?}"
            );
        }
    }
}
