//! The part of a home that a copy is about, and where one side keeps it.

use std::io::{ErrorKind, Result};

use super::{Dir, Shared, content};
use crate::entry::Hash;
use crate::parallel::{self, THREADS};
use crate::path::{Name, RelPath};

/// Both ends name a file by its path in the Azure home.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// Where scans start: the top, the folder that a pull puts in another place, or in a project the
    /// deepest folder on the way that the site has.
    pub base: RelPath,
    /// What is copied. Of the folders from `base` down to it, only the way down is seen.
    pub target: RelPath,
    /// Sorted. Unless there are none, only these names of the target are seen.
    pub picked: Vec<Name>,
}

impl Scope {
    pub fn in_place(target: RelPath) -> Self {
        Self {
            target,
            ..Self::default()
        }
    }

    /// Which names of a folder are part of the copy.
    pub fn sees(&self, folder: &RelPath) -> impl Fn(&[u8]) -> bool {
        let only = self.way_down(folder);
        let picked = Some(&self.picked).filter(|it| !it.is_empty() && *folder == self.target);
        move |name| {
            only.as_ref().is_none_or(|only| only[..] == *name)
                && picked.is_none_or(|all| all.binary_search_by(|it| it[..].cmp(name)).is_ok())
        }
    }

    /// The only name that matters in a folder above the target.
    pub fn way_down(&self, folder: &RelPath) -> Option<Name> {
        Name::new(self.target.below(folder)?.names().next()?)
    }
}

#[derive(Debug)]
pub struct Tree {
    /// A home, or a folder in a project. It is `None` before a user's first push.
    root: Option<Dir>,
    pub scope: Scope,
    /// The place of the scope's base.
    at: RelPath,
    /// The place of the root, which is the top unless it is in a project.
    pub root_at: RelPath,
    /// Only a project's tree at the site has it.
    pub shared: Option<Shared>,
}

impl Tree {
    pub fn new(root: Option<Dir>, scope: Scope, at: RelPath) -> Self {
        Self {
            root,
            scope,
            at,
            root_at: RelPath::default(),
            shared: None,
        }
    }

    pub fn in_project(self, root_at: RelPath, shared: Shared) -> Self {
        Self {
            root_at,
            shared: Some(shared),
            ..self
        }
    }

    pub fn in_place(root: Option<Dir>, target: RelPath) -> Self {
        Self::new(root, Scope::in_place(target), RelPath::default())
    }

    pub fn root(&self) -> Result<&Dir> {
        self.root.as_ref().ok_or(ErrorKind::NotFound.into())
    }

    /// Where a path of the copy is, under the root.
    pub fn under_root(&self, path: &RelPath) -> RelPath {
        self.locate(path).below(&self.root_at).unwrap_or_default()
    }

    /// The place that a path of the copy has on this side.
    pub fn locate(&self, path: &RelPath) -> RelPath {
        self.at
            .extend(&path.below(&self.scope.base).unwrap_or_default())
    }

    /// Another part of a home that is open already.
    pub fn with_target(root: &Dir, target: RelPath) -> Result<Self> {
        Ok(Self::in_place(Some(root.child(b".")?), target))
    }

    pub fn open(&self, folder: &RelPath) -> Result<Dir> {
        self.root()?.walk(&self.under_root(folder))
    }

    /// The hash of each file, given by its folder and name. `None` for one that cannot be read whole.
    pub fn hashes(&self, files: &[(&RelPath, &[u8])]) -> Vec<Option<Hash>> {
        let batch = (files.len() / THREADS).clamp(1, 64);
        let by_folder = files.chunk_by(|a, b| a.0 == b.0);
        let batches: Vec<_> = by_folder.flat_map(|all| all.chunks(batch)).collect();
        let hashed = parallel::map(&batches, THREADS, |batch| {
            let dir = self.open(batch[0].0).ok();
            let hash = |(_, name): &(_, &[u8])| content::hash_file(dir.as_ref()?, name).ok();
            batch.iter().map(hash).collect::<Vec<_>>()
        });
        hashed.concat()
    }
}
