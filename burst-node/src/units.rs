//! Starts the machine's systemd units, which give each daemon its own cgroup and limits.

use std::process::Command;

use anyhow::{Context, Result, ensure};

pub const BURST_NODE: &str = "burst-node.service";
pub const MUNGED: &str = "azburst-munged.service";
pub const SLURMD: &str = "azburst-slurmd.service";

pub fn systemctl(verb: &[&str], unit: &str) -> Command {
    let mut command = Command::new("systemctl");
    command.args(verb).arg(unit);
    command
}

pub fn start(unit: &str) -> Result<()> {
    let status = systemctl(&["start"], unit).status();
    let status = status.context("cannot run systemctl")?;
    ensure!(
        status.success(),
        "cannot start {unit}: systemctl ended with {status}"
    );
    Ok(())
}
