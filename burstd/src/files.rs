//! burstd's own files, and how they are written.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use azburst_policy::Config;

pub fn tls_key(config: &Config) -> PathBuf {
    config.burstd.state_dir.join("burstd.key")
}

pub fn state(config: &Config) -> PathBuf {
    config.burstd.state_dir.join("state.json")
}

pub fn pauses(config: &Config) -> PathBuf {
    config.burstd.state_dir.join("pauses.json")
}

pub fn hosts(config: &Config) -> PathBuf {
    config.burstd.state_dir.join("hosts.json")
}

/// Replaces the file in one durable step, so that a crash leaves the old one or the new one.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
