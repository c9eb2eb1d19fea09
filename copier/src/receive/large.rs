//! Puts a large file together from pieces that come in any order, over any stream.

use std::io;
use std::sync::Arc;

use super::assembly::{Assembly, Count, Description, Open};
use super::deliver::{Receiver, Staged};
use crate::delta::{Question, Signature};
use crate::entry::{Hash, Stamp};
use crate::fs::content::{PIECE, Source};
use crate::fs::{Dir, temporary};
use crate::parallel::lock;
use crate::protocol::{FileId, MOST_UNDER_WAY, Message, Piece, largest_growth};
use crate::{Error, Result};

impl<'a> Receiver<'a> {
    fn assembly(&self, file: FileId) -> Result<Arc<Assembly<'a>>> {
        let (task, folder) = (self.task(file)?, &self.folder(file.folder)?.path);
        let mut all = lock(&self.assemblies);
        if all.len() > MOST_UNDER_WAY {
            return Err(Error::protocol("it sends too many files at once"));
        }
        let (open, count) = Default::default();
        let new = || {
            Arc::new(Assembly {
                task,
                folder,
                open,
                count,
            })
        };
        Ok(all.entry(file).or_insert_with(new).clone())
    }

    /// Opens the partial file at the first call. With `signature`, what is there is kept and described.
    fn opened<'b>(
        &self,
        assembly: &'b Assembly,
        signature: Option<Description>,
    ) -> Result<Option<&'b Open>> {
        let name = &assembly.task.entry.name;
        let open = assembly.open.get_or_init(|| {
            let partial = temporary::partial_name(name, self.run);
            lock(&self.partials).insert((assembly.folder.clone(), partial.clone()));
            let dir = self.side.tree.open(assembly.folder);
            let open = dir.and_then(|dir| {
                if let Some(left) = self.plan.partial_of(assembly.folder, name) {
                    // Without it, the file is sent from its start.
                    let _ = claim(&dir, left, &partial);
                }
                Open::new(dir, assembly.task, &partial, signature)
            });
            self.tolerate(open, || assembly.folder.join(name))
        });
        open.as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    pub(super) fn describe(&self, file: FileId, question: &Question) -> Result<()> {
        let (assembly, mut signature) = (self.assembly(file)?, Signature::default());
        match question {
            Question::First(samples) => {
                self.opened(&assembly, Some((samples, &mut signature)))?;
            }
            Question::Pieces => {
                let name = temporary::partial_name(&assembly.task.entry.name, self.run);
                if let Some(open) = self.opened(&assembly, None)? {
                    match Source::open(&open.dir, &name) {
                        Ok(clone) => signature = Signature::of_clone(&clone),
                        Err(cause) => lock(&assembly.count).failure = Some(cause),
                    }
                }
            }
            Question::Chunks(differing) => {
                if let Some(old) = self.opened(&assembly, None)?.and_then(|it| it.old.as_ref()) {
                    signature =
                        Signature::of_the_rest(old, differing, assembly.task.entry.stamp.size);
                }
            }
        }
        self.side.wire.send(&Message::Basis(file, signature))
    }

    pub(super) fn write_piece(&self, piece: Piece) -> Result<()> {
        let assembly = self.assembly(piece.file)?;
        let (offset, length) = (piece.number.saturating_mul(PIECE), piece.recipe.length());
        if length > PIECE
            || offset.saturating_add(length) > largest_growth(&assembly.task.entry.stamp)
        {
            return Err(Error::protocol("a piece lies outside its file"));
        }
        let written = self.opened(&assembly, None)?.map(|open| {
            let bytes = piece.recipe.build(open.old.as_ref().map(|old| &old.file))?;
            let holes = piece.sparse && !open.used.contains(&piece.number);
            Some(open.partial.write(piece.number, &bytes, holes))
        });
        self.progress.add(0, length);
        let mut count = lock(&assembly.count);
        match written {
            Some(Some(Err(cause))) if crate::error::stops_all_writing(&cause) => {
                let path = assembly.folder.join(&assembly.task.entry.name);
                return Err(Error::cannot_store(path, &cause));
            }
            Some(Some(Err(cause))) => count.failure = Some(cause),
            Some(None) => count.stale_basis = true,
            Some(Some(Ok(()))) | None => {}
        }
        if !count.written.insert(piece.number) {
            return Err(Error::protocol("it sends a piece twice"));
        }
        self.finish_if_whole(piece.file, &assembly, &mut count)
    }

    pub(super) fn end_file(
        &self,
        file: FileId,
        pieces: u64,
        read: Option<(Stamp, Hash)>,
    ) -> Result<()> {
        let assembly = self.assembly(file)?;
        let mut count = lock(&assembly.count);
        count.whole = Some((pieces, read));
        self.finish_if_whole(file, &assembly, &mut count)
    }

    fn finish_if_whole(
        &self,
        file: FileId,
        assembly: &Assembly<'a>,
        count: &mut Count,
    ) -> Result<()> {
        let Some((_, read)) = count
            .whole
            .filter(|(pieces, _)| *pieces == count.written.len() as u64)
        else {
            return Ok(());
        };
        lock(&self.assemblies).remove(&file);
        self.side.wire.send(&Message::Closed)?;
        // The partial file stays for the next try, which sends only what differs.
        let Some((stamp, hash)) = read else {
            return Ok(());
        };
        if count.stale_basis {
            lock(&self.retry).push(file);
            return Ok(());
        }
        let Assembly { task, folder, .. } = *assembly;
        self.settle(task, &stamp)?;
        self.progress.add(1, 0);
        let Some(open) = self.opened(assembly, None)? else {
            return Ok(());
        };
        let partial = temporary::partial_name(&task.entry.name, self.run);
        let mut staged = Staged::new(&open.dir, task, partial.clone());
        (staged.stamp, staged.hash) = (stamp, Some(hash));
        let holes = task.entry.stamp.size - task.entry.data_bytes();
        staged.bytes = stamp.size.saturating_sub(holes).max(1).min(stamp.size);
        let sealed = count.failure.take().map_or(Ok(()), Err).and_then(|()| {
            open.partial.file.set_len(stamp.size)?;
            self.seal(&open.dir, &open.partial.file, &stamp, task)?;
            self.durability.file_written(&open.partial.file)
        });
        if self
            .tolerate(sealed, || folder.join(&task.entry.name))?
            .is_some()
        {
            self.deliver(&open.dir, folder, vec![staged])?;
        }
        lock(&self.partials).remove(&(folder.clone(), partial));
        Ok(())
    }
}

/// Takes over an earlier run's partial file, unless that run is still writing to it.
fn claim(dir: &Dir, left: &[u8], own: &[u8]) -> io::Result<()> {
    dir.read(left)?.try_lock_shared()?;
    dir.rename(left, dir, own)
}
