//! The one way by which anything gets its final name: staged, made durable, recorded, then placed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::Side;
use super::assembly::Assembly;
use super::plan::{Plan, PlannedFolder, Task, TaskKind};
use crate::entry::{Hash, Kind, Stamp};
use crate::error::stops_all_writing;
use crate::fs::{Aside, Dir, Durability, Placed, Placer, access, kinds, set_mode_and_time};
use crate::parallel::lock;
use crate::path::RelPath;
use crate::protocol::{FileId, largest_growth};
use crate::records::{Change, Direction, Record};
use crate::report::{Meter, NoteKind};
use crate::{Error, Result};

/// Takes down what is copied, for the records in the Azure home.
pub trait Recorder: Sync {
    /// Before the files get their names.
    fn intend(&self, _change: &Change) -> Result<()> {
        Ok(())
    }

    fn confirm(&self, change: Change) -> Result<()>;
}

pub struct Receiver<'a> {
    pub(super) side: Side<'a>,
    pub(super) plan: &'a Plan,
    pub(super) recorder: &'a dyn Recorder,
    pub(super) placer: Placer<'a>,
    pub(super) durability: Durability,
    /// The deepest folder on the way to the target that exists before the copy.
    pub(super) anchor: Dir,
    pub(super) assemblies: Mutex<HashMap<FileId, Arc<Assembly<'a>>>>,
    /// Partial files that may be lying about.
    pub(super) partials: Mutex<HashSet<(RelPath, Vec<u8>)>>,
    /// In the names of this run's partial files.
    pub(super) run: u64,
    /// The folders that this copy has made.
    pub(super) made: Mutex<Vec<(RelPath, Stamp)>>,
    /// The records of files with several names, whose change times move until the last has been made.
    pub(super) linked: Mutex<Vec<(RelPath, Change)>>,
    /// The hashes of the files that further names have been made for, by inode.
    pub(super) link_hashes: Mutex<HashMap<u64, Hash>>,
    pub(super) parked: Mutex<Vec<Parked<'a>>>,
    /// What the sender must send again, in full.
    pub(super) retry: Mutex<Vec<FileId>>,
    /// What has been written so far, whether or not it has its name yet.
    pub progress: Meter,
    pub(super) copied: Meter,
}

/// A whole file or link under a temporary name, which goes unless it is placed.
pub(super) struct Staged<'d, 'a> {
    dir: &'d Dir,
    pub task: &'a Task,
    pub temporary: Vec<u8>,
    pub stamp: Stamp,
    pub hash: Option<Hash>,
    /// The data that was written for it.
    pub bytes: u64,
    placed: bool,
}

impl<'d, 'a> Staged<'d, 'a> {
    /// Gives up the temporary name, which then stays.
    pub fn disown(&mut self) -> Vec<u8> {
        self.placed = true;
        std::mem::take(&mut self.temporary)
    }

    pub fn new(dir: &'d Dir, task: &'a Task, temporary: Vec<u8>) -> Self {
        let stamp = task.entry.stamp;
        Self {
            dir,
            task,
            temporary,
            stamp,
            hash: task.entry.target_hash(),
            bytes: 0,
            placed: false,
        }
    }
}

impl Drop for Staged<'_, '_> {
    fn drop(&mut self) {
        if !self.placed {
            // If this fails, the next run clears it.
            let _ = self.dir.remove(&self.temporary);
        }
    }
}

/// A whole file under its temporary name. If the copy breaks off, the next one clears it.
pub(super) struct Parked<'a> {
    pub folder: RelPath,
    pub task: &'a Task,
    pub temporary: Vec<u8>,
    pub stamp: Stamp,
    pub hash: Option<Hash>,
    pub bytes: u64,
}

