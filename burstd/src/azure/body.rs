//! The one PUT that makes a VM, its NIC and its disk.
//!
//! It is written as JSON and checked against Microsoft's schema in the tests. The models in
//! `azure_mgmt_compute` write nulls that the schema forbids, and drop user-assigned identities.

use anyhow::{Context, Result};
use azburst_api::Endpoint;
use azburst_api::machine::{Boot, Join, Secret};
use azburst_policy::Config;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::naming;
use crate::memory::Machine;

const ADMIN_USER: &str = "azburst-admin";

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

pub fn build(
    config: &Config,
    burstd: &Endpoint,
    machine: &Machine,
    token: &Secret,
) -> Result<String> {
    let Machine {
        vm, node, offer, ..
    } = machine;
    let region = config.regions.get(&offer.region);
    let region = region.with_context(|| format!("{} is not under regions", offer.region))?;
    let boot = Boot {
        burstd: burstd.clone(),
        node: node.clone(),
        join: Join {
            vm: vm.clone(),
            token: token.clone(),
        },
    };
    let mut body = json!({
        "location": offer.region,
        "tags": {
            naming::CLUSTER_TAG: config.cluster,
            naming::QUEUE_TAG: machine.queue,
            naming::NODE_TAG: node,
            naming::REQUESTED_TAG: machine.requested,
            naming::TOKEN_TAG: token.fingerprint(),
        },
        "properties": {
            "hardwareProfile": { "vmSize": offer.size },
            "storageProfile": {
                "imageReference": { "id": region.image },
                "osDisk": {
                    "name": format!("{vm}{}", naming::DISK_SUFFIX),
                    "createOption": "FromImage",
                    // The default is Detach, which leaves the disk billing.
                    "deleteOption": "Delete",
                    "managedDisk": { "storageAccountType": "StandardSSD_LRS" },
                },
            },
            "osProfile": {
                "computerName": node,
                "adminUsername": ADMIN_USER,
                "customData": BASE64_STANDARD.encode(custom_data(&boot)?),
            },
            "networkProfile": {
                "networkApiVersion": "2020-11-01",
                "networkInterfaceConfigurations": [{
                    "name": vm,
                    "properties": {
                        "primary": true,
                        "deleteOption": "Delete",
                        "ipConfigurations": [{
                            "name": vm,
                            "properties": { "primary": true, "subnet": { "id": region.subnet } },
                        }],
                    },
                }],
            },
        },
    });
    if let Some(zone) = offer.zone {
        body["zones"] = json!([zone.to_string()]);
    }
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
    Ok(body.to_string())
}
