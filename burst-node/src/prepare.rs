//! Runs the site's boot script, and then makes sure that the machine is fit for jobs.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use azburst_api::machine::{GPU_DEVICE, NodeSettings};

use crate::files;

/// A broken GPU makes its driver hang. Eight sound ones can take most of a minute to wake.
const LIST_GPUS: &str = "timeout --verbose 120 nvidia-smi --list-gpus";

/// It goes before the checks, since it may be what loads the GPUs' driver.
pub fn run_boot_script(settings: &NodeSettings) -> Result<()> {
    let script = settings.boot_script.as_deref();
    script.map_or(Ok(()), |script| run("boot_script", script).map(drop))
}

pub fn check_health(settings: &NodeSettings) -> Result<()> {
    if settings.gpus > 0 {
        check_gpus(settings.gpus)?;
    }
    let script = settings.health_check.as_deref();
    script.map_or(Ok(()), |script| run("health_check", script).map(drop))
}

/// Asking the driver also makes the device files, on an image that has no persistence daemon.
fn check_gpus(promised: u32) -> Result<()> {
    let listed = run("nvidia-smi", LIST_GPUS).context("the GPUs' driver does not answer")?;
    let shown = listed.lines().filter(|it| it.starts_with("GPU ")).count();
    ensure!(
        shown >= promised as usize,
        "its driver shows {shown} GPUs, and the queue promises {promised}. If every machine says \
         this, check the queue's size"
    );
    for device in (0..promised).map(|number| format!("{GPU_DEVICE}{number}")) {
        ensure!(
            Path::new(&device).exists(),
            "it has no {device}, through which Slurm gives a job that GPU"
        );
    }
    Ok(())
}

/// Returns what the script printed. One that hangs is ended by the boot's timeout.
fn run(name: &str, script: &str) -> Result<String> {
    let file_name = name.replace('_', "-");
    let path = format!("/run/azburst/{file_name}");
    let log_path = format!("/var/log/azburst-{file_name}.log");
    files::replace(&path, script, 0o600)?;
    let log = File::create(&log_path)?;
    let status = Command::new("bash")
        .args(["-e", &path])
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()
        .context("cannot run bash")?;
    let words = files::log_tail(&log_path);
    ensure!(status.success(), "{name} ended with {status}: {words}");
    Ok(String::from_utf8_lossy(&std::fs::read(log_path)?).into())
}
