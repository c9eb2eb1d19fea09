//! Each queue's sizes against what it promises, and the quotas against its cap.

use std::collections::BTreeMap;

use azburst_policy::config::VmSize;
use azburst_policy::{Queue, QueueName, Size};

use super::image::Image;
use super::{Findings, Place, read};
use crate::azure::survey::{Sku, Skus};
use crate::check::findings::{Severity, some_of};

/// The kernel keeps 2 to 4% of a machine's memory, and burst-node refuses a machine that is short.
const PERCENT_FOR_JOBS: u64 = 95;
const REGIONAL: &str = "cores";
const SPOT: &str = "lowPriorityCores";

pub async fn check(
    place: &Place<'_>,
    images: &BTreeMap<&QueueName, Image>,
    found: &mut Findings,
) -> Option<()> {
    let region = place.region;
    let skus = read(
        &format!("the sizes of {region}"),
        place.arm.skus(region).await,
        found,
    )?;
    for (name, queue) in &place.queues {
        for size in [&queue.size].into_iter().chain(&queue.fallback_sizes) {
            let Some(sku) = skus.get(size) else {
                found.error(
                    format!("{region} has no size {size}, which {name} uses"),
                    format!("Choose one from `az vm list-skus --location {region}`."),
                );
                continue;
            };
            is_open(name, queue, size, sku, found);
            is_as_large(name, queue, size, sku, found);
            has_options(name, queue, size, sku, found);
            if let Some(image) = images.get(name) {
                boots(name, queue, size, sku, image, found);
            }
        }
    }
    quotas(place, &skus, found).await
}

fn is_open(name: &QueueName, queue: &Queue, size: &VmSize, sku: &Sku, found: &mut Findings) {
    let region = &queue.region;
    if let Some(reason) = &sku.closed {
        found.error(
            format!("the subscription may not use {size} in {region} ({reason})"),
            format!("Ask Azure's support to open it, or give {name} another size."),
        );
    } else if let Some(zones) = some_of(queue.zones.iter().filter(|zone| !sku.zones.contains(zone)))
    {
        found.error(
            format!("the subscription cannot have {size} in zone {zones} of {region}"),
            format!(
                "Choose queues.{name}.zones from {:?}, or leave it out.",
                sku.zones
            ),
        );
    }
}

fn is_as_large(name: &QueueName, queue: &Queue, size: &VmSize, sku: &Sku, found: &mut Findings) {
    let (has, promised) = (sku.cores(), queue.cores);
    let problem = format!("{size} has {has} cores, and {name} gives jobs {promised}");
    let fix = format!("Set queues.{name}.cores to {has}, or choose another size.");
    if has < promised {
        found.error(problem, fix);
    } else if has > promised && *size == queue.size {
        found.warning(problem + ", so the rest are paid for and idle", fix);
    }
    let gpus = sku.count("GPUs").unwrap_or(0);
    if gpus != queue.gpus {
        found.add(
            if gpus < queue.gpus {
                Severity::Error
            } else {
                Severity::Warning
            },
            format!(
                "{size} has {gpus} GPUs, and {name} gives jobs {}",
                queue.gpus
            ),
            format!("Set queues.{name}.gpus to {gpus}, or choose another size."),
        );
    }
    if let Some(has) = sku.memory() {
        let usable = has.megabytes() * PERCENT_FOR_JOBS / 100;
        if queue.memory > Size::from_megabytes(usable) {
            found.error(
                format!("{size} has {has} of memory, too little for the system and the {} that {name} gives jobs", queue.memory),
                format!("Set queues.{name}.memory to {usable}M or less, or choose another size."),
            );
        }
    }
}

fn has_options(name: &QueueName, queue: &Queue, size: &VmSize, sku: &Sku, found: &mut Findings) {
    let vm = &queue.vm;
    for (key, asked, capability, refusal) in [
        ("spot", queue.spot, "LowPriorityCapable", "False"),
        (
            "vm.accelerated_networking",
            vm.accelerated_networking,
            "AcceleratedNetworkingEnabled",
            "False",
        ),
        (
            "vm.ephemeral_disk",
            vm.ephemeral_disk == Some(true),
            "EphemeralOSDiskSupported",
            "False",
        ),
        (
            "vm.disk_type",
            vm.disk_type.as_str().starts_with("Premium"),
            "PremiumIO",
            "False",
        ),
        (
            "vm.trusted_launch",
            vm.trusted_launch,
            "TrustedLaunchDisabled",
            "True",
        ),
    ] {
        if asked && sku.capability(capability) == Some(refusal) {
            found.error(
                format!("{size} does not support queues.{name}.{key}"),
                "Leave that out, or choose another size.",
            );
        }
    }
}

