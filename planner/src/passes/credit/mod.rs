//! Lets only as many waiting jobs go ahead as their account's credit covers to their time limits.
//!
//! The rest are held before they can start, since on a warm machine a job starts sooner than burstd
//! can look. Each round shares the credit out afresh, so a job goes when a charge or a grant frees some.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use azburst_policy::credit::{Ask, Balance, Credit, split_hold, with_hold};
use azburst_policy::{Config, Mark, NodeName, Way, counted};
use azburst_slurm::{Job, JobId, JobState, Selection};
use jiff::Timestamp;

use super::{Action, MARK, SlurmView};
use crate::memory::Memory;

/// Slurm makes a record of each task that is released apart from the rest of its array.
const TASKS_AT_ONCE: u64 = 1000;

/// An admin's hold, with the reason in the AdminComment, by which burstd knows it as its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hold {
    pub jobs: Vec<Selection>,
    pub admin_comment: String,
    /// Those of them that have been given nodes, and must go back to waiting.
    pub requeue: Vec<Job>,
}

impl Hold {
    pub fn why(&self) -> &str {
        split_hold(&self.admin_comment).1.unwrap_or_default()
    }
}

pub(super) struct Rationed<'a> {
    pub actions: Vec<Action>,
    /// As those actions will leave it, so that no later pass makes a machine for a held job.
    pub slurm: Cow<'a, SlurmView>,
}

/// The most that a job, or each of its tasks, can be charged in the dearest Azure queue that it names.
pub fn ask_of(config: &Config, job: &Job) -> Option<Ask> {
    let demand = &job.demand;
    let names = job.partitions.iter();
    let queues = names.filter_map(|name| config.queues.get_key_value(name.as_str()));
    let asks = queues.map(|(name, queue)| Ask {
        account: demand.account.clone(),
        queue: name.clone(),
        cores: match job.state {
            JobState::Pending if demand.exclusive => {
                let machines = demand.cores.div_ceil(queue.cores).max(demand.machines);
                machines.saturating_mul(queue.cores)
            }
            _ => demand.cores.max(cores_when_held(job)),
        },
        minutes: demand.time_limit.unwrap_or(queue.max_time).minutes(),
        weight: queue.weight.get(),
    });
    asks.max_by_key(Ask::charge)
}

fn why_held(ask: &Ask) -> String {
    let (account, cores) = (&ask.account, counted(ask.cores, "core"));
    format!("the account {account} lacks the credit to run it to its time limit on {cores}")
}

/// Slurm can give a job more cores than it shows while the job waits. If that were forgotten at the
/// requeue, the job would be released and held again without end.
fn cores_when_held(job: &Job) -> u32 {
    let (_, why) = split_hold(&job.admin_comment);
    let count = why.and_then(|why| why.rsplit(' ').nth(1)?.parse().ok());
    count.unwrap_or(0)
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
        JobState::Pending => !job.demand.held || is_marked(job) || held_for_push,
        _ => false,
    }
}

/// A job that got past the plugin, or that its owner released, can start on a warm machine unseen.
/// If these ran on, there would be no end to an account's debt.
fn started_with_nothing_left(job: &Job, memory: &Memory) -> bool {
    let spent = memory.run.spent_since.get(&job.demand.account);
    spent.is_some_and(|since| job.demand.started > Some(*since))
}

/// Nothing in it depends on a hold, which would make holds flap.
fn turn(job: &Job, now: Timestamp) -> impl Ord + use<> {
    let begins = match Mark::in_comment(&job.comment).map(|mark| mark.way) {
        Some(Way::Deferred { begin }) => begin,
        _ => job.demand.eligible,
    };
    let not_yet = job.demand.has_dependency || begins > Some(now);
    let task = job.demand.tasks.as_ref().and_then(|tasks| tasks.lowest());
    let waits = job.state == JobState::Pending;
    (waits, waits && not_yet, job.array, task)
}

