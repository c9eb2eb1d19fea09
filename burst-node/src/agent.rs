//! The steps of a boot, in their order.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use azburst_api::machine::{Boot, BootFailed, JoinReply};
use azburst_api::{ApiError, Client};
use azburst_model::Health;
use azburst_policy::{ON_MACHINE_MARKER, Size};
use azburst_slurm::Slurm;
use rustix::fs::Mode;
use rustix::process::umask;
use tracing::{error, info, warn};

use crate::heartbeat::HeartbeatSender;
use crate::homes::{self, Homes};
use crate::orphan::{OrphanWatch, Peers};
use crate::site::SiteFiles;
use crate::slurmd::{BootTime, Slurmd};
use crate::{admin, eviction, files, gate, key, mounts, prepare, slurm_paths, units};

const BURSTD_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY_AFTER: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Where burst-node.service expects it.
const BOOT_FILE: &str = "/run/azburst/boot.json";

/// Under cloud-init, this process has that unit's cgroup and limits, and would pass them on.
pub fn hand_over(boot_file: &Path) -> Result<()> {
    std::fs::rename(boot_file, BOOT_FILE)
        .with_context(|| format!("cannot move {}", boot_file.display()))?;
    units::start(units::BURST_NODE)
}

/// Returns when the machine is powering off. Whatever ends its service, burstd may die before the delete.
pub fn run() -> Result<()> {
    umask(Mode::from_bits_truncate(0o022));
    let text = std::fs::read(BOOT_FILE).with_context(|| format!("cannot read {BOOT_FILE}"))?;
    let boot: Boot = serde_json::from_slice(&text)?;
    std::fs::remove_file(BOOT_FILE)?;
    let watch = Arc::new(OrphanWatch::new(boot.node.clone(), boot.orphan_time));
    let watching = watch.clone();
    std::thread::spawn(move || {
        if let Err(error) = serve(boot, &watching) {
            error!("{error:#}");
        }
    });
    watch.run();
    Ok(())
}

/// Returns when burstd has retired the machine, or will not have it.
fn serve(boot: Boot, watch: &Arc<OrphanWatch>) -> Result<()> {
    let client = Client::new(boot.burstd.clone(), BURSTD_TIMEOUT)?;
    let joined = retry(watch, || client.join(&boot.join));
    // Azure gives a VM that it has moved off a failed host a fresh ephemeral disk, and its used token again.
    if let Err(ApiError::Refused { status: 403, .. }) = joined {
        warn!("burstd will never admit this machine. Powering off");
        units::power_off()?;
    }
    let joined = joined?;
    let boot_time = BootTime::for_a_machine_aged(joined.age);
    info!(node = boot.node.as_str(), "joined");

    let finish_mounts = mounts::begin(&joined.mounts);
    let (site, homes) = match become_trusted(&boot, &joined) {
        Ok(started) => started,
        Err(error) => {
            let (join, account) = (boot.join, format!("{error:#}"));
            let failure = BootFailed { join, account };
            retry(watch, || client.boot_failed(&failure))?;
            return Err(error);
        }
    };
    let bin_dir = &joined.duties.gate.slurm_bin_dir;
    let heartbeat = HeartbeatSender::start(client, boot.join.vm.clone(), site, watch.clone());
    let notices = eviction::watch(&joined.duties.metadata_url, &boot.join.vm);

    // Nothing gets past a failed mount: a job would otherwise run without its files.
    let served = check_memory(&joined)
        .and_then(|()| finish_mounts())
        .and_then(|()| units::start(units::BOOTED))
        .and_then(|()| prepare::run_boot_script(&joined.duties))
        .and_then(|()| crate::scratch::provide())
        .and_then(|()| slurm_paths::provide(&joined.site, &boot.node, bin_dir))
        .and_then(|()| {
            let found = slurm_paths::found(&joined.site);
            heartbeat.report_found(found.clone());
            slurm_paths::require_vital(&joined.site, &found)
        })
        .and_then(|()| prepare::check_health(&joined.duties))
        .and_then(|()| {
            let (settings, occupancy) = (&joined.duties.gate, watch.occupancy.clone());
            gate::open(&boot.node, &boot.burstd, settings, homes, occupancy)
        })
        .and_then(|()| {
            heartbeat.watch_home(homes::EXPORT.into());
            let search_path = slurm_paths::search_path(bin_dir);
            let slurm = || Slurm::new(bin_dir).with_deadline(gate::SLURM_TIMEOUT);
            watch.serve(Some(Peers {
                slurm: slurm(),
                burstd: Client::new(boot.burstd.clone(), gate::BURSTD_TIMEOUT)?,
            }));
            let mut slurmd = Slurmd::start(&boot.node, &joined, search_path, boot_time)?;
            info!("slurmd has started");
            crate::milestones::slurmd_has_started();
            heartbeat.report(Health::SlurmdRunning);
            notices?
                .into_iter()
                .for_each(|one| heartbeat.report_when(one));
            while !heartbeat.is_retired() {
                std::thread::sleep(Duration::from_millis(500));
                slurmd.keep_running()?;
                slurmd.restart_if_ignored(&slurm())?;
            }
            Ok(())
        });
    // An error from a slurmd that has worked can leave jobs running.
    if heartbeat.is_retired() || !watch.occupancy.is_in_use() {
        watch.serve(None);
    }
    if let Err(error) = &served {
        error!("the boot failed: {error:#}");
        heartbeat.report(Health::Failed(format!("{error:#}")));
    }
    heartbeat.wait_until_retired();
    info!("burstd has retired this machine");
    Ok(())
}

/// Tries until burstd says yes or no. The first answer is to wait a moment for the VM's tag.
fn retry<T>(watch: &OrphanWatch, call: impl Fn() -> Result<T, ApiError>) -> Result<T, ApiError> {
    let (mut said, mut pause) = (String::new(), FIRST_RETRY_AFTER);
    loop {
        let answer = call();
        if matches!(answer, Ok(_) | Err(ApiError::Refused { .. })) {
            watch.hear();
        }
        match answer {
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
                std::thread::sleep(pause);
                pause = RETRY_AFTER.min(pause * 3 / 2);
            }
            answer => return answer,
        }
    }
}

/// What must work before the machine can sign a message.
fn become_trusted(boot: &Boot, joined: &JoinReply) -> Result<(SiteFiles, Arc<Homes>)> {
    files::replace(ON_MACHINE_MARKER, format!("{}\n", boot.node), 0o644)?;
    key::install(joined)?;
    admin::move_aside()?;
    let homes = Arc::new(Homes::at(&joined.duties.gate.homes)?);
    let mut site = SiteFiles::new(&boot.burstd, homes.clone())?;
    site.apply(&joined.site)?;
    Ok((site, homes))
}

/// Slurm would drain the node for good, with no word of why the next boot will do no better.
fn check_memory(joined: &JoinReply) -> Result<()> {
    let meminfo = std::fs::read_to_string("/proc/meminfo")?;
    let kilobytes = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"))
        .context("/proc/meminfo has no MemTotal")?;
    let has = Size::from_bytes(kilobytes.trim().parse::<u64>()? << 10);
    let promised = Size::from_megabytes(joined.memory_megabytes);
    ensure!(
        has >= promised,
        "it has {has} of memory and the queue promises {promised}. Lower the queue's memory or \
         choose a larger size"
    );
    Ok(())
}
