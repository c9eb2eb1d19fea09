//! Installs the cluster's munge key and starts munged.

use std::os::unix::fs::chown;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use azburst_api::machine::Secret;
use azburst_policy::passwd::User;

use crate::{files, units};

const KEY: &str = "/etc/munge/munge.key";
/// As its unit has it.
const LOG: &str = "/var/log/azburst-munged.log";
const START_TIME: Duration = Duration::from_secs(20);

/// Returns once it can sign.
pub fn start(key: &Secret) -> Result<()> {
    let user =
        User::from_name("munge")?.context("the image has no user munge. Install munge in it")?;
    files::replace(KEY, key.to_bytes()?, 0o400)?;
    chown(KEY, Some(user.uid), Some(user.gid))?;
    units::start(units::MUNGED)?;
    let began = Instant::now();
    while let Err(error) = azburst_api::signature::sign("", &[], 0) {
        ensure!(
            began.elapsed() < START_TIME,
            "munged did not start ({error}): {}",
            files::log_tail(LOG)
        );
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
