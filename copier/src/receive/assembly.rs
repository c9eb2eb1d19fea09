//! A large file while its pieces arrive: the partial file, and which pieces it has.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::sync::{Mutex, OnceLock};

use super::plan::Task;
use crate::Result;
use crate::delta::{MOST_PIECES, Signature, is_mostly_in_place};
use crate::entry::{Hash, Kind, Stamp};
use crate::fs::content::{PIECE, Source};
use crate::fs::{Dir, Partial, lease};
use crate::path::RelPath;

const SLOW_TO_FREE: u64 = 64 << 20;

/// The new version's samples, and where the answer goes.
pub(super) type Description<'a> = (&'a [(u64, Hash)], &'a mut Signature);

pub(super) struct Assembly<'a> {
    pub task: &'a Task,
    pub folder: &'a RelPath,
    /// `None` inside if the partial file cannot be written, which has been noted.
    pub open: OnceLock<Result<Option<Open>>>,
    pub count: Mutex<Count>,
}

pub(super) struct Open {
    pub dir: Dir,
    pub partial: Partial,
    pub old: Option<Source>,
    /// The pieces that hold an earlier run's data or the old version's, where a hole must be written as zeros.
    pub used: HashSet<u64>,
}

#[derive(Default)]
pub(super) struct Count {
    pub written: HashSet<u64>,
    /// The number of pieces, the stamp and the hash, once the sender has said.
    pub whole: Option<(u64, Option<(Stamp, Hash)>)>,
    pub stale_basis: bool,
    pub failure: Option<io::Error>,
}

impl Open {
    pub fn new(
        dir: Dir,
        task: &Task,
        name: &[u8],
        signature: Option<Description>,
    ) -> io::Result<Self> {
        let earlier = signature.as_ref().and_then(|_| Self::earlier(&dir, name));
        let (partial, started) = match earlier {
            Some((partial, started)) => (partial, Some(started)),
            None => {
                // Its absence is the usual case, and any other failure shows in the next line.
                let _ = dir.remove(name);
                (dir.create_new(name)?, None)
            }
        };
        // Where there are no locks, `claim` fails too.
        let _ = partial.try_lock();
        let mut open = Self {
            dir,
            partial: Partial::new(partial),
            old: None,
            used: HashSet::new(),
        };
        if let Some((samples, signature)) = signature {
            let old = Source::open(&open.dir, &task.entry.name).ok();
            *signature = match (&started, &old) {
                (None, Some(old)) if is_mostly_in_place(old, samples) => {
                    open.seed(task, name, old)?
                }
                _ => Signature::of(started.as_ref(), old.as_ref()),
            };
            let described = signature.partial.iter().map(|&(number, _)| number);
            open.used.extend(described);
            open.old = old;
        }
        Ok(open)
    }

    /// Starts the partial file, which is called `name`, as the old version.
    fn seed(&mut self, task: &Task, name: &[u8], old: &Source) -> io::Result<Signature> {
        let (size, had) = (task.entry.stamp.size, old.stamp());
        // What the signature cannot describe must not show through a hole.
        let longest = size.min(MOST_PIECES as u64 * PIECE);
        if !self.partial.clone_of(old, longest)? {
            return Signature::seeding(&self.partial, old, size);
        }
        let clone = Source::open(&self.dir, name)?;
        self.used.extend(clone.pieces());
        // The stamp has the change time, so the clone is of the very version that the plan saw.
        let is_as_planned = old.was_read_whole()? && !lease::is_open_for_writing(&old.file);
        let planned = (task.old.as_ref()).filter(|it| is_as_planned && it.stamp == had);
        Ok(match planned.and_then(|it| it.hash) {
            Some(hash) if had.size < longest => Signature::of_unread_clone(had.size, hash),
            _ => Signature::of_clone(&clone),
        })
    }

    /// An earlier run's partial file, for writing and for reading, if it is fit to go on with.
    fn earlier(dir: &Dir, name: &[u8]) -> Option<(File, Source)> {
        // With a second name, it is a finished file whose run was killed between link and unlink.
        let stat = dir.stat(name).ok().filter(|stat| stat.st_nlink == 1)?;
        let stamp = Some(Stamp::of(&stat)).filter(|stamp| stamp.kind == Kind::File)?;
        let partial = dir.open_or_create(name).ok()?;
        // What the signature cannot describe must not show through a hole.
        partial
            .set_len(stamp.size.min(MOST_PIECES as u64 * PIECE))
            .ok()?;
        Some((partial, Source::open(dir, name).ok()?))
    }
}

impl Drop for Open {
    /// The last close of a replaced file frees its blocks, and the copy need not wait for that.
    fn drop(&mut self) {
        if let Some(old) = self.old.take_if(|old| old.stamp().size > SLOW_TO_FREE) {
            let _ = std::thread::Builder::new().spawn(move || drop(old));
        }
    }
}
