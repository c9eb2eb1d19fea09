//! What the receiver accepts of the sender's listings, trusting none of their paths.

use super::planner::Planner;
use crate::entry::{Folder, Kind};
use crate::fs::temporary;
use crate::scan::DEEPEST_FOLDER;
use crate::{Error, Result};

impl Planner<'_> {
    /// A listing must be of a folder that is known to be part of the copy, and name nothing outside it.
    pub(super) fn check(&self, theirs: &Folder) -> Result<()> {
        let path = &theirs.path;
        let known = self.fates.contains_key(path) || self.own.position(path).is_some();
        let last = self.plan.folders.last();
        let in_order = last.is_none_or(|last| last.path < *path)
            && theirs.entries.is_sorted_by(|a, b| a.name < b.name);
        if !known || !in_order || path.as_bytes().len() > DEEPEST_FOLDER {
            return Err(Error::protocol(format!("it lists {path} out of turn")));
        }
        let way_down = self.side.tree.scope.way_down(path);
        let is_seen = self.side.tree.scope.sees(path);
        for entry in theirs.plain() {
            let (name, kind) = (&entry.name, entry.stamp.kind);
            let (inside, is_folder) = (path.join(name), kind == Kind::Folder);
            let in_copy = match &way_down {
                Some(_) => is_folder || inside == self.side.tree.scope.target,
                None => self.rules.matching(inside.as_path(), is_folder).is_none(),
            };
            let sound = (kind == Kind::Link) == entry.target().is_some();
            if !in_copy || !is_seen(name) || !sound || temporary::recognise(name).is_some() {
                return Err(Error::protocol(format!(
                    "it offers {inside}, which is no part of this copy"
                )));
            }
        }
        Ok(())
    }
}
