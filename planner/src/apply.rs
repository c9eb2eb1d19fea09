//! Notes a decision, before anything is done about it.

use std::sync::Arc;

use azburst_api::machine::VmName;
use jiff::Timestamp;

use super::{End, Machine, Memory, Reading, Reason, Scope, Setback, Stage};
use crate::azure::{Condition, Vm};
use crate::plan::{Action, Call, Note};

impl Memory {
    pub fn commit(&mut self, action: &Action, now: Timestamp) {
        match action {
            Action::Note(note) => self.note(note, now),
            Action::Call(call) => self.begin(call, now),
            Action::Release { jobs, .. } => {
                self.requeued.extend(jobs.iter().map(|job| (*job, now)))
            }
            Action::Requeue(jobs) => self.requeued.extend(jobs.iter().map(|job| (job.id, now))),
            Action::Hold(hold) => self
                .requeued
                .extend(hold.requeue.iter().map(|job| (job.id, now))),
            Action::StartNow(jobs) => jobs
                .iter()
                .for_each(|job| _ = self.requeued.remove(&job.id)),
            Action::Cancel { .. } => self.run.cancelled = Some(now),
            Action::Alert { key, message } => {
                drop(self.alerts.insert(key.clone(), message.clone()))
            }
            Action::Change { .. } | Action::Explain { .. } | Action::Lift { .. } => {}
        }
    }

    fn note(&mut self, note: &Note, now: Timestamp) {
        match note {
            Note::Launch(machine) => {
                self.run.serial = self.run.serial.wrapping_add(1);
                self.machines.insert(machine.vm.clone(), machine.clone());
            }
            Note::Adopt(vm) => drop(
                self.machines
                    .insert(vm.name.clone(), adopted(vm, now).into()),
            ),
            Note::Created(vm) => self.created(vm, now),
            Note::Ready(vm) => {
                self.change(vm, |machine| {
                    (machine.ready, machine.token) = (Some(now), None)
                });
                self.succeed(vm, true);
            }
            Note::Retire { vm, reason } => self.change(vm, |machine| {
                (machine.body, machine.token, machine.trouble) = (None, None, None);
                machine.contact.failing = None;
                machine.end = Some(End {
                    reason: reason.clone(),
                    at: now,
                    vacated: false,
                    gone: None,
                });
            }),
            Note::Vacated(vm) => self.change(vm, |machine| {
                if let Some(end) = &mut machine.end {
                    end.vacated = true;
                    end.gone = (machine.contact.unsent && !machine.contact.calling).then_some(now);
                }
            }),
            Note::Reappeared(vm) => self.change(vm, |machine| {
                machine.contact.unsent = false;
                machine.end.iter_mut().for_each(|end| end.gone = None);
            }),
            Note::Idle { vm, idle } => {
                self.change(vm, |m| m.contact.idle_since = idle.then_some(now))
            }
            Note::Forget(vm) => drop(self.machines.remove(vm)),
            Note::SeeAgain => self.blind_until = None,
            Note::Strike(strike) => {
                let known = self.setbacks.iter().position(|s| s.scope == strike.scope);
                let index = known.unwrap_or_else(|| {
                    self.setbacks.push(Setback::new(strike.scope.clone(), now));
                    self.setbacks.len() - 1
                });
                self.setbacks[index].strike(strike, now);
            }
            Note::ForgetSetback(scope) => self.setbacks.retain(|setback| setback.scope != *scope),
            Note::Prepared(job) => {
                self.run.prepared.entry(*job).and_modify(|ask| *ask = true);
            }
            Note::ForgetPrepared(job) => drop(self.run.prepared.remove(job)),
            Note::ForgetRequeued(job) => drop(self.requeued.remove(job)),
            Note::Resolved(key) => drop(self.alerts.remove(key)),
        }
    }

    fn begin(&mut self, call: &Call, now: Timestamp) {
        let reading = Reading {
            under_way: true,
            began: Some(now),
        };
        match call {
            Call::Put(vm) | Call::Delete(vm) => self.change(vm, |m| m.contact.calling = true),
            Call::Inspect(vm) => self.change(vm, |machine| machine.contact.inspecting = true),
            Call::List => self.run.list = reading,
            Call::Sweep => self.run.sweep = reading,
            Call::Remove(leftover) => drop(self.run.removing.insert(leftover.id.clone())),
        }
    }

    pub(super) fn change(&mut self, vm: &VmName, change: impl FnOnce(&mut Machine)) {
        self.machines.get_mut(vm).map(Arc::make_mut).map(change);
    }

    pub(super) fn created(&mut self, vm: &VmName, now: Timestamp) {
        self.change(vm, |machine| {
            if !matches!(machine.stage, Stage::Created(_)) {
                (machine.stage, machine.body) = (Stage::Created(now), None);
            }
        });
        self.succeed(vm, false);
    }

    /// A create that succeeds says nothing about boots.
    fn succeed(&mut self, vm: &VmName, booted: bool) {
        let Some(machine) = self.machines.get(vm) else {
            return;
        };
        for setback in &mut self.setbacks {
            if setback.scope.covers(&machine.queue, &machine.offer)
                && (booted || !matches!(setback.scope, Scope::Boots(_)))
            {
                setback.succeed(machine.requested);
            }
        }
    }
}

fn adopted(vm: &Vm, now: Timestamp) -> Machine {
    let (node, queue) = (vm.node.clone(), vm.queue.clone());
    Machine {
        stage: match vm.condition {
            Condition::Creating => Stage::Accepted,
            _ => Stage::Created(now),
        },
        token: vm.token.clone(),
        adopted: true,
        end: (vm.condition == Condition::Deleting).then_some(End {
            reason: Reason::Stray,
            at: now,
            vacated: true,
            gone: None,
        }),
        ..Machine::new(vm.name.clone(), node, queue, vm.offer.clone(), vm.requested)
    }
}
