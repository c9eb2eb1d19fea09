//! Writes the machine's files, and reads back why a daemon stopped.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// A reader sees the old file or the new one. Nothing is synced: the machine never boots again.
pub fn replace(path: impl AsRef<Path>, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let path = path.as_ref();
    let write = || -> std::io::Result<File> {
        let folder = path.parent().unwrap_or(Path::new("/"));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents.as_ref())?;
        file.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        Ok(file.persist(path)?)
    };
    write()
        .map(drop)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The end of a daemon's log, on one line.
pub fn log_tail(log: &str) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(3)..].join("; ")
}
