//! The few facts that burstd reads from Azure's replies. Whatever is not ours is dropped here.

use std::str::FromStr;

use azburst_model::VmName;
use azburst_policy::{ClusterName, NodeName, QueueName};
use jiff::Timestamp;
use serde_json::Value;

use crate::fault::{Fault, Source};
use crate::naming;
use crate::offer::Offer;

/// The latest successful readings. A failed one changes nothing.
#[derive(Clone, Debug, Default)]
pub struct AzureView {
    pub vms: Option<Listing<Vm>>,
    pub leftovers: Option<Listing<Leftover>>,
}

#[derive(Clone, Debug)]
pub struct Listing<T> {
    /// When the first page was asked for.
    pub began: Timestamp,
    pub items: std::sync::Arc<[T]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Creating,
    /// Created, and not known to have stopped.
    Running,
    /// With Azure's word for it: `stopped`, `deallocated`.
    Stopped(String),
    Failed(Fault),
    /// Its last operation failed and it runs all the same, as when its agent answered late.
    Ailing(Fault),
    Deleting,
}

/// A VM with a name that this cluster made, and all that burstd needs in order to adopt it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vm {
    pub name: VmName,
    pub node: NodeName,
    pub queue: QueueName,
    pub offer: Offer,
    pub requested: Timestamp,
    pub token: Option<String>,
    /// It has the cluster's tag too. Without it, it is ours only if we remember making it.
    pub tagged: bool,
    /// It has a time to join by, and no tag to tell the timer that it did.
    pub lacks_joined_tag: bool,
    pub condition: Condition,
}

/// A NIC or disk that was made for one of this cluster's VMs and is attached to nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leftover {
    pub id: String,
    pub owner: VmName,
}

fn tag<'a>(resource: &'a Value, name: &str) -> Option<&'a str> {
    let mut tags = resource["tags"].as_object()?.iter();
    tags.find(|(key, _)| key.eq_ignore_ascii_case(name))?
        .1
        .as_str()
}

fn first_valid<T: FromStr, const N: usize>(texts: [Option<&str>; N]) -> Option<T> {
    texts.into_iter().find_map(|text| text?.parse().ok())
}

/// A VM's name starts with its node's, and a node's with its queue's.
fn stem(name: &str) -> Option<&str> {
    Some(name.rsplit_once('-')?.0)
}

impl Condition {
    /// Only a VM that was fetched with its `instanceView` shows its power state or its error.
    pub fn of(vm: &Value) -> Self {
        let statuses = vm["properties"]["instanceView"]["statuses"].as_array();
        let status = |prefix: &str| {
            statuses.into_iter().flatten().find_map(|status| {
                let rest = status["code"].as_str()?.strip_prefix(prefix)?;
                Some((rest, status["message"].as_str().unwrap_or_default()))
            })
        };
        let state = vm["properties"]["provisioningState"].as_str();
        let state = state.unwrap_or_default().to_lowercase();
        match (state.as_str(), status("PowerState/")) {
            ("creating", _) => Self::Creating,
            ("deleting", _) => Self::Deleting,
            ("failed", power) => {
                let (code, message) = status("ProvisioningState/failed/").unwrap_or_default();
                let fault = Fault::new(Source::Operation, code, message);
                match power {
                    Some(("running", _)) => Self::Ailing(fault),
                    _ => Self::Failed(fault),
                }
            }
            (_, Some((power @ ("stopped" | "stopping" | "deallocated" | "deallocating"), _))) => {
                Self::Stopped(power.into())
            }
            _ => Self::Running,
        }
    }
}

