//! The files in the Azure home that hold the records and the journal of one home at the site.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::{Change, Log, Records, v1};
use crate::fs::Dir;

const LOCK: &[u8] = b"records.lock";
const REWRITTEN: &[u8] = b"records.new";
/// Smaller records are never worth rewriting.
const SLACK: u64 = 64 << 10;

/// Which home at the site a copy is with. Bases hold only for the home that they were made with,
/// so an empty mount point in its place has none, and nothing counts as removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HomeId {
    pub id: u128,
    /// What the home went by for as long as it could not store an id.
    pub fallback: u128,
    /// Whether an azsync with version 1 of the records, which name no home, was used in it.
    pub upgraded: bool,
}

pub struct Store {
    state: Dir,
    home: HomeId,
}

fn named(file: &str, id: u128) -> Vec<u8> {
    format!("{file}-{id:032x}").into_bytes()
}

/// Pulls do not wait for a push, so what they both write has a lock of its own.
pub(super) fn take_lock(state: &Dir) -> io::Result<File> {
    let guard = state.open_or_create(LOCK)?;
    guard.lock().map(|()| guard)
}

impl Store {
    /// `state` is azsync's folder in the Azure home.
    pub fn new(state: Dir, home: HomeId) -> Self {
        Self { state, home }
    }

    fn own(&self) -> Vec<u8> {
        named("records", self.home.id)
    }

    /// The home's own file, or else the one that it takes over.
    fn source(&self) -> io::Result<Option<Vec<u8>>> {
        let old = self.home.upgraded.then(|| v1::RECORDS.to_vec());
        let names = [self.own(), named("records", self.home.fallback)];
        for name in names.into_iter().chain(old) {
            if self.state.stamp(&name)?.is_some() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Whether Azure has records, and all of them of other homes.
    pub fn is_stranger(&self) -> io::Result<bool> {
        let is_records = |name: &[u8]| name == v1::RECORDS || name.starts_with(b"records-");
        if self.source()?.is_some() {
            return Ok(false);
        }
        let names = self.state.child(b".")?.names()?;
        Ok(names.iter().any(|(name, _)| is_records(name)))
    }

    pub fn load(&self) -> io::Result<Records> {
        let mut records = Records::default();
        if let Some(name) = self.source()? {
            records.extend(Log::read(&self.state, &name)?);
        }
        Ok(records)
    }

    /// Stores changes durably. They are appended, so that a small copy writes little in a large home.
    pub fn save(&self, changes: &[Change]) -> io::Result<()> {
        if changes.iter().all(Change::is_empty) {
            return Ok(());
        }
        let guard = take_lock(&self.state)?;
        let (source, own) = (self.source()?, self.own());
        if let Some(inherited) = source.as_ref().filter(|name| **name != own) {
            self.rewrite(&guard)?;
            self.state.remove(inherited)?;
        }
        let log = Log::open(&self.state, &own)?;
        log.append(changes)?;
        log.sync()?;
        if source.is_none() {
            note_size(&guard, log.size());
            self.state.sync()?;
        } else if log.size().saturating_sub(SLACK) / 2 > noted_size(&guard) {
            // On a full disk they stay as long as they are.
            let _ = self.rewrite(&guard);
        }
        Ok(())
    }

    /// Writes each record once, under the home's own name.
    fn rewrite(&self, guard: &File) -> io::Result<()> {
        let records = self.load()?;
        Log::remove(&self.state, REWRITTEN)?;
        let write = || {
            let log = Log::open(&self.state, REWRITTEN)?;
            for folder in records.folders(&Default::default()) {
                log.append(&records.pages(folder))?;
            }
            log.sync().map(|()| note_size(guard, log.size()))
        };
        // On a full disk, the half-written copy would take what little room there is.
        write().inspect_err(|_| drop(self.state.remove(REWRITTEN)))?;
        self.state.rename(REWRITTEN, &self.state, &self.own())?;
        self.state.sync()
    }

    /// For what a push is about to put in place, so that a killed push's files are still known as
    /// azsync's. Only the holder of the push lock writes it.
    pub fn journal(&self) -> io::Result<Log> {
        Log::open(&self.state, &named("journal", self.home.id))
    }

    fn journals(&self) -> impl Iterator<Item = Vec<u8>> {
        let old = self.home.upgraded.then(|| v1::JOURNAL.to_vec());
        old.into_iter().chain([named("journal", self.home.id)])
    }

    /// What a push that was killed, or is under way, meant to put in place.
    pub fn intentions(&self) -> io::Result<Vec<Change>> {
        let mut all = Vec::new();
        for name in self.journals() {
            all.append(&mut Log::read(&self.state, &name)?);
        }
        Ok(all)
    }

    pub fn discard_journal(&self) -> io::Result<()> {
        self.journals()
            .try_for_each(|name| Log::remove(&self.state, &name))
    }

    /// Puts on the disk what a push that broke off has placed, before any record vouches for it.
    pub fn flush_home(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.state)?)
    }
}

/// The lock file says how large the records were when they were last whole. It is only a hint.
fn note_size(guard: &File, size: u64) {
    let _ = guard.write_all_at(format!("{size:20}").as_bytes(), 0);
}

fn noted_size(guard: &File) -> u64 {
    let text = io::read_to_string(guard).unwrap_or_default();
    text.trim().parse().unwrap_or(0)
}
