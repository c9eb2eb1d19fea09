//! Installs the cluster's munge key and runs munged.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use azburst_api::machine::Secret;
use nix::unistd::User;

use crate::files;

const KEY: &str = "/etc/munge/munge.key";
const RUN_DIR: &str = "/run/munge";
const LOG: &str = "/var/log/azburst-munged.log";
const START_TIME: Duration = Duration::from_secs(20);

pub struct Munged {
    command: Command,
    child: Child,
}

impl Munged {
    /// Returns once it can sign.
    pub fn start(key: &Secret) -> Result<Self> {
        let user = User::from_name("munge")?
            .context("the image has no user munge. Install munge in it")?;
        let (uid, gid) = (user.uid.as_raw(), user.gid.as_raw());
        files::replace(Path::new(KEY), &key.to_bytes()?, 0o400)?;
        fs::create_dir_all(RUN_DIR)?;
        for path in [KEY, RUN_DIR] {
            chown(path, Some(uid), Some(gid))?;
        }
        // --force takes the socket over from a munged that the image started with some other key.
        let mut command = Command::new("munged");
        command
            .args(["--foreground", "--force"])
            .uid(uid)
            .gid(gid)
            .stderr(File::create(LOG)?);
        let mut child = command.spawn().context("cannot run munged")?;
        let began = Instant::now();
        while let Err(error) = azburst_api::signature::sign("", &[], 0) {
            if child.try_wait()?.is_some() || began.elapsed() > START_TIME {
                bail!("munged did not start ({error}): {}", files::last_words(LOG));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Self { command, child })
    }

    /// A job can make the kernel kill it for memory.
    pub fn keep_running(&mut self) {
        if let Ok(Some(status)) = self.child.try_wait() {
            tracing::warn!("munged ended with {status}. Starting it again");
            if let Ok(child) = self.command.spawn() {
                self.child = child;
            }
        }
    }
}
