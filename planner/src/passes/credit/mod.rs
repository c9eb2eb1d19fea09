//! Lets only as many waiting jobs go ahead as their account's credit covers to their time limits.
//!
//! The rest are held before they can start, since on a warm machine a job starts sooner than burstd
//! can look. Each round shares the credit out afresh, so a job goes when a charge or a grant frees some.
//!
//! Reads the jobs and the balances. Holds, releases and cancels jobs, and powers down the nodes that
//! only those jobs wanted.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use azburst_model::{Job, JobId, JobState, Mark, Selection, Way};
use azburst_policy::credit::{Ask, Balance, Credit, split_hold, with_hold};
use azburst_policy::{Config, NodeName};
use azburst_text::counted;
use jiff::Timestamp;

use super::MARK;
use crate::action::{Action, Hold, SlurmChange};
use crate::slurm::SlurmView;
use crate::state::State;

/// Slurm makes a record of each task that is released apart from the rest of its array.
const TASKS_AT_ONCE: u64 = 1000;

pub(super) struct Allocated<'a> {
    pub actions: Vec<Action>,
    /// As those actions will leave it, so that no later pass makes a machine for a held job.
    pub slurm: Cow<'a, SlurmView>,
}

fn why_held(ask: &Ask) -> String {
    let (account, cores) = (&ask.account, counted(ask.cores, "core"));
    format!("the account {account} lacks the credit to run it to its time limit on {cores}")
}

fn is_marked(job: &Job) -> bool {
    split_hold(&job.admin_comment).1.is_some()
}

/// The mover takes the ticket off a job that an admin holds, and leaves the hold.
fn has_ticket(job: &Job) -> bool {
    Mark::in_comment(&job.comment).is_some()
}

/// A job that its owner or an admin holds takes no credit, and its hold is not ours to touch.
fn competes(job: &Job) -> bool {
    let held_for_push = job.reason == "JobHeldUser"
        && Mark::in_comment(&job.comment).is_some_and(|mark| mark.way == Way::Held);
    match job.state {
        JobState::Configuring => true,
        JobState::Pending => !job.held || is_marked(job) || held_for_push,
        _ => false,
    }
}

/// A job that got past the plugin, or that its owner released, can start on a warm machine unseen.
/// If these ran on, there would be no end to an account's debt.
fn started_with_nothing_left(job: &Job, state: &State) -> bool {
    let spent = state.run.spent_since.get(&job.account);
    spent.is_some_and(|since| job.started > Some(*since))
}

/// Nothing in it depends on a hold, which would make holds flap.
fn turn(job: &Job, now: Timestamp) -> impl Ord + use<> {
    let begins = match Mark::in_comment(&job.comment).map(|mark| mark.way) {
        Some(Way::Deferred { begin }) => begin,
        _ => job.eligible,
    };
    let not_yet = !job.dependency.is_empty() || begins > Some(now);
    let task = job.tasks.as_ref().and_then(|tasks| tasks.lowest());
    let waits = job.state == JobState::Pending;
    (waits, waits && not_yet, job.array(), task)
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
    let (mut waiting, others): (Vec<&Job>, Vec<&Job>) =
        slurm.jobs.iter().partition(|j| competes(j));
    for job in others.iter().filter(|job| job.state == JobState::Running) {
        let is_late = started_with_nothing_left(job, state);
        match is_late.then(|| job.ask(config)).flatten() {
            Some(ask) if job.batch && job.may_requeue => decisions.hold(job, &ask, 0),
            Some(ask) => decisions.cancel(job, &ask),
            // If it is marked, it started between burstd's look and its hold.
            None => decisions.lift(job, job.selection()),
        }
    }
    waiting.sort_by_cached_key(|job| turn(job, now));
    let mut unreserved: HashMap<&str, Credit> = HashMap::new();
    for job in waiting {
        let account = job.account.as_str();
        let credit = unreserved.entry(account);
        let credit = credit.or_insert_with(|| Balance::of(account, balances).free());
        let (Some(ask), Credit::Limited(free)) = (job.ask(config), credit) else {
            decisions.lift(job, job.selection());
            continue;
        };
        let each = ask.charge().count().max(1);
        let tasks = job.tasks.as_ref().map_or(1, |tasks| tasks.count());
        let covered = (u64::try_from(*free).unwrap_or(0) / each).min(tasks);
        *free -= i64::try_from(covered * each).unwrap_or(*free);
        if covered == tasks {
            decisions.lift(job, job.selection());
        } else if job.batch {
            decisions.hold(job, &ask, covered);
        } else {
            decisions.cancel(job, &ask);
        }
    }
    decisions.carry_over(slurm, state)
}

