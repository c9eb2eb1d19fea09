//! A region's subnet: whether it exists there, may be joined, and has addresses for the cap.

use super::{Findings, Place, read, rights};
use crate::azure::survey::{NETWORK_VERSION, is_region, items};

pub async fn check(place: &Place<'_>, subnet: &str, found: &mut Findings) -> Option<()> {
    let Place { arm, region, .. } = place;
    let correct = format!("Correct regions.{region}.subnet.");
    let id = subnet.to_ascii_lowercase();
    let Some(at) = id.rfind("/subnets/") else {
        found.error(format!("{subnet} is not the id of a subnet"), correct);
        return None;
    };
    let network_id = &subnet[..at];
    let network = read(
        network_id,
        arm.resource(network_id, NETWORK_VERSION).await,
        found,
    )?
    .unwrap_or_default();
    let mut subnets = items(&network["properties"]["subnets"]).filter_map(|one| one["id"].as_str());
    if !subnets.any(|one| one.eq_ignore_ascii_case(subnet)) {
        found.error(format!("Azure has no subnet {subnet}"), correct);
        return None;
    }
    if !is_region(&network["location"], region) {
        let location = network["location"].as_str()?;
        found.error(format!("the subnet of {region} is in {location}"), correct);
    }
    rights(arm, subnet, "network", found).await;

    let addresses = *read(
        "the subnet's free addresses",
        arm.addresses(network_id).await,
        found,
    )?
    .get(&id)?;
    let free = (addresses.limit + place.machines.len() as u64).saturating_sub(addresses.used);
    let needed = place
        .queues
        .iter()
        .map(|(_, queue)| u64::from(queue.machines))
        .sum::<u64>();
    if free < needed {
        found.error(
            format!("the subnet of {region} has addresses for {free} machines, and its queues allow {needed}"),
            "Use a larger subnet, or lower the queues' machines.",
        );
    }
    Some(())
}