impl<'a> Receiver<'a> {
    pub fn new(side: Side<'a>, plan: &'a Plan, recorder: &'a dyn Recorder) -> Result<Self> {
        let target = &side.tree.scope.target;
        let depths = (side.tree.scope.base.names().count()..=target.names().count()).rev();
        let anchor = depths
            .filter_map(|depth| side.tree.open(&target.truncated(depth)).ok())
            .next()
            .ok_or_else(|| Error::Local(format!("cannot open {}", side.tree.locate(target))))?;
        Ok(Self {
            side,
            plan,
            recorder,
            placer: Placer::new(side.tree, side.request.force, kinds::has_leases(&anchor)),
            durability: Durability::new(&anchor, plan.tasks()),
            anchor,
            assemblies: Mutex::default(),
            partials: Mutex::new(plan.partials.iter().cloned().collect()),
            run: fastrand::u64(..),
            made: Mutex::default(),
            linked: Mutex::default(),
            link_hashes: Mutex::default(),
            parked: Mutex::default(),
            retry: Mutex::default(),
            progress: Meter::default(),
            copied: Meter::default(),
        })
    }

    pub(super) fn folder(&self, number: u32) -> Result<&'a PlannedFolder> {
        let found = self.plan.folders.get(number as usize);
        found.ok_or_else(|| Error::protocol("it sends to a folder that it did not list"))
    }

    /// The task that some data is for. The sender gets to write only what was asked of it, once.
    pub(super) fn task(&self, file: FileId) -> Result<&'a Task> {
        let tasks = &self.folder(file.folder)?.tasks;
        let found = tasks.binary_search_by_key(&file.entry, |task| task.index);
        let open = |task: &&Task| task.action == TaskKind::Write && !task.settled.load(Relaxed);
        let task = found.ok().map(|at| &tasks[at]).filter(open);
        task.ok_or_else(|| Error::protocol("it sends a file that was not asked for"))
    }

    /// Takes a task's final stamp, which may be later than the listed one.
    pub(super) fn settle(&self, task: &Task, stamp: &Stamp) -> Result<()> {
        let sound = stamp.kind == Kind::File && stamp.size <= largest_growth(&task.entry.stamp);
        if task.settled.swap(true, Relaxed) || !sound {
            return Err(Error::protocol("it sends another file than it listed"));
        }
        Ok(())
    }

    /// The mode and time that a file gets on this side.
    pub(super) fn stamp_in(&self, dir: &Dir, sent: &Stamp, task: &Task) -> Stamp {
        let (shared, old) = (self.side.tree.shared, task.old.as_ref());
        shared.map_or(*sent, |it| {
            it.stamp_in(dir, sent, old.map(|old| &old.stamp))
        })
    }

    /// Gives a file that has been written its time, and says who may use it.
    pub(super) fn seal(&self, dir: &Dir, file: &File, sent: &Stamp, task: &Task) -> io::Result<()> {
        let mut stamp = self.stamp_in(dir, sent, task);
        let replaces = (task.old.as_ref()).is_some_and(|old| old.stamp.kind == Kind::File);
        if replaces && self.side.request.direction == Direction::Pull {
            stamp.mode = access::inherit(dir, &task.entry.name, file, stamp.mode);
        }
        set_mode_and_time(file, &stamp)
    }

    /// A failure that will hit every file ends the copy. Any other is noted, and gives `None`.
    pub(super) fn tolerate<T>(
        &self,
        done: io::Result<T>,
        path: impl FnOnce() -> RelPath,
    ) -> Result<Option<T>> {
        match done {
            Ok(value) => Ok(Some(value)),
            Err(cause) if stops_all_writing(&cause) => Err(Error::cannot_store(path(), &cause)),
            Err(cause) => {
                self.side.notes.add(NoteKind::Unwritable, path(), cause);
                Ok(None)
            }
        }
    }

    /// Opens a folder for these tasks, or notes for each why it cannot be written.
    pub(super) fn open_for<'t>(
        &self,
        folder: &RelPath,
        tasks: impl IntoIterator<Item = &'t Task>,
    ) -> Option<Dir> {
        let complain = |cause: &io::Error| {
            for task in tasks {
                let detail = format!("cannot open its folder: {cause}");
                self.side
                    .notes
                    .add(NoteKind::Unwritable, folder.join(&task.entry.name), detail);
            }
        };
        self.side.tree.open(folder).inspect_err(complain).ok()
    }

    pub(super) fn deliver(
        &self,
        dir: &Dir,
        folder: &RelPath,
        staged: Vec<Staged<'_, 'a>>,
    ) -> Result<()> {
        if self.side.request.results.is_none() {
            return self.place_all(dir, folder, staged);
        }
        self.park(folder, staged);
        Ok(())
    }

    fn park(&self, folder: &RelPath, staged: Vec<Staged<'_, 'a>>) {
        lock(&self.parked).extend(staged.into_iter().map(|mut each| Parked {
            folder: folder.clone(),
            task: each.task,
            temporary: each.disown(),
            stamp: each.stamp,
            hash: each.hash,
            bytes: each.bytes,
        }));
    }

    pub(super) fn place_all(
        &self,
        dir: &Dir,
        folder: &RelPath,
        mut staged: Vec<Staged>,
    ) -> Result<()> {
        let flushed = |done: io::Result<()>| done.map_err(|e| Error::cannot_store(folder, &e));
        if staged.is_empty() {
            return Ok(());
        }
        if staged.iter().any(|each| each.bytes > 0) {
            flushed(self.durability.wait(dir))?;
        }
        let change = |staged: &[Staged], own: &dyn Fn(&Staged) -> Option<Stamp>| {
            let records = staged.iter().map(|each| {
                let record = self.record(each.stamp, own(each), each.hash);
                (&each.task.entry.name[..], Some(record))
            });
            self.change(folder, records)
        };
        self.recorder.intend(&change(&staged, &|_| None))?;
        let placing = staged
            .iter_mut()
            .try_for_each(|each| self.place(folder, each));
        staged.retain(|each| each.placed);
        // Only now, since a rename moves the change time.
        let placed = change(&staged, &|each| dir.fresh_stamp(&each.task.entry.name).ok());
        if staged.iter().any(|each| each.task.entry.group().is_some()) {
            lock(&self.linked).push((folder.clone(), placed.clone()));
        }
        self.recorder.confirm(placed)?;
        placing?;
        flushed(self.durability.names_changed(dir))
    }

    fn place(&self, folder: &RelPath, staged: &mut Staged) -> Result<()> {
        let Task { entry, old, .. } = staged.task;
        let path = || folder.join(&entry.name);
        // The plan found the listed version newer, but the source has been swapped for an older one.
        let outdated = old.as_ref().is_some_and(|old| {
            old.aside == Aside::Loser
                && staged.stamp.time() < entry.stamp.time()
                && staged.stamp.time() <= old.stamp.time()
        });
        let placed = if outdated && !self.side.request.force {
            Ok(Placed::Kept)
        } else {
            let (dir, new) = (staged.dir, &staged.temporary);
            self.placer
                .place(dir, folder, new, &entry.name, old.as_deref())
        };
        if let Some(placed) = self.tolerate(placed, path)? {
            staged.placed = placed != Placed::Kept;
            self.copied.add(
                staged.placed.into(),
                if staged.placed { staged.bytes } else { 0 },
            );
            self.note(placed, path);
        }
        Ok(())
    }

    pub(super) fn note(&self, placed: Placed, path: impl FnOnce() -> RelPath) {
        let (kind, detail) = match placed {
            Placed::Done => return,
            Placed::SetAside(shelf, Aside::Loser) => (
                NoteKind::SetAside,
                format!("both sides had their own; the one that lost is now {shelf}"),
            ),
            Placed::SetAside(shelf, _) => {
                (NoteKind::Retired, format!("the old one is now {shelf}"))
            }
            Placed::Kept => (
                NoteKind::Kept,
                "written on the receiving side during the copy, or open there for writing".into(),
            ),
        };
        self.side.notes.add(kind, path(), detail);
    }

    /// The record of what was `sent`, which this side has `now` unless something has written to it.
    pub(super) fn record(&self, sent: Stamp, now: Option<Stamp>, hash: Option<Hash>) -> Record {
        let own = now.filter(|now| now.is_copy_of(&sent));
        let own = own.unwrap_or(Stamp { touch: 0, ..sent });
        Record::new(self.side.request.direction, sent, own, hash)
    }

    /// These records, under the path that the folder has on this side.
    pub(super) fn change<'n>(
        &self,
        folder: &RelPath,
        records: impl IntoIterator<Item = (&'n [u8], Option<Record>)>,
    ) -> Change {
        Change::new(self.side.tree.locate(folder), records)
    }
}
