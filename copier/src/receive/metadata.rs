//! What the receiver does without the sender: folders, symbolic links, modes and times.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use rustix::fs::{Mode, fchmod};

use super::deliver::{Receiver, Staged};
use super::plan::{NewFolder, PlannedFolder, Task, TaskKind};
use crate::entry::{Detail, Stamp};
use crate::fs::{Dir, Placed, set_mode_and_time, temporary};
use crate::parallel::{self, THREADS, lock};
use crate::path::{Name, RelPath};
use crate::protocol::PAGE;
use crate::report::NoteKind;
use crate::{Error, Result};

const SET_GROUP: u16 = 0o2000;

impl<'a> Receiver<'a> {
    pub(super) fn prepare(&self) -> Result<()> {
        for (path, mode) in &self.plan.read_only {
            self.set_folder_mode(path, mode | 0o200)?;
        }
        self.retire_all()?;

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

        let has_such_tasks = |folder: &&PlannedFolder| folder.tasks.iter().any(needs_no_data);
        let folders: Vec<_> = self.plan.folders.iter().filter(has_such_tasks).collect();
        parallel::try_each(&folders, THREADS, |folder| self.links_and_modes(folder))
    }

    fn make_folders(&self, parent: &RelPath, folders: &[(Name, &NewFolder)]) -> Result<()> {
        let Some(dir) = self.tolerate(self.side.tree.open(parent), || parent.clone())? else {
            return Ok(());
        };
        for page in folders.chunks(PAGE) {
            let record = |new: &NewFolder| Some(self.record(new.stamp, None, None));
            let intended = page.iter().map(|(name, new)| (&name[..], record(new)));
            self.recorder.intend(&self.change(parent, intended))?;
            let mut made = Vec::new();
            for (name, new) in page {
                let done = self.make_folder(&dir, parent, name, new);
                if self.tolerate(done, || parent.join(name))? == Some(true) {
                    lock(&self.made).push((parent.join(name), new.stamp));
                    made.push((&name[..], record(new)));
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
        if let Some(old) = &new.old
            && let Some(placed) = self.placer.retire(dir, parent, name, old)?
            && placed != Placed::Kept
        {
            self.note(placed, || parent.join(name));
        }
        match dir.make(name, new.stamp.permissions() | 0o700) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                dir.child(name).map(|_| false)
            }
            made => made.map(|()| true),
        }
    }

    fn links_and_modes(&self, folder: &'a PlannedFolder) -> Result<()> {
        let tasks = Vec::from_iter(folder.tasks.iter().filter(|task| needs_no_data(task)));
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
                } else if let Some(now) = self.tolerate(self.restamp(&dir, task), path)?.flatten() {
                    self.copied.add(1, 0);
                    let hash = match entry.detail.as_deref() {
                        Some(Detail::Content(hash)) => Some(*hash),
                        _ => None,
                    };
                    let record = self.record(entry.stamp, Some(now), hash);
                    modes.push((&entry.name[..], Some(record)));
                }
                self.progress.add(1, 0);
            }
            self.deliver(&dir, &folder.path, links)?;
            self.recorder.confirm(self.change(&folder.path, modes))?;
        }
        Ok(())
    }

    /// Returns the file's new stamp, unless it has been written to since the scan.
    fn restamp(&self, dir: &Dir, task: &Task) -> io::Result<Option<Stamp>> {
        let file = dir.read(&task.entry.name)?;
        let now = Stamp::of(&rustix::fs::fstat(&file)?);
        if task.old.as_ref().is_none_or(|old| old.stamp != now) {
            return Ok(None);
        }
        set_mode_and_time(&file, &self.stamp_in(dir, &task.entry.stamp, task))?;
        self.durability.file_written(&file)?;
        dir.fresh_stamp(&task.entry.name).map(Some)
    }

    fn set_folder_mode(&self, path: &RelPath, mode: u16) -> Result<()> {
        let dir = self.side.tree.open(path);
        match dir.and_then(|dir| Ok(fchmod(dir, Mode::from_raw_mode(mode.into()))?)) {
            // It was emptied, or has made way.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(())
            }
            set => self.tolerate(set, || path.clone()).map(drop),
        }
    }

    pub(super) fn remove_partials(&self) {
        for (folder, name) in lock(&self.partials).drain() {
            let dir = self.side.tree.open(&folder);
            match dir.and_then(|dir| dir.remove(&name)) {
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
            let dir = self.side.tree.open(path);
            let set = dir.and_then(|dir| {
                // It has inherited its parent's default ACL.
                let shared = self.side.tree.shared;
                let stamp = shared.map_or(*stamp, |it| it.stamp_in(&dir, stamp, None));
                set_mode_and_time(&dir, &final_stamp(&dir, &stamp)?)
            });
            self.tolerate(set, || path.clone()).map(drop)
        })?;
        for (path, mode) in &self.plan.read_only {
            self.set_folder_mode(path, *mode)?;
        }
        for (path, stamp) in &self.plan.modes {
            let set = self.side.tree.open(path).and_then(|dir| {
                let mode = final_stamp(&dir, stamp)?.permissions();
                Ok(fchmod(dir, Mode::from_raw_mode(mode))?)
            });
            if let Some((parent, name)) = self.tolerate(set, || path.clone())?.and(path.split()) {
                let record = Some(self.record(*stamp, None, None));
                self.recorder
                    .confirm(self.change(&parent, [(&name[..], record)]))?;
            }
        }
        Ok(())
    }

    pub(super) fn flush(&self) -> Result<()> {
        let flushed = self.durability.wait(&self.anchor);
        flushed.map_err(|cause| Error::cannot_store("the copy", &cause))
    }
}

/// A project directory hands its group down, and a folder must stay fit to scan.
fn final_stamp(dir: &Dir, sent: &Stamp) -> io::Result<Stamp> {
    let inherited = Stamp::of(&rustix::fs::fstat(dir)?).mode & SET_GROUP;
    let mode = sent.mode | inherited | 0o500;
    Ok(Stamp { mode, ..*sent })
}

fn needs_no_data(task: &Task) -> bool {
    matches!(task.action, TaskKind::Link | TaskKind::Restamp)
}
