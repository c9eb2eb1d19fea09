//! The cached Debian roots, one for each Slurm release.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Release;
use crate::process::{PATH, run};

const CACHE: &str = "/var/cache/azburst-sandbox";

/// An empty folder on the machine. Each sandbox mounts its own memory over it, seen by no other.
pub(crate) const WORK: &str = "/var/cache/azburst-sandbox/work";

/// Raise this with every change to build-root.sh, so that roots are built anew.
const RECIPE: u32 = 5;

pub(crate) fn root_of(release: Release) -> PathBuf {
    Path::new(CACHE).join(format!("{}-{RECIPE}", release.suite()))
}

/// Raise this with every change to build-managers.sh or managers.txt.
const MANAGERS_RECIPE: u32 = 1;

/// The layer that adds the workflow managers to a root.
pub(crate) fn managers_of(release: Release) -> PathBuf {
    let suite = release.suite();
    Path::new(CACHE).join(format!("{suite}-{RECIPE}-managers-{MANAGERS_RECIPE}"))
}

/// Raise this with every change to guests/build.sh.
const GUESTS_RECIPE: u32 = 2;

/// The emulator and the stock image.
pub(crate) fn guests_of(release: Release) -> PathBuf {
    Path::new(CACHE).join(format!("{}-guests-{GUESTS_RECIPE}", release.suite()))
}

pub(crate) fn require_root_user() -> Result<()> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "a sandbox is made of namespaces, which need root. Run this with sudo"
    );
    Ok(())
}

/// Builds the root for `release` unless it is cached.
pub(crate) fn ensure_root(release: Release) -> Result<()> {
    require_root_user()?;
    // The roots hold set-user-id programs that get no updates, so other users stay out.
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(WORK)?;
    let (root, number) = (root_of(release), release.number());
    let what = format!("a Debian root with Slurm {number}");
    let script = include_str!("../assets/build-root.sh");
    build_once(&what, &root, script, release.suite().as_ref(), "").with_context(|| {
        let place = root.display();
        format!("cannot build the root for Slurm {number}. Fix what apt reports below, or put a root of your own at {place}")
    })
}

/// Builds the root for `release`, and the workflow managers for it, unless they are cached.
pub fn ensure_managers(release: Release) -> Result<()> {
    ensure_root(release)?;
    build_once(
        "Snakemake, submitit and dask-jobqueue",
        &managers_of(release),
        include_str!("../assets/build-managers.sh"),
        root_of(release).as_ref(),
        include_str!("../assets/managers.txt"),
    )
    .context("cannot install the workflow managers. Fix what pip reports below")
}

/// Builds the root for `release`, and what its guests need, unless they are cached.
pub fn ensure_guests(release: Release) -> Result<()> {
    ensure_root(release)?;
    build_once(
        "QEMU and a stock image for guests",
        &guests_of(release),
        include_str!("../assets/guests/build.sh"),
        release.suite().as_ref(),
        &crate::supervisor::network::hosts_file(),
    )
    .context("cannot build the guests' image, which needs mmdebstrap, mkfs.ext4 and micromamba")
}

/// The script is given `argument` and the folder to fill.
fn build_once(what: &str, place: &Path, script: &str, argument: &OsStr, input: &str) -> Result<()> {
    let lock = File::create(place.with_extension("lock"))?;
    lock.lock()?;
    if place.exists() {
        return Ok(());
    }
    eprintln!("Building {what} in {}, once.", place.display());
    let partial = place.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    // In namespaces of its own, an interrupted build leaves no mount or process on the machine.
    let mut build = Command::new("unshare");
    build
        .env("PATH", PATH)
        .args(["--mount-proc", "--pid", "--kill-child", "sh", "-c"])
        .args([script, "build"])
        .arg(argument)
        .arg(&partial);
    run(&mut build, input)?;
    Ok(fs::rename(partial, place)?)
}
