//! Carries out the actions that tell Slurm or the admin something.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use azburst_policy::Config;
use azburst_slurm::{HoldChange, Job, JobChange, NodeChange, Slurm, SlurmError};

use super::Shared;
use crate::plan::{Action, Hold};

/// A slurmctld that has stopped costs each call 9 s, and by then the plan is out of date.
const FRESH_FOR: Duration = Duration::from_secs(30);

/// What fails is planned again in the next round, if it is still needed.
pub fn carry_out(shared: &Shared, config: &Config, actions: &[Action]) {
    let slurm = Slurm::new(&config.slurm.bin_dir);
    let began = Instant::now();
    for action in actions {
        if let Action::Alert { key, message } = action {
            alert(config, key, message);
        } else if began.elapsed() < FRESH_FOR
            && shared
                .track("changing Slurm", tell_slurm(&slurm, action))
                .is_some()
        {
            action
                .sentence()
                .inspect(|sentence| tracing::info!("told Slurm to {sentence}"));
            // A released node's machine can now be deleted, and its jobs restarted.
            if matches!(action, Action::Release { .. }) {
                shared.wake();
            }
        }
    }
}

fn tell_slurm(slurm: &Slurm, action: &Action) -> Result<(), SlurmError> {
    // An array's last task has the array's own id, which alone would name every task.
    let change = |jobs: &[Job], change| {
        slurm.change_holds(&Vec::from_iter(jobs.iter().map(Job::selection)), change)
    };
    match action {
        // Without `down` first, a job on a lost machine sits in CG for most of a minute.
        Action::Release { nodes, reason, .. } => {
            let reason = reason.clone();
            slurm.change_nodes(nodes, &NodeChange::Down { reason })?;
            slurm.change_nodes(nodes, &NodeChange::PowerDownForce)
        }
        Action::Change { nodes, change } => slurm.change_nodes(nodes, change),
        Action::Explain { jobs, text } => change(jobs, HoldChange::AdminComment(text)),
        Action::Requeue(jobs) => change(jobs, HoldChange::Requeue),
        Action::StartNow(jobs) => change(jobs, HoldChange::StartNow),
        Action::Hold(hold) => put_on_hold(slurm, hold),
        // The note goes last, so that a crash leaves no hold that burstd does not know as its own.
        Action::Lift {
            jobs,
            admin_comment,
        } => {
            slurm.change_holds(jobs, HoldChange::Release)?;
            slurm.change_holds(jobs, HoldChange::AdminComment(admin_comment))
        }
        Action::Cancel { jobs, message } => {
            for job in jobs {
                // It is cancelled whether or not it can be told.
                let _ = slurm.change_job(*job, &JobChange::Notify(message.clone()));
            }
            // Without a pause, srun exits before it has printed the message.
            std::thread::sleep(Duration::from_secs(1));
            let results: Vec<_> = jobs
                .iter()
                .map(|job| slurm.change_job(*job, &JobChange::Cancel))
                .collect();
            results.into_iter().collect()
        }
        Action::Note(_) | Action::Call(_) | Action::Alert { .. } => Ok(()),
    }
}

/// Each step is tried whatever became of the last, since one job that has just ended fails a list.
fn put_on_hold(slurm: &Slurm, hold: &Hold) -> Result<(), SlurmError> {
    let all: Vec<_> = hold.requeue.iter().map(Job::selection).collect();
    // A `--no-requeue` job refuses even when its script has not started.
    let unwilling = hold.requeue.iter().filter(|job| !job.demand.may_requeue);
    let unwilling: Vec<_> = unwilling.map(Job::selection).collect();
    let steps = [
        (&hold.jobs, HoldChange::AdminComment(&hold.admin_comment)),
        (&hold.jobs, HoldChange::Hold),
        (&unwilling, HoldChange::MayRequeue(true)),
        (&all, HoldChange::Requeue),
        (&unwilling, HoldChange::MayRequeue(false)),
    ];
    let results = steps.map(|(jobs, change)| slurm.change_holds(jobs, change));
    results.into_iter().collect()
}

/// On its own thread, since a mailer can hang.
fn alert(config: &Config, key: &str, message: &str) {
    let Some(program) = config.burstd.alert_command.clone() else {
        return;
    };
    let mut command = Command::new(&program);
    command
        .arg(format!("azburst on {}: {key}", config.cluster))
        .arg(message)
        .stdin(Stdio::null());
    std::thread::spawn(move || match command.status() {
        Ok(status) if status.success() => {}
        Ok(status) => tracing::error!(
            "the alert command, {}, ended with {status}",
            program.display()
        ),
        Err(error) => tracing::error!(
            "cannot run the alert command, {}: {error}",
            program.display()
        ),
    });
}
