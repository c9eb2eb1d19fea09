//! A VM, and how ARM shows it.

use std::net::Ipv4Addr;
use std::time::Instant;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::body::Spec;
use super::cloud::Disk;
use super::control::{EventType, Kind, Machine};
use super::http::{Problem, stamp};
use super::names::Tenancy;

#[derive(Clone, Debug)]
pub enum State {
    Creating,
    Succeeded,
    Failed(Problem),
    Deleting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerState {
    Starting,
    Running,
    Stopped,
    Deallocated,
}

pub struct ScheduledEvent {
    pub id: String,
    pub kind: EventType,
    pub at: Timestamp,
}

pub struct Vm {
    pub name: String,
    pub unique_id: String,
    pub spec: Spec,
    pub boots: Disk,
    pub is_generalized: bool,
    pub state: State,
    pub power: PowerState,
    pub created: Timestamp,
    pub listed_from: Instant,
    pub address: Ipv4Addr,
    pub nic: String,
    pub disk: String,
    /// The id of its latest operation.
    pub operation: Option<String>,
    pub events: Vec<ScheduledEvent>,
    /// It has made the first request, which switches Scheduled Events on.
    pub watches_events: bool,
    /// A create of it has failed, which decides what becomes of its NIC.
    pub failed_at: Option<Instant>,
}

impl Vm {
    fn state_name(&self) -> &'static str {
        match self.state {
            State::Creating => "Creating",
            State::Succeeded => "Succeeded",
            State::Failed(_) => "Failed",
            State::Deleting => "Deleting",
        }
    }

    fn power_name(&self) -> String {
        format!("{:?}", self.power).to_lowercase()
    }

    pub fn summary(&self) -> Machine {
        let spec = self.spec.clone();
        Machine {
            name: self.name.clone(),
            node: spec.node,
            size: spec.size.name,
            region: spec.region,
            zone: spec.zone,
            spot: spec.spot,
            state: self.state_name().into(),
            power: self.power_name(),
            address: self.address,
            tags: spec.tags,
            watches_events: self.watches_events,
        }
    }

    /// What was sent, less its secrets, with what Azure adds.
    pub fn view(&self, tenancy: &Tenancy, with_instance_view: bool) -> Value {
        let mut view = self.spec.body.clone();
        view["name"] = json!(self.name);
        view["id"] = json!(tenancy.id(Kind::Vm, &self.name));
        view["type"] = json!(Kind::Vm.arm_type());
        view["location"] = json!(self.spec.region);
        view["etag"] = json!("\"1\"");
        view["tags"] = json!(self.spec.tags);
        view["tags"]["platformsettings.host_environment.service.platform_optedin_for_rootcerts"] =
            json!("true");
        let properties = &mut view["properties"];
        properties["provisioningState"] = json!(self.state_name());
        properties["vmId"] = json!(self.unique_id);
        properties["timeCreated"] = json!(stamp(self.created));
        properties["networkProfile"] = json!({"networkInterfaces": [{
            "id": tenancy.id(Kind::Nic, &self.nic),
            "properties": {"primary": true, "deleteOption": delete_option(self.spec.deletes_nic)},
        }]});
        if let Some(os) = properties["osProfile"].as_object_mut() {
            os.remove("customData");
            os.remove("adminPassword");
        }
        let disk = &mut properties["storageProfile"]["osDisk"];
        disk["name"] = json!(self.disk);
        disk["osType"] = json!("Linux");
        disk["deleteOption"] = json!(delete_option(self.spec.deletes_disk));
        disk["managedDisk"]["id"] = json!(tenancy.shouted().id(Kind::Disk, &self.disk));
        if with_instance_view {
            properties["instanceView"] = self.instance_view();
        }
        view
    }

    pub fn instance_view(&self) -> Value {
        let state = self.state_name().to_lowercase();
        let mut statuses = vec![match &self.state {
            State::Failed(Problem { code, message }) => json!({
                "code": format!("ProvisioningState/failed/{code}"), "level": "Error",
                "displayStatus": "Provisioning failed", "message": message,
            }),
            _ => {
                json!({"code": format!("ProvisioningState/{state}"), "level": "Info", "displayStatus": format!("Provisioning {state}")})
            }
        }];
        let power = self.power_name();
        statuses.push(json!({"code": format!("PowerState/{power}"), "level": "Info", "displayStatus": format!("VM {power}")}));
        json!({"computerName": self.spec.node, "hyperVGeneration": "V2", "disks": [{"name": self.disk}], "statuses": statuses})
    }
}

fn delete_option(deletes: bool) -> &'static str {
    if deletes { "Delete" } else { "Detach" }
}
