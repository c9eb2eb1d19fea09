//! Gives a finished file its name without losing what a job writes there at the same moment.
//!
//! Looking first and renaming after leaves a gap. So the old file is moved out of the way, where
//! nothing new can open it, and judged there.

use std::io::{ErrorKind, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::fs::{RenameFlags, renameat_with};
use rustix::io::Errno;

use super::temporary::held_name;
use super::{Attic, Dir, Tree, delays, lease};
use crate::entry::{Entry, Hash, Kind, Stamp};
use crate::path::{Name, RelPath};

/// What becomes of a file that makes way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aside {
    /// It is deleted.
    No,
    /// It goes to the attic as a version that both sides have had.
    Base,
    /// It goes to the attic as one that the other side never had.
    Loser,
}

/// The file that a plan means to replace, as the scan saw it.
#[derive(Clone, Copy, Debug)]
pub struct Replacing {
    pub stamp: Stamp,
    pub aside: Aside,
    /// The hash of its content, if it is surely the version that the records describe.
    pub hash: Option<Hash>,
}

impl Replacing {
    pub fn new(entry: &Entry, aside: Aside) -> Self {
        let mut stamp = entry.stamp;
        if entry.group().is_some() {
            // Its change time moves whenever another of its names is replaced.
            stamp.touch = 0;
        }
        let hash = None;
        Self { stamp, aside, hash }
    }

