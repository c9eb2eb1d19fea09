//! NICs and disks: made with a VM, and able to outlive it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Instant;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::control::Kind;
use super::http::{Reply, stamp};
use super::names::Tenancy;

pub struct Attachment {
    pub name: String,
    pub region: String,
    pub node: String,
    pub tags: BTreeMap<String, String>,
    /// The name of the VM that holds it.
    pub vm: Option<String>,
    pub deleting: bool,
    pub part: Part,
}

pub enum Part {
    Nic {
        address: Ipv4Addr,
        subnet: String,
        ip_name: String,
        reserved_until: Option<Instant>,
    },
    Disk {
        created: Timestamp,
    },
}

impl Attachment {
    pub fn kind(&self) -> Kind {
        match self.part {
            Part::Nic { .. } => Kind::Nic,
            Part::Disk { .. } => Kind::Disk,
        }
    }

    pub fn check_deletable(&self) -> Result<(), Reply> {
        let name = &self.name;
        Err(match (&self.part, &self.vm) {
            (Part::Nic { .. }, Some(vm)) => Reply::error(
                400,
                "NicInUse",
                format!("Network Interface {name} is used by existing resource {vm}."),
            ),
            (Part::Disk { .. }, Some(vm)) => Reply::error(
                409,
                "OperationNotAllowed",
                format!("Disk {name} is attached to VM {vm}."),
            ),
            (
                Part::Nic {
                    reserved_until: Some(until),
                    ..
                },
                None,
            ) if Instant::now() < *until => Reply::error(
                400,
                "NicReservedForAnotherVm",
                "Nic(s) in request is reserved for another Virtual Machine for 180 seconds. Please provide another nic(s) or retry after 180 seconds.",
            ),
            (_, None) => return Ok(()),
        })
    }

    pub fn view(&self, tenancy: &Tenancy) -> Value {
        let id = tenancy.id(self.kind(), &self.name);
        let mut view = json!({
            "name": self.name, "id": id, "type": self.kind().arm_type(), "location": self.region,
            "properties": {"provisioningState": if self.deleting { "Deleting" } else { "Succeeded" }},
        });
        if !self.tags.is_empty() {
            view["tags"] = json!(self.tags);
        }
        let holder = self
            .vm
            .as_ref()
            .map(|vm| tenancy.shouted().id(Kind::Vm, vm));
        match &self.part {
            Part::Nic {
                address,
                subnet,
                ip_name,
                ..
            } => {
                view["properties"]["ipConfigurations"] = json!([{
                    "name": ip_name, "id": format!("{id}/ipConfigurations/{ip_name}"),
                    "properties": {"privateIPAddress": address, "privateIPAllocationMethod": "Dynamic", "subnet": {"id": subnet}, "primary": true},
                }]);
                if let Some(holder) = holder {
                    view["properties"]["virtualMachine"] = json!({"id": holder});
                }
            }
            Part::Disk { created } => {
                view["properties"]["creationData"] = json!({"createOption": "FromImage"});
                view["properties"]["timeCreated"] = json!(stamp(*created));
                view["properties"]["diskState"] = json!(if holder.is_some() {
                    "Attached"
                } else {
                    "Unattached"
                });
                if let Some(holder) = holder {
                    view["managedBy"] = json!(holder);
                }
            }
        }
        view
    }
}
