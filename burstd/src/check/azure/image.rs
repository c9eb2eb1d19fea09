//! A region's image: a managed image, a gallery's definition, or one version of that.

use serde_json::Value;

use super::{Findings, Place, read};
use crate::azure::survey::{COMPUTE_VERSION, GALLERY_VERSION, is_region, items};

/// Microsoft supports this many creates at once from a managed image.
const MANAGED_IMAGE_CREATES: u64 = 20;

/// What a size must support in order to boot it.
pub struct Image {
    pub generation: String,
    pub architecture: String,
    /// A gallery definition's SecurityType, such as `TrustedLaunchSupported`.
    pub security: String,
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
                "Capture one, or correct the id.",
            );
            return None;
        }
        let mut targets = versions
            .iter()
            .flat_map(|one| items(&one["properties"]["publishingProfile"]["targetRegions"]));
        (
            properties,
            targets.any(|target| is_region(&target["name"], region)),
        )
    } else {
        if machines > MANAGED_IMAGE_CREATES {
            found.warning(
                format!("{region} has a managed image, from which more than {MANAGED_IMAGE_CREATES} creates at once can time out"),
                format!("Put it in a compute gallery, with a replica for each {MANAGED_IMAGE_CREATES} machines."),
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
            "Make it with `azburst-image`, and capture it as generalized.",
        );
    }
    let text = |key: &str, default: &str| properties[key].as_str().unwrap_or(default).to_owned();
    let security = items(&properties["features"]).find(|one| one["name"] == "SecurityType");
    Some(Image {
        security: security
            .and_then(|one| one["value"].as_str())
            .unwrap_or_default()
            .into(),
        generation: text("hyperVGeneration", "V1"),
        architecture: text("architecture", "x64"),
    })
}
