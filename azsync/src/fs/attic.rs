//! Where a file goes instead of being deleted: `.azsync/attic/TIME/ITS/PATH`.

use std::io::{ErrorKind, Result};
use std::path::Path;

use super::{ATTIC, Dir, STATE, Tree};
use crate::path::{Name, RelPath};

pub struct Attic<'a> {
    tree: &'a Tree,
    /// This run's own folder. The random part keeps two runs in one second apart.
    run: RelPath,
}

impl<'a> Attic<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H%M%SZ");
        let run = format!("{STATE}/{ATTIC}/{now}-{:08x}", fastrand::u32(..));
        let run = RelPath::from_path(Path::new(&run)).expect("three plain names make a path");
        Self { tree, run }
    }

    /// Takes what is called `now` in `folder` and belongs under `name`. Returns where it went.
    pub fn take(&self, dir: &Dir, folder: &RelPath, now: &[u8], name: &Name) -> Result<RelPath> {
        let here = self.tree.locate(folder);
        let shelf = self.run.extend(&here);
        match shelve(dir, now, self.tree.root()?, &shelf, name) {
            // A folder on a mount or a project quota of its own gets an attic of its own.
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                Ok(here.extend(&shelve(dir, now, dir, &self.run, name)?))
            }
            moved => moved,
        }
    }
}

fn shelve(dir: &Dir, now: &[u8], top: &Dir, shelf: &RelPath, name: &Name) -> Result<RelPath> {
    let to = top.make_all(shelf.names(), 0o700)?;
    let mut name = name.clone();
    // One run can set a name aside twice: a killed run's leftover, and then the file itself.
    while to.stamp(&name)?.is_some() {
        name = Name::new(&[&name[..], b"+"].concat()).ok_or(ErrorKind::InvalidFilename)?;
    }
    dir.rename(now, &to, &name)?;
    Ok(shelf.join(&name))
}
