//! Whether the Azure queues and the site's own nodes keep out of each other's way.

use std::collections::BTreeSet;
use std::net::ToSocketAddrs;

use anyhow::Result;
use azburst_policy::Config;
use azburst_slurm::{Settings, expand_hostlist};

use super::Cluster;
use crate::check::findings::{Findings, some_of};
use crate::power::FEATURE;

pub fn check(config: &Config, wanted: &str, cluster: &Cluster, found: &mut Findings) -> Result<()> {
    let is_ours = |node: &str| config.queue_of(node).is_some();
    let settings = &cluster.settings;
    let partitions = cluster.partitions.iter();
    let (queues, own): (Vec<_>, Vec<_>) =
        partitions.partition(|(name, _)| config.queues.contains_key(name.as_str()));

    let exempt = always_on(settings)?;
    for (name, partition) in &own {
        let nodes = expand_hostlist(partition.text("Nodes"))?;
        let azure = nodes.into_iter().filter(|node| is_ours(node));
        if let Some(nodes) = some_of(azure) {
            found.error(
                format!("the partition {name} has the Azure nodes {nodes}, and its jobs would run there with no push"),
                "List the site's own nodes in its Nodes=, in place of ALL.",
            );
        }
    }
    if let Some(nodes) = at_risk(config, cluster)? {
        found.error(
            format!("a SuspendTime lets Slurm power down the site's own nodes {nodes}, and nothing would bring them back"),
            "Set SuspendTime on the Azure partitions only. If the site has power saving of its own, name its \
             programs under slurm.site_programs.",
        );
    }

    let asked_for = wanted
        .lines()
        .find(|line| line.starts_with("SuspendExcNodes="));
    let asked_for = always_on(&Settings::of_line(asked_for.unwrap_or_default()))?;
    let kept = exempt
        .iter()
        .filter(|node| is_ours(node) && !asked_for.contains(*node));
    let kept_queues = queues
        .iter()
        .map(|(name, _)| *name)
        .filter(|name| settings.lists("SuspendExcParts", name));
    if let Some(names) = some_of(kept.chain(kept_queues)) {
        found.error(
            format!("Slurm never powers down {names}, so a machine would bill for ever"),
            "Take that out of SuspendExcNodes and SuspendExcParts.",
        );
    }
    let strays = cluster
        .nodes
        .keys()
        .filter(|it| is_marked(it, cluster) && !is_ours(it));
    if let Some(nodes) = some_of(strays) {
        found.error(
            format!("the nodes {nodes} are in no queue of azburst.yaml, so a job on one would never start"),
            "Run `burstd setup`, or replace azburst's lines in slurm.conf with those from `burstd config`.",
        );
    }

    for (name, queue) in &queues {
        let behind = own
            .iter()
            .filter(|(_, other)| other.number("PriorityTier") <= queue.number("PriorityTier"));
        if let Some(partitions) = some_of(behind.map(|(name, _)| name)) {
            found.warning(
                format!("a large array in {name} can delay jobs in {partitions} by a minute"),
                format!("Give the site's partitions a higher PriorityTier than {name}'s."),
            );
        }
        if queue.text("State") != "UP" {
            found.warning(
                format!("the partition {name} is {}", queue.text("State")),
                format!("Run `scontrol update partition={name} state=up`."),
            );
        }
    }
    names_resolve(config, found);
    topology(config, cluster, found);
    Ok(())
}

fn is_marked(node: &str, cluster: &Cluster) -> bool {
    (cluster.nodes.get(node)).is_some_and(|node| node.lists("AvailableFeatures", FEATURE))
}

pub fn at_risk(config: &Config, cluster: &Cluster) -> Result<Option<String>> {
    let mut sleepers = BTreeSet::new();
    for (name, partition) in &cluster.partitions {
        if powers_down(name, partition, &cluster.settings) {
            sleepers.extend(expand_hostlist(partition.text("Nodes"))?);
        }
    }
    let exempt = always_on(&cluster.settings)?;
    sleepers.retain(|node| {
        config.queue_of(node).is_none() && !exempt.contains(node) && !is_marked(node, cluster)
    });
    Ok(some_of(sleepers).filter(|_| config.slurm.site_programs.suspend.is_none()))
}

fn powers_down(name: &str, partition: &Settings, cluster: &Settings) -> bool {
    let governing = match partition.text("SuspendTime") {
        "" | "GLOBAL" => cluster,
        _ => partition,
    };
    governing.number("SuspendTime").is_some() && !cluster.lists("SuspendExcParts", name)
}

/// The nodes in SuspendExcNodes. With a count, as in `n[1-4]:2`, it is some of them.
fn always_on(settings: &Settings) -> Result<BTreeSet<String>> {
    let mut nodes = BTreeSet::new();
    for (index, part) in settings.text("SuspendExcNodes").split(':').enumerate() {
        let after_count = part.split_once(',').unwrap_or_default().1;
        let list = if index == 0 { part } else { after_count };
        nodes.extend(expand_hostlist(list)?);
    }
    Ok(nodes)
}

/// One failure in a queue is enough, since each can take as long as it does slurmctld.
fn names_resolve(config: &Config, found: &mut Findings) {
    for (name, queue) in &config.queues {
        let mut nodes = (1..=queue.machines).map(|number| name.node(number));
        if let Some(node) = nodes.find(|node| (node.as_str(), 0).to_socket_addrs().is_err()) {
            found.error(
                format!(
                    "the name {node} does not resolve here, and slurmctld stalls on such a name"
                ),
                "Run `burstd setup`, or add what `burstd config hosts` prints to /etc/hosts.",
            );
        }
    }
}

fn topology(config: &Config, cluster: &Cluster, found: &mut Findings) {
    let threaded = cluster.nodes.iter().filter(|(name, node)| {
        config.queue_of(name).is_some()
            && ["ThreadsPerCore", "CoresPerSocket"]
                .iter()
                .any(|key| node.number(key) > Some(1))
    });
    if let Some(nodes) = some_of(threaded.map(|(name, _)| name)) {
        found.warning(
            format!("{nodes} have a topology, with which a one-core job is charged two, or two jobs share a CPU"),
            "Give the nodes only CPUs=, as `burstd config` does.",
        );
    }
}
