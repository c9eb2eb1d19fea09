//! What the receiver does without the sender: folders, symbolic links, modes and retired files.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use rustix::fs::{Mode, fchmod};

use super::deliver::{Receiver, Staged};
use super::plan::{Action, NewFolder, PlannedFolder, Task};
use crate::entry::Stamp;
use crate::fs::{Dir, Placed, set_mode_and_time, temporary};
use crate::parallel::{self, THREADS, lock};
use crate::path::{Name, RelPath};
use crate::protocol::PAGE;
use crate::report::NoteKind;
use crate::{Error, Result};

const SET_GROUP: u16 = 0o2000;

impl Receiver<'_> {
    pub(super) fn prepare(&self) -> Result<()> {
        for (path, mode) in &self.plan.read_only {
            self.set_folder_mode(path, mode | 0o200)?;
        }
        let retired: Vec<_> = self.plan.retired.iter().collect();
        parallel::try_each(&retired, THREADS, |(folder, files)| {
            self.retire(folder, files)
        })?;
        for (parent, name) in self.plan.emptied.iter().filter_map(RelPath::split) {
            // It stays if a job has written into it since the scan.
            let _ = self
                .side
                .tree
                .open(&parent)
                .and_then(|dir| dir.remove_if_empty(&name));
        }

        // Creates in one folder take turns in the kernel, so each thread gets a parent of its own.
        let mut levels = BTreeMap::<usize, BTreeMap<RelPath, Vec<_>>>::new();
        for (path, new) in &self.plan.new_folders {
            if let Some((parent, name)) = path.split() {
                let level = levels.entry(path.names().count()).or_default();
                level.entry(parent).or_default().push((name, new));
            }
        }
        for level in levels.into_values() {
            let level: Vec<_> = level.into_iter().collect();
            parallel::try_each(&level, THREADS, |(parent, new)| {
                self.make_folders(parent, new)
            })?;
        }

        let has_chores = |folder: &&PlannedFolder| folder.tasks.iter().any(is_chore);
        let folders: Vec<_> = self.plan.folders.iter().filter(has_chores).collect();
        parallel::try_each(&folders, THREADS, |folder| self.links_and_modes(folder))
    }

    fn retire(&self, folder: &RelPath, files: &[(Name, Stamp)]) -> Result<()> {
        let Some(dir) = self.tolerate(self.side.tree.open(folder), || folder.clone())? else {
            return Ok(());
        };
        for (name, stamp) in files {
            let path = || folder.join(name);
            if let Some(placed) =
                self.tolerate(self.placer.retire(&dir, folder, name, *stamp), path)?
            {
                self.note(placed, path);
            }
        }
        self.tolerate(self.durability.names_changed(&dir), || folder.clone())
            .map(drop)
    }

    fn make_folders(&self, parent: &RelPath, folders: &[(Name, &NewFolder)]) -> Result<()> {
        let Some(dir) = self.tolerate(self.side.tree.open(parent), || parent.clone())? else {
            return Ok(());
        };
        for page in folders.chunks(PAGE) {
            let mut made: Vec<_> = page.iter().map(|(name, new)| (name, new.stamp)).collect();
            self.recorder.intend(&self.change(parent, made.drain(..)))?;
            for (name, new) in page {
                let done = self.make_folder(&dir, parent, name, new);
                if self.tolerate(done, || parent.join(name))? == Some(true) {
                    lock(&self.made).push((parent.join(name), new.stamp));
                    made.push((name, new.stamp));
                }
            }
            self.recorder.confirm(self.change(parent, made))?;
        }
        self.tolerate(self.durability.names_changed(&dir), || parent.clone())
            .map(drop)
    }

    /// Returns false if a job made the folder first. It is used then, but its mode is the job's.
    fn make_folder(
        &self,
        dir: &Dir,
        parent: &RelPath,
        name: &Name,
        new: &NewFolder,
    ) -> io::Result<bool> {
        if let Some(old) = new.old {
            let placed = self.placer.retire(dir, parent, name, old)?;
            if placed != Placed::Kept {
                self.note(placed, || parent.join(name));
            }
        }
        match dir.make(name, new.stamp.permissions() | 0o700) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                dir.child(name).map(|_| false)
            }
            made => made.map(|()| true),
        }
    }

    fn links_and_modes(&self, folder: &PlannedFolder) -> Result<()> {
        let tasks: Vec<_> = folder.tasks.iter().filter(|task| is_chore(task)).collect();
        let Some(dir) = self.open_for(&folder.path, tasks.iter().copied()) else {
            return Ok(());
        };
        for page in tasks.chunks(PAGE) {
            let (mut links, mut modes) = (Vec::new(), Vec::new());
            for task in page {
                let (entry, path) = (&task.entry, || folder.path.join(&task.entry.name));
                if let Some(target) = entry.target() {
                    let staged = Staged::new(&dir, task, temporary::new_name());
                    let made = dir.symlink(&staged.temporary, target, &entry.stamp);
                    links.extend(self.tolerate(made, path)?.map(|()| staged));
                } else if self.tolerate(self.set_mode(&dir, task), path)? == Some(true) {
                    self.copied.add(1, 0);
                    modes.push((&entry.name, entry.stamp));
                }
                self.progress.add(1, 0);
            }
            self.deliver(&dir, &folder.path, links)?;
            self.recorder.confirm(self.change(&folder.path, modes))?;
        }
        Ok(())
    }

    /// Returns false if the file has been replaced since the scan.
    fn set_mode(&self, dir: &Dir, task: &Task) -> io::Result<bool> {
        let file = dir.read(&task.entry.name)?;
        let now = Stamp::of(&rustix::fs::fstat(&file)?);
        let same = task
            .old
            .as_ref()
            .is_some_and(|old| now.is_still(&old.stamp));
        if same {
            fchmod(&file, Mode::from_raw_mode(task.entry.stamp.permissions()))?;
            self.durability.file_written(&file)?;
        }
        Ok(same)
    }

    fn set_folder_mode(&self, path: &RelPath, mode: u16) -> Result<()> {
        let dir = self.side.tree.open(path);
        let set = dir.and_then(|dir| Ok(fchmod(dir, Mode::from_raw_mode(mode.into()))?));
        self.tolerate(set, || path.clone()).map(drop)
    }

    pub(super) fn remove_partials(&self) {
        for (folder, name) in lock(&self.partials).drain() {
            match self
                .side
                .tree
                .open(&folder)
                .and_then(|dir| dir.remove(&name))
            {
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    let detail = format!("cannot remove a partial file in it: {cause}");
                    self.side.notes.add(NoteKind::Unwritable, folder, detail);
                }
                _ => {}
            }
        }
    }

    /// Folders get their modes and times last, since writing into them needs the one and changes the other.
    pub(super) fn finish_folders(&self) -> Result<()> {
        parallel::try_each(&lock(&self.made), THREADS, |(path, stamp)| {
            let set = self.side.tree.open(path).and_then(|dir| {
                // A project directory hands its group down, and a folder must stay fit to scan.
                let inherited = Stamp::of(&rustix::fs::fstat(&dir)?).mode & SET_GROUP;
                let mode = stamp.mode | inherited | 0o500;
                set_mode_and_time(&dir, &Stamp { mode, ..*stamp })
            });
            self.tolerate(set, || path.clone()).map(drop)
        })?;
        for (path, mode) in &self.plan.read_only {
            self.set_folder_mode(path, *mode)?;
        }
        Ok(())
    }

    pub(super) fn flush(&self) -> Result<()> {
        let flushed = self.durability.wait(&self.anchor);
        flushed.map_err(|cause| Error::cannot_store("the copy", &cause))
    }
}

fn is_chore(task: &Task) -> bool {
    matches!(task.action, Action::Link | Action::SetMode)
}
