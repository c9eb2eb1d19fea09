//! The key of `auth/slurm`, which stands in for munge's at a site that has it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use azburst_policy::Config;
use jiff::Timestamp;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::machine::Secret;

/// Where a machine has the key, and most sites do.
pub const USUAL_FOLDER: &str = "/etc/slurm";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyKind {
    /// Several keys, so that one can be replaced under a running cluster.
    Jwks,
    Single,
}

impl KeyKind {
    /// In Slurm's order of preference.
    pub const ALL: [Self; 2] = [Self::Jwks, Self::Single];

    pub fn path_in(self, folder: impl AsRef<Path>) -> PathBuf {
        folder.as_ref().join(match self {
            Self::Jwks => "slurm.jwks",
            Self::Single => "slurm.key",
        })
    }
}

/// The folders that may have the key. It is read anew for each use, since the site may replace it.
#[derive(Clone, Debug)]
pub struct KeySearch(Vec<PathBuf>);

impl KeySearch {
    /// Slurm keeps the key beside slurm.conf, in a folder that was chosen when Slurm was built.
    pub fn at_site(config: &Config) -> Self {
        let named = std::env::var_os("SLURM_CONF").map(|file| Path::new(&file).with_file_name(""));
        let own = config.slurm.bin_dir.with_file_name("etc");
        let usual = [USUAL_FOLDER.into(), own.join("slurm"), own];
        let given = config.slurm.key_dir.clone().into_iter();
        Self(given.chain(named).chain(usual).collect())
    }

    pub fn on_machine() -> Self {
        Self(vec![USUAL_FOLDER.into()])
    }

    /// `None` means munge. A running munged is no sign of that: Debian's Slurm always brings one.
    pub fn find(&self) -> Option<KeyFile> {
        self.file().filter(|file| {
            let beside = fs::read_to_string(file.path.with_file_name("slurm.conf"));
            !beside.is_ok_and(|text| rules_out_the_key(&text))
        })
    }

    /// For a caller that knows the site to use it.
    pub fn file(&self) -> Option<KeyFile> {
        let mut files = self.0.iter().flat_map(|folder| {
            KeyKind::ALL.map(|kind| KeyFile {
                kind,
                path: kind.path_in(folder),
            })
        });
        files.find(|file| file.path.symlink_metadata().is_ok())
    }
}

/// A site that is getting ready to leave munge has the key already.
fn rules_out_the_key(slurm_conf: &str) -> bool {
    let text = slurm_conf.to_lowercase();
    let mut lines = text
        .lines()
        .filter_map(|line| line.trim().split('#').next());
    match lines.clone().rfind(|line| line.starts_with("authtype")) {
        Some(line) => !line.contains("slurm"),
        None => !lines.any(|line| line.starts_with("include")),
    }
}

pub struct KeyFile {
    pub kind: KeyKind,
    pub path: PathBuf,
}

impl KeyFile {
    pub fn read(&self) -> io::Result<SlurmKey> {
        let contents = fs::read(&self.path).map_err(|error| {
            let path = self.path.display();
            io::Error::new(error.kind(), format!("cannot read {path}: {error}"))
        })?;
        Ok(SlurmKey {
            kind: self.kind,
            contents: Secret::from_bytes(&contents),
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlurmKey {
    pub kind: KeyKind,
    pub contents: Secret,
}

#[derive(Deserialize)]
struct Jwks {
    keys: Vec<Jwk>,
}

#[derive(Deserialize)]
struct Jwk {
    k: String,
    #[serde(default, rename = "use")]
    role: String,
    exp: Option<i64>,
}

impl SlurmKey {
    /// One of azburst's own for each of Slurm's that is good, with the one that signs first. Nothing
    /// that is made with them can pass for a token of Slurm's.
    pub(crate) fn derived(&self, now: Timestamp) -> Result<Vec<hmac::Key>, String> {
        let contents = self.contents.to_bytes().map_err(|e| e.to_string())?;
        let mut secrets = match self.kind {
            KeyKind::Single => vec![contents],
            KeyKind::Jwks => {
                // serde's own message could quote a key.
                let Jwks { mut keys } = serde_json::from_slice(&contents)
                    .map_err(|error| format!("slurm.jwks is malformed at line {}", error.line()))?;
                keys.retain(|key| key.exp.is_none_or(|end| end == 0 || end >= now.as_second()));
                keys.sort_by_key(|key| !key.role.eq_ignore_ascii_case("default"));
                keys.into_iter().map(|key| key.k.into_bytes()).collect()
            }
        };
        secrets.retain(|secret| !secret.is_empty());
        if secrets.is_empty() {
            return Err("Slurm's key is empty, or has expired".into());
        }
        let derive = |secret: &Vec<u8>| {
            let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
            hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&key, b"azburst\n").as_ref())
        };
        Ok(secrets.iter().map(derive).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_counts_unless_slurm_conf_shows_that_the_site_uses_munge() {
        for (slurm_conf, is_munge) in [
            ("AuthType=auth/slurm\n", false),
            ("  authtype = slurm\n", false),
            ("AuthType=auth/munge # soon auth/slurm\n", true),
            ("#AuthType=auth/slurm\nClusterName=a\n", true),
            ("Include auth.conf\n", false),
        ] {
            assert_eq!(rules_out_the_key(slurm_conf), is_munge, "{slurm_conf}");
        }
    }
}
