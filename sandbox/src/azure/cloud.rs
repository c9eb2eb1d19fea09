//! Everything that exists in the simulated Azure, and how VMs come and go.

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::activity::Activity;
use super::attachments::{Attachment, Part};
use super::body::Spec;
use super::capture::ManagedImage;
use super::control::{EventType, Kind, Received, Restriction};
use super::faults::{Faults, ImageFault, PROVISIONING_TIMED_OUT};
use super::gallery::Gallery;
use super::http::{Problem, Reply, guid, hex};
use super::identity::Identity;
use super::limits::Limits;
use super::names::{Key, Tenancy};
use super::operations::{Effect, Operations};
use super::settings::Settings;
use super::timer::Timer;
use super::vm::{PowerState, State, Vm};
use crate::supervisor::network::FIRST_VM;

/// What the simulator asks of whoever runs the machines.
pub(crate) enum Power {
    On(Boot),
    Off {
        vm: String,
    },
    /// Off, with its disk kept as [`Disk::Captured`].
    Deallocate {
        vm: String,
    },
}

/// What a VM boots.
#[derive(Clone)]
pub(crate) enum Disk {
    /// A Marketplace image, which has nothing of azburst.
    Stock,
    /// An image that was there from the start.
    Prepared,
    /// A managed image. In a guest it has azburst's packages, and none of `azburst-image`'s tuning.
    Untuned,
    /// What the VM of this name had when it was deallocated.
    Captured(String),
}

pub(crate) struct Boot {
    pub admin: String,
    pub disk: Disk,
    pub vm: String,
    pub node: String,
    pub address: Ipv4Addr,
    pub gigabytes: u32,
    pub gpus: u32,
    pub has_local_nvme: bool,
    pub custom_data: Vec<u8>,
    pub fault: Option<ImageFault>,
    /// How long the create took, at the least.
    pub took: Duration,
}

pub struct Quota {
    pub name: String,
    pub region: Option<String>,
    pub cores: u32,
}

pub struct Cloud {
    pub tenancy: Tenancy,
    pub settings: Settings,
    pub ca: String,
    pub identity: Identity,
    pub limits: Limits,
    pub faults: Faults,
    pub quotas: Vec<Quota>,
    pub restrictions: Vec<Restriction>,
    /// The actions that the principal's role leaves out.
    pub forbidden: Vec<String>,
    /// The tags without which a policy refuses a resource.
    pub required_tags: Vec<String>,
    pub vms: BTreeMap<Key, Vm>,
    pub nics: BTreeMap<Key, Attachment>,
    pub disks: BTreeMap<Key, Attachment>,
    pub images: BTreeMap<Key, ManagedImage>,
    pub gallery: Gallery,
    pub operations: Operations,
    pub received: Vec<Received>,
    pub activity: BTreeMap<Key, Activity>,
    pub timer: Option<Timer>,
    power: Sender<Power>,
}

impl Cloud {
    pub fn new(tenancy: Tenancy, settings: Settings, ca: String, power: Sender<Power>) -> Self {
        Self {
            timer: Some(Timer::deployed(&tenancy.cluster)),
            activity: BTreeMap::new(),
            tenancy,
            settings,
            ca,
            power,
            identity: Identity::new(),
            limits: Limits::default(),
            faults: Faults::default(),
            quotas: Vec::new(),
            restrictions: Vec::new(),
            forbidden: Vec::new(),
            required_tags: Vec::new(),
            vms: BTreeMap::new(),
            nics: BTreeMap::new(),
            disks: BTreeMap::new(),
            images: BTreeMap::new(),
            gallery: Gallery::default(),
            operations: Operations::default(),
            received: Vec::new(),
        }
    }

