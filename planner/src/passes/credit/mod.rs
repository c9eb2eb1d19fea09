//! Lets only as many waiting jobs go ahead as their account's credit covers to their time limits.
//!
//! The gate has the last word, since on a warm machine a job starts sooner than burstd can look. The
//! holds here keep jobs from taking machines in vain, and share the credit out in order. Each round does
//! that afresh, so a job goes when a charge or a grant frees some.
//!
//! Reads the jobs, the balances and the ledger's refusals. Holds, releases, moves and cancels jobs, and
//! marks as unwanted the nodes that Slurm is starting only for those jobs.

mod decisions;
mod overflow;

use std::borrow::Cow;
use std::collections::HashMap;

use azburst_model::{Job, JobState, Mark, WaitMethod};
use azburst_policy::Config;
use azburst_policy::credit::{Balance, split_hold};
use decisions::Decisions;
use jiff::Timestamp;

use crate::action::Action;
use crate::slurm::SlurmView;
use crate::state::{Ruling, State};

pub(super) struct Allocated<'a> {
    pub actions: Vec<Action>,
    /// As those actions will leave it, so that no later pass makes a machine for a held job.
    pub slurm: Cow<'a, SlurmView>,
}

fn is_marked(job: &Job) -> bool {
    split_hold(&job.admin_comment).1.is_some()
}

/// A job that its owner or an admin holds takes no credit, and its hold is not ours to touch.
fn competes(job: &Job) -> bool {
    let held_for_push = job.reason == "JobHeldUser"
        && Mark::in_comment(&job.comment).is_some_and(|mark| mark.way == WaitMethod::Held);
    match job.state {
        JobState::Configuring => true,
        JobState::Pending => !job.held || is_marked(job) || held_for_push,
        _ => false,
    }
}

/// Nothing in it depends on a hold, which would make holds flap.
fn turn(job: &Job, now: Timestamp) -> impl Ord + use<> {
    let begins = match Mark::in_comment(&job.comment).map(|mark| mark.way) {
        Some(WaitMethod::Deferred { begin }) => begin,
        _ => job.eligible,
    };
    let not_yet = !job.dependency.is_empty() || begins > Some(now);
    let task = job.tasks.as_ref().and_then(|tasks| tasks.lowest());
    let waits = job.state == JobState::Pending;
    (waits, waits && not_yet, job.label.job(), task)
}

pub(super) fn allocate<'a>(
    config: &Config,
    slurm: &'a SlurmView,
    state: &State,
    now: Timestamp,
) -> Allocated<'a> {
    let mut decisions = Decisions::default();
    let Some(balances) = &state.run.balances else {
        return decisions.carry_over(slurm, state);
    };
    let mut accounts: HashMap<&str, Balance> = HashMap::new();
    let balance_of = |job: &Job| Balance::of(&job.account, balances);
    let ruling = |job: &Job| state.run.rulings.get(&job.id).copied();
    let (mut overflowing, own): (Vec<&Job>, Vec<&Job>) =
        (slurm.jobs.iter()).partition(|job| job.overflow(config).is_some());
    let (mut waiting, others): (Vec<&Job>, Vec<&Job>) = own
        .into_iter()
        .partition(|job| competes(job) && ruling(job) != Some(Ruling::Reserved));
    for job in others.iter().filter(|job| job.state == JobState::Running) {
        let ask = (ruling(job) == Some(Ruling::Refused)).then(|| job.ask(config));
        let Some(ask) = ask.flatten() else {
            // If it is marked, it started between burstd's look and its hold.
            decisions.lift(job);
            continue;
        };
        let why = ask.why_held(&balance_of(job), &job.user);
        match state.bypasses_gate(job, &slurm.jobs) {
            true if job.forbids_requeue() => decisions.cancel(job, &why),
            has_begun => decisions.stop(job, &why, has_begun),
        }
    }

    waiting.sort_by_cached_key(|job| turn(job, now));
    // A heterogeneous job starts whole or not at all.
    for whole in waiting.chunk_by(|a, b| a.leader().is_some() && a.leader() == b.leader()) {
        let before = (whole.len() > 1).then(|| accounts.clone());
        let mut shares = Vec::new();
        for &job in whole {
            let Some(ask) = job.ask(config) else {
                decisions.lift(job);
                continue;
            };
            let balance = accounts
                .entry(&job.account)
                .or_insert_with(|| balance_of(job));
            let tasks = job.tasks.as_ref().map_or(1, |tasks| tasks.count());
            let covered = balance.take(&job.user, ask.charge(), tasks);
            shares.push((job, ask, covered, covered == tasks));
        }
        if shares.iter().all(|(.., is_covered)| *is_covered) {
            shares.iter().for_each(|(job, ..)| decisions.lift(job));
            continue;
        }
        for (job, ask, covered, _) in shares {
            let why = ask.why_held(&accounts[job.account.as_str()], &job.user);
            decisions.stop(job, &why, false);
            decisions.let_first_tasks_go(job, covered);
        }
        accounts = before.unwrap_or(accounts);
    }
    overflowing.sort_by_cached_key(|job| turn(job, now));
    // One that was refused on a machine has been held, and loses the queue before it is let go.
    let mut actions = overflow::decide(config, slurm, state, now, &overflowing, &mut accounts);
    overflowing.iter().for_each(|job| decisions.lift(job));
    let mut allocated = decisions.carry_over(slurm, state);
    actions.append(&mut allocated.actions);
    Allocated {
        actions,
        ..allocated
    }
}

#[cfg(test)]
mod tests;
