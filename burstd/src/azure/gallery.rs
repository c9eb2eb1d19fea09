//! A gallery's versions of an image: which one a machine gets, and how many machines it can serve.

use azburst_policy::RegionName;
use serde_json::Value;

use super::survey::{is_region, items};

/// Microsoft supports this many creates at once from a managed image, or from one replica.
pub const CREATES_PER_COPY: u64 = 20;
/// In one region.
const MOST_REPLICAS: u64 = 50;

/// For queues that have so many machines in one region.
pub fn replicas_for(machines: u64) -> u64 {
    machines.div_ceil(CREATES_PER_COPY).min(MOST_REPLICAS)
}

/// The three parts of a version's name.
pub fn number(version: &Value) -> Vec<u64> {
    let parts = version["name"].as_str().unwrap_or_default().split('.');
    parts.filter_map(|part| part.parse().ok()).collect()
}

/// How many replicas a version has in the region, if it is there.
pub fn replicas(version: &Value, region: &RegionName) -> Option<u64> {
    let profile = &version["properties"]["publishingProfile"];
    let count = target(version, region)?["regionalReplicaCount"].as_u64();
    Some(count.or(profile["replicaCount"].as_u64()).unwrap_or(1))
}

fn target<'a>(version: &'a Value, region: &RegionName) -> Option<&'a Value> {
    items(&version["properties"]["publishingProfile"]["targetRegions"])
        .find(|target| is_region(&target["name"], region))
}

/// The version that a machine in the region gets when the id names none.
pub fn latest<'a>(versions: &'a [Value], region: &RegionName) -> Option<&'a Value> {
    let is_offered = |version: &&Value| {
        let profile = &version["properties"]["publishingProfile"];
        target(version, region).is_some_and(|here| {
            let excluded = here["excludeFromLatest"].as_bool();
            excluded.or(profile["excludeFromLatest"].as_bool()) != Some(true)
        })
    };
    versions
        .iter()
        .filter(is_offered)
        .max_by_key(|version| number(version))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_replicas_that_count_are_those_of_the_highest_version_on_offer_in_the_region() {
        let version = |name: &str, profile: Value| json!({"name": name, "properties": {"publishingProfile": profile}});
        let east = json!([{"name": "East US"}]);
        let versions = [
            version("1.10.0", json!({"targetRegions": east, "replicaCount": 2})),
            version(
                "1.9.0",
                json!({"targetRegions": [{"name": "East US", "regionalReplicaCount": 5}, {"name": "West US"}]}),
            ),
            version(
                "2.0.0",
                json!({"targetRegions": east, "replicaCount": 9, "excludeFromLatest": true}),
            ),
        ];
        let counts = ["eastus", "westus", "uksouth"].map(|region| {
            let region = &region.parse().unwrap();
            replicas(latest(&versions, region)?, region)
        });
        assert_eq!(counts, [Some(2), Some(1), None]);
    }
}
