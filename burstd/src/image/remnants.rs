//! What a build makes on its way to a version. Names and tags tell it, so any run can clear up after any other.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use azburst_model::VmName;
use azburst_planner::naming::{BUILD_TAG, build_prefix};
use azburst_policy::ClusterName;
use azburst_text::one_line;

use super::console::say;
use super::patience::{patiently, pause};
use super::target::state_of;
use crate::azure::Arm;

/// On a managed image: the id of the version that it is the source of.
pub const VERSION_TAG: &str = "azburst-version";
const LONGEST_DELETE: Duration = Duration::from_secs(30 * 60);

/// In the order in which they can be deleted.
pub struct Remnants(Vec<String>);

/// Such as `virtualMachines/NAME`.
fn short(id: &str) -> String {
    let at = id.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at + 1);
    one_line(&id[at..], 200)
}

impl Remnants {
    /// A list can lag, so the VM and the image of the build in hand are asked for by name.
    pub async fn find(arm: &Arm, cluster: &ClusterName, build: Option<&VmName>) -> Result<Self> {
        let (what, prefix) = ("look for what a build has left", build_prefix(cluster));
        let mut candidates = Vec::from_iter(build.map(|name| arm.vm_id(name)));
        candidates.extend(patiently(what, || arm.named_like(&prefix)).await?);
        candidates.extend(build.map(|name| arm.managed_image_id(name)));
        let mut ids: Vec<String> = Vec::new();
        for id in candidates {
            if ids.iter().any(|known| known.eq_ignore_ascii_case(&id)) {
                continue;
            }
            let Some(found) = patiently(what, || arm.read(&id)).await? else {
                continue;
            };
            // A managed image outlasts the making of its version, so a version without one is whole.
            if let Some(version) = found["tags"][VERSION_TAG].as_str()
                && id.to_lowercase().contains("/microsoft.compute/images/")
                && version
                    .to_lowercase()
                    .contains("/microsoft.compute/galleries/")
                && let Some(seen) = patiently(what, || arm.read(version)).await?
                && seen["tags"][BUILD_TAG] == found["name"]
                && state_of(&seen) != "Succeeded"
            {
                ids.push(version.into());
            }
            ids.push(id);
        }
        Ok(Self(ids))
    }

    pub fn ids(&self) -> &[String] {
        &self.0
    }

    pub fn names(&self) -> Option<String> {
        let names = Vec::from_iter(self.0.iter().map(|id| short(id)));
        (!names.is_empty()).then(|| names.join(", "))
    }

    pub async fn delete(&self, arm: &Arm) -> Result<()> {
        for id in &self.0 {
            delete(arm, id).await?;
        }
        Ok(())
    }
}

pub async fn delete(arm: &Arm, id: &str) -> Result<()> {
    let (what, began) = (format!("delete {}", short(id)), Instant::now());
    // A NIC or a disk has usually gone with its VM.
    let exists = async || anyhow::Ok(patiently(&what, || arm.read(id)).await?.is_some());
    if !exists().await? {
        return Ok(());
    }
    say(format_args!("Deleting {}.", short(id)));
    patiently(&what, || arm.begin_delete(id)).await?;
    while exists().await? {
        ensure!(
            began.elapsed() < LONGEST_DELETE,
            "cannot {what}: it is still there after 30 minutes"
        );
        pause(began).await;
    }
    Ok(())
}
