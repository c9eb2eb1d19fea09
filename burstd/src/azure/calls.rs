//! The ARM calls that burstd makes, and the following of their operations.

use std::time::Duration;

use azburst_model::VmName;
use azburst_policy::ClusterName;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Arm;
use super::arm::Reply;
use azburst_planner::naming::JOINED_TAG;
use azburst_planner::{Condition, Fault, Leftover, Remedy, Source, Vm};

pub(super) const VMS: &str = "Microsoft.Compute/virtualMachines";
pub(super) const NICS: &str = "Microsoft.Network/networkInterfaces";
pub(super) const DISKS: &str = "Microsoft.Compute/disks";

/// A group holds at most a few thousand VMs, at 50 or more to a page.
const MOST_PAGES: usize = 5000;
/// After this, the planner sends the call again or fetches the VM.
const LONGEST_OPERATION: Duration = Duration::from_secs(30 * 60);

pub(super) fn api_version(path: &str) -> &'static str {
    match path.to_lowercase() {
        path if path.contains(&NICS.to_lowercase()) => "api-version=2024-05-01",
        path if path.contains(&DISKS.to_lowercase()) => "api-version=2024-03-02",
        path if path.contains("microsoft.compute/galleries/") => "api-version=2023-07-03",
        // The first in which a VM's PUT can tag its NIC.
        _ => "api-version=2025-04-01",
    }
}

/// A call that Azure has accepted.
pub struct Operation {
    url: Option<String>,
    first_wait: Option<Duration>,
    pub request_id: Option<String>,
}

impl From<Reply> for Operation {
    fn from(reply: Reply) -> Self {
        Self {
            url: reply.operation,
            first_wait: reply.retry_after,
            request_id: reply.request_id,
        }
    }
}

/// `None` if there is no such resource. A 404 for the group or the subscription does not say that.
pub(super) fn if_present(reply: Result<Reply, Fault>) -> Result<Option<Reply>, Fault> {
    let is_absent = |fault: &Fault| ["ResourceNotFound", "NotFound"].contains(&&*fault.code);
    match reply {
        Err(fault) if fault.source == Source::Http(404) && is_absent(&fault) => Ok(None),
        reply => reply.map(Some),
    }
}

impl Arm {
    pub fn vm_id(&self, vm: &VmName) -> String {
        format!("{}/providers/{VMS}/{vm}", self.group)
    }

    fn vm_target(&self, vm: &VmName) -> String {
        format!("{}?{}", self.vm_id(vm), api_version(VMS))
    }

    /// `None` if `body` gave none when the call's turn came.
    pub async fn create(
        &self,
        vm: &VmName,
        body: impl FnOnce() -> Option<String>,
    ) -> Option<Result<Operation, Fault>> {
        Some(
            self.put(&self.vm_target(vm), body)
                .await?
                .map(Operation::from),
        )
    }

    pub(super) async fn merge_tags(&self, vm: &VmName, tags: Value) -> Result<Reply, Fault> {
        let id = self.vm_id(vm);
        let target =
            format!("{id}/providers/Microsoft.Resources/tags/default?api-version=2021-04-01");
        let patch = json!({ "operation": "Merge", "properties": { "tags": tags } });
        self.write(Method::PATCH, &target, Some(&patch)).await
    }

    /// Succeeds only once Azure has shown the tag.
    pub async fn tag_as_joined(&self, vm: &VmName) -> Result<(), Fault> {
        let tags = json!({ JOINED_TAG: format!("{:.0}", jiff::Timestamp::now()) });
        let reply = self.merge_tags(vm, tags).await?;
        if reply.status == 200 && reply.body["properties"]["tags"][JOINED_TAG].is_string() {
            return Ok(());
        }
        sleep(Duration::from_secs(2)).await;
        match self.poll(&self.vm_target(vm)).await?.body["tags"][JOINED_TAG] {
            Value::String(_) => Ok(()),
            _ => Err(Fault::new(
                Source::Network,
                "",
                "the VM does not show the tag yet",
            )),
        }
    }

