//! Slurm, as slurmctld is running it: what is on disk counts only after a reconfigure.

mod backups;
mod image;
mod lines;
mod plugin;
mod site;
mod traps;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use azburst_policy::{Config, SlurmRelease};
use azburst_slurm::{Settings, Slurm};

use super::Findings;
use crate::slurm_conf;

struct Cluster {
    settings: Settings,
    partitions: BTreeMap<String, Settings>,
    nodes: BTreeMap<String, Settings>,
}

impl Cluster {
    fn read(slurm: &Slurm) -> Result<Self> {
        Ok(Self {
            settings: slurm
                .cluster_settings()
                .context("cannot read slurmctld's configuration")?,
            partitions: slurm.partition_settings()?,
            nodes: slurm.node_settings()?,
        })
    }
}

/// Some of the site's own nodes that Slurm would power down for good, once it has power-save programs.
pub fn nodes_at_risk(config: &Config) -> Result<Option<String>> {
    site::at_risk(config, &Cluster::read(&Slurm::new(&config.slurm.bin_dir))?)
}

pub fn check(config: &Config, found: &mut Findings) -> Result<()> {
    let slurm = Slurm::new(&config.slurm.bin_dir);
    let cluster = Cluster::read(&slurm)?;
    let release: SlurmRelease =
        (cluster.settings.text("SLURM_VERSION").parse()).map_err(anyhow::Error::msg)?;
    for release in [release, slurm.release()?] {
        if !release.is_known() {
            let [oldest, .., newest] = SlurmRelease::KNOWN;
            found.error(
                format!("azburst does not know Slurm {release}, so its plugin pushes nothing and the queues are paused"),
                format!("Use a Slurm from {oldest} to {newest}, or a newer azburst."),
            );
        }
    }
    let wanted = slurm_conf::slurm(config, release);
    lines::check(&wanted, &cluster, found)?;
    lines::gres(&slurm_conf::gres(config), &cluster, found);
    site::check(config, &wanted, &cluster, found)?;
    traps::check(config, &cluster, found);
    plugin::check(config, &cluster.settings, found);
    image::check(config, &cluster.settings, found)?;
    backups::check(config, &slurm, &cluster.settings, found)
}