pub(super) fn ration<'a>(
    config: &Config,
    slurm: &'a SlurmView,
    memory: &Memory,
    now: Timestamp,
) -> Rationed<'a> {
    let mut decisions = Decisions::default();
    let Some(balances) = &memory.run.balances else {
        return decisions.carry_over(slurm, memory);
    };
    let (mut waiting, others): (Vec<&Job>, Vec<&Job>) =
        slurm.jobs.iter().partition(|j| competes(j));
    for job in others.iter().filter(|job| job.state == JobState::Running) {
        let is_late = started_with_nothing_left(job, memory);
        match is_late.then(|| ask_of(config, job)).flatten() {
            Some(ask) if job.batch && job.demand.may_requeue => decisions.hold(job, &ask, 0),
            Some(ask) => decisions.cancel(job, &ask),
            // If it is marked, it started between burstd's look and its hold.
            None => decisions.lift(job, job.selection()),
        }
    }
    waiting.sort_by_cached_key(|job| turn(job, now));
    let mut purses: HashMap<&str, Credit> = HashMap::new();
    for job in waiting {
        let account = job.demand.account.as_str();
        let purse = purses.entry(account);
        let purse = purse.or_insert_with(|| Balance::of(account, balances).free());
        let (Some(ask), Credit::Limited(free)) = (ask_of(config, job), purse) else {
            decisions.lift(job, job.selection());
            continue;
        };
        let each = ask.charge().count().max(1);
        let tasks = job.demand.tasks.as_ref().map_or(1, |tasks| tasks.count());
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
    decisions.carry_over(slurm, memory)
}

/// Collects decisions so that jobs which are treated alike share one `scontrol`.
#[derive(Default)]
struct Decisions {
    /// Jobs that wait come first, or one would take the nodes that another is requeued from.
    holds: BTreeMap<(bool, String), Hold>,
    lifts: BTreeMap<String, Vec<Selection>>,
    cancels: BTreeMap<String, Vec<JobId>>,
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
        let in_place = is_marked(job) && job.demand.held && job.reason != "JobHeldUser";
        if has_nodes || !in_place {
            let comment = with_hold(&job.admin_comment, &why_held(ask));
            let hold = self.holds.entry((has_nodes, comment.clone())).or_default();
            hold.admin_comment = comment;
            hold.jobs.push(job.selection());
            hold.requeue.extend(has_nodes.then(|| job.clone()));
        }
        if let (Some(tasks), 1..) = (&job.demand.tasks, covered) {
            let tasks = Some(tasks.first(covered.min(TASKS_AT_ONCE) as u32));
            let array = job.array;
            self.let_go(job, Selection { job: array, tasks });
        }
    }

    /// For a job that cannot be requeued: an interactive one, or a `--no-requeue` one that has begun.
    fn cancel(&mut self, job: &Job, ask: &Ask) {
        self.stopped.insert(job.id);
        let message = format!("{MARK}{}.", why_held(ask));
        self.cancels.entry(message).or_default().push(job.id);
    }

    /// The nodes that Slurm is starting for stopped jobs alone, and that have no machine yet.
    fn needless_nodes(&self, slurm: &SlurmView, memory: &Memory) -> Vec<NodeName> {
        let live = memory.machines.values().filter(|machine| machine.is_live());
        let with_machine: BTreeSet<&NodeName> = live.map(|machine| &machine.node).collect();
        let needless = slurm.jobs_by_node().into_iter().filter(|(node, jobs)| {
            !with_machine.contains(node) && jobs.iter().all(|job| self.stopped.contains(&job.id))
        });
        let sorted: BTreeSet<_> = needless.map(|(node, _)| node.clone()).collect();
        sorted.into_iter().collect()
    }

    fn carry_over<'a>(self, slurm: &'a SlurmView, memory: &Memory) -> Rationed<'a> {
        let mut after = Cow::Borrowed(slurm);
        let mut release = None;
        if !self.stopped.is_empty() {
            let (nodes, after) = (self.needless_nodes(slurm, memory), after.to_mut());
            let is_stopped = |job: &Job| self.stopped.contains(&job.id);
            after.jobs.retain(|job| !is_stopped(job));
            for name in &nodes {
                if let Some(node) = after.nodes.get_mut(name) {
                    (node.down, node.power_down_asked) = (true, true);
                }
            }
            // While burstd is blind, a node may have a machine that it does not know of.
            release =
                (!nodes.is_empty() && memory.blind_until.is_none()).then(|| Action::Release {
                    nodes,
                    reason: format!("{MARK}its jobs have no credit"),
                    jobs: Vec::new(),
                });
        }
        let holds = self.holds.into_values().map(Action::Hold);
        let cancels =
            (self.cancels.into_iter()).map(|(message, jobs)| Action::Cancel { jobs, message });
        let lifts = (self.lifts.into_iter()).map(|(admin_comment, jobs)| Action::Lift {
            jobs,
            admin_comment,
        });
        Rationed {
            actions: holds.chain(cancels).chain(release).chain(lifts).collect(),
            slurm: after,
        }
    }
}

#[cfg(test)]
mod tests;
