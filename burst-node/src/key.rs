//! Installs the cluster's key, which is munge's or Slurm's own.

use std::path::PathBuf;

use anyhow::{Context, Result};
use azburst_api::machine::JoinReply;
use azburst_api::slurm_key::{KeyKind, KeySearch, USUAL_FOLDER};
use azburst_api::vouch;

use crate::{files, munge};

/// Returns once the machine can sign.
pub fn install(joined: &JoinReply) -> Result<()> {
    // slurmd would prefer any key that the image was captured with.
    for kind in KeyKind::ALL {
        let _ = std::fs::remove_file(kind.path_in(USUAL_FOLDER));
    }
    let Some(key) = &joined.slurm_key else {
        return munge::start(joined.munge_key.as_ref().context("burstd sent no key")?);
    };
    // Nor may a slurm.conf of the image's say that this is a site with munge.
    let _ = std::fs::remove_file(PathBuf::from(USUAL_FOLDER).join("slurm.conf"));
    let path = key.kind.path_in(USUAL_FOLDER);
    files::replace(path, key.contents.to_bytes()?, 0o600)?;
    vouch::start(KeySearch::on_machine).context("cannot listen for the users")
}

/// The line of slurmd's environment that leads it to Slurm's key, wherever it was built to look.
pub fn for_slurmd() -> String {
    let Some(file) = KeySearch::on_machine().find() else {
        return String::new();
    };
    let name = match file.kind {
        KeyKind::Jwks => "SLURM_SACK_JWKS",
        KeyKind::Single => "SLURM_SACK_KEY",
    };
    format!("{name}={}\n", file.path.display())
}