    pub async fn delete_vm(&self, vm: &VmName) -> Result<(), Fault> {
        self.delete(&format!("{}&forceDeletion=true", self.vm_target(vm)))
            .await
    }

    pub async fn delete_leftover(&self, Leftover { id, .. }: &Leftover) -> Result<(), Fault> {
        self.delete(&format!("{id}?{}", api_version(id))).await
    }

    async fn delete(&self, target: &str) -> Result<(), Fault> {
        match if_present(self.send(Method::DELETE, target).await)? {
            Some(reply) => self.follow(reply.into()).await,
            None => Ok(()),
        }
    }

    /// `None` if Azure says that there is no such VM.
    pub async fn inspect(&self, vm: &VmName) -> Result<Option<Condition>, Fault> {
        let target = format!("{}&$expand=instanceView", self.vm_target(vm));
        Ok(if_present(self.poll(&target).await)?.map(|reply| Condition::of(&reply.body)))
    }

    async fn poll(&self, target: &str) -> Result<Reply, Fault> {
        let _turn = self.polls.turn().await;
        self.send(Method::GET, target).await
    }

    /// Only a fault from [`Source::Operation`] means that it failed. Any other means that we lost
    /// sight of it.
    pub async fn follow(&self, operation: Operation) -> Result<(), Fault> {
        let Some(url) = operation.url else {
            return Ok(());
        };
        let began = Instant::now();
        let mut asked_wait = operation.first_wait;
        while began.elapsed() < LONGEST_OPERATION {
            // Compute allows an operation 45 polls, and then one in four seconds.
            let own_wait =
                (began.elapsed() / 4).clamp(Duration::from_secs(1), Duration::from_secs(10));
            sleep(asked_wait.take().unwrap_or_default().max(own_wait)).await;
            let reply = match self.poll(&url).await {
                Ok(reply) => reply,
                Err(fault) if fault.remedy() == Remedy::Retry => continue,
                Err(fault) => return Err(fault),
            };
            let status = reply.body["status"].as_str().map(str::to_lowercase);
            match status.as_deref() {
                Some("succeeded") => return Ok(()),
                Some("failed" | "canceled") => {
                    return Err(Fault {
                        request_id: operation.request_id,
                        ..Fault::from_json(Source::Operation, &reply.body)
                    });
                }
                // A `Location` URL has no status: it answers 202 until the end.
                None if reply.status != 202 => return Ok(()),
                _ => asked_wait = reply.retry_after,
            }
        }
        Err(Fault::new(
            Source::Network,
            "",
            "the operation has not ended in 30 minutes",
        ))
    }

    pub async fn list_vms(&self, cluster: &ClusterName) -> Result<Vec<Vm>, Fault> {
        self.list(VMS, |vm| Vm::ours(cluster, vm)).await
    }

    pub async fn list_leftovers(&self, cluster: &ClusterName) -> Result<Vec<Leftover>, Fault> {
        let mut found = self.list(NICS, |nic| Leftover::nic(cluster, nic)).await?;
        found.extend(
            self.list(DISKS, |disk| Leftover::disk(cluster, disk))
                .await?,
        );
        Ok(found)
    }

    pub(super) async fn list<T>(
        &self,
        kind: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Vec<T>, Fault> {
        let target = format!("{}/providers/{kind}?{}", self.group, api_version(kind));
        self.pages(target, read).await
    }

    /// Every page or an error, never part of a list.
    pub(super) async fn pages<T>(
        &self,
        mut target: String,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Vec<T>, Fault> {
        let garbled = |message| Fault::new(Source::Network, "", message);
        let mut items = Vec::new();
        for _ in 0..MOST_PAGES {
            let page = self.send(Method::GET, &target).await?.body;
            let values = page["value"]
                .as_array()
                .ok_or(garbled("its answer is not a list"))?;
            items.extend(values.iter().filter_map(&read));
            match page["nextLink"].as_str() {
                None | Some("") => return Ok(items),
                Some(next) => target = next.into(),
            }
        }
        Err(garbled("its list does not end"))
    }
}
