//! What is copied while a job runs, and when it has ended.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use azburst_api::errand::{Nudge, Results, Task};
use azburst_model::{Job, Ran};
use azburst_plugin_protocol::gate::{Ending, RESULTS_STAYED};
use tracing::warn;

use super::Gate;
use super::attempt::Attempt;
use super::errand::Wait;
use super::returns::Plan;

/// Some tools write a job's input after `sbatch` has returned. In seconds from its start.
const REFRESHES: [u64; 9] = [2, 4, 7, 11, 16, 23, 32, 45, 60];

const LOGS_EVERY: Duration = Duration::from_secs(4);

/// How long a step's end waits for its last writes without a look at Slurm. A flush takes other jobs'
/// writes too, and a job that was cancelled must not be kept.
pub const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// A wait at the gate that is shorter is within Slurm's own slack on a time limit.
const MIN_REFUNDED_WAIT: Duration = Duration::from_secs(5);

/// `await_end` returns when the step's processes have gone. `tell` lets Slurm know that they have.
pub fn finish_job(
    mut attempt: Attempt,
    plan: &Plan,
    await_end: impl FnOnce() + Send,
    tell: impl FnOnce(Ending),
) {
    let (gate, job, began) = (attempt.gate, &attempt.job.clone(), Instant::now());
    let [
        (pushing, stop_pushing),
        (following, stop_following),
        (timing, stop_timing),
    ] = [(); 3].map(|()| channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            await_end();
            drop((pushing, following, timing));
        });
        if plan.pushes && attempt.is_batch {
            let times = REFRESHES
                .into_iter()
                .map(move |second| began + Duration::from_secs(second));
            let task = Task::Refresh {
                folders: plan.folders.clone(),
            };
            scope.spawn(move || repeat(gate, job, &task, times, &stop_pushing));
        }
        if let Some(results) = plan
            .results
            .as_ref()
            .filter(|_| plan.follows_logs && attempt.is_batch)
        {
            let times = std::iter::repeat_with(|| Instant::now() + LOGS_EVERY);
            let task = Task::Logs {
                files: results.logs.clone(),
            };
            scope.spawn(move || repeat(gate, job, &task, times, &stop_following));
        }
        give_back_time(&mut attempt, began, &stop_timing);
        let _ = stop_timing.recv();
        let flushed = gate.flush(job.uid);
        match &plan.results {
            Some(results) => bring_back(&mut attempt, results, began, &flushed, tell),
            None => {
                let _ = flushed.recv_timeout(FLUSH_TIMEOUT);
                tell(Ending::AsItWas);
            }
        }
        // Without it, a mover sees some seconds later that the job's dependants can have its results.
        let _ = gate.burstd.nudge(Nudge::Ending(job.uid));
    });
}

fn has_come(time: Instant, stop: &Receiver<()>) -> bool {
    stop.recv_timeout(time.saturating_duration_since(Instant::now()))
        == Err(RecvTimeoutError::Timeout)
}

/// Runs the task at each of these times. Its failures do not affect the job.
fn repeat(
    gate: &Gate,
    job: &Job,
    task: &Task,
    times: impl Iterator<Item = Instant>,
    stop: &Receiver<()>,
) {
    for time in times.filter(|time| *time > Instant::now()) {
        if !has_come(time, stop) {
            return;
        }
        let go_on = |wait: Wait| match wait.trouble.is_none() && has_come(Instant::now(), stop) {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        let _ = gate.run_errand(job, || task.clone(), go_on);
    }
}

/// The wait at the gate is not taken from the time limit.
fn give_back_time(attempt: &mut Attempt, began: Instant, stop: &Receiver<()>) {
    let waited = began - attempt.arrived;
    let owed = waited.as_secs().div_ceil(60);
    if waited >= MIN_REFUNDED_WAIT
        && attempt
            .nears_limit_at()
            .is_some_and(|time| has_come(time, stop))
        && !attempt.is_over()
    {
        attempt.extend_limit_if_near(owed);
    }
}

/// Slurm must not be kept waiting for a job that was cancelled or timed out: it would drain the node,
/// and `sbatch --wait` would report success. Such a job's results follow when it has gone.
fn bring_back(
    attempt: &mut Attempt,
    results: &Results,
    began: Instant,
    flushed: &Receiver<()>,
    tell: impl FnOnce(Ending),
) {
    let (gate, job, ran) = (attempt.gate, attempt.job.clone(), began.elapsed());
    let mut tell = Some(tell);
    let mut holds_on = |attempt: &mut Attempt| {
        if tell.is_some() && attempt.is_batch && !attempt.is_over() {
            attempt.extend_limit_if_near(1);
            return true;
        }
        tell.take()
            .into_iter()
            .for_each(|tell| tell(Ending::AsItWas));
        false
    };
    holds_on(attempt);
    while has_come(Instant::now() + FLUSH_TIMEOUT, flushed) {
        holds_on(attempt);
    }
    let task = || {
        Task::Results(Results {
            age: began.elapsed(),
            since: jiff::Timestamp::now() - began.elapsed(),
            ..results.clone()
        })
    };
    let outcome = gate.run_errand(&job, task, |wait| {
        if holds_on(attempt) {
            attempt.count_as(Ran::Only(ran.as_secs()));
        }
        match wait.is_permanent || wait.stalled_for >= gate.settings.results_wait {
            true => ControlFlow::Break(wait.trouble.unwrap_or("the copy made no progress.".into())),
            false => ControlFlow::Continue(()),
        }
    });
    if let Err(why) = &outcome {
        warn!(job = job.id.0, why, "a job's results stay in Azure");
    }
    match (tell, outcome) {
        (Some(tell), Ok(())) => tell(Ending::AsItWas),
        (Some(tell), Err(why)) => {
            attempt.explain(&format!("{RESULTS_STAYED}{why}"));
            tell(Ending::Failed);
        }
        (None, _) => {}
    }
}
