//! What the server does for the copies of project folders alone.

use std::io::{self, Write};

use azburst_policy::projects::VIEWS;
use jiff::Timestamp;
use serde_bytes::ByteBuf;

use super::home::{Home, mark_change};
use crate::entry::Kind;
use crate::fs::{Attic, Dir, Tree, temporary};
use crate::protocol::{Message, Wire};
use crate::{RelPath, Result};

/// A dependant reads its parent's view to learn where the results are.
const VIEWS_KEPT_SECONDS: i64 = 60 * 24 * 3600;
/// The old views are looked for in one call of so many.
const TIDY_EVERY: u32 = 100;

/// The folders above a project's are not copied, so they are made here. Where the site has come to have a
/// folder in place of a file or a link, that goes to the attic.
pub fn make_base(tree: &Tree) -> io::Result<()> {
    let (root, base) = (tree.root()?, &tree.scope.base);
    if root.walk(base).is_ok() {
        return Ok(());
    }
    let home = Tree::with_target(root, RelPath::default())?;
    mark_change(root);
    for (parent, name) in base.ancestors().filter_map(|it| it.split()) {
        let dir = root.walk(&parent)?;
        if dir.stamp(&name)?.is_some_and(|it| it.kind != Kind::Folder) {
            Attic::new(&home).take(&dir, &parent, &name, &name, false)?;
        }
        dir.make_all([&name[..]], 0o755)?;
    }
    Ok(())
}

pub fn store_views(wire: &Wire, home: &Home, views: &[(u32, ByteBuf)]) -> Result<()> {
    let stored = store(&home.open_or_create()?, views);
    stored.map_err(|cause| home.failed("write in", &cause))?;
    wire.send(&Message::End)
}

fn store(root: &Dir, views: &[(u32, ByteBuf)]) -> io::Result<()> {
    let folder = root.make_all(VIEWS.split('/').map(str::as_bytes), 0o700)?;
    if fastrand::u32(..TIDY_EVERY) == 0 {
        let oldest = Timestamp::now().as_second() - VIEWS_KEPT_SECONDS;
        for (name, _) in folder.names()? {
            if folder.stat(&name).is_ok_and(|it| it.st_mtime < oldest) {
                let _ = folder.remove(&name);
            }
        }
    }
    for (job, text) in views {
        let draft = temporary::new_name();
        folder.create_new(&draft)?.write_all(text)?;
        folder.rename(&draft, &folder, job.to_string().as_bytes())?;
    }
    Ok(())
}
