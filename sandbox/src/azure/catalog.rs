//! What the subscription may have in a region: Resource SKUs, and Compute's usages.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::body::Spec;
use super::cloud::Cloud;
use super::control::{Kind, Restriction};
use super::faults;
use super::http::{Answer, Call, Problem, Reply};
use super::names::{api_versions, check_version};
use super::sizes::Size;

const ZONES: [&str; 3] = ["2", "3", "1"];
/// What a usage gives as the limit where none has been set.
const AMPLE_CORES: u32 = 1_000_000;

impl Restriction {
    fn view(&self, region: &str) -> Value {
        let mut view = json!({
            "type": "Location", "values": [region], "restrictionInfo": {"locations": [region]},
            "reasonCode": "NotAvailableForSubscription",
        });
        if let Some(zone) = &self.zone {
            view["type"] = json!("Zone");
            view["restrictionInfo"]["zones"] = json!([zone]);
        }
        view
    }
}

impl Cloud {
    /// `path` follows the subscription's, in lower case.
    pub fn catalog(&self, path: &[&str], call: &Call) -> Option<Answer> {
        match path {
            ["providers", "microsoft.compute", "skus"] => Some(self.skus(call)),
            [
                "providers",
                "microsoft.compute",
                "locations",
                region,
                "usages",
            ] => Some(self.usages(region, call)),
            _ => None,
        }
    }

    pub fn quota(&self, name: &str, region: &str) -> Option<u32> {
        let here = |named: &String| named.eq_ignore_ascii_case(region);
        let set = self.quotas.iter().rfind(|quota| {
            quota.name.eq_ignore_ascii_case(name) && quota.region.as_ref().is_none_or(here)
        });
        set.map(|quota| quota.cores)
    }

    pub fn usage(&self, name: &str, region: &str) -> u32 {
        let specs = self.vms.values().map(|vm| &vm.spec);
        specs
            .filter(|spec| spec.region == region && spec.quotas().iter().any(|one| one == name))
            .map(|spec| spec.size.cores)
            .sum()
    }

    pub fn restricted(&self, spec: &Spec) -> Option<Problem> {
        self.restrictions_on(&spec.size)
            .any(|closed| closed.zone.is_none() || closed.zone == spec.zone)
            .then(|| faults::error("SkuNotAvailable", spec).1)
    }

    fn restrictions_on(&self, size: &Size) -> impl Iterator<Item = &Restriction> {
        (self.restrictions.iter()).filter(|closed| closed.size.eq_ignore_ascii_case(&size.name))
    }

    fn skus(&self, call: &Call) -> Answer {
        check_version(call, &["2019-04-01", "2021-07-01"])?;
        let filter = call.parameter("$filter").unwrap_or("location eq 'eastus'");
        let region = filter
            .strip_prefix("location eq '")
            .and_then(|rest| rest.strip_suffix('\''));
        let region = region.ok_or_else(|| {
            Reply::error(
                400,
                "InvalidParameter",
                "Only a filter on location is supported.",
            )
        })?;
        // The list holds other kinds of resource too.
        let disk = json!({"resourceType": "disks", "name": "Premium_LRS", "locations": [region]});
        let sizes = Size::listed().map(|size| self.sku(&size, region));
        let all: Vec<Value> = [disk].into_iter().chain(sizes).collect();
        Ok(Reply::json(200, json!({"value": all})))
    }

    fn sku(&self, size: &Size, region: &str) -> Value {
        let truth = |holds| if holds { "True" } else { "False" }.to_owned();
        let (arm, old) = (size.has('p'), !size.has('s'));
        let megabytes = size.local_megabytes();
        let nvme = size
            .has_local_nvme()
            .then(|| ("NvmeDiskSizeInMiB", megabytes.to_string()));
        let capabilities = [
            (
                "MaxResourceVolumeMB",
                (u32::from(!size.has_local_nvme()) * megabytes).to_string(),
            ),
            ("vCPUs", size.cores.to_string()),
            ("vCPUsAvailable", size.cores.to_string()),
            (
                "vCPUsPerCore",
                if arm || old || size.gpus > 0 {
                    "1"
                } else {
                    "2"
                }
                .into(),
            ),
            ("MemoryGB", size.gigabytes.to_string()),
            ("HyperVGenerations", size.generations().into()),
            (
                "CpuArchitectureType",
                if arm { "Arm64" } else { "x64" }.into(),
            ),
            ("LowPriorityCapable", truth(true)),
            ("PremiumIO", truth(!old)),
            ("EphemeralOSDiskSupported", truth(size.can_be_ephemeral())),
            ("AcceleratedNetworkingEnabled", truth(!old)),
        ];
        let gpus = (size.gpus > 0).then(|| ("GPUs", size.gpus.to_string()));
        let place = (size.can_be_ephemeral()).then(|| {
            (
                "SupportedEphemeralOSDiskPlacements",
                size.place_of_system().into(),
            )
        });
        let capabilities = capabilities
            .into_iter()
            .chain(place)
            .chain(gpus)
            .chain(nvme)
            .chain(
                size.is_nvme_only()
                    .then(|| ("DiskControllerTypes", "NVMe".into())),
            )
            .chain(old.then(|| ("TrustedLaunchDisabled", truth(true))));
        json!({
            "resourceType": "virtualMachines", "name": size.name, "tier": "Standard",
            "size": size.name.trim_start_matches("Standard_"), "family": size.family,
            "locations": [region], "locationInfo": [{"location": region, "zones": ZONES}],
            "capabilities": Vec::from_iter(capabilities.map(|(name, value)| json!({"name": name, "value": value}))),
            "restrictions": Vec::from_iter(self.restrictions_on(size).map(|closed| closed.view(region))),
        })
    }

    fn usages(&self, region: &str, call: &Call) -> Answer {
        check_version(call, api_versions(Kind::Vm))?;
        let families = Size::listed().map(|size| size.family);
        let names =
            BTreeSet::from_iter(families.chain(["cores", "lowPriorityCores"].map(String::from)));
        let usage = |name: &String| {
            json!({
                "name": {"value": name, "localizedValue": name}, "unit": "Count",
                "currentValue": self.usage(name, region),
                "limit": self.quota(name, region).unwrap_or(AMPLE_CORES),
            })
        };
        Ok(Reply::json(
            200,
            json!({"value": Vec::from_iter(names.iter().map(usage))}),
        ))
    }
}
