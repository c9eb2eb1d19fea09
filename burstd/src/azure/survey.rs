//! The reads of what seldom changes: sizes, quotas, rights and the rest.

use std::collections::BTreeMap;

use azburst_policy::config::VmSize;
use azburst_policy::{RegionName, Size};
use reqwest::Method;
use serde_json::Value;

use super::Arm;
use super::calls::if_present;
use azburst_planner::Fault;

pub const COMPUTE_VERSION: &str = "2024-07-01";
pub const DISK_VERSION: &str = "2024-03-02";
pub const GALLERY_VERSION: &str = "2023-07-03";
pub const NETWORK_VERSION: &str = "2024-05-01";

/// What the template's roles allow, by who needs it or at what scope.
pub fn actions(kind: &str) -> Vec<&'static str> {
    let all = include_str!("../../../packaging/azure/actions.json");
    let mut all: BTreeMap<&str, Vec<&str>> =
        serde_json::from_str(all).expect("it is part of the program");
    all.remove(kind).expect("the file has every kind")
}

/// Azure writes a region as `eastus`, `EastUS` or `East US`.
pub fn is_region(written: &Value, region: &RegionName) -> bool {
    let name = written.as_str().unwrap_or_default().replace(' ', "");
    name.eq_ignore_ascii_case(region.as_str())
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The sizes that one region lists.
pub struct Skus(Vec<Sku>);

impl Skus {
    pub fn get(&self, size: &VmSize) -> Option<&Sku> {
        (self.0.iter()).find(|sku| sku.name.eq_ignore_ascii_case(size.as_str()))
    }
}

pub struct Sku {
    name: String,
    /// The quota that it counts against.
    pub family: String,
    /// Azure's reason, if the subscription may not use it in this region.
    pub closed: Option<String>,
    /// Those in which the subscription may use it.
    pub zones: Vec<u8>,
    capabilities: BTreeMap<String, String>,
}

impl Sku {
    fn of(sku: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().map(String::from);
        let restriction = |kind| items(&sku["restrictions"]).filter(move |one| one["type"] == kind);
        let zones = |info: &Value| -> Vec<u8> {
            items(&info["zones"])
                .filter_map(|zone| zone.as_str()?.parse().ok())
                .collect()
        };
        let mut open = zones(&sku["locationInfo"][0]);
        open.retain(|zone| {
            !restriction("Zone").any(|one| zones(&one["restrictionInfo"]).contains(zone))
        });
        open.sort_unstable();
        (sku["resourceType"] == "virtualMachines").then_some(Self {
            name: text(&sku["name"])?,
            family: text(&sku["family"])?,
            closed: restriction("Location")
                .next()
                .map(|one| text(&one["reasonCode"]).unwrap_or_default()),
            zones: open,
            capabilities: items(&sku["capabilities"])
                .filter_map(|one| Some((text(&one["name"])?, text(&one["value"])?)))
                .collect(),
        })
    }

    pub fn capability(&self, name: &str) -> Option<&str> {
        self.capabilities.get(name).map(String::as_str)
    }

    pub fn count(&self, name: &str) -> Option<u32> {
        self.capability(name)?.parse().ok()
    }

    /// What the quota counts. A constrained size gives jobs fewer.
    pub fn billed_cores(&self) -> u32 {
        self.count("vCPUs").unwrap_or_default()
    }

    pub fn cores(&self) -> u32 {
        self.count("vCPUsAvailable").unwrap_or(self.billed_cores())
    }

    pub fn memory(&self) -> Option<Size> {
        let gigabytes: f64 = self.capability("MemoryGB")?.parse().ok()?;
        Some(Size::from_megabytes((gigabytes * 1024.0) as u64))
    }
}

/// Of cores under a quota, or of a subnet's addresses.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub used: u64,
    pub limit: u64,
}

impl Usage {
    /// Network writes these as floats.
    fn of(usage: &Value) -> Option<Self> {
        let count = |key: &str| usage[key].as_f64().map(|count| count as u64);
        Some(Self {
            used: count("currentValue")?,
            limit: count("limit")?,
        })
    }
}

/// What the principal's roles allow at one scope. A deny assignment or a policy can still forbid it.
pub struct Rights(Vec<Value>);

