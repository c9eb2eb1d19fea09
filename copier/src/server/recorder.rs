//! Reads and writes the records at the server during one copy, and adds what earlier copies left unrecorded.

use std::io;
use std::sync::{Mutex, OnceLock};

use crate::entry::{Kind, Stamp};
use crate::fs::{Dir, STATE, Tree, content};
use crate::parallel::{self, THREADS, lock};
use crate::protocol::Request;
use crate::receive::Recorder;
use crate::records::kept::Kept;
use crate::records::{Change, Log, Record, Records, Store};
use crate::{Error, Result};

pub struct ServerRecorder<'a> {
    tree: &'a Tree,
    request: &'a Request,
    journal: OnceLock<io::Result<Log>>,
    /// The changes that have been made and are not yet in the records on disk.
    unsaved: Mutex<Vec<Change>>,
}

impl<'a> ServerRecorder<'a> {
    pub fn new(tree: &'a Tree, request: &'a Request) -> Self {
        Self {
            tree,
            request,
            journal: OnceLock::new(),
            unsaved: Mutex::default(),
        }
    }

    pub fn state(&self, create: bool) -> io::Result<Dir> {
        let root = self.tree.root()?;
        match create {
            true => root.make_state(),
            false => root.state(),
        }
    }

    fn store(&self, create: bool) -> io::Result<Store> {
        Ok(Store::new(self.state(create)?, self.request.home))
    }

    pub fn is_stranger(&self) -> bool {
        self.store(false)
            .and_then(|store| store.is_stranger())
            .unwrap_or(false)
    }

    pub fn kept(&self) -> Result<Kept> {
        let state = self.state(false).ok();
        state.map_or(Ok(Kept::default()), |s| Kept::load(&s).map_err(unreadable))
    }

    /// The records, with what a killed push placed and what `pulls` could not record. Only the
    /// holder of the push lock is sure that the journal is a killed push's, and `takes_over` that.
    pub fn open(&self, pulls: &[Change], takes_over: bool) -> Result<Records> {
        let (mut records, mut intentions) = (Records::default(), Vec::new());
        if let Ok(store) = self.store(false) {
            // In this order, since a push that ends stores its records and then removes its journal.
            intentions = store.intentions().map_err(unreadable)?;
            records = store.load().map_err(unreadable)?;
        }
        let target = &self.request.target;
        intentions.retain(|change| {
            takes_over || change.folder.starts_with(target) || target.starts_with(&change.folder)
        });
        let placed = parallel::map(&intentions, THREADS, |change| self.came_true(change));
        drop(intentions);
        if takes_over && !placed.is_empty() {
            let flushed = self.store(false).and_then(|store| store.flush_home());
            flushed.map_err(|cause| Error::cannot_store("the copy", &cause))?;
            lock(&self.unsaved).clone_from(&placed);
        }
        records.extend(placed);
        let pulled = parallel::map(pulls, THREADS, |change| self.still_news(change, &records));
        lock(&self.unsaved).extend(pulled.iter().cloned());
        records.extend(pulled);
        Ok(records)
    }

    /// The old file may have the new one's size and time, so only the content can tell.
    fn came_true(&self, intended: &Change) -> Change {
        let root = self.tree.root();
        let dir = root.and_then(|root| root.walk(&intended.folder));
        intended.revised(|name, record| {
            let (dir, mut record) = (dir.as_ref().ok()?, record?);
            let now = dir.stamp(name).ok()??;
            let hash = || match now.kind {
                Kind::Link => Some(content::hash(&dir.read_link(name).ok()?)),
                _ => content::hash_file(dir, name).ok(),
            };
            if !now.is_copy_of(&record.site) || record.hash.is_some() && hash() != record.hash {
                return None;
            }
            if now.kind == Kind::Folder {
                // It may not have been given its mode yet, which the site then seems to have changed.
                (record.site.mode, record.azure.mode) = (now.mode, now.mode);
            } else if record.hash.is_some() {
                let mode = record.site.mode;
                record.azure = Stamp { mode, ..now };
            }
            Some(Some(record))
        })
    }

    /// Without what a copy since that pull has made a record of.
    fn still_news(&self, pulled: &Change, records: &Records) -> Change {
        let bases = records.of(&pulled.folder);
        let dir = self.tree.root().and_then(|root| root.walk(&pulled.folder));
        pulled.revised(|name, new| {
            let now = dir.as_ref().ok().and_then(|dir| dir.stamp(name).ok()?);
            let is_current = |record: &Record| now == Some(record.azure);
            (!bases.get(name).is_some_and(is_current)).then_some(new)
        })
    }

    pub fn add(&self, changes: impl IntoIterator<Item = Change>) {
        lock(&self.unsaved).extend(changes);
    }

    pub fn save(&self) -> io::Result<()> {
        let mut unsaved = lock(&self.unsaved);
        if !unsaved.iter().all(Change::is_empty) {
            self.store(true)?.save(&unsaved)?;
        }
        unsaved.clear();
        Ok(())
    }

    /// For a push, after which the journal has nothing more to tell.
    pub fn close(&self) -> Result<()> {
        let closed = self
            .save()
            .and_then(|()| self.store(true)?.discard_journal());
        closed.map_err(|cause| unsaved(&cause))
    }

    /// For a push that broke off. If this fails too, the next push makes the records from the journal.
    pub fn close_after_failure(&self) {
        let flushed = self.store(false).and_then(|store| store.flush_home());
        if flushed.is_ok() {
            let _ = self.close();
        }
    }
}

impl Recorder for ServerRecorder<'_> {
    fn intend(&self, change: &Change) -> Result<()> {
        let journal = self.journal.get_or_init(|| self.store(true)?.journal());
        let written = journal.as_ref().map_err(unsaved)?.append([change]);
        written.map_err(|cause| unsaved(&cause))
    }

    fn confirm(&self, change: Change) -> Result<()> {
        self.add([change]);
        Ok(())
    }
}

fn unsaved(cause: &io::Error) -> Error {
    Error::cannot_store("azsync's records", cause)
}

pub fn unreadable(cause: io::Error) -> Error {
    Error::Refused(format!(
        "cannot read the records in {STATE}: {cause}. Tell your administrator"
    ))
}
