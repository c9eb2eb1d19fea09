//! The order in which a plan is carried out, which the daemon and the simulation share.

use std::collections::BTreeMap;

use azburst_model::{Job, JobCommand, JobSetting, NodeChange, Selection, VmName};
use azburst_policy::NodeName;

use crate::action::{Action, Alert, AzureCall, Hold, SlurmChange};

/// Whatever fails is planned again in the next round, if it is still needed.
pub trait Executor {
    /// Returns whether the state is now on the disk.
    fn save(&mut self) -> bool;
    fn call_azure(&mut self, call: AzureCall);
    /// The create that was planned for this VM is not sent in this round.
    fn withhold_create(&mut self, vm: VmName);
    /// Has the ledger refuse these attempts. Returns them without those that it has just let through.
    fn refuse_credit(&mut self, jobs: &[Job]) -> Vec<Job>;
    fn change_slurm(&mut self, change: &SlurmChange);
    fn alert(&mut self, alert: &Alert);
}

/// A machine is on the disk before its create leaves, so that no crash can lose one. A full disk never
/// stops a delete. Slurm comes last, since its commands can take seconds.
pub fn carry_out(actions: &[Action], executor: &mut impl Executor) {
    let is_saved = executor.save();
    for action in actions {
        match action {
            Action::Azure(AzureCall::Put(vm)) if !is_saved => executor.withhold_create(vm.clone()),
            Action::Azure(call) => executor.call_azure(call.clone()),
            Action::Alert(alert) => executor.alert(alert),
            Action::State(_) | Action::Slurm(_) => {}
        }
    }
    for action in actions {
        if let Action::Slurm(change) = action {
            let change = spare_the_admitted(change.clone(), executor);
            executor.change_slurm(&change);
        }
    }
}

/// A job can pass the gate, and run its first lines, between the plan and its requeue or cancel.
fn spare_the_admitted(mut change: SlurmChange, executor: &mut impl Executor) -> SlurmChange {
    match &mut change {
        SlurmChange::Hold(hold) if !hold.requeue.is_empty() => {
            hold.requeue = executor.refuse_credit(&hold.requeue);
            hold.jobs = selections(&hold.requeue);
        }
        SlurmChange::Cancel {
            jobs,
            for_credit: true,
            ..
        } => *jobs = executor.refuse_credit(jobs),
        _ => {}
    }
    change
}

/// One call of `scontrol` or `scancel`.
#[derive(Clone, Copy, Debug)]
pub enum SlurmCommand<'a> {
    Nodes(&'a [NodeName], &'a NodeChange),
    Update(&'a [Selection], JobSetting<'a>),
    Jobs(&'a [Selection], JobCommand),
    Notify(&'a [Job], &'a str),
}

/// An array's last task has the array's own id, which alone would name every task.
fn selections<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Vec<Selection> {
    jobs.into_iter().map(Job::selection).collect()
}

fn wholes<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Vec<Selection> {
    let mut selections = Vec::from_iter(jobs.into_iter().map(Job::whole_selection));
    selections.dedup();
    selections
}

impl SlurmChange {
    /// Gives `run` the commands that make this change, in their order.
    pub fn send<E>(&self, mut run: impl FnMut(SlurmCommand) -> Result<(), E>) -> Result<(), E> {
        use SlurmCommand::{Jobs, Nodes, Notify, Update};
        match self {
            // Without `down` first, a job on a lost machine sits in CG for most of a minute.
            Self::PowerDown { nodes, reason, .. } => {
                let reason = reason.clone();
                run(Nodes(nodes, &NodeChange::Down { reason }))?;
                run(Nodes(nodes, &NodeChange::PowerDownForce))
            }
            Self::Nodes { nodes, change } => run(Nodes(nodes, change)),
            Self::Annotate { jobs, text } => {
                let mut alike: BTreeMap<String, Vec<Selection>> = BTreeMap::new();
                for job in jobs {
                    let comment = job
                        .gate_note
                        .map_or(text.clone(), |note| format!("{text}{note}"));
                    alike.entry(comment).or_default().push(job.selection());
                }
                let update = |(text, jobs): (&String, &Vec<_>)| {
                    run(Update(jobs, JobSetting::AdminComment(text)))
                };
                alike.iter().map(update).fold(Ok(()), Result::and)
            }
            Self::ForbidRequeue(jobs) => run(Update(&wholes(jobs), JobSetting::MayRequeue(false))),
            Self::Requeue(jobs) => run(Jobs(&wholes(jobs), JobCommand::Requeue)),
            Self::StartNow(jobs) => run(Update(&selections(jobs), JobSetting::StartIn(0))),
            Self::Relaunch(jobs) => run(Jobs(&selections(jobs), JobCommand::Release)),
            Self::Move { jobs, partitions } => {
                run(Update(jobs, JobSetting::Partitions(partitions)))
            }
            Self::Hold(hold) => put_on_hold(hold, run),
            // The note goes last, so that a crash leaves no hold that burstd does not know as its own.
            Self::ReleaseHold {
                jobs,
                admin_comment,
            } => {
                run(Jobs(jobs, JobCommand::Release))?;
                run(Update(jobs, JobSetting::AdminComment(admin_comment)))
            }
            Self::Cancel { jobs, message, .. } => {
                // They are cancelled whether or not they can be told.
                let _ = run(Notify(jobs, message));
                run(Jobs(&wholes(jobs), JobCommand::Cancel))
            }
        }
    }
}

/// A hold without its note would look like an admin's, and never be lifted. Once the note is there,
/// each step is tried whatever became of the last.
fn put_on_hold<E>(
    hold: &Hold,
    mut run: impl FnMut(SlurmCommand) -> Result<(), E>,
) -> Result<(), E> {
    use SlurmCommand::{Jobs, Update};
    // A `--no-requeue` job refuses even when its script has not started.
    let unwilling = wholes(hold.requeue.iter().filter(|job| job.forbids_requeue()));
    let with_nodes = wholes(&hold.requeue);
    run(Update(
        &hold.jobs,
        JobSetting::AdminComment(&hold.admin_comment),
    ))?;
    let steps = [
        Jobs(&hold.jobs, JobCommand::Hold),
        Update(&unwilling, JobSetting::MayRequeue(true)),
        Jobs(&with_nodes, JobCommand::Requeue),
        Update(&unwilling, JobSetting::MayRequeue(false)),
    ];
    steps.map(run).into_iter().collect()
}
