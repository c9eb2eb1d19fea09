//! Gives a job's results their names in the order in which they were written, since tools take a
//! last small file to mean that all is done.

use super::deliver::{Receiver, Staged};
use super::plan::Task;
use crate::Result;
use crate::entry::{Hash, Stamp};
use crate::parallel::lock;
use crate::path::RelPath;

/// A whole file under its temporary name. If the copy breaks off, the next one clears it.
pub(super) struct Parked<'a> {
    folder: RelPath,
    task: &'a Task,
    temporary: Vec<u8>,
    stamp: Stamp,
    hash: Option<Hash>,
    bytes: u64,
}

impl<'a> Receiver<'a> {
    pub(super) fn park(&self, folder: &RelPath, staged: Vec<Staged<'_, 'a>>) {
        lock(&self.parked).extend(staged.into_iter().map(|mut each| Parked {
            folder: folder.clone(),
            task: each.task,
            temporary: each.disown(),
            stamp: each.stamp,
            hash: each.hash,
            bytes: each.bytes,
        }));
    }

    pub(super) fn place_parked(&self) -> Result<()> {
        let mut parked = std::mem::take(&mut *lock(&self.parked));
        // Files of one tick of the clock have no order, and a marker is the smallest.
        parked.sort_by_key(|each| (each.stamp.time(), std::cmp::Reverse(each.stamp.size)));
        for run in parked.chunk_by(|a, b| a.folder == b.folder) {
            let folder = &run[0].folder;
            let Some(dir) = self.open_for(folder, run.iter().map(|each| each.task)) else {
                continue;
            };
            let staged = run.iter().map(|each| {
                let mut staged = Staged::new(&dir, each.task, each.temporary.clone());
                (staged.stamp, staged.hash, staged.bytes) = (each.stamp, each.hash, each.bytes);
                staged
            });
            self.place_all(&dir, folder, staged.collect())?;
        }
        Ok(())
    }
}
