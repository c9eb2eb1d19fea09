//! Notes what Azure, the machines and the admin have said.

use std::time::Duration;

use std::sync::Arc;

use azburst_model::{Health, VmName};
use azburst_policy::{Queue, QueueName};
use jiff::Timestamp;

use super::{Machine, Provisioning, Reason, Scope, State};
use crate::azure::{AzureView, Condition, Leftover, Listing, Vm};
use crate::fault::{Fault, Remedy, Source};
use crate::offer::offers;
use crate::time::age;
use azburst_text::one_line;

/// How long a PUT is repeated before its job is sent back to wait.
const PUT_RETRY_PERIOD: u64 = 60;
const LONGEST_ACCOUNT: usize = 1000;

#[derive(Clone, Debug)]
pub enum Event {
    Listed(Result<Vec<Vm>, Fault>),
    Swept(Result<Vec<Leftover>, Fault>),
    /// The PUT's answer. `None` if it was not sent after all.
    Put(VmName, Option<Result<(), Fault>>),
    /// The end of the create's operation.
    Provisioned(VmName, Result<(), Fault>),
    Deleted(VmName, Result<(), Fault>),
    Inspected(VmName, Result<Option<Condition>, Fault>),
    /// Its token is good, and it waits for its tag.
    AskedToJoin(VmName),
    Tagged(VmName, Result<(), Fault>),
    Joined(VmName),
    /// From a machine, signed with munge or vouched for by its token.
    Heard(VmName, Health, Option<u8>),
}

impl State {
    pub fn learn(&mut self, azure: &mut AzureView, event: Event, now: Timestamp) {
        match event {
            Event::Listed(result) => {
                self.run.list.under_way = false;
                match result {
                    Ok(vms) => {
                        azure.vms = listing(self.run.list.began, vms);
                        self.run.azure_failing = None;
                        // A list shows that signing in works. It does not show that creates do.
                        let began = self.run.list.began;
                        let fixed =
                            |s: &super::Backoff| s.scope == Scope::Access && Some(s.at) <= began;
                        self.backoffs.retain(|backoff| !fixed(backoff));
                    }
                    Err(fault) if fault.is_throttling() => {}
                    Err(fault) => {
                        let since = self
                            .run
                            .azure_failing
                            .take()
                            .map_or(now, |(since, _)| since);
                        self.run.azure_failing = Some((since, fault));
                    }
                }
            }
            Event::Swept(result) => {
                self.run.sweep.under_way = false;
                self.run.sweeps_failing = result
                    .is_err()
                    .then(|| self.run.sweeps_failing.unwrap_or(now));
                if let Ok(leftovers) = result {
                    let seen = |id| self.run.left_since.get(id).copied().unwrap_or(now);
                    self.run.left_since = leftovers
                        .iter()
                        .map(|part| (part.id.clone(), seen(&part.id)))
                        .collect();
                    azure.leftovers = listing(self.run.sweep.began, leftovers);
                    self.run.removing.clear();
                }
            }
            Event::Put(vm, answer) => self.change(&vm, |machine| machine.put(answer, now)),
            Event::Provisioned(vm, Ok(())) => self.created(&vm, now),
            Event::Provisioned(vm, Err(fault)) => self.change(&vm, |m| m.create_failed(fault)),
            Event::Deleted(vm, result) => self.change(&vm, |machine| machine.deleted(result, now)),
            Event::Inspected(vm, result) => {
                if matches!(result, Ok(Some(Condition::Running))) {
                    self.created(&vm, now);
                }
                self.change(&vm, |machine| machine.inspected(result.ok(), now));
            }
            Event::AskedToJoin(vm) => self.change(&vm, Machine::asked_to_join),
            Event::Tagged(vm, result) => self.change(&vm, |machine| machine.tagged(result, now)),
            Event::Joined(vm) => {
                self.change(&vm, |machine| machine.joined = machine.joined.or(Some(now)))
            }
            Event::Heard(vm, health, full) => {
                let region = self.machines.get(&vm).map(|m| m.offer.region.clone());
                self.run.homes_percent_full.extend(region.zip(full));
                self.change(&vm, |machine| machine.heard(health, now))
            }
        }
    }

