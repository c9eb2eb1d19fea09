//! Writes the planner's decisions into the state, before anything is done about them.

use jiff::Timestamp;

use crate::action::{Action, Alert, AzureCall, Hold, SlurmChange, StateChange};
use crate::azure::{Condition, Vm};
use crate::state::{Backoff, Machine, Phase, Provisioning, Reading, Reason, Retirement, State};

impl State {
    /// `prepare` sees each action before the state does. It gives a new machine its token and its
    /// request, which a pure planner cannot make up.
    pub fn record(
        &mut self,
        actions: &mut [Action],
        has_read_slurm: bool,
        now: Timestamp,
        mut prepare: impl FnMut(&Self, &mut Action),
    ) {
        for action in actions {
            prepare(self, action);
            self.apply(action, now);
        }
        self.run.slurm_read = has_read_slurm.then_some(now).or(self.run.slurm_read);
    }

    pub(crate) fn apply(&mut self, action: &Action, now: Timestamp) {
        match action {
            Action::State(change) => self.apply_change(change, now),
            Action::Azure(call) => self.begin(call, now),
            Action::Slurm(change) => self.expect(change, now),
            Action::Alert(Alert { key, message }) => {
                drop(self.alerts.insert(key.clone(), message.clone()))
            }
        }
    }

    fn expect(&mut self, change: &SlurmChange, now: Timestamp) {
        match change {
            SlurmChange::PowerDown { jobs, .. } => {
                self.requeued.extend(jobs.iter().map(|job| (*job, now)))
            }
            SlurmChange::Requeue(jobs) | SlurmChange::Hold(Hold { requeue: jobs, .. }) => {
                self.requeued.extend(jobs.iter().map(|job| (job.id, now)))
            }
            SlurmChange::StartNow(jobs) => jobs
                .iter()
                .for_each(|job| _ = self.requeued.remove(&job.id)),
            SlurmChange::Relaunch(jobs) => {
                for job in jobs {
                    *self.run.relaunches.entry(job.id).or_default() += 1;
                    self.requeued.insert(job.id, now);
                }
            }
            SlurmChange::Cancel { .. } => self.run.cancelled = Some(now),
            SlurmChange::Nodes { .. }
            | SlurmChange::Annotate { .. }
            | SlurmChange::Move { .. }
            | SlurmChange::ForbidRequeue(_)
            | SlurmChange::ReleaseHold { .. } => {}
        }
    }

    fn apply_change(&mut self, change: &StateChange, now: Timestamp) {
        match change {
            StateChange::Launch(machine) => {
                self.run.serial = self.run.serial.wrapping_add(1);
                self.machines.insert(machine.vm.clone(), machine.clone());
            }
            StateChange::Adopt(vm) => drop(
                self.machines
                    .insert(vm.name.clone(), adopted(vm, now).into()),
            ),
            StateChange::Created(vm) => self.created(vm, now),
            StateChange::Ready(vm) => {
                self.change(vm, |machine| {
                    (machine.phase, machine.token) = (Phase::Ready(now), None)
                });
                self.succeed(vm, true);
            }
            StateChange::Retire { vm, reason } => self.change(vm, |machine| {
                (machine.body, machine.token, machine.trouble) = (None, None, None);
                machine.contact.failing = None;
                machine.phase = Phase::Retiring(Retirement {
                    reason: reason.clone(),
                    at: now,
                    ready: machine.phase.ready(),
                });
            }),
            StateChange::Vacated(vm) => self.change(vm, |machine| {
                let never_left = machine.contact.unsent && !machine.contact.calling;
                machine.phase.vacate(never_left.then_some(now));
            }),
            StateChange::Reappeared(vm) => self.change(vm, |machine| {
                machine.contact.unsent = false;
                machine.phase.vacate(None);
            }),
            StateChange::Idle { vm, idle } => {
                self.change(vm, |m| m.contact.idle_since = idle.then_some(now))
            }
            StateChange::Forget(vm) => drop(self.machines.remove(vm)),
            StateChange::Rebuilt => self.rebuilding_until = None,
            StateChange::Failure(failure) => {
                let known = self.backoffs.iter().position(|s| s.scope == failure.scope);
                let index = known.unwrap_or_else(|| {
                    self.backoffs.push(Backoff::new(failure.scope.clone(), now));
                    self.backoffs.len() - 1
                });
                self.backoffs[index].add(failure, now);
            }
            StateChange::ForgetBackoff(scope) => {
                self.backoffs.retain(|backoff| backoff.scope != *scope)
            }
            StateChange::Prepared(job) => {
                self.run.prepared.entry(*job).and_modify(|ask| *ask = true);
            }
            StateChange::ForgetPrepared(job) => drop(self.run.prepared.remove(job)),
            StateChange::ForgetRequeued(job) => drop(self.requeued.remove(job)),
            StateChange::Unwanted { node, why } => {
                self.unwanted.insert(node.clone(), (now, why.clone()));
            }
            StateChange::ForgetUnwanted(node) => drop(self.unwanted.remove(node)),
            StateChange::Resolved(key) => drop(self.alerts.remove(key)),
        }
    }

    fn begin(&mut self, call: &AzureCall, now: Timestamp) {
        let reading = Reading {
            under_way: true,
            began: Some(now),
        };
        match call {
            AzureCall::Put(vm) | AzureCall::Tag(vm) | AzureCall::Delete(vm) => {
                self.change(vm, |m| m.contact.calling = true)
            }
            AzureCall::Inspect(vm) => self.change(vm, |machine| machine.contact.inspecting = true),
            AzureCall::List => self.run.list = reading,
            AzureCall::Sweep => self.run.sweep = reading,
            AzureCall::Remove(leftover) => drop(self.run.removing.insert(leftover.id.clone())),
        }
    }
}

fn adopted(vm: &Vm, now: Timestamp) -> Machine {
    let (node, queue) = (vm.node.clone(), vm.queue.clone());
    Machine {
        provisioning: match vm.condition {
            Condition::Creating => Provisioning::Accepted,
            _ => Provisioning::Created(now),
        },
        token: vm.token.clone(),
        adopted: true,
        phase: match vm.condition {
            Condition::Deleting => Phase::Deleting(Retirement {
                reason: Reason::Stray,
                at: now,
                ready: None,
            }),
            _ => Phase::Starting,
        },
        ..Machine::new(vm.name.clone(), node, queue, vm.offer.clone(), vm.requested)
    }
}
