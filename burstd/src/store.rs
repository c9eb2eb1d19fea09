//! Keeps the state in `state.json`, and keeps a second burstd away from it.
//!
//! Azure's tags can rebuild a lost state, all but an admin's pauses. So those have a file of their own too.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use azburst_policy::Config;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files;
use azburst_planner::State;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<M> {
    version: u32,
    #[serde(rename = "memory")]
    state: M,
}

/// A file, with what was last written to it.
struct Saved(PathBuf, Vec<u8>);

impl Saved {
    fn replace(&mut self, bytes: Vec<u8>) -> Result<()> {
        if bytes != self.1 || !self.0.exists() {
            files::replace(&self.0, &bytes, 0o600)?;
            self.1 = bytes;
        }
        Ok(())
    }
}

pub struct Store {
    state: Saved,
    pauses: Saved,
    _lock: File,
}

impl Store {
    pub fn open(config: &Config) -> Result<(Self, State)> {
        let folder = &config.burstd.state_dir;
        // The lock is on the folder, so that removing a file in it does not let a second one in.
        let lock = File::open(folder).with_context(|| {
            let folder = folder.display();
            format!(
                "cannot open {folder}. Run `burstd init` as root, and `burstd run` as SlurmUser"
            )
        })?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another burstd is using {}. Stop that one first",
                    folder.display()
                )
            }
            other => other?,
        }
        let path = files::state(config);
        let state = Self::read(&path, config)?;
        let store = Self {
            state: Saved(path, Vec::new()),
            pauses: Saved(files::pauses(config), Vec::new()),
            _lock: lock,
        };
        Ok((store, state))
    }

    fn read(path: &Path, config: &Config) -> Result<State> {
        let lost = |why: &dyn std::fmt::Display| {
            let path = path.display();
            tracing::warn!(
                "{path} is lost ({why}). Rebuilding it from Azure's tags; no machine is created for 90 s"
            );
            let pauses = std::fs::read(files::pauses(config)).unwrap_or_default();
            Ok(State {
                paused: serde_json::from_slice(&pauses).unwrap_or_default(),
                ..State::lost(config, Timestamp::now())
            })
        };
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return lost(&error),
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        if let Ok(Stored::<serde::de::IgnoredAny> { version, .. }) = serde_json::from_slice(&bytes)
        {
            let path = path.display();
            ensure!(
                version <= VERSION,
                "{path} is from a later burstd (format {version}). Run that one"
            );
        }
        let state = match serde_json::from_slice::<Stored<State>>(&bytes) {
            Ok(stored) => stored.state,
            Err(error) => return lost(&error),
        };
        let place = State::place_of(config);
        if state.place == place {
            return Ok(state);
        }
        ensure!(
            state.existing().next().is_none(),
            "the configuration is now for {place}, but {} still has machines, which would bill for \
             ever. Change it back, run `burstd purge` on each queue, and then change it",
            state.place
        );
        Ok(State { place, ..state })
    }

    pub fn encode(state: &State) -> Vec<u8> {
        let version = VERSION;
        serde_json::to_vec(&Stored { version, state }).expect("every key in the state is text")
    }

    pub fn write(path: &Path, state: &State) -> Result<()> {
        files::replace(path, &Self::encode(state), 0o600)
    }

    /// Writes only what is news.
    pub fn save(&mut self, state: &State) -> Result<()> {
        self.pauses.replace(serde_json::to_vec(&state.paused)?)?;
        self.state.replace(Self::encode(state))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(folder: &Path) -> Config {
        let mut config = Config::parse(include_str!("../../azburst.yaml.example")).unwrap();
        config.burstd.state_dir = folder.into();
        config
    }

    #[test]
    fn a_second_burstd_on_the_same_state_refuses_to_start() {
        let folder = tempfile::tempdir().unwrap();
        let _first = Store::open(&config(folder.path())).unwrap();
        let refusal = Store::open(&config(folder.path())).err().unwrap();
        assert!(refusal.to_string().contains("another burstd"));
    }

    #[test]
    fn torn_state_is_rebuilt_and_a_later_format_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let config = config(folder.path());
        std::fs::write(files::state(&config), r#"{"version":1,"mem"#).unwrap();
        assert!(Store::open(&config).unwrap().1.rebuilding_until.is_some());
        std::fs::write(files::state(&config), r#"{"version":2,"memory":[]}"#).unwrap();
        assert!(
            Store::open(&config)
                .err()
                .unwrap()
                .to_string()
                .contains("later burstd")
        );
    }
}
