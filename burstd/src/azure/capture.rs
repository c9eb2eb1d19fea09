//! The ARM calls that only `burstd image` makes, which turn a VM into a gallery's version.

use azburst_model::VmName;
use azburst_planner::Fault;
use azburst_planner::naming::JOIN_BY_TAG;
use reqwest::Method;
use serde_json::{Value, json};

use super::calls::{DISKS, NICS, VMS, api_version, if_present};
use super::{Arm, Operation};

const IMAGES: &str = "Microsoft.Compute/images";

fn target(id: &str) -> String {
    format!("{id}?{}", api_version(id))
}

impl Arm {
    pub fn managed_image_id(&self, name: &VmName) -> String {
        format!("{}/providers/{IMAGES}/{name}", self.group)
    }

    /// Makes a VM, a managed image or a version.
    pub async fn make(&self, id: &str, body: &Value) -> Result<Operation, Fault> {
        let reply = self.write(Method::PUT, &target(id), Some(body)).await?;
        Ok(reply.into())
    }

    pub async fn change(&self, id: &str, body: &Value) -> Result<Operation, Fault> {
        let reply = self.write(Method::PATCH, &target(id), Some(body)).await?;
        Ok(reply.into())
    }

    /// `action` is `deallocate` or `generalize`.
    pub async fn act_on(&self, vm: &VmName, action: &str) -> Result<Operation, Fault> {
        let target = target(&format!("{}/{action}", self.vm_id(vm)));
        Ok(self.write(Method::POST, &target, None).await?.into())
    }

    /// Moves the time from which the timer counts before it deletes the VM.
    pub async fn postpone_timer(&self, vm: &VmName, until: &str) -> Result<(), Fault> {
        let tags = json!({ JOIN_BY_TAG: until });
        self.merge_tags(vm, tags).await.map(drop)
    }

    /// `None` if Azure says that there is no such resource.
    pub async fn read(&self, id: &str) -> Result<Option<Value>, Fault> {
        let reply = if_present(self.send(Method::GET, &target(id)).await)?;
        Ok(reply.map(|reply| reply.body))
    }

    pub async fn version_with_progress(&self, id: &str) -> Result<Value, Fault> {
        let target = format!("{}&$expand=ReplicationStatus", target(id));
        Ok(self.send(Method::GET, &target).await?.body)
    }

    /// It has ended when [`Self::read`] finds nothing.
    pub async fn begin_delete(&self, id: &str) -> Result<(), Fault> {
        if_present(self.send(Method::DELETE, &target(id)).await).map(drop)
    }

    /// The ids of the group's VMs, NICs, disks and managed images, in that order, whose names begin so.
    pub async fn named_like(&self, prefix: &str) -> Result<Vec<String>, Fault> {
        let read = |one: &Value| {
            // Azure chooses a NIC's name, but its IP configuration has the VM's.
            let inner = one["properties"]["ipConfigurations"][0]["name"].as_str();
            let name = inner.or(one["name"].as_str())?.to_lowercase();
            let id = one["id"].as_str()?;
            name.starts_with(prefix).then(|| id.to_owned())
        };
        let mut ids = Vec::new();
        for kind in [VMS, NICS, DISKS, IMAGES] {
            ids.extend(self.list(kind, read).await?);
        }
        Ok(ids)
    }
}
