//! What an attic holds, shelf by shelf. Each end looks at its own.

use crate::entry::{Folder, Kind};
use crate::fs::attic::{self, Shelf};
use crate::fs::{Dir, Tree};
use crate::path::RelPath;
use crate::protocol::Shelved;
use crate::scan::Scan;
use crate::{Error, Result};

/// The shelves that are `wanted` and have `path`, oldest first.
pub fn holding(
    home: &Dir,
    path: &RelPath,
    wanted: impl Fn(&Shelf) -> bool,
) -> Result<Vec<Shelved>> {
    let unreadable = |cause| Error::Local(format!("cannot read {}: {cause}", attic::path()));
    let mut found = Vec::new();
    for shelf in Shelf::all(home)
        .map_err(unreadable)?
        .into_iter()
        .filter(wanted)
    {
        let top = shelf.path().extend(path);
        let stamp = top
            .split()
            .and_then(|(up, name)| home.walk(&up).ok()?.stamp(&name).ok()?);
        let Some(stamp) = stamp else { continue };
        let scan = Scan::of_everything(&Tree::with_target(home, top.clone()).map_err(unreadable)?)?;
        // The way down ends at the first folder that has other than one name.
        let mut common = top;
        while let Some([only]) = scan.folder(&common).map(|folder| &folder.entries[..]) {
            common = common.join(&only.name);
        }
        found.push(Shelved {
            amount: Folder::space(&scan.folders),
            is_folder: stamp.kind == Kind::Folder,
            common: common.below(&shelf.path()).unwrap_or_default(),
            shelf,
        });
    }
    Ok(found)
}

/// What in Azure's attic may be the only copy of a job's result, newest first.
pub fn originals(home: &Dir, path: &RelPath) -> Result<Vec<Shelved>> {
    let mut found = holding(home, path, |shelf| !shelf.has_only_copies())?;
    found.retain(|shelved| shelved.amount.files > 0);
    found.reverse();
    Ok(found)
}

pub fn empty(home: &Dir, shelves: &[Shelf]) -> Result<()> {
    shelves.iter().try_for_each(|shelf| {
        let failed = |cause| Error::Local(format!("cannot remove {}: {cause}", shelf.path()));
        shelf.remove(home).map_err(failed)
    })
}

impl Shelved {
    /// Where in the home it all is.
    pub fn place(&self) -> RelPath {
        self.shelf.path().extend(&self.common)
    }
}