impl Vm {
    /// It takes our name: a copy of one of our VMs keeps the tags. A person or a policy can change
    /// tags at any time, so each has a stand-in that cannot be changed.
    pub fn ours(cluster: &ClusterName, vm: &Value) -> Option<Self> {
        let name = naming::our_vm(cluster, vm["name"].as_str()?)?;
        let properties = &vm["properties"];
        // The name holds its node's, but cuts a very long one short.
        let start = stem(name.as_str())?;
        let host = properties["osProfile"]["computerName"].as_str();
        let [host, noted] =
            [host, tag(vm, naming::NODE_TAG)].map(|it| it.filter(|it| it.starts_with(start)));
        let whole = Some(start).filter(|_| start.len() < naming::LONGEST_STEM);
        let node: NodeName = first_valid([whole, host, noted, Some(start)])?;
        let created = properties["timeCreated"].as_str();
        Some(Self {
            name,
            queue: first_valid([tag(vm, naming::QUEUE_TAG), stem(node.as_str())])?,
            node,
            offer: Offer {
                region: vm["location"].as_str()?.parse().ok()?,
                size: properties["hardwareProfile"]["vmSize"]
                    .as_str()?
                    .parse()
                    .ok()?,
                zone: vm["zones"][0].as_str().and_then(|zone| zone.parse().ok()),
                spot: properties["priority"] == "Spot",
            },
            requested: first_valid([tag(vm, naming::REQUESTED_TAG), created])?,
            token: tag(vm, naming::TOKEN_TAG).map(String::from),
            tagged: tag(vm, naming::CLUSTER_TAG) == Some(cluster.as_str()),
            lacks_joined_tag: tag(vm, naming::JOIN_BY_TAG).is_some()
                && tag(vm, naming::JOINED_TAG).is_none_or(str::is_empty),
            condition: Condition::of(vm),
        })
    }
}

impl Leftover {
    /// Azure chooses a NIC's name and its tags can be lost, but its IP configuration has the VM's name.
    pub fn nic(cluster: &ClusterName, nic: &Value) -> Option<Self> {
        let properties = &nic["properties"];
        let owner = properties["ipConfigurations"][0]["name"].as_str()?;
        Self::unattached(cluster, nic, owner, &properties["virtualMachine"])
    }

    pub fn disk(cluster: &ClusterName, disk: &Value) -> Option<Self> {
        let owner = disk["name"].as_str()?.strip_suffix(naming::DISK_SUFFIX)?;
        Self::unattached(cluster, disk, owner, &disk["managedBy"])
    }

    fn unattached(
        cluster: &ClusterName,
        part: &Value,
        owner: &str,
        holder: &Value,
    ) -> Option<Self> {
        let foreign = tag(part, naming::CLUSTER_TAG).is_some_and(|tag| tag != cluster.as_str());
        (holder.is_null() && !foreign).then_some(Self {
            id: part["id"].as_str()?.into(),
            owner: naming::our_vm(cluster, owner)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_vm_with_only_azures_own_tags_is_read_from_what_cannot_change() {
        let (cluster, node) = ("site".parse().unwrap(), "eus-test-2".parse().unwrap());
        let mut shown = json!({
            "name": naming::vm_name(&cluster, &node, 7), "location": "eastus",
            "tags": {"added.by_azure": "true"},
            "properties": {
                "hardwareProfile": {"vmSize": "Standard_D2s_v5"},
                "osProfile": {"computerName": "rebuilt", "secrets": []},
                "provisioningState": "Succeeded",
                // Azure writes seven digits, and an offset.
                "timeCreated": "2026-05-04T03:02:01.1234567+00:00",
            },
        });
        let vm = Vm::ours(&cluster, &shown).unwrap();
        assert_eq!((&vm.node, vm.queue.as_str()), (&node, "eus-test"));
        assert_eq!(vm.requested.to_string(), "2026-05-04T03:02:01.1234567Z");
        assert!(!vm.tagged);

        shown["tags"] = json!({"Azburst-Cluster": "site", "azburst-requested": "edited"});
        let tagged = true;
        assert_eq!(Vm::ours(&cluster, &shown), Some(Vm { tagged, ..vm }));
        shown["name"] = "copy".into();
        assert_eq!(Vm::ours(&cluster, &shown), None);

        let long: NodeName = format!("{}-12345", "q".repeat(40)).parse().unwrap();
        shown["name"] = json!(naming::vm_name(&cluster, &long, 7));
        shown["properties"]["osProfile"]["computerName"] = json!(long);
        assert_eq!(Vm::ours(&cluster, &shown).unwrap().node, long);
    }
}
