//! The ways in which a queue can get a machine.

use azburst_policy::config::VmSize;
use azburst_policy::{Queue, RegionName};
use serde::{Deserialize, Serialize};

/// One way to get a machine for a queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub region: RegionName,
    pub size: VmSize,
    pub zone: Option<u8>,
    pub spot: bool,
}

impl Offer {
    /// The size without its count of cores: `Standard_D2s_v5` and `Standard_D8s_v5` share a quota.
    pub fn family(&self) -> String {
        let size = self.size.as_str().to_lowercase();
        let (series, rest) = size.split_at(size.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let features = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
        format!("{series}{features}")
    }
}

/// Each size in each zone, in the order in which they are tried: all on Spot before any on demand.
pub fn offers(queue: &Queue) -> impl Iterator<Item = Offer> {
    let markets = std::iter::once(queue.spot).chain(queue.spot_fallback.then_some(false));
    let sizes = || std::iter::once(&queue.size).chain(&queue.fallback_sizes);
    let choices = markets.flat_map(move |spot| sizes().map(move |size| (spot, size)));
    choices.flat_map(move |(spot, size)| {
        let zones = queue.zones.iter().copied().map(Some);
        zones
            .chain(queue.zones.is_empty().then_some(None))
            .map(move |zone| Offer {
                region: queue.region.clone(),
                size: size.clone(),
                zone,
                spot,
            })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_that_differ_only_in_cores_are_one_family() {
        let family = |size: &str| {
            let (region, size) = ("eastus".parse().unwrap(), size.parse().unwrap());
            Offer {
                region,
                size,
                zone: None,
                spot: false,
            }
            .family()
        };
        assert_eq!(family("Standard_D2s_v5"), family("standard_D16s_v5"));
        assert_eq!(family("Standard_E4-2s_v5"), family("Standard_E8s_v5"));
        for other in ["Standard_D2as_v5", "Standard_D2s_v4", "Standard_E2s_v5"] {
            assert_ne!(family("Standard_D2s_v5"), family(other));
        }
    }
}