    /// Does what has fallen due.
    pub fn advance(&mut self) {
        self.finish_operations();
        let now = Timestamp::now();
        let mut due = Vec::new();
        for (key, vm) in &mut self.vms {
            let events = vm.events.extract_if(.., |event| event.at <= now);
            due.extend(events.map(|event| (key.clone(), event.kind)));
        }
        for (key, kind) in due {
            let is_kept = |vm: &Vm| vm.spec.spot && !vm.spec.deleted_on_eviction;
            match kind {
                EventType::Freeze => {}
                // Its customData does not run again, and azburst's image then powers it off.
                EventType::Reboot | EventType::Redeploy => self.halt(&key, PowerState::Stopped),
                EventType::Preempt if self.vms.get(&key).is_some_and(is_kept) => {
                    self.halt(&key, PowerState::Deallocated)
                }
                EventType::Preempt => self.remove_vm(&key, self.settings.eviction_keeps_nic),
                EventType::Terminate => self.remove_vm(&key, false),
            }
        }
    }

    fn finish_operations(&mut self) {
        while let Some((kind, key, effect)) = self.operations.next_due() {
            match effect {
                _ if kind == Kind::Image => self.finish_image(&key, &effect),
                _ if kind == Kind::Version => self.gallery.finish(&key, &effect),
                Effect::Deallocate => self.keep_disk(&key),
                Effect::Boot(fault) => self.boot(&key, fault),
                Effect::Fail(problem) => {
                    let runs = problem.code == PROVISIONING_TIMED_OUT;
                    self.fail_create(
                        &key,
                        problem,
                        if runs {
                            PowerState::Running
                        } else {
                            PowerState::Deallocated
                        },
                    );
                }
                Effect::Update => {}
                Effect::Delete if kind == Kind::Vm => {
                    self.log_delete(&key, "Succeeded");
                    self.remove_vm(&key, false);
                }
                Effect::Vanish if kind == Kind::Vm => self.remove_vm(&key, false),
                Effect::Vanish | Effect::Delete => drop(self.attachments_mut(kind).remove(&key)),
            }
        }
    }

    pub fn attachments(&self, kind: Kind) -> &BTreeMap<Key, Attachment> {
        if kind == Kind::Nic {
            &self.nics
        } else {
            &self.disks
        }
    }

    pub fn attachments_mut(&mut self, kind: Kind) -> &mut BTreeMap<Key, Attachment> {
        if kind == Kind::Nic {
            &mut self.nics
        } else {
            &mut self.disks
        }
    }

    pub fn check_group(&self, group: &str) -> Result<(), Reply> {
        if group.eq_ignore_ascii_case(&self.tenancy.group) {
            return Ok(());
        }
        let message = format!("Resource group '{group}' could not be found.");
        Err(Reply::error(404, "ResourceGroupNotFound", message))
    }

    pub fn not_found(&self, kind: &str, name: &str) -> Reply {
        let group = &self.tenancy.group;
        Reply::error(
            404,
            "ResourceNotFound",
            format!("The Resource '{kind}/{name}' under resource group '{group}' was not found."),
        )
    }

