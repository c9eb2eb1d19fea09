//! A model of a resource group, whose lists lag and whose creates and deletes can go wrong.

use std::collections::{BTreeMap, VecDeque};

use azburst_model::VmName;
use azburst_planner::{Condition, Event, Fault, Leftover, Machine, Source, Vm};

const NIC_RESERVED: u64 = 180;

/// What becomes of a create.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Healthy,
    OverQuota,
    NoCapacity,
    Vanishes,
    NeverBoots,
    BadImage,
    /// It takes this many seconds more.
    Slow(u64),
}

pub struct Instance {
    pub vm: Vm,
    fate: Fate,
    listed_from: u64,
    /// When its create or delete ends.
    due: u64,
    pub agent: Agent,
    /// When its agent started, or last heard from burstd.
    pub heard: u64,
    /// Azure has given notice that it goes then.
    pub eviction: Option<u64>,
    /// Azure has given notice that it restarts then, after which it powers off.
    pub maintenance: Option<u64>,
}

/// How far burst-node has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Stopped,
    Joining,
    Failed,
    /// slurmd has run since then.
    Serving(u64),
}

#[derive(Default)]
pub struct Azure {
    pub instances: BTreeMap<VmName, Instance>,
    /// Deleted VMs, and until when lists still show them.
    ghosts: Vec<(Vm, u64)>,
    /// NICs, and until when they cannot be deleted.
    pub leftovers: Vec<(Leftover, u64)>,
    /// Of the next creates. After these, all are healthy.
    pub fates: VecDeque<Fate>,
    /// How long the next deletes hang.
    pub hangs: VecDeque<u64>,
    pub create_time: u64,
    pub list_lag: u64,
    pub creates: u32,
}

impl Instance {
    pub fn has_bad_image(&self) -> bool {
        self.fate == Fate::BadImage
    }

    pub fn halt(&mut self, condition: Condition) {
        (self.vm.condition, self.agent) = (condition, Agent::Stopped);
    }
}

impl Azure {
    pub fn put(&mut self, machine: &Machine, now: u64) -> Result<(), Fault> {
        if let Some(instance) = self.instances.get_mut(&machine.vm) {
            // A PUT replaces every tag.
            instance.vm.lacks_joined_tag = true;
            return Ok(());
        }
        self.creates += 1;
        let fate = self.fates.pop_front().unwrap_or(Fate::Healthy);
        let delay = match fate {
            Fate::OverQuota => {
                let status = Source::Http(409);
                return Err(Fault::new(status, "OperationNotAllowed", "Cores quota"));
            }
            Fate::Slow(seconds) => seconds,
            _ => 0,
        };
        let instance = Instance {
            vm: Vm {
                name: machine.vm.clone(),
                node: machine.node.clone(),
                queue: machine.queue.clone(),
                offer: machine.offer.clone(),
                requested: machine.requested,
                token: machine.token.clone(),
                tagged: true,
                lacks_joined_tag: true,
                condition: Condition::Creating,
            },
            fate,
            listed_from: now + self.list_lag,
            due: now + self.create_time + delay,
            agent: Agent::Stopped,
            heard: now,
            eviction: None,
            maintenance: None,
        };
        self.instances.insert(machine.vm.clone(), instance);
        Ok(())
    }

    pub fn tag(&mut self, vm: &VmName) -> Result<(), Fault> {
        let absent = || Fault::new(Source::Http(404), "ResourceNotFound", "");
        self.instances
            .get_mut(vm)
            .ok_or_else(absent)?
            .vm
            .lacks_joined_tag = false;
        Ok(())
    }

    /// Whether there is an operation to follow.
    pub fn delete(&mut self, vm: &VmName, now: u64) -> bool {
        let Some(instance) = self.instances.get_mut(vm) else {
            return false;
        };
        if instance.vm.condition != Condition::Deleting {
            if matches!(instance.vm.condition, Condition::Failed(_)) {
                let (id, owner) = (format!("nic-{vm}"), vm.clone());
                let reserved_until = instance.due + NIC_RESERVED;
                self.leftovers
                    .push((Leftover { id, owner }, reserved_until));
            }
            // Its slurmd may go on until the delete ends.
            instance.vm.condition = Condition::Deleting;
            instance.due = now + 10 + self.hangs.pop_front().unwrap_or(0);
        }
        true
    }

    pub fn remove(&mut self, leftover: &Leftover, now: u64) {
        self.leftovers
            .retain(|(nic, reserved_until)| nic != leftover || now < *reserved_until);
    }

    pub fn vanish(&mut self, vm: &VmName, now: u64) {
        let gone = self.instances.remove(vm).map(|instance| instance.vm);
        self.ghosts.extend(gone.map(|vm| (vm, now + self.list_lag)));
    }

    /// A list has no power states.
    pub fn list(&mut self, now: u64) -> Vec<Vm> {
        self.ghosts.retain(|(_, until)| now < *until);
        let real = self.instances.values().filter(|i| now >= i.listed_from);
        let ghosts = self.ghosts.iter().map(|(vm, _)| vm);
        let mut vms: Vec<_> = real.map(|i| &i.vm).chain(ghosts).cloned().collect();
        for vm in &mut vms {
            vm.condition = match vm.condition.clone() {
                Condition::Stopped(_) => Condition::Running,
                Condition::Ailing(fault) => Condition::Failed(fault),
                other => other,
            };
        }
        vms
    }

    /// The ends of operations, which reach a burstd that is still following them.
    pub fn tick(&mut self, now: u64) -> Vec<Event> {
        let (mut events, mut gone) = (Vec::new(), Vec::new());
        for (name, instance) in self.instances.iter_mut().filter(|(_, i)| now >= i.due) {
            match (&instance.vm.condition, instance.fate) {
                (Condition::Deleting, _) => {
                    gone.push(name.clone());
                    events.push(Event::Deleted(name.clone(), Ok(())));
                }
                (Condition::Creating, Fate::Vanishes) => gone.push(name.clone()),
                (Condition::Creating, Fate::NoCapacity) => {
                    let fault = Fault::new(Source::Operation, "AllocationFailed", "");
                    instance.halt(Condition::Failed(fault.clone()));
                    events.push(Event::Provisioned(name.clone(), Err(fault)));
                }
                (Condition::Creating, fate) => {
                    instance.vm.condition = Condition::Running;
                    if fate != Fate::NeverBoots {
                        (instance.agent, instance.heard) = (Agent::Joining, now);
                    }
                    events.push(Event::Provisioned(name.clone(), Ok(())));
                }
                _ => {}
            }
        }
        for instance in self.instances.values_mut() {
            if instance.maintenance.is_some_and(|at| now >= at)
                && instance.vm.condition != Condition::Deleting
            {
                instance.halt(Condition::Stopped("stopped".into()));
            }
        }
        let evicted = |i: &&Instance| {
            i.eviction.is_some_and(|at| now >= at) && i.vm.condition != Condition::Deleting
        };
        gone.extend(
            self.instances
                .values()
                .filter(evicted)
                .map(|i| i.vm.name.clone()),
        );
        gone.iter().for_each(|vm| self.vanish(vm, now));
        events
    }
}
