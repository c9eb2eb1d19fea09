//! The lock by which a user's pulls take turns, and the records of pulls that Azure has not stored.
//!
//! A full Azure home must not fail a pull, which is the way to make room. So a pull's records stay
//! at the site until the server says that it has them, and every later copy offers them again.

use std::fs::{File, TryLockError};

use xxhash_rust::xxh3::xxh3_64;

use super::transfer::OnProgress;
use super::{Remote, Site};
use crate::Progress;
use crate::entry::Stamp;
use crate::fs::Dir;
use crate::records::{Change, Log};

pub const LOCK: &[u8] = b"pull.lock";

/// Without turns, one pull could fail another by clearing away its temporary files.
pub struct Turn {
    _lock: File,
}

impl Turn {
    /// `None` in a home that cannot hold the lock, which must not keep results from a project directory.
    pub fn take(site: &Site, progress: OnProgress) -> Option<Self> {
        let state = site.open().ok()?.make_state().ok()?;
        let file = state.open_or_create(LOCK).ok()?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            progress(Progress::Waiting {
                holder: "another pull".into(),
            });
            file.lock().ok()?;
        }
        Some(Self { _lock: file })
    }
}

/// The file of one Azure home's unstored records. Only a pull whose turn it is adds to it.
pub struct Unstored {
    state: Dir,
    name: Vec<u8>,
    /// As it was before it was read.
    seen: Option<Stamp>,
}

impl Unstored {
    pub fn of(site: &Site, remote: &Remote) -> Option<Self> {
        let state = site.open().ok()?.state().ok()?;
        let name = format!("pulled-{:016x}", xxh3_64(remote.to_string().as_bytes())).into_bytes();
        let seen = state.stamp(&name).ok()?;
        Some(Self { state, name, seen })
    }

    /// Without them, what was pulled only counts as not yet pulled.
    pub fn changes(&self) -> Vec<Change> {
        let read = self
            .seen
            .and_then(|_| Log::read(&self.state, &self.name).ok());
        read.unwrap_or_default()
    }

    pub fn open(&self, _: &Turn) -> Option<Log> {
        Log::open(&self.state, &self.name).ok()
    }

    pub fn clear(&self, _: &Turn) {
        let _ = Log::remove(&self.state, &self.name);
    }

    /// For a push, which leaves the file alone if a pull is adding to it or has done so.
    pub fn clear_if_as_read(&self) {
        if self.seen.is_some()
            && let Ok(file) = self.state.open_or_create(LOCK)
            && file.try_lock().is_ok()
            && self
                .state
                .stamp(&self.name)
                .is_ok_and(|now| now == self.seen)
        {
            self.clear(&Turn { _lock: file });
        }
    }
}
