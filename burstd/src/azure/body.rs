//! The one PUT that makes a VM, its NIC and its disk.
//!
//! It is written as JSON and checked against Microsoft's models in the tests. Those, from
//! `azure_mgmt_compute`, cannot build it: they write nulls that the schema forbids, and drop user-assigned identities.

use anyhow::{Context, Result};
use azburst_api::Endpoint;
use azburst_api::machine::{ADMIN_USER, Boot, Join, Secret};
use azburst_model::VmName;
use azburst_policy::config::{VmOptions, VmSize};
use azburst_policy::{Config, Dollars, RegionName};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use azburst_planner::{Machine, naming};

/// cloud-init runs this as root. The token goes through a file, so that no argument list shows it.
fn custom_data(boot: &Boot) -> Result<String> {
    Ok(format!(
        "#!/bin/sh\n\
         set -eu\n\
         mkdir -p /run/azburst\n\
         (umask 077 && cat >/run/azburst/boot.json) <<'END'\n\
         {}\n\
         END\n\
         PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n\
         export PATH\n\
         setsid -f burst-node /run/azburst/boot.json </dev/null >>/var/log/burst-node.log 2>&1\n",
        serde_json::to_string(boot)?
    ))
}

fn add_options(body: &mut Value, options: &VmOptions) {
    for (name, value) in &options.tags {
        body["tags"][name] = value.as_str().into();
    }
    if let Some(plan) = &options.plan {
        body["plan"] =
            json!({ "publisher": plan.publisher, "product": plan.product, "name": plan.name });
    }
    if let Some(identity) = &options.identity {
        body["identity"] =
            json!({ "type": "UserAssigned", "userAssignedIdentities": { identity: {} } });
    }
    if options.trusted_launch {
        body["properties"]["securityProfile"] = json!({
            "securityType": "TrustedLaunch",
            "uefiSettings": { "secureBootEnabled": true, "vTpmEnabled": true },
        });
    }
    let disk = &mut body["properties"]["storageProfile"]["osDisk"];
    if let Some(size) = options.disk_size {
        disk["diskSizeGB"] = size.megabytes().div_ceil(1024).into();
    }
}

/// With no placement, Azure chooses between the cache and the temporary disk.
fn make_ephemeral(body: &mut Value, placement: Option<&str>) {
    let disk = &mut body["properties"]["storageProfile"]["osDisk"];
    disk["diffDiskSettings"] = json!({ "option": "Local" });
    if let Some(placement) = placement {
        disk["diffDiskSettings"]["placement"] = placement.into();
    }
    // The only caching that Azure allows such a disk.
    disk["caching"] = "ReadOnly".into();
}

/// What every VM needs, be it a machine or the one that becomes their image.
pub struct Basics<'a> {
    pub name: &'a VmName,
    pub host_name: &'a str,
    pub region: &'a RegionName,
    pub size: &'a VmSize,
    /// An `imageReference`.
    pub image: Value,
    pub subnet: &'a str,
    pub tags: Value,
    pub custom_data: &'a str,
}

pub fn of_vm(config: &Config, basics: &Basics, options: &VmOptions) -> Value {
    let vm = basics.name;
    let mut body = json!({
        "location": basics.region,
        "tags": basics.tags,
        "properties": {
            "hardwareProfile": { "vmSize": basics.size },
            "storageProfile": {
                "imageReference": basics.image,
                "osDisk": {
                    "name": format!("{vm}{}", naming::DISK_SUFFIX),
                    "createOption": "FromImage",
                    // The default is Detach, which leaves the disk billing.
                    "deleteOption": "Delete",
                    "managedDisk": { "storageAccountType": options.disk_type.as_str() },
                },
            },
            "osProfile": {
                "computerName": basics.host_name,
                "adminUsername": ADMIN_USER,
                "customData": BASE64_STANDARD.encode(basics.custom_data),
            },
            "networkProfile": {
                "networkApiVersion": "2020-11-01",
                "networkInterfaceConfigurations": [{
                    "name": vm,
                    "properties": {
                        "primary": true,
                        "deleteOption": "Delete",
                        "enableAcceleratedNetworking": options.accelerated_networking,
                        "ipConfigurations": [{
                            "name": vm,
                            "properties": { "primary": true, "subnet": { "id": basics.subnet } },
                        }],
                    },
                }],
            },
        },
    });
    add_options(&mut body, options);
    // A NIC inherits no tags, and a policy that requires one refuses a NIC without it.
    body["properties"]["networkProfile"]["networkInterfaceConfigurations"][0]["tags"] =
        body["tags"].clone();
    let os = &mut body["properties"]["osProfile"];
    match &config.azure.admin_ssh_key {
        Some(key) => {
            let path = format!("/home/{ADMIN_USER}/.ssh/authorized_keys");
            os["linuxConfiguration"] = json!({
                "disablePasswordAuthentication": true,
                "ssh": { "publicKeys": [{ "path": path, "keyData": key }] },
            });
        }
        // Azure insists on a key or a password. This one is forgotten once the VM is accepted.
        None => os["adminPassword"] = format!("Az1!{}", Secret::random().fingerprint()).into(),
    }
    body
}

pub fn build(
    config: &Config,
    burstd: &Endpoint,
    machine: &Machine,
    placement: Option<&str>,
    token: &Secret,
) -> Result<String> {
    let Machine {
        vm, node, offer, ..
    } = machine;
    let queue = config.queues.get(&machine.queue);
    let queue = queue.with_context(|| format!("{} is not under queues", machine.queue))?;
    let boot = Boot {
        burstd: burstd.clone(),
        node: node.clone(),
        join: Join {
            vm: vm.clone(),
            token: token.clone(),
        },
        orphan_time: config.burstd.orphan_time.duration(),
    };
    let basics = Basics {
        name: vm,
        host_name: node.as_str(),
        region: &offer.region,
        size: &offer.size,
        image: json!({ "id": config.image_of(queue) }),
        subnet: &config.region_of(queue).subnet,
        tags: json!({
            naming::CLUSTER_TAG: config.cluster,
            naming::QUEUE_TAG: machine.queue,
            naming::NODE_TAG: node,
            naming::REQUESTED_TAG: machine.requested,
            naming::TOKEN_TAG: token.fingerprint(),
            naming::VM_TAG: vm,
            naming::JOIN_BY_TAG: format!("{:.0}", machine.requested + queue.boot_timeout.duration()),
        }),
        custom_data: &custom_data(&boot)?,
    };
    let mut body = of_vm(config, &basics, &queue.vm);
    if placement.is_some() || queue.vm.ephemeral_disk == Some(true) {
        make_ephemeral(&mut body, placement);
    }
    if let Some(zone) = offer.zone {
        body["zones"] = json!([zone.to_string()]);
    }
    if offer.spot {
        // -1 is the price on demand. Any policy but Delete would leave the disk billing.
        let price = queue.spot_max_price.map_or(-1.0, Dollars::as_f64);
        let properties = &mut body["properties"];
        properties["priority"] = "Spot".into();
        properties["evictionPolicy"] = "Delete".into();
        properties["billingProfile"] = json!({ "maxPrice": price });
    }
    Ok(body.to_string())
}