    pub(crate) fn change(&mut self, vm: &VmName, change: impl FnOnce(&mut Machine)) {
        self.machines.get_mut(vm).map(Arc::make_mut).map(change);
    }

    pub(crate) fn created(&mut self, vm: &VmName, now: Timestamp) {
        self.change(vm, |machine| {
            if !matches!(machine.provisioning, Provisioning::Created(_)) {
                (machine.provisioning, machine.body) = (Provisioning::Created(now), None);
            }
        });
        self.succeed(vm, false);
    }

    /// A create that succeeds says nothing about boots.
    pub(crate) fn succeed(&mut self, vm: &VmName, booted: bool) {
        let Some(machine) = self.machines.get(vm) else {
            return;
        };
        for backoff in &mut self.backoffs {
            if backoff.scope.covers(&machine.queue, &machine.offer)
                && (booted || !matches!(backoff.scope, Scope::Boots(_)))
            {
                backoff.succeed(machine.requested);
            }
        }
    }

    /// The other times are counted from `kernel`.
    pub fn note_boot(
        &mut self,
        vm: &VmName,
        kernel: Timestamp,
        slurmd: Duration,
        first_job: Option<Duration>,
    ) {
        self.change(vm, |machine| {
            let azure = kernel
                .duration_since(machine.requested)
                .as_secs()
                .max(0)
                .unsigned_abs();
            let first_job = first_job.filter(|_| machine.job.is_some());
            machine.contact.boot = Some(azburst_model::BootParts {
                azure: machine.contact.boot.map_or(azure, |known| known.azure),
                guest: slurmd.as_secs(),
                slurm: first_job.map(|it| it.saturating_sub(slurmd).as_secs()),
            });
        });
    }

    /// A queue's newest machine speaks for its image.
    pub fn note_gate(&mut self, vm: &VmName, has_gate: bool) {
        self.change(vm, |machine| machine.contact.has_gate = Some(has_gate));
        let Some(machine) = self.machines.get(vm).filter(|m| m.contact.heard.is_none()) else {
            return;
        };
        match has_gate {
            true => self.run.gateless.remove(&machine.queue),
            false => self.run.gateless.insert(machine.queue.clone()),
        };
    }

    /// Ends an admin's pause, and whatever of burstd's own holds the queue back.
    pub fn unpause(&mut self, name: &QueueName, queue: Option<&Queue>) {
        self.paused.remove(name);
        for offer in queue.into_iter().flat_map(offers) {
            self.backoffs
                .retain(|backoff| !backoff.scope.covers(name, &offer));
        }
    }

    pub fn purge(&mut self, queue: &QueueName) {
        let machines = self.machines.values_mut().filter(|m| m.queue == *queue);
        machines.for_each(|machine| Arc::make_mut(machine).suffer(Reason::Purged));
    }
}

fn listing<T>(began: Option<Timestamp>, items: Vec<T>) -> Option<Listing<T>> {
    let items = items.into();
    began.map(|began| Listing { began, items })
}

impl Machine {
    fn suffer(&mut self, reason: Reason) {
        if self.is_live() {
            self.trouble.get_or_insert(reason);
        }
    }

    /// Since when calls have been failing. Being told to slow down is not a failure.
    fn fail(&mut self, fault: Fault, now: Timestamp) -> Timestamp {
        let earlier = self
            .contact
            .failing
            .take()
            .filter(|(_, last, _)| !last.is_throttling());
        let since = earlier
            .filter(|_| !fault.is_throttling())
            .map_or(now, |(since, ..)| since);
        self.contact.failing = Some((since, fault, now));
        since
    }

