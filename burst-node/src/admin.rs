//! Moves the account that Azure makes on every VM out of the site's way.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use azburst_api::machine::ADMIN_USER;
use azburst_policy::passwd::User;

/// Debian and systemd keep this id from being given to anyone.
const UID: &str = "65533";

/// It has sudo and the id 1000, which is often a user's at the site too. And its ssh key is under
/// /home, which the Azure home is about to cover.
pub fn move_aside() -> Result<()> {
    if User::from_name(ADMIN_USER)?.is_none() {
        return Ok(());
    }
    let home = format!("/var/lib/{ADMIN_USER}");
    let output = Command::new("usermod")
        .args(["--uid", UID, "--move-home", "--home", &home, ADMIN_USER])
        .output()
        .context("cannot run usermod")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "cannot move {ADMIN_USER}: {}",
        stderr.trim()
    );
    Ok(())
}
