//! Makes the planner's changes in Slurm.

use std::time::Duration;

use azburst_planner::{SlurmChange, SlurmCommand};
use azburst_slurm::Slurm;

use crate::shared::Shared;

pub fn change(shared: &Shared, slurm: &Slurm, change: &SlurmChange) {
    let sent = change.send(|command| match command {
        SlurmCommand::Nodes(nodes, change) => slurm.change_nodes(nodes, change),
        SlurmCommand::Update(jobs, setting) => match slurm.update(jobs, &[setting]) {
            Err(error) if error.is_only_about_unchangeable_jobs() => Ok(()),
            other => other,
        },
        SlurmCommand::Jobs(jobs, command) => slurm.command(jobs, command),
        SlurmCommand::Notify(jobs, text) => {
            let told = jobs
                .iter()
                .map(|job| slurm.notify(job.id, text))
                .fold(Ok(()), Result::and);
            // Without a pause, srun is cancelled before it has printed the message.
            std::thread::sleep(Duration::from_secs(1));
            told
        }
    });
    if shared.track("changing Slurm", sent).is_some() {
        change
            .sentence()
            .inspect(|sentence| tracing::info!("told Slurm to {sentence}"));
        // The nodes' machines can now be deleted, and their jobs restarted.
        if matches!(change, SlurmChange::PowerDown { .. }) {
            shared.wake();
        }
    }
}
