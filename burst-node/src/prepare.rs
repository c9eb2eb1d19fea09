//! Runs the site's boot script, and makes sure of the GPUs that Slurm has been promised.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use azburst_api::machine::{GPU_DEVICE, NodeSettings};

use crate::files;

const SCRIPT: &str = "/run/azburst/boot-script";
const LOG: &str = "/var/log/azburst-boot-script.log";

/// The script goes first, since it may be what loads the GPUs' driver.
pub fn prepare(settings: &NodeSettings) -> Result<()> {
    settings.boot_script.as_deref().map(run).transpose()?;
    for device in (0..settings.gpus).map(|number| format!("{GPU_DEVICE}{number}")) {
        ensure!(
            Path::new(&device).exists(),
            "it has no {device}, and the queue promises {} GPUs. Check the size, and that the \
             image loads NVIDIA's driver",
            settings.gpus
        );
    }
    Ok(())
}

/// A script that hangs is ended by the boot's timeout.
fn run(script: &str) -> Result<()> {
    files::replace(SCRIPT, script, 0o600)?;
    let log = File::create(LOG)?;
    let status = Command::new("bash")
        .args(["-e", SCRIPT])
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()
        .context("cannot run bash")?;
    let words = files::log_tail(LOG);
    ensure!(status.success(), "boot_script ended with {status}: {words}");
    Ok(())
}
