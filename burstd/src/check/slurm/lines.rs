//! Compares Slurm with each line that `burstd config` prints, so that a new line needs no new check.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use azburst_slurm::{Settings, expand_hostlist};

use super::Cluster;
use crate::check::findings::{Findings, Severity, some_of};

const RENEW: &str = "Run `burstd setup`, or put the lines from `burstd config` in slurm.conf and restart slurmctld.";

/// Without these settings, or these values in a list, jobs still run.
const ADVISED: [&str; 5] = [
    "ResumeRate",
    "SuspendRate",
    "SchedulerParameters",
    "EnforcePartLimits",
    "power_save_interval=1",
];
/// A site may choose these for itself. `site` judges the last two.
const FREE: [&str; 4] = ["Default", "SuspendTimeout", "State", "PriorityTier"];

const GRES_KEYS: [&str; 4] = ["NodeName", "Name", "Type", "File"];

pub fn check(wanted: &str, cluster: &Cluster, found: &mut Findings) -> Result<()> {
    let mut reason = "";
    for line in wanted.lines() {
        if let Some(comment) = line.strip_prefix("# ") {
            reason = comment;
            continue;
        }
        let pairs: Vec<_> = line
            .split_whitespace()
            .filter_map(|word| word.split_once('='))
            .collect();
        match pairs.as_slice() {
            [("NodeName", list), rest @ ..] => nodes(list, rest, cluster, found)?,
            [("PartitionName", name), rest @ ..] => partition(name, rest, cluster, found)?,
            [(key, value)] => setting(key, value, reason, &cluster.settings, found),
            _ => {}
        }
    }
    Ok(())
}

/// slurmctld does not show this file, so it is read from beside slurm.conf.
pub fn gres(wanted: &str, cluster: &Cluster, found: &mut Findings) {
    let path =
        std::path::Path::new(cluster.settings.text("SLURM_CONF")).with_file_name("gres.conf");
    let text = std::fs::read_to_string(&path).unwrap_or_default();
    let gpus_in = |text: &str| {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let gpus = |line: Settings| GRES_KEYS.map(|key| line.text(key).to_owned());
        Vec::from_iter(lines.map(Settings::of_line).map(gpus))
    };
    let present = gpus_in(&text);
    for [nodes, ..] in gpus_in(wanted).iter().filter(|it| !present.contains(it)) {
        found.error(
            format!("{} lacks the GPUs of {nodes}", path.display()),
            "Put the lines from `burstd config gres` there, and restart slurmctld.",
        );
    }
}

pub fn shown(value: &str) -> &str {
    if value.is_empty() { "not set" } else { value }
}

fn differs(key: &str, has: &str, of: &str, wanted: &str, found: &mut Findings) {
    let has = shown(has);
    let problem = format!("{key} is {has} for {of}, and azburst.yaml means {wanted}");
    found.error(problem, RENEW);
}

fn setting(key: &str, value: &str, reason: &str, settings: &Settings, found: &mut Findings) {
    let mut missing = Vec::from_iter(value.split(','));
    missing.retain(|item| match item.parse::<u64>() {
        Ok(number) => settings.number(key) != Some(number),
        Err(_) => !settings.lists(key, item),
    });
    if !missing.is_empty() {
        let is_advice = ADVISED.contains(&key) || missing.iter().all(|it| ADVISED.contains(it));
        let severity = if is_advice {
            Severity::Warning
        } else {
            Severity::Error
        };
        let is_list = key.ends_with("Parameters")
            || ["PrivateData", "GresTypes", "SuspendExcNodes"].contains(&key);
        let fix = match is_list {
            true => format!("Add {} to it in slurm.conf", missing.join(",")),
            false => format!("Set {key}={value} in slurm.conf"),
        };
        found.add(
            severity,
            format!("{key} is {}", shown(settings.text(key))),
            format!("{fix}. {reason}"),
        );
    } else if value == "NoAddrCache" && !settings.text(key).eq_ignore_ascii_case(value) {
        // 22.05 and 23.02 look for the whole list in the word, and not for the word in the list.
        found.warning(
            format!("{key} is {}, and this release ignores {value} beside another value", settings.text(key)),
            "Slurm may go on calling a machine's old address. Drop the others, or use Slurm 23.11 or later.",
        );
    }
}

fn nodes(
    list: &str,
    wanted: &[(&str, &str)],
    cluster: &Cluster,
    found: &mut Findings,
) -> Result<()> {
    let names = expand_hostlist(list)?;
    let missing = names.iter().filter(|it| !cluster.nodes.contains_key(*it));
    if let Some(missing) = some_of(missing) {
        found.error(format!("Slurm does not show the nodes {missing}"), RENEW);
    }
    for (key, value) in wanted {
        let printed_as = match *key {
            "CPUs" => "CPUTot",
            "Features" => "AvailableFeatures",
            same => same,
        };
        let mut odd: BTreeMap<&str, Vec<&String>> = BTreeMap::new();
        let known = names
            .iter()
            .filter_map(|it| cluster.nodes.get_key_value(it));
        for (name, node) in known {
            // A GPU that has registered is followed by its sockets, as in `gpu:1(S:0)`.
            let has = node.text(printed_as).split('(').next().unwrap_or_default();
            if has != *value && !value.split(',').all(|item| node.lists(printed_as, item)) {
                odd.entry(has).or_default().push(name);
            }
        }
        for (has, names) in odd {
            differs(key, has, &some_of(names).unwrap_or_default(), value, found);
        }
    }
    Ok(())
}

fn partition(
    name: &str,
    wanted: &[(&str, &str)],
    cluster: &Cluster,
    found: &mut Findings,
) -> Result<()> {
    let Some(partition) = cluster.partitions.get(name) else {
        found.error(format!("Slurm has no partition {name}"), RENEW);
        return Ok(());
    };
    let items = |list: &str| BTreeSet::from_iter(list.split(',').map(str::to_lowercase));
    for (key, value) in wanted.iter().filter(|(key, _)| !FREE.contains(key)) {
        let has = partition.text(key);
        let same = match *key {
            "Nodes" => {
                BTreeSet::from_iter(expand_hostlist(has)?)
                    == BTreeSet::from_iter(expand_hostlist(value)?)
            }
            "ResumeTimeout" => {
                let seconds = partition.number(key).or(cluster.settings.number(key));
                if let Some(seconds) = seconds.filter(|seconds| Some(*seconds) < value.parse().ok())
                {
                    found.error(
                        format!("Slurm gives up on a machine of {name} after {seconds} s, before burstd does"),
                        format!("Set ResumeTimeout={value} on the partition. Azure can take ten minutes."),
                    );
                }
                true
            }
            _ => items(has) == items(value),
        };
        if !same {
            differs(key, has, name, value, found);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_addr_cache_counts_only_on_its_own() {
        for (has, errors, warnings) in [
            ("NoAddrCache", 0, 0),
            ("NoAddrCache,NoInAddrAny", 0, 1),
            ("NoInAddrAny", 1, 0),
        ] {
            let settings = Settings::of_line(&format!("CommunicationParameters={has}"));
            let mut found = Findings::default();
            setting(
                "CommunicationParameters",
                "NoAddrCache",
                "",
                &settings,
                &mut found,
            );
            let counts = (found.count(Severity::Error), found.count(Severity::Warning));
            assert_eq!(counts, (errors, warnings), "{has}");
        }
    }
}