    fn put(&mut self, answer: Option<Result<(), Fault>>, now: Timestamp) {
        self.contact.calling = false;
        match answer {
            None => {}
            Some(Ok(())) => {
                (self.body, self.contact.failing, self.contact.unsent) = (None, None, false);
                if self.provisioning == Provisioning::Requested {
                    self.provisioning = Provisioning::Accepted;
                }
            }
            Some(Err(fault)) => {
                self.contact.unsent &= fault.is_sign_in();
                // A machine that has joined was made by an earlier PUT, whose answer was lost.
                if self.may_have_booted() {
                    (self.provisioning, self.body) = (Provisioning::Accepted, None);
                } else if fault.remedy() != Remedy::Retry
                    || age(now, self.fail(fault.clone(), now)) >= PUT_RETRY_PERIOD
                {
                    self.suffer(Reason::CreateFailed(fault));
                }
            }
        }
    }

    /// A PUT has made it, and another would now replace its tags.
    fn asked_to_join(&mut self) {
        (self.body, self.contact.unsent, self.contact.asked_to_join) = (None, false, true);
        if self.provisioning == Provisioning::Requested {
            (self.provisioning, self.contact.failing) = (Provisioning::Accepted, None);
        }
    }

    fn tagged(&mut self, result: Result<(), Fault>, now: Timestamp) {
        self.contact.calling = false;
        match result {
            Ok(()) => (self.contact.tagged, self.contact.failing) = (Some(now), None),
            Err(fault)
                if fault.source == Source::Http(403)
                    && self.joined.is_none()
                    && !self.was_ready() =>
            {
                let account = format!(
                    "burstd may not tag it. Deploy the template again, for its role ({})",
                    fault.in_full()
                );
                self.suffer(Reason::BootFailed(one_line(&account, LONGEST_ACCOUNT)))
            }
            Err(fault) => drop(self.fail(fault, now)),
        }
    }

    fn create_failed(&mut self, fault: Fault) {
        if fault.source != Source::Operation || self.may_have_booted() {
            self.contact.in_doubt = true;
        } else if self.offer.spot && fault.is_cancellation() {
            self.suffer(self.loss());
        } else {
            self.suffer(Reason::CreateFailed(fault));
        }
    }

    fn deleted(&mut self, result: Result<(), Fault>, now: Timestamp) {
        self.contact.calling = false;
        match result {
            Ok(()) => {
                self.contact.failing = None;
                self.phase.vacate(Some(now));
            }
            Err(fault) => drop(self.fail(fault, now)),
        }
    }

    fn inspected(&mut self, seen: Option<Option<Condition>>, now: Timestamp) {
        (self.contact.inspecting, self.contact.inspected) = (false, Some(now));
        self.contact.in_doubt &= seen.is_none();
        match seen {
            None | Some(Some(Condition::Creating | Condition::Running)) => {}
            Some(None | Some(Condition::Deleting)) => self.suffer(self.loss()),
            Some(Some(Condition::Stopped(state))) => self.suffer(Reason::Stopped(state)),
            Some(Some(Condition::Ailing(_))) if self.may_have_booted() => {}
            Some(Some(Condition::Failed(_))) if self.was_ready() => {
                self.suffer(Reason::Stopped("failed".into()));
            }
            Some(Some(Condition::Failed(fault) | Condition::Ailing(fault))) => {
                self.suffer(Reason::CreateFailed(fault))
            }
        }
    }

    fn heard(&mut self, health: Health, now: Timestamp) {
        self.token = None;
        self.joined.get_or_insert(now);
        self.contact.heard = Some(now);
        match health {
            Health::Booting => {}
            Health::SlurmdRunning => drop(self.contact.slurmd_since.get_or_insert(now)),
            Health::Evicted(at) => self.eviction = Some(at),
            Health::Maintenance(at) => {
                self.contact.slurmd_since.get_or_insert(now);
                self.maintenance = Some(at);
            }
            Health::Failed(account) => {
                self.suffer(Reason::BootFailed(one_line(&account, LONGEST_ACCOUNT)))
            }
        }
    }
}
