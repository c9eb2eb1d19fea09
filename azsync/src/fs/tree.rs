//! The part of a home that a copy is about, and where one side keeps it.

use std::io::{ErrorKind, Result};

use super::Dir;
use crate::path::{Name, RelPath};

/// Both ends name a file by its path in the Azure home.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// Where scans start: the top, or for a pull to another place the folder that goes there.
    pub base: RelPath,
    /// What is copied. Of the folders from `base` down to it, only the way down is seen.
    pub target: RelPath,
}

impl Scope {
    pub fn in_place(target: RelPath) -> Self {
        let base = RelPath::default();
        Self { base, target }
    }

    /// The only name that matters in a folder above the target.
    pub fn way_down(&self, folder: &RelPath) -> Option<Name> {
        Name::new(self.target.below(folder)?.names().next()?)
    }
}

#[derive(Debug)]
pub struct Tree {
    /// A home or a project directory. It is `None` before a user's first push.
    root: Option<Dir>,
    pub scope: Scope,
    /// Where the scope's base is, under the root.
    at: RelPath,
}

impl Tree {
    pub fn new(root: Option<Dir>, scope: Scope, at: RelPath) -> Self {
        Self { root, scope, at }
    }

    pub fn in_place(root: Option<Dir>, target: RelPath) -> Self {
        Self::new(root, Scope::in_place(target), RelPath::default())
    }

    pub fn root(&self) -> Result<&Dir> {
        self.root.as_ref().ok_or(ErrorKind::NotFound.into())
    }

    /// Where a path of the copy is, under the root.
    pub fn locate(&self, path: &RelPath) -> RelPath {
        self.at
            .extend(&path.below(&self.scope.base).unwrap_or_default())
    }

    pub fn open(&self, folder: &RelPath) -> Result<Dir> {
        self.root()?.walk(&self.locate(folder))
    }
}
