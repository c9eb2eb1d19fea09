//! The steps of a boot, in their order.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use azburst_api::machine::{Boot, BootFailed, Welcome};
use azburst_api::{ApiError, Client};
use azburst_model::Health;
use azburst_policy::{ON_MACHINE_MARKER, Size};
use nix::sys::stat::{Mode, umask};
use tracing::{error, info, warn};

use crate::heartbeat::Heart;
use crate::homes::{self, Homes};
use crate::site::SiteFiles;
use crate::slurmd::Slurmd;
use crate::{admin, duties, eviction, files, gate, mounts, munge, slurm_paths, units};

const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Where burst-node.service expects it.
const BOOT_FILE: &str = "/run/azburst/boot.json";

/// Under cloud-init, this process has that unit's cgroup and limits, and would pass them on.
pub fn hand_over(boot_file: &Path) -> Result<()> {
    std::fs::rename(boot_file, BOOT_FILE)
        .with_context(|| format!("cannot move {}", boot_file.display()))?;
    units::start(units::BURST_NODE)
}

/// Returns when burstd has retired the machine, or will not have it.
pub fn run() -> Result<()> {
    umask(Mode::from_bits_truncate(0o022));
    let text = std::fs::read(BOOT_FILE).with_context(|| format!("cannot read {BOOT_FILE}"))?;
    let boot: Boot = serde_json::from_slice(&text)?;
    std::fs::remove_file(BOOT_FILE)?;
    let client = Client::new(boot.burstd.clone(), PATIENCE)?;
    let welcome = insist(|| client.join(&boot.join))?;
    info!(node = boot.node.as_str(), "joined");

    let (site, homes) = match become_trusted(&boot, &welcome) {
        Ok(started) => started,
        Err(error) => {
            let (join, account) = (boot.join, format!("{error:#}"));
            let failure = BootFailed { join, account };
            insist(|| client.boot_failed(&failure))?;
            return Err(error);
        }
    };
    let bin_dir = &welcome.duties.gate.slurm_bin_dir;
    let heart = Heart::start(client, boot.join.vm.clone(), site);
    let notices = eviction::watch(&welcome.duties.metadata_url, &boot.join.vm);

    // Nothing gets past a failed mount: a job would otherwise run without its files.
    let served = check_memory(&welcome)
        .and_then(|()| mounts::mount_all(&welcome.mounts))
        .and_then(|()| duties::prepare(&welcome.duties))
        .and_then(|()| slurm_paths::provide(&welcome.site, &boot.node, bin_dir))
        .and_then(|()| {
            let found = slurm_paths::found(&welcome.site);
            heart.report_found(found.clone());
            slurm_paths::insist_on_vital(&welcome.site, &found)
        })
        .and_then(|()| gate::open(&boot.node, &boot.burstd, &welcome.duties.gate, homes))
        .and_then(|()| {
            heart.watch_home(homes::EXPORT.into());
            let search_path = slurm_paths::search_path(bin_dir);
            let mut slurmd = Slurmd::start(&boot.node, &welcome.controller, search_path)?;
            info!("slurmd has started");
            heart.report(Health::SlurmdRunning);
            notices?.into_iter().for_each(|one| heart.report_when(one));
            while !heart.is_retired() {
                std::thread::sleep(Duration::from_millis(500));
                slurmd.keep_running()?;
            }
            Ok(())
        });
    if let Err(error) = &served {
        error!("the boot failed: {error:#}");
        heart.report(Health::Failed(format!("{error:#}")));
    }
    heart.wait_until_retired();
    info!("burstd has retired this machine");
    Ok(())
}

/// Tries until burstd says yes or no. If it never does, its boot timeout ends the machine.
fn insist<T>(call: impl Fn() -> Result<T, ApiError>) -> Result<T, ApiError> {
    let mut said = String::new();
    loop {
        match call() {
            Err(
                error @ (ApiError::Unreachable { .. }
                | ApiError::Refused {
                    status: 408 | 429 | 500..,
                    ..
                }),
            ) => {
                if said != error.to_string() {
                    said = error.to_string();
                    warn!("{said}. Trying again");
                }
                std::thread::sleep(RETRY_AFTER);
            }
            answer => return answer,
        }
    }
}

/// What must work before the machine can sign a message.
fn become_trusted(boot: &Boot, welcome: &Welcome) -> Result<(SiteFiles, Arc<Homes>)> {
    files::replace(
        Path::new(ON_MACHINE_MARKER),
        format!("{}\n", boot.node).as_bytes(),
        0o644,
    )?;
    munge::start(&welcome.munge_key)?;
    admin::move_aside()?;
    let homes = Arc::new(Homes::at(&welcome.duties.gate.homes)?);
    let mut site = SiteFiles::new(&boot.burstd, homes.clone())?;
    site.apply(&welcome.site)?;
    Ok((site, homes))
}

/// Slurm would drain the node for good, with no word of why the next boot will do no better.
fn check_memory(welcome: &Welcome) -> Result<()> {
    let meminfo = std::fs::read_to_string("/proc/meminfo")?;
    let kilobytes = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"))
        .context("/proc/meminfo has no MemTotal")?;
    let has = Size::from_bytes(kilobytes.trim().parse::<u64>()? << 10);
    let promised = Size::from_megabytes(welcome.memory_megabytes);
    ensure!(
        has >= promised,
        "it has {has} of memory and the queue promises {promised}. Lower the queue's memory or \
         choose a larger size"
    );
    Ok(())
}
