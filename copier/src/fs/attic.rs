//! Where a file goes instead of being deleted: `.azsync/attic/TIME/ITS/PATH`.

use std::io::{ErrorKind, Result};
use std::time::Duration;

use jiff::Timestamp;
use rustix::fs::{Gid, Mode};
use serde::{Deserialize, Serialize};

use super::{ATTIC, Dir, STATE, Shared, Tree};
use crate::path::{Name, RelPath};

const TIME: &str = "%Y-%m-%dT%H%M%SZ";
/// Ends the name of a folder that holds only what both sides once had.
const COPIES: &str = "-copies";

/// One folder of an attic, which holds what one copy moved there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shelf(pub Name);

impl Shelf {
    /// Oldest first. What azsync did not put in the attic is not among them.
    pub fn all(home: &Dir) -> Result<Vec<Self>> {
        let names = match home.walk(&path()) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Vec::new());
            }
            attic => attic?.names()?,
        };
        let shelves = names.into_iter().map(|(name, _)| Self(name));
        Ok(shelves.filter(|shelf| shelf.time().is_some()).collect())
    }

    pub fn time(&self) -> Option<Timestamp> {
        let text = self.0.get(.."YYYY-MM-DDThhmmssZ".len())?;
        let time = jiff::civil::DateTime::strptime(TIME, text).ok()?;
        jiff::tz::Offset::UTC.to_timestamp(time).ok()
    }

    pub fn is_older_than(&self, age: Duration) -> bool {
        let is_old = |time| Duration::try_from(Timestamp::now().duration_since(time));
        age.is_zero()
            || self
                .time()
                .is_some_and(|time| is_old(time).is_ok_and(|it| it >= age))
    }

    /// In Azure, any other shelf may hold the only copy of a job's result.
    pub fn has_only_copies(&self) -> bool {
        self.0.ends_with(COPIES.as_bytes())
    }

    pub fn path(&self) -> RelPath {
        path().join(&self.0)
    }

    pub fn remove(&self, home: &Dir) -> Result<()> {
        match home.walk(&path())?.remove_all(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

/// Where a home has its attic.
pub fn path() -> RelPath {
    RelPath::from_path(format!("{STATE}/{ATTIC}").as_ref()).expect("two plain names make a path")
}

/// Removes the shelves that `may_go` and that are older than a site's expiry, if it has one.
/// What cannot be removed is left for the next push.
pub fn expire(home: &Dir, expiry: Duration, may_go: impl Fn(&Shelf) -> bool) {
    if !expiry.is_zero() {
        for shelf in Shelf::all(home).unwrap_or_default() {
            if shelf.is_older_than(expiry) && may_go(&shelf) {
                let _ = shelf.remove(home);
            }
        }
    }
}

pub struct Attic<'a> {
    tree: &'a Tree,
    /// This run's own shelves. After the second come the microseconds, and a random part.
    originals: RelPath,
    copies: RelPath,
}

impl<'a> Attic<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let now = Timestamp::now();
        let run = now.subsec_microsecond() << 11 | fastrand::i32(0..1 << 11);
        let now = now.strftime(TIME);
        let [originals, copies] = ["", COPIES].map(|end| {
            let name = Name::new(format!("{now}-{run:08x}{end}").as_bytes());
            Shelf(name.expect("it is a plain name")).path()
        });
        Self {
            tree,
            originals,
            copies,
        }
    }

    /// A colleague's file is never deleted, though the user has had the same.
    pub fn must_keep(&self, dir: &Dir, name: &[u8]) -> bool {
        self.tree.shared.is_some() && dir.stat(name).is_ok_and(|it| !Shared::is_own(&it))
    }

    /// Takes what is called `now` in `folder` and belongs under `name`. Returns where it went.
    pub fn take(
        &self,
        dir: &Dir,
        folder: &RelPath,
        now: &[u8],
        name: &Name,
        is_copy: bool,
    ) -> Result<RelPath> {
        let run = if is_copy {
            &self.copies
        } else {
            &self.originals
        };
        let (tree, here) = (self.tree, self.tree.under_root(folder));
        let is_shared = tree.shared.is_some();
        let moved = match shelve(
            dir,
            now,
            (tree.root()?, is_shared),
            &run.extend(&here),
            name,
        ) {
            // A folder on a mount or a project quota of its own gets an attic of its own. So does one
            // in a project whose parents the user cannot write in.
            Err(error)
                if error.kind() == ErrorKind::CrossesDevices
                    || is_shared && error.kind() == ErrorKind::PermissionDenied =>
            {
                here.extend(&shelve(dir, now, (dir, is_shared), run, name)?)
            }
            moved => moved?,
        };
        Ok(tree.root_at.extend(&moved))
    }
}

/// Whoever can write in a shared folder must be able to add a shelf to its attic.
fn make_shared_attic(top: &Dir) -> Result<()> {
    let like = rustix::fs::fstat(top)?;
    for depth in [1, 2] {
        let made = top.make_all(path().names().take(depth), 0o700)?;
        // These fail for one that somebody else has made.
        let _ = rustix::fs::fchown(&made, None, Some(Gid::from_raw(like.st_gid)));
        let _ = rustix::fs::fchmod(&made, Mode::from_raw_mode(like.st_mode | 0o700));
    }
    Ok(())
}

fn shelve(
    dir: &Dir,
    now: &[u8],
    (top, is_shared): (&Dir, bool),
    shelf: &RelPath,
    name: &Name,
) -> Result<RelPath> {
    if is_shared {
        make_shared_attic(top)?;
    }
    let to = top.make_all(shelf.names(), 0o700)?;
    let mut name = name.clone();
    // One run can set a name aside twice: a killed run's leftover, and then the file itself.
    while to.stamp(&name)?.is_some() {
        name = Name::new(&[&name[..], b"+"].concat()).ok_or(ErrorKind::InvalidFilename)?;
    }
    dir.rename(now, &to, &name)?;
    Ok(shelf.join(&name))
}
