//! The sandbox's azburst.yaml and slurm.conf: the example's, with addresses and choices changed.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::azure::{self, Tenancy};
use crate::{Auth, Options};

pub const SLURMCTLD_PORT: u16 = 6817;
pub const BURSTD_PORT: u16 = 6820;
pub const CA_FILE: &str = "/etc/azburst/azure-ca.crt";
pub const SECRET_FILE: &str = "/etc/azburst/client-secret";
pub const MUNGE_KEY_COPY: &str = "/etc/azburst/munge.key";
/// The Azure homes on the file server.
pub const EXPORT: &str = "/export/home";
/// Where a VM finds the Azure homes to mount. It stands in for NFS, which not every kernel has.
pub const VM_EXPORT: &str = "/srv/files/home";

/// Likewise for the homes of further file servers, which are folders on the one that there is.
pub const OTHER_EXPORTS: &str = "/export/servers";
pub const VM_OTHER_EXPORTS: &str = "/srv/files/servers";
/// The shared folders on the file server, and where a VM finds them.
pub const SHARED: &str = "/export/shared";
pub const VM_SHARED: &str = "/srv/files/shared";

pub fn azburst_yaml(options: &Options) -> Result<Value> {
    let mut config = parse(include_str!("../../../azburst.yaml.example"))?;
    if let Some(path) = &options.config {
        let file = std::fs::read_to_string(path)
            .map_err(Into::into)
            .and_then(|text| parse(&text));
        let file = file.with_context(|| format!("cannot use {}", path.display()))?;
        if file.get("queues").is_some() {
            config["queues"] = json!({});
        }
        merge(&mut config, file);
    }
    if let Some(idle) = options.idle {
        for queue in config["queues"]
            .as_object_mut()
            .into_iter()
            .flat_map(|all| all.values_mut())
        {
            merge(queue, json!({"idle_time": format!("{idle}s")}));
        }
    }
    let patches = options
        .yaml
        .iter()
        .map(|text| parse(text).with_context(|| format!("cannot use {text:?}")));
    let patches = patches.collect::<Result<Vec<_>>>()?;

    let mut regions: BTreeSet<_> = config["regions"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.keys().cloned())
        .collect();
    let wanted = patches.iter().chain([&config]).flat_map(queues);
    regions.extend(wanted.filter_map(|queue| queue["region"].as_str().map(String::from)));
    let example = config["regions"]["eastus"].clone();
    for name in regions {
        let mut region = example.clone();
        // The simulator tells the region of a network or an image by its name.
        if name != "eastus" {
            let subnet = text(&example, "/subnet").replace("/subnets", &format!("-{name}/subnets"));
            region["subnet"] = json!(subnet);
            region["image"] = json!(format!("{}-{name}", text(&example, "/image")));
        }
        merge(
            &mut region,
            config["regions"].get(&name).cloned().unwrap_or(json!({})),
        );
        let (path, source) = match text(&region, "/home/server") {
            same if same == text(&example, "/home/server") => (EXPORT.into(), VM_EXPORT.into()),
            other => (
                format!("{OTHER_EXPORTS}/{other}"),
                format!("{VM_OTHER_EXPORTS}/{other}"),
            ),
        };
        let bind = json!({"source": source, "type": "none", "options": "bind"});
        let mount = options.guests.is_none().then_some(bind);
        merge(
            &mut region,
            json!({"home": {"server": "files", "path": path, "mount_at": "/home", "mount": mount}}),
        );
        merge(&mut config, json!({"regions": {name: region}}));
    }
    merge(&mut config, addresses());
    if options.auth == Auth::Slurm {
        merge(&mut config, json!({"burstd": {"munge_key": null}}));
    }
    if options.guests.is_some() {
        let address = format!("login:{BURSTD_PORT}");
        merge(
            &mut config,
            json!({"burstd": {"address": address, "munge_key": null}}),
        );
    }
    for patch in patches {
        merge(&mut config, patch);
    }
    if options.guests.is_none() {
        bind_shared_folders(&mut config);
    }
    Ok(config)
}

fn bind_shared_folders(config: &mut Value) {
    let regions = config["regions"].as_object_mut().into_iter().flatten();
    let lists = regions.filter_map(|(_, region)| region.get_mut("shared")?.as_array_mut());
    for folder in lists.flatten() {
        let source = format!("{VM_SHARED}{}", text(folder, "/path"));
        merge(
            folder,
            json!({"mount": {"source": source, "type": "none", "options": "bind"}}),
        );
    }
}

fn addresses() -> Value {
    json!({
        "slurm": {"controller": format!("controller:{SLURMCTLD_PORT}")},
        "burstd": {"address": format!("controller:{BURSTD_PORT}"), "munge_key": MUNGE_KEY_COPY},
        "azure": {
            "authority": azure::authority(),
            "endpoint": azure::endpoint(),
            "prices_url": format!("{}/api/retail/prices", azure::endpoint()),
            "metadata_url": azure::metadata_url(),
            "ca_file": CA_FILE,
            "credential": {"kind": "client_secret", "tenant": azure::TENANT, "client": azure::CLIENT, "secret_file": SECRET_FILE},
        },
    })
}

fn parse(text: &str) -> Result<Value> {
    let value: Value = serde_saphyr::from_str(text)?;
    ensure!(value.is_object(), "it is not a YAML map of keys to values");
    Ok(value)
}

/// Maps merge, null removes a key, and anything else replaces what was there.
fn merge(into: &mut Value, patch: Value) {
    match (into, patch) {
        (Value::Object(into), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    into.remove(&key);
                } else {
                    merge(into.entry(key).or_insert(json!({})), value);
                }
            }
        }
        (into, patch) => *into = patch,
    }
}

fn queues(config: &Value) -> impl Iterator<Item = &Value> {
    config["queues"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values())
}

/// `azr_test`, and every other account that a queue admits.
pub fn accounts(config: &Value) -> BTreeSet<&str> {
    let named = queues(config)
        .filter_map(|queue| queue["accounts"].as_array())
        .flatten();
    named
        .filter_map(Value::as_str)
        .chain(["azr_test"])
        .collect()
}

pub fn text<'a>(config: &'a Value, pointer: &str) -> &'a str {
    config
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

pub fn tenancy(config: &Value) -> Tenancy {
    Tenancy {
        subscription: text(config, "/azure/subscription").into(),
        group: text(config, "/azure/resource_group").into(),
        cluster: text(config, "/cluster").into(),
    }
}

pub fn slurm_conf(cluster: &str, from_burstd: &str, changes: &[String]) -> String {
    let changed: BTreeSet<_> = changes.iter().map(|line| subject(line)).collect();
    let whole = format!(
        "ClusterName={cluster}\n{}\n{from_burstd}",
        include_str!("../../assets/slurm.conf")
    );
    let kept = whole
        .lines()
        .filter(|line| !changed.contains(&subject(line)));
    kept.chain(changes.iter().map(String::as_str))
        .flat_map(|line| [line, "\n"])
        .collect()
}

/// What a line of slurm.conf sets: a key, or one node or partition.
fn subject(line: &str) -> String {
    let word = line
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .to_lowercase();
    match word.split_once('=') {
        Some(("nodename" | "partitionname", _)) | None => word,
        Some((key, _)) => key.into(),
    }
}
