//! What an admin has made before burstd comes: the resource group, networks and images.
//!
//! A name that ends in `-REGION` is in that region, and any other in eastus. So is a group's.

use serde_json::{Value, json};

use super::attachments::Part;
use super::cloud::Cloud;
use super::control::Kind;
use super::http::{Answer, Call, Reply};
use super::images::Image;
use super::names::{api_versions, check_version, region_of};

/// Each network's subnets, and the length of their prefixes.
const SUBNETS: [(&str, u32); 3] = [("machines", 16), ("small", 29), ("servers", 28)];
/// Azure keeps the first four addresses of a subnet, and the last.
const RESERVED: u32 = 5;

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
                let region = self.other_region(group).or(region_of(name, "azburst"));
                let found = region.and_then(|region| match rest {
                    [] => Some(resource(
                        region,
                        json!({"subnets": self.subnets(group, name, subnet)}),
                    )),
                    ["usages"] => Some(json!({"value": self.subnets(group, name, subnet_usage)})),
                    _ => None,
                });
                (api_versions(Kind::Nic), found)
            }
            ["providers", "microsoft.compute", "images", name] => {
                let found = Image::managed(name)
                    .map(|image| resource(&image.region, Image::managed_properties()));
                (api_versions(Kind::Vm), found)
            }
            ["providers", "microsoft.compute", "galleries", name] => {
                let description = format!("packageProxy={}", self.settings.package_proxy);
                let gallery = resource("eastus", json!({"description": description}));
                (
                    api_versions(Kind::Version),
                    (*name == "azburst").then_some(gallery),
                )
            }
            [
                "providers",
                "microsoft.compute",
                "galleries",
                gallery,
                "images",
                name,
            ] => {
                let found = Image::in_gallery(gallery, name)
                    .map(|image| resource(&image.region, image.as_definition(name)));
                (api_versions(Kind::Version), found)
            }
            _ => return None,
        };
        let checked = check_version(call, versions).and_then(|()| self.check_any_group(group));
        Some(checked.and_then(|()| match (found, rest) {
            (Some(body), _) => Ok(Reply::json(200, body)),
            (None, _) => Err(self.not_found(&rest[1..3].join("/"), &rest[3..].join("/"))),
        }))
    }

    /// The region of a group that the template has made for a further one. It holds only a network.
    fn other_region<'a>(&self, group: &'a str) -> Option<&'a str> {
        let first = self.tenancy.group.to_lowercase();
        group.strip_prefix(&first)?.strip_prefix('-')
    }

    pub fn check_any_group(&self, group: &str) -> Result<(), Reply> {
        (self.other_region(group)).map_or_else(|| self.check_group(group), |_| Ok(()))
    }

    /// Shows each subnet of a network, given its id, its prefix's length and the addresses in use.
    fn subnets(
        &self,
        group: &str,
        network: &str,
        show: fn(&str, u32, usize) -> Value,
    ) -> [Value; 3] {
        let subscription = &self.tenancy.subscription;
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
    let prefix = match length {
        16 => "10.2.0.0/16".into(),
        _ => format!("10.3.{}.0/{length}", 29 - length),
    };
    json!({"id": id, "name": id.rsplit('/').next(), "properties": {"addressPrefix": prefix}})
}

fn subnet_usage(id: &str, length: u32, used: usize) -> Value {
    json!({
        "id": id, "name": {"value": "SubnetSpace", "localizedValue": "Subnet size and usage"},
        "currentValue": used as f64, "limit": f64::from((1 << (32 - length)) - RESERVED), "unit": "Count",
    })
}
