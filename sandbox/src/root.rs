//! The cached Debian roots, one for each Slurm release.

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
const RECIPE: u32 = 2;

pub(crate) fn root_of(release: Release) -> PathBuf {
    Path::new(CACHE).join(format!("{}-{RECIPE}", release.suite()))
}

pub(crate) fn require_root_user() -> Result<()> {
    ensure!(
        nix::unistd::geteuid().is_root(),
        "a sandbox is made of namespaces, which need root. Run this with sudo"
    );
    Ok(())
}

/// Builds the root for `release` unless it is cached.
pub fn ensure_root(release: Release) -> Result<()> {
    require_root_user()?;
    // The roots hold set-user-id programs that get no updates, so other users stay out.
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(WORK)?;
    let root = root_of(release);
    let lock = File::create(root.with_extension("lock"))?;
    lock.lock()?;
    if root.exists() {
        return Ok(());
    }
    let number = release.number();
    eprintln!(
        "Building a Debian root with Slurm {number} in {}, once.",
        root.display()
    );
    let partial = root.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    // In namespaces of its own, an interrupted build leaves no mount or process on the machine.
    let mut build = Command::new("unshare");
    build
        .env("PATH", PATH)
        .args(["--mount-proc", "--pid", "--kill-child", "sh", "-c"])
        .args([
            include_str!("../assets/build-root.sh"),
            "build-root.sh",
            release.suite(),
        ])
        .arg(&partial);
    run(&mut build, "").with_context(|| {
        let place = root.display();
        format!("cannot build the root for Slurm {number}. Mend what apt reports below, or put a root of your own at {place}")
    })?;
    Ok(fs::rename(partial, root)?)
}
