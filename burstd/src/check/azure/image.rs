//! A region's image: a managed image, a gallery's definition, or one version of that.

use azburst_policy::config::Plan;
use azburst_policy::{Queue, QueueName};
use serde::Deserialize;
use serde_json::Value;

use super::{Findings, Place, read};
use crate::azure::gallery::{CREATES_PER_COPY, latest, replicas, replicas_for};
use crate::azure::survey::{COMPUTE_VERSION, GALLERY_VERSION, is_region, items};

/// What a size must support in order to boot it.
pub struct Image {
    pub generation: String,
    pub architecture: String,
    /// A gallery definition's SecurityType, such as `TrustedLaunchSupported`.
    pub security: String,
    /// `SCSI`, `NVMe` or both.
    pub disk_controllers: String,
    /// Only a gallery's definition can record one, and it need not.
    pub plan: Option<Plan>,
}

pub async fn check(
    place: &Place<'_>,
    id: &str,
    machines: u64,
    found: &mut Findings,
) -> Option<Image> {
    let Place { arm, region, .. } = place;
    let correct = format!("Correct regions.{region}.image, or the queue's vm.image.");
    let lower = id.to_ascii_lowercase();
    let in_gallery = lower.contains("/galleries/");
    let (parent, version) = match lower.rfind("/versions/") {
        Some(at) => (&id[..at], Some(id).filter(|_| !lower.ends_with("/latest"))),
        None => (id, None),
    };
    let api = if in_gallery {
        GALLERY_VERSION
    } else {
        COMPUTE_VERSION
    };
    let Some(image) = read(parent, arm.resource(parent, api).await, found)? else {
        found.error(format!("Azure has no image {parent}"), correct);
        return None;
    };
    let properties = &image["properties"];

    let (system, is_here) = if in_gallery {
        let versions: Vec<Value> = match version {
            Some(id) => Vec::from_iter(read(id, arm.resource(id, api).await, found)?),
            None => read(parent, arm.image_versions(parent).await, found)?,
        };
        if versions.is_empty() {
            found.error(
                format!("Azure has no such version of the image: {id}"),
                "Make one with `burstd image`, or correct the id.",
            );
            return None;
        }
        let used = version.map_or_else(|| latest(&versions, region), |_| versions.first());
        let replicas = used.and_then(|used| replicas(used, region));
        let needed = replicas_for(machines);
        if let Some(has) = replicas.filter(|has| *has < needed) {
            found.warning(
                format!("the replicas of {id} in {region} serve {} creates at once, and its queues allow {machines}", has * CREATES_PER_COPY),
                format!("Run `burstd image` again. For an image made otherwise: `az sig image-version update --target-regions {region}={needed}`, with its other regions too."),
            );
        }
        (properties, replicas.is_some())
    } else {
        if machines > CREATES_PER_COPY {
            found.warning(
                format!("{region} has a managed image, from which more than {CREATES_PER_COPY} creates at once can time out"),
                format!("Put it in a compute gallery, with a replica for each {CREATES_PER_COPY} machines."),
            );
        }
        (
            &properties["storageProfile"]["osDisk"],
            is_region(&image["location"], region),
        )
    };
    if !is_here {
        found.error(
            format!("the image {id} is not in {region}"),
            format!("Replicate or copy it to {region}."),
        );
    }
    if system["osType"] != "Linux" || system["osState"] != "Generalized" {
        found.error(
            format!(
                "the image {id} is not a generalized Linux one, so it would never run burst-node"
            ),
            "Make it with `burstd image`, in a definition that is generalized.",
        );
    }
    let text = |key: &str, default: &str| properties[key].as_str().unwrap_or(default).to_owned();
    let feature = |name: &str, default: &str| {
        let is_it = |one: &&Value| {
            one["name"]
                .as_str()
                .is_some_and(|it| it.eq_ignore_ascii_case(name))
        };
        let value = items(&properties["features"]).find(is_it);
        value
            .and_then(|one| one["value"].as_str())
            .unwrap_or(default)
            .to_owned()
    };
    Some(Image {
        security: feature("SecurityType", ""),
        disk_controllers: feature("DiskControllerTypes", "SCSI"),
        plan: Plan::deserialize(&properties["purchasePlan"]).ok(),
        generation: text("hyperVGeneration", "V1"),
        architecture: text("architecture", "x64"),
    })
}

/// Azure refuses a VM whose plan is not its image's.
pub fn check_plan(name: &QueueName, queue: &Queue, image: &Image, found: &mut Findings) {
    let written = |plan: &Plan| {
        let (publisher, product, name) = (&plan.publisher, &plan.product, &plan.name);
        format!("{{publisher: {publisher:?}, product: {product:?}, name: {name:?}}}")
    };
    if let Some(needed) = image.plan.as_ref().map(written)
        && queue.vm.plan.as_ref().map(written).as_ref() != Some(&needed)
    {
        found.error(
            format!("the image of {name} has a Marketplace plan that the queue does not give"),
            format!("Set queues.{name}.vm.plan to {needed}, and accept it with `az vm image terms accept`."),
        );
    }
}
