//! Azure, by reads alone: sign-in, rights and the timer, then what each region's queues need.

mod image;
mod network;
mod sizes;
mod timer;

use std::collections::BTreeMap;

use anyhow::Result;
use azburst_policy::{Config, Queue, QueueName, RegionName};

use super::Findings;
use super::findings::some_of;
use crate::azure::Arm;
use crate::azure::survey::actions;
use azburst_planner::{Fault, Source, Vm};

/// One region, with what the configuration wants of it.
struct Place<'a> {
    arm: &'a Arm,
    region: &'a RegionName,
    queues: Vec<(&'a QueueName, &'a Queue)>,
    /// The cluster's own machines, which use quota and addresses that are theirs to use.
    machines: Vec<&'a Vm>,
}

pub fn check(config: &Config, found: &mut Findings) -> Result<()> {
    let (arm, runtime) = Arm::with_runtime(&config.azure)?;
    runtime.block_on(survey(config, &arm, found));
    Ok(())
}

async fn survey(config: &Config, arm: &Arm, found: &mut Findings) {
    if let Err(fault) = arm.read_group().await {
        let fix = match fault.source {
            _ if fault.is_sign_in() => {
                "Correct azure.credential, or put a new secret in its secret_file."
            }
            Source::Network => {
                "Let this host reach azure.authority and azure.endpoint on port 443. HTTPS_PROXY is obeyed."
            }
            _ => {
                "Correct azure.subscription and azure.resource_group, and give the application its role in that group."
            }
        };
        return found.error(fault.in_full(), fix);
    }
    rights(arm, arm.group_id(), "group", found).await;
    timer::check(config, arm, found).await;
    let machines =
        read("the machines", arm.list_vms(&config.cluster).await, found).unwrap_or_default();
    for (region, own) in &config.regions {
        let place = Place {
            arm,
            region,
            queues: config
                .queues
                .iter()
                .filter(|(_, queue)| queue.region == *region)
                .collect(),
            machines: machines
                .iter()
                .filter(|vm| vm.offer.region == *region)
                .collect(),
        };
        network::check(&place, &own.subnet, found).await;
        let mut images = BTreeMap::new();
        for (name, queue) in &place.queues {
            let id = config.image_of(queue);
            let sharing = place
                .queues
                .iter()
                .filter(|(_, other)| config.image_of(other) == id);
            let machines = sharing.map(|(_, queue)| u64::from(queue.machines)).sum();
            if let Some(image) = image::check(&place, id, machines, found).await {
                image::check_plan(name, queue, &image, found);
                images.insert(*name, image);
            }
            if let Some(identity) = &queue.vm.identity {
                rights(arm, identity, "identity", found).await;
            }
        }
        sizes::check(&place, &images, found).await;
    }
}

/// A read that fails is a finding, and the check goes on with the rest.
fn read<T>(what: &str, outcome: Result<T, Fault>, found: &mut Findings) -> Option<T> {
    outcome
        .inspect_err(|fault| {
            let problem = format!("cannot read {what}: {}", fault.in_full());
            match fault.source {
                Source::Http(403) => found.warning(
                    problem,
                    "Give the application the template's roles, and check again.",
                ),
                Source::Http(400 | 404) => found.error(problem, "Correct it in azburst.yaml."),
                _ => found.warning(problem, "Check again."),
            }
        })
        .ok()
}

async fn rights(arm: &Arm, scope: &str, kind: &str, found: &mut Findings) {
    let Some(rights) = read("the application's rights", arm.rights(scope).await, found) else {
        return;
    };
    if let Some(lacking) = some_of(actions(kind).iter().filter(|action| !rights.allow(action))) {
        found.error(
            format!("the application lacks {lacking} on {scope}"),
            "Give it the role from packaging/azure there. A new role can take ten minutes to count.",
        );
    }
    if kind == "group" && rights.allow("Microsoft.Compute/galleries/images/versions/write") {
        found.warning(
            format!("the application may replace the machines' image in {scope}"),
            "Leave it only the template's roles for burstd. `burstd image` signs in as somebody else.",
        );
    }
}
