//! Puts the folder of the jobs' `$TMPDIR`s on the machine's local disks, if it has any.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use azburst_plugin_protocol::gate::SCRATCH;

/// Azure's remote NVMe disks, which hold data, are of another model.
const LOCAL_NVME: &str = "nvme-Microsoft_NVMe_Direct_Disk";
/// cloud-init formats it, and mounts it at /mnt.
const TEMPORARY_DISK: &str = "/dev/disk/cloud/azure_resource-part1";
const STRIPE: &str = "/dev/md/azburst-scratch";

/// Call after the site's boot script, whose own use of the disks stands.
pub fn provide() -> Result<()> {
    fs::create_dir_all(SCRATCH)?;
    if mount_point_of(&["--mountpoint", SCRATCH]).is_some() {
        return Ok(());
    }
    let mut disks = local_nvme_disks();
    let in_use = disks
        .iter()
        .map(PathBuf::as_path)
        .chain([Path::new(TEMPORARY_DISK)]);
    let mounted = in_use
        .filter(|it| it.exists())
        .find_map(|disk| mount_point_of(&["--source", disk.to_str()?]));
    disks.retain(|disk| is_blank(disk));
    match (disks.as_slice(), mounted) {
        ([], None) => Ok(()),
        ([], Some(point)) => {
            let folder = point.join("azburst-scratch");
            fs::create_dir_all(&folder)?;
            Ok(rustix::mount::mount_bind(folder, SCRATCH)?)
        }
        ([disk], _) => format_and_mount(disk),
        (_, _) => {
            let options = ["--create", STRIPE, "--run", "--level=0", "--raid-devices"];
            run(Command::new("mdadm")
                .args(options)
                .arg(disks.len().to_string())
                .args(&disks))?;
            format_and_mount(STRIPE.as_ref())
        }
    }
}

/// udev gives each several names.
fn local_nvme_disks() -> Vec<PathBuf> {
    let names = fs::read_dir("/dev/disk/by-id")
        .into_iter()
        .flatten()
        .flatten();
    let disks = names.filter(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.starts_with(LOCAL_NVME) && !name.contains("-part")
    });
    let disks = BTreeSet::from_iter(disks.filter_map(|it| it.path().canonicalize().ok()));
    disks.into_iter().collect()
}

/// So one that holds the system, as with an ephemeral system disk, is left alone.
fn is_blank(disk: &Path) -> bool {
    const NOTHING_FOUND: i32 = 2;
    let probed = Command::new("blkid").arg("--probe").arg(disk).output();
    probed.is_ok_and(|it| it.status.code() == Some(NOTHING_FOUND) && it.stderr.is_empty())
}

fn mount_point_of(which: &[&str]) -> Option<PathBuf> {
    let options = ["--noheadings", "--first-only", "--output=TARGET"];
    Some(
        run(Command::new("findmnt").args(options).args(which))
            .ok()?
            .trim_end()
            .into(),
    )
}

/// Nothing on it outlives the machine, so it has no journal.
fn format_and_mount(disk: &Path) -> Result<()> {
    let options = [
        "-q",
        "-m0",
        "-O",
        "^has_journal",
        "-E",
        "nodiscard,lazy_itable_init=1",
    ];
    run(Command::new("mkfs.ext4").args(options).arg(disk))?;
    run(Command::new("mount")
        .args(["-o", "nosuid,nodev,noinit_itable"])
        .arg(disk)
        .arg(SCRATCH))
    .map(drop)
}

fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {name}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{name} failed on its local disks: {}",
        errors.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
