//! Turns the decisions on credit into changes in Slurm.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use azburst_model::{GateNote, Job, JobId, Mark, Ran, Selection};
use azburst_policy::NodeName;
use azburst_policy::credit::{split_hold, with_hold};

use super::{Allocated, is_marked};
use crate::action::{Action, Hold, SlurmChange, StateChange};
use crate::passes::MARK;
use crate::slurm::SlurmView;
use crate::state::State;

/// Slurm makes a record of each task that is released apart from the rest of its array.
const TASKS_AT_ONCE: u64 = 1000;

fn noted(comment: String, note: Option<GateNote>) -> String {
    comment + &note.map(|note| note.to_string()).unwrap_or_default()
}

/// For a job that burstd sends back. Unless it has begun, that is no restart.
fn note_of_return(job: &Job, has_begun: bool) -> GateNote {
    let (old, submitted) = (
        job.gate_note.unwrap_or_default(),
        job.submitted.unwrap_or_default(),
    );
    let is_this_attempts = job.gate_note.is_some() && old.submitted == submitted;
    let is_counted = has_begun || (is_this_attempts && is_marked(job));
    GateNote {
        submitted,
        ran: if is_this_attempts {
            old.ran
        } else {
            Ran::default()
        },
        returns: old.returns + u32::from(!is_counted),
        no_requeue: job.forbids_requeue(),
        ..old
    }
}

/// Collects decisions so that jobs which are treated alike share one `scontrol`.
#[derive(Default)]
pub(super) struct Decisions {
    /// Jobs that wait come first, or one would take the nodes that another is requeued from.
    holds: BTreeMap<(bool, String), Hold>,
    lifts: BTreeMap<String, Vec<Selection>>,
    cancels: BTreeMap<String, Vec<Job>>,
    stopped: BTreeSet<JobId>,
}

impl Decisions {
    pub fn lift(&mut self, job: &Job) {
        if is_marked(job) {
            self.let_go(job, job.selection());
        }
    }

    /// An array's waiting tasks are held as one, and the first `covered` of them let go again.
    pub fn let_first_tasks_go(&mut self, job: &Job, covered: u64) {
        if let (Some(tasks), 1..) = (&job.tasks, covered) {
            let tasks = tasks.first(covered.min(TASKS_AT_ONCE) as u32);
            self.let_go(job, Selection::Tasks(job.array(), tasks));
        }
    }

    /// A job with a ticket stays held: the mover takes the ticket off, and leaves the hold.
    fn let_go(&mut self, job: &Job, which: Selection) {
        if Mark::in_comment(&job.comment).is_none() {
            let comment = noted(split_hold(&job.admin_comment).0, job.gate_note);
            self.lifts.entry(comment).or_default().push(which);
        }
    }

    /// Holds the job, and requeues it if it has nodes. An interactive one cannot be, and is cancelled.
    pub fn stop(&mut self, job: &Job, why: &str, has_begun: bool) {
        if !job.batch {
            return self.cancel(job, why);
        }
        self.stopped.insert(job.id);
        let has_nodes = !job.is_pending();
        let in_place = is_marked(job) && job.held && job.reason != "JobHeldUser";
        if has_nodes || !in_place {
            let note = has_nodes.then(|| note_of_return(job, has_begun));
            let comment = noted(with_hold(&job.admin_comment, why), note.or(job.gate_note));
            let hold = self.holds.entry((has_nodes, comment.clone())).or_default();
            hold.admin_comment = comment;
            hold.jobs.push(job.selection());
            hold.requeue.extend(has_nodes.then(|| job.clone()));
        }
    }

    pub fn cancel(&mut self, job: &Job, why: &str) {
        self.stopped.insert(job.id);
        let jobs = self.cancels.entry(format!("{MARK}{why}."));
        jobs.or_default().push(job.clone());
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

    pub fn carry_over<'a>(self, slurm: &'a SlurmView, state: &State) -> Allocated<'a> {
        let mut after = Cow::Borrowed(slurm);
        let mut needless = Vec::new();
        if !self.stopped.is_empty() {
            needless = self.needless_nodes(slurm, state);
            (after.to_mut().jobs).retain(|job| !self.stopped.contains(&job.id));
        }
        let unwanted = needless.into_iter().map(|node| StateChange::Unwanted {
            node,
            why: "its jobs have no credit".into(),
        });
        let holds = self.holds.into_values().map(SlurmChange::Hold);
        let cancels = (self.cancels.into_iter()).map(|(message, jobs)| SlurmChange::Cancel {
            jobs,
            message,
            for_credit: true,
        });
        let lifts =
            (self.lifts.into_iter()).map(|(admin_comment, jobs)| SlurmChange::ReleaseHold {
                jobs,
                admin_comment,
            });
        Allocated {
            actions: holds
                .chain(cancels)
                .chain(lifts)
                .map(Action::Slurm)
                .chain(unwanted.map(Action::State))
                .collect(),
            slurm: after,
        }
    }
}
