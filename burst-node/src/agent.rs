//! The steps of a boot, in their order.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use azburst_api::machine::{Boot, BootFailed, Health, Welcome};
use azburst_api::{ApiError, Client};
use azburst_policy::{ON_MACHINE_MARKER, Size};
use nix::sys::stat::{Mode, umask};
use tracing::{error, info, warn};

use crate::heartbeat::Heart;
use crate::site::SiteFiles;
use crate::slurmd::Slurmd;
use crate::{admin, duties, eviction, files, gate, mounts, munge};

const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Returns when burstd has retired the machine, or will not have it.
pub fn run(boot_file: &Path) -> Result<()> {
    umask(Mode::from_bits_truncate(0o022));
    let text =
        std::fs::read(boot_file).with_context(|| format!("cannot read {}", boot_file.display()))?;
    let boot: Boot = serde_json::from_slice(&text)?;
    std::fs::remove_file(boot_file)?;
    let client = Client::new(boot.burstd.clone(), PATIENCE)?;
    let welcome = insist(|| client.join(&boot.join))?;
    info!(node = boot.node.as_str(), "joined");

    let (site, mut munged) = match become_trusted(&boot, &welcome) {
        Ok(started) => started,
        Err(error) => {
            let (join, account) = (boot.join, format!("{error:#}"));
            let failure = BootFailed { join, account };
            insist(|| client.boot_failed(&failure))?;
            return Err(error);
        }
    };
    let home = welcome.mounts.first().map(|mount| mount.target.clone());
    let heart = Heart::start(client, boot.join.vm.clone(), site);
    let notices = eviction::watch(&welcome.duties.metadata_url, &boot.join.vm);

    // Nothing gets past a failed mount: a job would otherwise run, and write, in a local /home.
    let served = check_memory(&welcome)
        .and_then(|()| welcome.mounts.iter().try_for_each(mounts::mount))
        .and_then(|()| duties::prepare(&welcome.duties))
        .and_then(|()| gate::open(&boot.node, &boot.burstd, &welcome.duties.gate))
        .and_then(|()| {
            home.into_iter().for_each(|home| heart.watch_home(home));
            let mut slurmd = Slurmd::start(&boot.node, &welcome.controller)?;
            info!("slurmd has started");
            heart.report(Health::SlurmdRunning);
            notices?.into_iter().for_each(|one| heart.report_when(one));
            while !heart.is_retired() {
                std::thread::sleep(Duration::from_millis(500));
                munged.keep_running();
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
fn become_trusted(boot: &Boot, welcome: &Welcome) -> Result<(SiteFiles, munge::Munged)> {
    files::replace(
        Path::new(ON_MACHINE_MARKER),
        format!("{}\n", boot.node).as_bytes(),
        0o644,
    )?;
    let munged = munge::Munged::start(&welcome.munge_key)?;
    admin::move_aside()?;
    let mut site = SiteFiles::new(&boot.burstd)?;
    site.apply(&welcome.site)?;
    Ok((site, munged))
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
