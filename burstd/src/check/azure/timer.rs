//! The template's timer, without which a dead controller's machines bill for ever.

use azburst_planner::age;
use azburst_policy::Config;
use jiff::Timestamp;

use super::{Findings, read};
use crate::azure::Arm;
use crate::azure::survey::items;

const NAME: &str = "azburst-timer";
const VERSION: &str = "2019-05-01";
/// It runs every ten minutes, so three runs in a row have failed or been missed by then.
const LATELY_MINUTES: u64 = 35;

pub(super) async fn check(config: &Config, arm: &Arm, found: &mut Findings) {
    let id = format!(
        "{}/providers/Microsoft.Logic/workflows/{NAME}",
        arm.group_id()
    );
    let (group, cluster) = (&config.azure.resource_group, &config.cluster);
    let harm = "so if burstd stops, its machines bill until it is back";
    let deploy =
        format!("Deploy the template in packaging/azure again, with cluster = '{cluster}'.");
    let Some(timer) = read("the timer", arm.resource(&id, VERSION).await, found) else {
        return;
    };
    let Some(timer) = timer else {
        return found.error(
            format!("the group {group} has no timer, {NAME}, {harm}"),
            deploy,
        );
    };
    let properties = &timer["properties"];
    let watched = &properties["parameters"]["cluster"]["value"];
    if watched != cluster.as_str() {
        let problem = format!("the timer is for the cluster {watched} and not {cluster}, {harm}");
        return found.error(problem, deploy);
    }
    if let Some(state) = properties["state"].as_str().filter(|it| *it != "Enabled") {
        return found.error(
            format!("the timer is {}, {harm}", state.to_lowercase()),
            format!("Enable the Logic App {NAME} in Azure's portal, or deploy the template again."),
        );
    }
    // The first page has the newest runs.
    let runs = arm.resource(&format!("{id}/runs"), VERSION).await;
    let Some(runs) = read("the timer's runs", runs, found) else {
        return;
    };
    let runs = runs.unwrap_or_default();
    let is_recent = |at| age(Timestamp::now(), at) <= 60 * LATELY_MINUTES;
    let lately = Vec::from_iter(items(&runs["value"]).filter_map(|run| {
        let began = run["properties"]["startTime"].as_str()?.parse().ok()?;
        is_recent(began).then_some(run["properties"]["status"].as_str()?)
    }));
    if !lately.contains(&"Succeeded") {
        let what = if lately.is_empty() {
            "run"
        } else {
            "succeeded"
        };
        found.error(
            format!("the timer has not {what} in the last {LATELY_MINUTES} minutes, {harm}"),
            format!(
                "A new timer can take 20 minutes to get its role. Otherwise read the run history of \
                 the Logic App {NAME} in Azure's portal, and look for a lock on a VM."
            ),
        );
    }
}