/// Collects decisions so that jobs which are treated alike share one `scontrol`.
#[derive(Default)]
struct Decisions {
    /// Jobs that wait come first, or one would take the nodes that another is requeued from.
    holds: BTreeMap<(bool, String), Hold>,
    lifts: BTreeMap<String, Vec<Selection>>,
    cancels: BTreeMap<String, Vec<Job>>,
    stopped: BTreeSet<JobId>,
}

impl Decisions {
    fn lift(&mut self, job: &Job, which: Selection) {
        if is_marked(job) {
            self.let_go(job, which);
        }
    }

    fn let_go(&mut self, job: &Job, which: Selection) {
        if !has_ticket(job) {
            let (comment, _) = split_hold(&job.admin_comment);
            self.lifts.entry(comment).or_default().push(which);
        }
    }

    /// An array's waiting tasks are held as one, and the first `covered` of them let go again.
    fn hold(&mut self, job: &Job, ask: &Ask, covered: u64) {
        self.stopped.insert(job.id);
        let has_nodes = job.state != JobState::Pending;
        let in_place = is_marked(job) && job.held && job.reason != "JobHeldUser";
        if has_nodes || !in_place {
            let comment = with_hold(&job.admin_comment, &why_held(ask));
            let hold = self.holds.entry((has_nodes, comment.clone())).or_default();
            hold.admin_comment = comment;
            hold.jobs.push(job.selection());
            hold.requeue.extend(has_nodes.then(|| job.clone()));
        }
        if let (Some(tasks), 1..) = (&job.tasks, covered) {
            let tasks = Some(tasks.first(covered.min(TASKS_AT_ONCE) as u32));
            let array = job.array();
            self.let_go(job, Selection { job: array, tasks });
        }
    }

    /// For a job that cannot be requeued: an interactive one, or a `--no-requeue` one that has begun.
    fn cancel(&mut self, job: &Job, ask: &Ask) {
        self.stopped.insert(job.id);
        let message = format!("{MARK}{}.", why_held(ask));
        self.cancels.entry(message).or_default().push(job.clone());
    }

    /// The nodes that Slurm is starting for stopped jobs alone, and that have no machine yet.
    fn needless_nodes(&self, slurm: &SlurmView, state: &State) -> Vec<NodeName> {
        let live = state.machines.values().filter(|machine| machine.is_live());
        let with_machine: BTreeSet<&NodeName> = live.map(|machine| &machine.node).collect();
        let needless = slurm.jobs_by_node().into_iter().filter(|(node, jobs)| {
            !with_machine.contains(node) && jobs.iter().all(|job| self.stopped.contains(&job.id))
        });
        let sorted: BTreeSet<_> = needless.map(|(node, _)| node.clone()).collect();
        sorted.into_iter().collect()
    }

    fn carry_over<'a>(self, slurm: &'a SlurmView, state: &State) -> Allocated<'a> {
        let mut after = Cow::Borrowed(slurm);
        let mut release = None;
        if !self.stopped.is_empty() {
            let (nodes, after) = (self.needless_nodes(slurm, state), after.to_mut());
            let is_stopped = |job: &Job| self.stopped.contains(&job.id);
            after.jobs.retain(|job| !is_stopped(job));
            for name in &nodes {
                if let Some(node) = after.nodes.get_mut(name) {
                    (node.down, node.power_down_asked) = (true, true);
                }
            }
            // While burstd is rebuilding, a node may have a machine that it does not know of.
            release = (!nodes.is_empty() && state.rebuilding_until.is_none()).then(|| {
                SlurmChange::PowerDown {
                    nodes,
                    reason: format!("{MARK}its jobs have no credit"),
                    jobs: Vec::new(),
                }
            });
        }
        let holds = self.holds.into_values().map(SlurmChange::Hold);
        let cancels =
            (self.cancels.into_iter()).map(|(message, jobs)| SlurmChange::Cancel { jobs, message });
        let lifts =
            (self.lifts.into_iter()).map(|(admin_comment, jobs)| SlurmChange::ReleaseHold {
                jobs,
                admin_comment,
            });
        Allocated {
            actions: holds
                .chain(cancels)
                .chain(release)
                .chain(lifts)
                .map(Action::Slurm)
                .collect(),
            slurm: after,
        }
    }
}

#[cfg(test)]
mod tests;
