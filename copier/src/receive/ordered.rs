//! Gives a job's results their names in the order in which they were written, since tools take a
//! last small file to mean that all is done.

use super::deliver::{Receiver, Staged};
use crate::Result;
use crate::parallel::lock;

impl Receiver<'_> {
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
