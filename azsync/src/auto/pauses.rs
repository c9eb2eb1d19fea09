//! Asks burstd, while the push runs, whether a job's queues can get machines.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use azburst_api::Client;
use azburst_policy::handoff::Submission;

use super::Context;

/// The caller stops listening sooner, and its exit ends the thread.
const BURSTD_PATIENCE: Duration = Duration::from_secs(10);

/// A burstd that hangs must not add more than this to each `sbatch`, however long its wait.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub struct Pauses {
    asked: Instant,
    warnings: Receiver<Vec<String>>,
}

impl Pauses {
    pub fn ask(context: &Context, job: &Submission) -> Self {
        let (config, names) = (context.config.clone(), job.queues.clone());
        let (sender, warnings) = mpsc::channel();
        std::thread::spawn(move || {
            let status =
                Client::from_config(&config, BURSTD_PATIENCE).and_then(|burstd| burstd.status());
            let queues = status.into_iter().flat_map(|status| status.queues);
            let own = queues.filter(|queue| names.contains(&queue.name));
            let warnings = own.filter_map(|queue| {
                let (name, reason) = (queue.name, queue.pause?.reason);
                let reason = reason.trim_end_matches('.');
                Some(format!("{name} is paused, so the job may wait: {reason}."))
            });
            sender.send(warnings.collect())
        });
        let asked = Instant::now();
        Self { asked, warnings }
    }

    /// A warning for each paused queue, or none if burstd has not answered by then.
    pub fn by(self, deadline: Instant) -> Vec<String> {
        let deadline = deadline.min(self.asked + LONGEST_WAIT);
        let left = deadline.saturating_duration_since(Instant::now());
        self.warnings.recv_timeout(left).unwrap_or_default()
    }
}