    /// A write since the scan may have kept the size and the time, and must then not be lost.
    fn seen_as(&self, now: &Stamp) -> Self {
        match self.stamp.touch == 0 || self.stamp.touch == now.touch {
            true => *self,
            false => Self {
                aside: Aside::Loser,
                ..*self
            },
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Placed {
    Done,
    /// Done, and the old file is at this path, for this reason.
    SetAside(RelPath, Aside),
    /// Something wrote to the name since the scan, or is about to. The new file is not used.
    Kept,
}

pub struct Placer<'a> {
    pub attic: Attic<'a>,
    force: bool,
    /// False on a network file system, where a stamp may be cached and a writer cannot be seen.
    has_leases: bool,
    /// Cleared once the file system turns down renameat2's flags, as NFS does.
    has_flags: AtomicBool,
}

impl<'a> Placer<'a> {
    pub fn new(tree: &'a Tree, force: bool, has_leases: bool) -> Self {
        Self {
            attic: Attic::new(tree),
            force,
            has_leases,
            has_flags: AtomicBool::new(true),
        }
    }

    /// Renames `new` to `name`. Unless that is done, the caller removes `new`.
    pub fn place(
        &self,
        dir: &Dir,
        folder: &RelPath,
        new: &[u8],
        name: &Name,
        old: Option<&Replacing>,
    ) -> Result<Placed> {
        let now = old.map(|_| dir.stamp(name)).transpose()?.flatten();
        match old.zip(now) {
            None if self.rename_if_free(dir, new, name)? => return Ok(Placed::Done),
            Some((old, now)) if self.is_untouched(dir, name, Some(old))? => {
                return self.replace(dir, folder, new, name, Some(&old.seen_as(&now)));
            }
            _ => {}
        }
        if self.force {
            self.replace(dir, folder, new, name, old)
        } else {
            Ok(Placed::Kept)
        }
    }

    fn replace(
        &self,
        dir: &Dir,
        folder: &RelPath,
        new: &[u8],
        name: &Name,
        old: Option<&Replacing>,
    ) -> Result<Placed> {
        let held = held_name(name);
        let exchanged = self.exchange(dir, new, &held, name)?;
        // Without an exchange the name is absent for a moment. A plain rename over it would be
        // seamless, but could bury a file that a job has just renamed into place.
        if !exchanged && !self.rename_if_free(dir, name, &held)? {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let untouched = self.is_untouched(dir, &held, old)?;
        let set_aside = || self.attic.take(dir, folder, &held, name, false);
        if !untouched && !self.force {
            if exchanged {
                renameat_with(dir, &held[..], dir, &name[..], RenameFlags::EXCHANGE)?;
            }
            // After an exchange it is our own file that is held, but a job may have opened it.
            if exchanged || !self.rename_if_free(dir, &held, name)? {
                set_aside()?;
            }
            return Ok(Placed::Kept);
        }
        if !exchanged && !self.rename_if_free(dir, new, name)? {
            return set_aside().map(|_| Placed::Kept);
        }
        let aside = old.filter(|_| untouched).map(|old| old.aside);
        self.dispose(dir, folder, &held, name, aside.unwrap_or(Aside::Loser))
    }

    fn dispose(
        &self,
        dir: &Dir,
        folder: &RelPath,
        held: &[u8],
        name: &Name,
        aside: Aside,
    ) -> Result<Placed> {
        let aside = match aside {
            Aside::No if self.attic.must_keep(dir, held) => Aside::Base,
            Aside::No => return dir.remove(held).map(|()| Placed::Done),
            aside => aside,
        };
        let shelf = self
            .attic
            .take(dir, folder, held, name, aside == Aside::Base)?;
        Ok(Placed::SetAside(shelf, aside))
    }

    /// Takes a file away, unless it has been written to since the scan. `None` if it has gone by itself.
    pub fn retire(
        &self,
        dir: &Dir,
        folder: &RelPath,
        name: &Name,
        old: &Replacing,
    ) -> Result<Option<Placed>> {
        let Some(now) = dir.stamp(name)? else {
            return Ok(None);
        };
        let (held, forced) = (held_name(name), self.force && old.aside == Aside::Loser);
        if !forced && !self.is_untouched(dir, name, Some(old))? {
            return Ok(Some(Placed::Kept));
        }
        if !self.rename_if_free(dir, name, &held)? {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let give_back = || self.rename_if_free(dir, &held, name);
        let aside = match forced || self.is_untouched(dir, &held, Some(old))? {
            true => old.seen_as(&now).aside,
            false if give_back()? => return Ok(Some(Placed::Kept)),
            false => Aside::Loser,
        };
        // A full disk has no room for the attic's folders.
        let disposed = self.dispose(dir, folder, &held, name, aside);
        disposed.inspect_err(|_| drop(give_back())).map(Some)
    }

    fn is_untouched(&self, dir: &Dir, name: &[u8], old: Option<&Replacing>) -> Result<bool> {
        let Some(Replacing { stamp, .. }) = old else {
            return Ok(false);
        };
        if !self.has_leases {
            dir.refresh(name);
        }
        // A writer that has the file open would go on writing into one that has no name.
        let in_use = self.has_leases
            && stamp.kind == Kind::File
            && dir
                .read(name)
                .is_ok_and(|file| lease::is_open_for_writing(&file));
        Ok(!in_use && dir.stamp(name)?.is_some_and(|now| now.is_still(stamp)))
    }

    /// Puts `new` at `name` and the old file at `held` in one step, where that can be done. It goes
    /// by way of `held` so that a kill never leaves the old file under a name that gets cleared away.
    fn exchange(&self, dir: &Dir, new: &[u8], held: &[u8], name: &[u8]) -> Result<bool> {
        if !self.has_flags.load(Relaxed) || !self.rename_if_free(dir, new, held)? {
            return Ok(false);
        }
        let exchange = || renameat_with(dir, held, dir, name, RenameFlags::EXCHANGE);
        let exchanged = delays::on(name, exchange).is_ok();
        if !exchanged {
            dir.rename(held, dir, new)?;
        }
        Ok(exchanged)
    }

    /// Returns false, having changed nothing, if something is called `to`.
    pub fn rename_if_free(&self, dir: &Dir, from: &[u8], to: &[u8]) -> Result<bool> {
        if self.has_flags.load(Relaxed) {
            match delays::on(from, || {
                renameat_with(dir, from, dir, to, RenameFlags::NOREPLACE)
            }) {
                Ok(()) => return Ok(true),
                Err(Errno::EXIST) => return Ok(false),
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                    self.has_flags.store(false, Relaxed);
                }
                Err(error) => return Err(error.into()),
            }
        }
        // A link never replaces. It suits only our own names: a user's could change before the unlink.
        if super::temporary::recognise(from).is_some() {
            match dir.hard_link(from, dir, to) {
                Ok(()) => return dir.remove(from).map(|()| true),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
                // A folder, or a file system without hard links.
                Err(_) => {}
            }
        }
        let free = dir.stamp(to)?.is_none();
        if free {
            dir.rename(from, dir, to)?;
        }
        Ok(free)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const NEW: &str = ".azsync-new.0000000000000001";

    /// Runs `check` on a file system with renameat2's flags and as on one without, such as NFS.
    /// It gets a way to write `out`, and to replace it as if the last look had found it untouched.
    fn on_both(check: impl Fn(&std::path::Path, &dyn Fn(Aside) -> Placed)) {
        for has_flags in [true, false] {
            let top = tempfile::tempdir().unwrap();
            fs::write(top.path().join("out"), "old").unwrap();
            fs::write(top.path().join(NEW), "ours").unwrap();
            let tree = Tree::in_place(Dir::open(top.path()).ok(), RelPath::default());
            let (dir, name) = (tree.root().unwrap(), Name::new(b"out").unwrap());
            let stamp = dir.stamp(&name).unwrap().unwrap();
            let placer = Placer::new(&tree, false, true);
            placer.has_flags.store(has_flags, Relaxed);
            check(top.path(), &|aside| {
                let (hash, folder) = (None, RelPath::default());
                let old = Replacing { stamp, aside, hash };
                let placed = placer.replace(dir, &folder, NEW.as_bytes(), &name, Some(&old));
                placed.unwrap()
            });
            assert!(!top.path().join(".azsync-old.out").exists());
        }
    }

    #[test]
    fn an_untouched_file_is_replaced_and_nothing_else_is_left() {
        on_both(|top, replace| {
            assert_eq!(replace(Aside::No), Placed::Done);
            assert_eq!(fs::read(top.join("out")).unwrap(), b"ours");
            assert_eq!(fs::read_dir(top).unwrap().count(), 1);
        });
    }

    #[test]
    fn a_write_after_the_last_look_is_kept() {
        on_both(|top, replace| {
            fs::write(top.join("out"), "a job's").unwrap();
            assert_eq!(replace(Aside::No), Placed::Kept);
            assert_eq!(fs::read(top.join("out")).unwrap(), b"a job's");
        });
    }

    #[test]
    fn a_file_that_is_set_aside_can_be_found_where_the_report_says() {
        on_both(|top, replace| {
            let Placed::SetAside(shelf, _) = replace(Aside::Loser) else {
                panic!("not set aside");
            };
            assert_eq!(fs::read(top.join(shelf.as_path())).unwrap(), b"old");
            assert_eq!(fs::read(top.join("out")).unwrap(), b"ours");
        });
    }
}