fn boots(
    name: &QueueName,
    queue: &Queue,
    size: &VmSize,
    sku: &Sku,
    image: &Image,
    found: &mut Findings,
) {
    let trusted = queue.vm.trusted_launch;
    if trusted && !image.security.starts_with("TrustedLaunch") {
        found.error(
            format!("{name} asks for trusted launch, which its image does not support"),
            "Use a gallery image whose SecurityType is TrustedLaunchSupported.",
        );
    } else if !trusted && image.security == "TrustedLaunch" {
        found.error(
            format!("the image of {name} boots only with trusted launch"),
            format!("Set queues.{name}.vm.trusted_launch to true."),
        );
    }
    let has = |capability| sku.capability(capability);
    // A size that names no controller has SCSI.
    let controllers = has("DiskControllerTypes").or(Some("SCSI"));
    for (has, needed) in [
        (has("HyperVGenerations"), &image.generation),
        (has("CpuArchitectureType"), &image.architecture),
        (controllers, &image.disk_controllers),
    ] {
        let suits = |one: &str| {
            let mut kinds = needed.split(',');
            kinds.any(|kind| kind.trim().eq_ignore_ascii_case(one.trim()))
        };
        if let Some(has) = has.filter(|has| !has.split(',').any(suits)) {
            found.error(
                format!("{size} boots {has} images, and that of {name} is {needed}"),
                format!("Give {name} another size or image."),
            );
        }
    }
}
/// In cores, under one quota.
#[derive(Default)]
struct Demand {
    at_the_cap: u64,
    for_one_job: u64,
    /// What the cluster's machines hold now.
    held: u64,
}

/// Fallback sizes are left out: they are used in place of a queue's own choice, not beside it. With
/// `spot_fallback`, all of a queue may be on demand when Spot runs out, beside the other queues.
async fn quotas(place: &Place<'_>, skus: &Skus, found: &mut Findings) -> Option<()> {
    let region = place.region;
    let mut demands: BTreeMap<&str, Demand> = BTreeMap::new();
    for (name, queue) in &place.queues {
        let Some(sku) = skus.get(&queue.size) else {
            continue;
        };
        let cores = u64::from(sku.billed_cores());
        for spot in std::iter::once(queue.spot).chain(queue.spot_fallback.then_some(false)) {
            let own = (place.machines.iter()).filter(|vm| {
                vm.queue == **name && vm.offer.size == queue.size && vm.offer.spot == spot
            });
            let running = own.count() as u64;
            let counted: &[&str] = if spot {
                &[SPOT]
            } else {
                &[&sku.family, REGIONAL]
            };
            for quota in counted {
                let demand = demands.entry(quota).or_default();
                demand.at_the_cap += cores * u64::from(queue.machines);
                demand.held += cores * running;
                // Jobs run without the fallback, so too little for that is only a warning.
                if spot == queue.spot {
                    let one_job = cores * u64::from(queue.machines_per_job);
                    demand.for_one_job = demand.for_one_job.max(one_job);
                }
            }
        }
    }
    let quotas = read(
        &format!("the quotas of {region}"),
        place.arm.quotas(region).await,
        found,
    )?;
    for (name, demand) in demands {
        let Some(quota) = quotas.get(&name.to_lowercase()) else {
            continue;
        };
        let free = (quota.limit + demand.held).saturating_sub(quota.used);
        if free < demand.at_the_cap {
            let name = match name {
                REGIONAL => "Total Regional vCPUs",
                SPOT => "Total Regional Spot vCPUs",
                family => family,
            };
            found.add(
                if free < demand.for_one_job { Severity::Error } else { Severity::Warning },
                format!("the quota {name} in {region} leaves {free} cores, and the queues can ask for {}", demand.at_the_cap),
                format!("Have it raised to {} under Quotas in Azure's portal, or lower the queues' machines.", quota.limit + demand.at_the_cap - free),
            );
        }
    }
    Some(())
}
