//! Writes a batch of small files, or of hard links, into one folder.

use std::io;

use super::deliver::{Receiver, Staged};
use crate::entry::Hash;
use crate::fs::content::{self, Source, Sum};
use crate::fs::{Dir, temporary};
use crate::parallel::{self, THREADS, lock};
use crate::path::RelPath;
use crate::protocol::{FileId, SmallFile};
use crate::{Error, Result};

impl Receiver<'_> {
    pub(super) fn write_files(&self, folder: u32, files: Vec<SmallFile>) -> Result<()> {
        let path = &self.folder(folder)?.path;
        let mut tasks = Vec::with_capacity(files.len());
        for file in &files {
            let task = self.task(FileId {
                folder,
                entry: file.entry,
            })?;
            if file.stamp.size != file.bytes.len() as u64 {
                return Err(Error::protocol("a file is not of the size that it claims"));
            }
            self.settle(task, &file.stamp)?;
            tasks.push(task);
        }
        let Some(dir) = self.open_for(path, tasks.iter().copied()) else {
            return Ok(());
        };
        let mut batch = Vec::with_capacity(files.len());
        for (task, file) in tasks.into_iter().zip(files) {
            let mut staged = Staged::new(&dir, task, temporary::new_name());
            (staged.stamp, staged.bytes) = (file.stamp, file.stamp.size);
            staged.hash = Some(Sum::of_one_piece(&file.bytes));
            let written = self.write_file(&dir, &staged, &file);
            if self
                .tolerate(written, || path.join(&task.entry.name))?
                .is_some()
            {
                batch.push(staged);
            }
            self.progress.add(1, file.stamp.size);
        }
        self.deliver(&dir, path, batch)
    }

    fn write_file(&self, dir: &Dir, staged: &Staged, file: &SmallFile) -> io::Result<()> {
        let output = dir.create_new(&staged.temporary)?;
        content::write_at(&output, &file.bytes, 0, file.sparse)?;
        if file.sparse {
            output.set_len(file.stamp.size)?;
        }
        self.seal(dir, &output, &file.stamp, staged.task)?;
        self.durability.file_written(&output)
    }

    /// A name is linked only to a file that is the listed version. Otherwise its data is asked for.
    pub(super) fn write_links(&self, folder: u32, links: Vec<(u32, RelPath, Hash)>) -> Result<()> {
        let path = &self.folder(folder)?.path;
        let ids = links.iter().map(|&(entry, ..)| FileId { folder, entry });
        let tasks = ids.map(|id| self.task(id)).collect::<Result<Vec<_>>>()?;
        let Some(dir) = self.open_for(path, tasks.iter().copied()) else {
            return Ok(());
        };
        let mut batch = Vec::with_capacity(links.len());
        // Neighbours are mostly linked to neighbours.
        let mut from: Option<(RelPath, Dir)> = None;
        for (task, (entry, first, hash)) in tasks.into_iter().zip(links) {
            let (parent, name) = first
                .split()
                .filter(|_| first.starts_with(&self.side.tree.scope.target))
                .ok_or_else(|| Error::protocol("it links to a file outside the copy"))?;
            if from.as_ref().is_none_or(|(open, _)| *open != parent) {
                from = self.side.tree.open(&parent).ok().map(|dir| (parent, dir));
            }
            let mut staged = Staged::new(&dir, task, temporary::new_name());
            staged.hash = Some(hash);
            let linked = from.as_ref().and_then(|(_, from)| {
                from.hard_link(&name, &dir, &staged.temporary).ok()?;
                Source::open(&dir, &staged.temporary).ok()
            });
            let listed = &task.entry.stamp;
            let is_listed = |file: Source| {
                let found = file.stamp();
                found.is_copy_of(listed)
                    && found.mode == listed.mode
                    && self.hash(&file) == Some(hash)
            };
            if linked.is_some_and(is_listed) {
                self.settle(task, listed)?;
                self.progress.add(1, 0);
                batch.push(staged);
            } else {
                lock(&self.retry).push(FileId { folder, entry });
            }
        }
        self.deliver(&dir, path, batch)
    }

    /// An old version can have the new one's size and time. Each file is read once for all its names.
    fn hash(&self, file: &Source) -> Option<Hash> {
        let inode = rustix::fs::fstat(&file.file).ok()?.st_ino;
        let known = lock(&self.link_hashes).get(&inode).copied();
        let hash = known.or_else(|| file.hash().ok())?;
        lock(&self.link_hashes).insert(inode, hash);
        Some(hash)
    }

    /// Records the change times that the last of the hard links has left, or the next copy would
    /// read every such file.
    pub(super) fn record_linked(&self) -> Result<()> {
        if lock(&self.link_hashes).is_empty() {
            return Ok(());
        }
        let direction = self.side.request.direction;
        parallel::try_each(&lock(&self.linked), THREADS, |(folder, change)| {
            let Ok(dir) = self.side.tree.open(folder) else {
                return Ok(());
            };
            self.recorder.confirm(change.revised(|name, record| {
                let (mut record, now) = (record?, dir.fresh_stamp(name).ok()?);
                let [_, own] = record.stamps(direction);
                let has_moved = now.is_still(own) && now.touch != own.touch;
                own.touch = now.touch;
                has_moved.then_some(Some(record))
            }))
        })
    }
}
