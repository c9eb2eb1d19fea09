//! The images that an admin has made, and what each asks of a VM.

use serde_json::{Value, json};

use super::body::Spec;
use super::http::Problem;
use super::names::region_of;

/// The plan of the definition `marketplace`.
const PLAN: [(&str, &str); 3] = [
    ("publisher", "vendor"),
    ("product", "hpc"),
    ("name", "hourly"),
];
/// Of every image's system disk.
pub const GIGABYTES: u64 = 30;
const REPLICAS: u32 = 3;

/// Every one is of generation 2, for x64.
pub struct Image {
    pub region: String,
    /// It has a replica there too.
    copied_to: Option<&'static str>,
    pub generalized: bool,
    /// Only a gallery's definition can say that it boots from NVMe.
    nvme: bool,
    has_plan: bool,
}

impl Image {
    fn plain(region: &str) -> Self {
        Self {
            region: region.into(),
            copied_to: None,
            generalized: true,
            nvme: false,
            has_plan: false,
        }
    }

    pub fn managed(name: &str) -> Option<Self> {
        region_of(name, "azburst-node").map(Self::plain)
    }

    pub fn in_gallery(gallery: &str, name: &str) -> Option<Self> {
        let mut image = Self::plain("eastus");
        match name {
            "node" => (image.nvme, image.copied_to) = (true, Some("westeurope")),
            "specialized" => image.generalized = false,
            "marketplace" => image.has_plan = true,
            _ => (image.nvme, image.region) = (true, region_of(name, "node")?.into()),
        }
        (gallery == "azburst").then_some(image)
    }

    fn of(spec: &Spec) -> Option<Self> {
        let id = spec
            .body
            .pointer("/properties/storageProfile/imageReference/id");
        let id = id?.as_str()?.to_lowercase();
        match Vec::from_iter(id.split_once("/microsoft.compute/")?.1.split('/'))[..] {
            ["images", name] => Self::managed(name),
            ["galleries", gallery, "images", name, ..] => Self::in_gallery(gallery, name),
            _ => None,
        }
    }

    fn plan(&self) -> Value {
        if self.has_plan {
            Value::from_iter(PLAN)
        } else {
            Value::Null
        }
    }

    pub fn managed_properties() -> Value {
        json!({
            "storageProfile": {"osDisk": {"osType": "Linux", "osState": "Generalized", "diskSizeGB": GIGABYTES}},
            "hyperVGeneration": "V2", "provisioningState": "Succeeded",
        })
    }

    pub fn as_definition(&self, name: &str) -> Value {
        let features = [("SecurityType", "TrustedLaunchSupported")].into_iter();
        let features = features.chain(self.nvme.then_some(("DiskControllerTypes", "SCSI, NVMe")));
        let mut properties = json!({
            "osType": "Linux", "osState": if self.generalized { "Generalized" } else { "Specialized" },
            "hyperVGeneration": "V2", "architecture": "x64",
            "identifier": {"publisher": "azburst", "offer": "azburst", "sku": name},
            "features": Value::from_iter(features.map(|(name, value)| json!({"name": name, "value": value}))),
        });
        if self.has_plan {
            properties["purchasePlan"] = self.plan();
        }
        properties
    }

    /// Where its first version is, and with how many replicas.
    pub fn first_replicas(&self) -> Vec<(String, u32)> {
        let copy = self.copied_to.map(|region| (region.into(), 1));
        [(self.region.clone(), REPLICAS)]
            .into_iter()
            .chain(copy)
            .collect()
    }
}

/// Why Compute would not boot this VM from its image. An image that is not one of these suits all.
pub fn misfit(spec: &Spec) -> Option<Problem> {
    let (image, size) = (Image::of(spec)?, &spec.size.name);
    let (code, message) = if !spec.size.generations().contains("V2") {
        (
            "BadRequest",
            format!("VM size '{size}' boots no image of generation 2."),
        )
    } else if spec.size.is_nvme_only() && !image.nvme {
        (
            "InvalidParameter",
            format!("VM size '{size}' and the image share no disk controller type."),
        )
    } else if spec.body["plan"] != image.plan() {
        (
            "VMMarketplaceInvalidInput",
            "The plan in the request is not that of the image.".into(),
        )
    } else if !has_room_for_the_system(spec) {
        (
            "NotSupported",
            format!("VM size '{size}' has no room for an ephemeral OS disk in that placement."),
        )
    } else {
        return None;
    };
    Some(Problem::new(code, message))
}

fn has_room_for_the_system(spec: &Spec) -> bool {
    let disk = &spec.body["properties"]["storageProfile"]["osDisk"];
    let needed = disk["diskSizeGB"].as_u64().unwrap_or(GIGABYTES) << 10;
    disk["diffDiskSettings"].is_null()
        || spec.size.can_be_ephemeral()
            && disk["diffDiskSettings"]["placement"]
                .as_str()
                .unwrap_or("ResourceDisk")
                == spec.size.place_of_system()
            && needed <= spec.size.local_megabytes().into()
}