impl Rights {
    pub fn allow(&self, action: &str) -> bool {
        let names = |patterns: &Value| {
            let mut patterns = items(patterns).filter_map(Value::as_str);
            patterns
                .any(|pattern| wildmatch::WildMatch::new_case_insensitive(pattern).matches(action))
        };
        (self.0.iter()).any(|role| names(&role["actions"]) && !names(&role["notActions"]))
    }
}

impl Arm {
    pub fn group_id(&self) -> &str {
        &self.group
    }

    pub(super) fn subscription_id(&self) -> &str {
        (self.group.split("/resourceGroups/").next()).unwrap_or_default()
    }

    fn compute_in_subscription(&self) -> String {
        format!("{}/providers/Microsoft.Compute", self.subscription_id())
    }

    /// Reads the resource group, and returns how many more reads ARM says that it would allow.
    pub async fn read_group(&self) -> Result<Option<u32>, Fault> {
        let target = format!("{}?api-version=2021-04-01", self.group);
        Ok(self.send(Method::GET, &target).await?.reads_left)
    }

    /// `None` if Azure says that there is no such resource.
    pub async fn resource(&self, id: &str, version: &str) -> Result<Option<Value>, Fault> {
        let target = format!("{id}?api-version={version}");
        Ok(if_present(self.send(Method::GET, &target).await)?.map(|reply| reply.body))
    }

    pub async fn image_versions(&self, definition: &str) -> Result<Vec<Value>, Fault> {
        let target = format!("{definition}/versions?api-version={GALLERY_VERSION}");
        self.pages(target, |version| Some(version.clone())).await
    }

    /// Of its system disk. For a gallery's definition, the most that any version has.
    pub async fn image_megabytes(&self, id: &str) -> Result<Option<u64>, Fault> {
        let lower = id.to_ascii_lowercase();
        let found = match (lower.contains("/galleries/"), lower.rfind("/versions/")) {
            (false, _) => Vec::from_iter(self.resource(id, COMPUTE_VERSION).await?),
            (true, at) => self.image_versions(&id[..at.unwrap_or(id.len())]).await?,
        };
        let sizes = found.iter().filter_map(|it| {
            let disks = &it["properties"]["storageProfile"];
            disks["osDiskImage"]["sizeInGB"]
                .as_u64()
                .or(disks["osDisk"]["diskSizeGB"].as_u64())
        });
        Ok(sizes.max().map(|gigabytes| gigabytes << 10))
    }

    pub async fn skus(&self, region: &RegionName) -> Result<Skus, Fault> {
        let compute = self.compute_in_subscription();
        let target =
            format!("{compute}/skus?api-version=2021-07-01&$filter=location eq '{region}'");
        self.pages(target, Sku::of).await.map(Skus)
    }

    /// By the quota's name, in lower case.
    pub async fn quotas(&self, region: &RegionName) -> Result<BTreeMap<String, Usage>, Fault> {
        let compute = self.compute_in_subscription();
        let target = format!("{compute}/locations/{region}/usages?api-version={COMPUTE_VERSION}");
        let named = |one: &Value| {
            Some((
                one["name"]["value"].as_str()?.to_lowercase(),
                Usage::of(one)?,
            ))
        };
        Ok(self.pages(target, named).await?.into_iter().collect())
    }

    /// By the subnet's id, in lower case.
    pub async fn addresses(&self, network: &str) -> Result<BTreeMap<String, Usage>, Fault> {
        let target = format!("{network}/usages?api-version={NETWORK_VERSION}");
        let named = |one: &Value| Some((one["id"].as_str()?.to_lowercase(), Usage::of(one)?));
        Ok(self.pages(target, named).await?.into_iter().collect())
    }

    pub async fn rights(&self, scope: &str) -> Result<Rights, Fault> {
        let target =
            format!("{scope}/providers/Microsoft.Authorization/permissions?api-version=2022-04-01");
        self.pages(target, |role| Some(role.clone()))
            .await
            .map(Rights)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_one_role_leaves_out_another_can_give() {
        let compute = json!({"actions": ["microsoft.compute/*"], "notActions": ["*/delete"]});
        let mut rights = Rights(vec![compute, json!({"actions": ["*/read"]})]);
        assert!(rights.allow("Microsoft.Compute/disks/write"));
        assert!(rights.allow("Microsoft.Network/virtualNetworks/read"));
        assert!(!rights.allow("Microsoft.Compute/disks/delete"));
        rights
            .0
            .push(json!({"actions": ["Microsoft.Compute/disks/delete"]}));
        assert!(rights.allow("Microsoft.Compute/disks/delete"));
    }
}
