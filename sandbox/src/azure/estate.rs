//! What an admin has made before burstd comes: the resource group, networks and images.
//!
//! `azburst` and `azburst-node` are in eastus, and `azburst-REGION` and `azburst-node-REGION` in REGION.

use serde_json::{Value, json};

use super::Kind;
use super::arm::{api_versions, check_version};
use super::attachments::Part;
use super::cloud::Cloud;
use super::http::{Answer, Call, Reply};

/// Each network's subnets, and the length of their prefixes.
const SUBNETS: [(&str, u32); 2] = [("machines", 16), ("small", 29)];
/// Azure keeps the first four addresses of a subnet, and the last.
const RESERVED: u32 = 5;
/// The gallery `azburst`'s image definitions, and their `osState`.
const DEFINITIONS: [(&str, &str); 2] = [("node", "Generalized"), ("specialized", "Specialized")];
const GALLERY_VERSIONS: [&str; 3] = ["2022-03-03", "2023-07-03", "2024-03-03"];

fn region_of<'a>(name: &'a str, stem: &str) -> Option<&'a str> {
    match name.strip_prefix(stem)? {
        "" => Some("eastus"),
        rest => rest.strip_prefix('-'),
    }
}

impl Cloud {
    /// `path` follows the subscription's, in lower case.
    pub fn estate(&self, path: &[&str], call: &Call) -> Option<Answer> {
        let ["resourcegroups", group, rest @ ..] = path else {
            return None;
        };
        let resource = |region: &str, properties: Value| json!({"id": call.path, "name": path.last(), "location": region, "properties": properties});
        let (versions, found): (&[&str], _) = match rest {
            [] => (
                &["2021-04-01", "2022-09-01", "2024-03-01"],
                Some(resource(
                    "eastus",
                    json!({"provisioningState": "Succeeded"}),
                )),
            ),
            [
                "providers",
                "microsoft.network",
                "virtualnetworks",
                name,
                rest @ ..,
            ] => {
                let found = region_of(name, "azburst").and_then(|region| match rest {
                    [] => Some(resource(
                        region,
                        json!({"subnets": self.subnets(name, subnet)}),
                    )),
                    ["usages"] => Some(json!({"value": self.subnets(name, subnet_usage)})),
                    _ => None,
                });
                (api_versions(Kind::Nic), found)
            }
            ["providers", "microsoft.compute", "images", name] => {
                let properties = json!({
                    "storageProfile": {"osDisk": {"osType": "Linux", "osState": "Generalized"}},
                    "hyperVGeneration": "V2", "provisioningState": "Succeeded",
                });
                let found =
                    region_of(name, "azburst-node").map(|region| resource(region, properties));
                (api_versions(Kind::Vm), found)
            }
            [
                "providers",
                "microsoft.compute",
                "galleries",
                gallery,
                "images",
                name,
                rest @ ..,
            ] => {
                let definition = DEFINITIONS
                    .iter()
                    .find(|(one, _)| one == name && *gallery == "azburst");
                let version = resource(
                    "eastus",
                    json!({
                        "publishingProfile": {"targetRegions": [{"name": "East US", "regionalReplicaCount": 1}], "excludeFromLatest": false},
                        "provisioningState": "Succeeded",
                    }),
                );
                let found = definition.and_then(|(_, state)| match rest {
                    [] => Some(resource("eastus", json!({
                        "osType": "Linux", "osState": state, "hyperVGeneration": "V2", "architecture": "x64",
                        "features": [{"name": "SecurityType", "value": "TrustedLaunchSupported"}],
                    }))),
                    ["versions"] => Some(json!({"value": [version]})),
                    ["versions", "1.0.0"] => Some(version),
                    _ => None,
                });
                (&GALLERY_VERSIONS, found)
            }
            _ => return None,
        };
        let checked = check_version(call, versions).and_then(|()| self.check_group(group));
        Some(checked.and_then(|()| match (found, rest) {
            (Some(body), _) => Ok(Reply::json(200, body)),
            (None, _) => Err(self.not_found(&rest[1..3].join("/"), &rest[3..].join("/"))),
        }))
    }

    /// Shows each subnet of a network, given its id, its prefix's length and the addresses in use.
    fn subnets(&self, network: &str, show: fn(&str, u32, usize) -> Value) -> [Value; 2] {
        let (subscription, group) = (&self.tenancy.subscription, &self.tenancy.group);
        SUBNETS.map(|(name, length)| {
            let id = format!(
                "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Network/virtualNetworks/{network}/subnets/{name}"
            );
            let within = self.nics.values().filter(
                |nic| matches!(&nic.part, Part::Nic { subnet, .. } if subnet.eq_ignore_ascii_case(&id)),
            );
            show(&id, length, within.count())
        })
    }
}

fn subnet(id: &str, length: u32, _: usize) -> Value {
    let prefix = format!("10.{}.0.0/{length}", if length == 16 { 2 } else { 3 });
    json!({"id": id, "name": id.rsplit('/').next(), "properties": {"addressPrefix": prefix}})
}

fn subnet_usage(id: &str, length: u32, used: usize) -> Value {
    json!({
        "id": id, "name": {"value": "SubnetSpace", "localizedValue": "Subnet size and usage"},
        "currentValue": used as f64, "limit": f64::from((1 << (32 - length)) - RESERVED), "unit": "Count",
    })
}