    pub fn nic_tags(&self, spec: &Spec) -> BTreeMap<String, String> {
        let inherited = spec.tags.iter().filter(|_| self.settings.nic_inherits_tags);
        let all = inherited.chain(&spec.nic_tags);
        all.map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    /// Adds a VM that is still being created, with its NIC and disk.
    pub fn add_vm(&mut self, name: &str, spec: Spec) -> &mut Vm {
        let (address, created) = (self.free_address(), Timestamp::now());
        let nic = format!("{}-{}", spec.nic_name, &hex()[..8]);
        let disk = spec
            .disk_name
            .clone()
            .unwrap_or_else(|| format!("{name}_OsDisk_1_{}", hex()));
        let parts = [
            (
                &nic,
                self.nic_tags(&spec),
                Part::Nic {
                    address,
                    subnet: spec.subnet.clone(),
                    ip_name: spec.ip_name.clone(),
                    reserved_until: None,
                },
            ),
            (&disk, spec.tags.clone(), Part::Disk { created }),
        ];
        for (own_name, tags, part) in parts {
            let attachment = Attachment {
                name: own_name.clone(),
                region: spec.region.clone(),
                node: spec.node.clone(),
                tags,
                vm: Some(name.into()),
                deleting: false,
                part,
            };
            self.attachments_mut(attachment.kind())
                .insert(Key::of(own_name), attachment);
        }
        let boots = self.disk_of(&spec).unwrap_or(Disk::Prepared);
        self.vms.entry(Key::of(name)).or_insert(Vm {
            boots,
            is_generalized: false,
            name: name.into(),
            unique_id: guid(),
            spec,
            state: State::Creating,
            power: PowerState::Starting,
            created,
            listed_from: Instant::now() + self.settings.list_lag.duration(),
            address,
            nic,
            disk,
            operation: None,
            events: Vec::new(),
            watches_events: false,
            failed_at: None,
        })
    }

    /// The lowest, as in Azure, so a new VM often has the address of one just deleted.
    fn free_address(&self) -> Ipv4Addr {
        let address = |nic: &Attachment| match nic.part {
            Part::Nic { address, .. } => Some(address),
            Part::Disk { .. } => None,
        };
        let used: HashSet<_> = self.nics.values().filter_map(address).collect();
        let mut all = (FIRST_VM.to_bits()..).map(Ipv4Addr::from_bits);
        all.find(|address| !used.contains(address))
            .expect("the range has no end")
    }

    pub fn boot(&mut self, key: &Key, fault: Option<ImageFault>) {
        let Some(vm) = self.vms.get_mut(key) else {
            return;
        };
        (vm.state, vm.power) = (State::Succeeded, PowerState::Running);
        if self.settings.boots && fault != Some(ImageFault::NoBoot) {
            let _ = self.power.send(Power::On(Boot {
                admin: vm.spec.admin.clone(),
                disk: vm.boots.clone(),
                vm: vm.name.clone(),
                node: vm.spec.node.clone(),
                address: vm.address,
                gigabytes: vm.spec.size.gigabytes,
                gpus: vm.spec.size.gpus,
                has_local_nvme: vm.spec.size.has_local_nvme(),
                custom_data: vm.spec.custom_data.clone(),
                fault,
                took: self.settings.create_time.duration(),
            }));
        }
    }

    pub fn fail_create(&mut self, key: &Key, problem: Problem, power: PowerState) {
        if let Some(vm) = self.vms.get_mut(key) {
            (vm.state, vm.power, vm.failed_at) =
                (State::Failed(problem), power, Some(Instant::now()));
        }
    }

    pub fn halt(&mut self, key: &Key, power: PowerState) {
        if let Some(vm) = self.vms.get_mut(key) {
            (vm.power, vm.events) = (power, Vec::new());
            let _ = self.power.send(Power::Off {
                vm: vm.name.clone(),
            });
        }
    }

    fn keep_disk(&mut self, key: &Key) {
        if let Some(vm) = self.vms.get_mut(key) {
            (vm.power, vm.events) = (PowerState::Deallocated, Vec::new());
            let vm = vm.name.clone();
            let _ = self.power.send(Power::Deallocate { vm });
        }
    }

    /// Removes a VM, and its NIC and disk if they were marked to go with it.
    pub fn remove_vm(&mut self, key: &Key, keep_nic: bool) {
        self.halt(key, PowerState::Deallocated);
        let Some(vm) = self.vms.remove(key) else {
            return;
        };
        self.operations.preempt(vm.operation.as_deref());
        let keep_nic =
            keep_nic || (vm.failed_at.is_some() && self.settings.failed_create_keeps_nic);
        let reserved = vm
            .failed_at
            .map(|failed| failed + self.settings.nic_reserved.duration());
        for (kind, name, goes) in [
            (Kind::Nic, &vm.nic, vm.spec.deletes_nic && !keep_nic),
            (Kind::Disk, &vm.disk, vm.spec.deletes_disk),
        ] {
            let (all, key) = (self.attachments_mut(kind), Key::of(name));
            if goes {
                all.remove(&key);
            } else if let Some(left) = all.get_mut(&key) {
                left.vm = None;
                if let Part::Nic { reserved_until, .. } = &mut left.part {
                    *reserved_until = reserved;
                }
            }
        }
    }
}
