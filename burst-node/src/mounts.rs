//! Mounts the Azure home and the shared folders.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use azburst_policy::config::Mount;

/// The first is the homes'. It is begun at once, since it is out of every other step's way. What this
/// returns waits for it, and mounts the rest.
pub fn begin(mounts: &[Mount]) -> impl FnOnce() -> Result<()> {
    let homes = mounts.first().map(|homes| Mount {
        target: crate::homes::EXPORT.into(),
        ..homes.clone()
    });
    let mounting = std::thread::spawn(move || homes.iter().try_for_each(mount));
    move || {
        mounting.join().expect("it does not panic")?;
        mounts.iter().skip(1).try_for_each(mount)
    }
}

/// mount(8) itself keeps trying an NFS server for two minutes.
fn mount(mount: &Mount) -> Result<()> {
    let (source, target) = (&mount.source, mount.target.display());
    std::fs::create_dir_all(&mount.target).with_context(|| format!("cannot make {target}"))?;
    let output = Command::new("mount")
        .args(["-t", &mount.fs_type, "-o", &mount.options, "--", source])
        .arg(&mount.target)
        .output()
        .context("cannot run mount")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "cannot mount {source} on {target}: {}",
        stderr.trim()
    );
    Ok(())
}
