//! The base of each path: the version that azsync last copied there, in either direction.
//!
//! Losing a record is safe: the path then has no base, so nothing moves on its account, and what
//! must make way is set aside rather than replaced.

mod base;
pub mod kept;
mod log;
mod store;
mod v1;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use base::{Direction, Likeness, Record};
pub use log::Log;
pub use store::{HomeId, Store};

use crate::path::RelPath;

/// Records of one folder, to be laid over those before them. They stay encoded until needed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub folder: RelPath,
    /// Whether the earlier records of the folder are dropped.
    afresh: bool,
    #[serde(with = "serde_bytes")]
    packed: Vec<u8>,
}

impl Change {
    /// A record of `None` forgets the name.
    pub fn new<'a>(
        folder: RelPath,
        records: impl IntoIterator<Item = (&'a [u8], Option<Record>)>,
    ) -> Self {
        let mut packed = Vec::new();
        for (name, record) in records {
            packed = postcard::to_extend(&(serde_bytes::Bytes::new(name), record), packed)
                .expect("records can always be encoded");
        }
        packed.shrink_to_fit();
        Self {
            folder,
            afresh: false,
            packed,
        }
    }

    pub fn forgetting(folder: RelPath) -> Self {
        let afresh = true;
        Self {
            afresh,
            ..Self::new(folder, [])
        }
    }

    pub fn is_empty(&self) -> bool {
        self.packed.is_empty() && !self.afresh
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.folder.as_bytes().len() + self.packed.len()
    }

    pub fn records(&self) -> impl Iterator<Item = (&[u8], Option<Record>)> {
        let mut rest = &self.packed[..];
        std::iter::from_fn(move || {
            let next;
            (next, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(next)
        })
    }

    /// The same, in changes that each fit a frame.
    pub fn pages(self) -> Vec<Self> {
        if self.packed.len() < 1 << 20 {
            return vec![self];
        }
        let records: Vec<_> = self.records().collect();
        let page = |page: &[_]| Self::new(self.folder.clone(), page.iter().copied());
        records.chunks(4096).map(page).collect()
    }

    /// With each record as `revise` gives it, and without those for which it gives nothing.
    pub fn revised(
        &self,
        mut revise: impl FnMut(&[u8], Option<Record>) -> Option<Option<Record>>,
    ) -> Self {
        let records = self.records();
        let revised = records.filter_map(|(name, record)| Some((name, revise(name, record)?)));
        Self {
            afresh: self.afresh,
            ..Self::new(self.folder.clone(), revised)
        }
    }
}

/// The records of one folder, sorted by name.
#[derive(Default)]
pub struct Bases<'a>(Vec<(&'a [u8], Record)>);

impl<'a> Bases<'a> {
    pub fn get(&self, name: &[u8]) -> Option<&Record> {
        let found = self.0.binary_search_by(|each| each.0.cmp(name));
        found.ok().map(|at| &self.0[at].1)
    }

    pub fn all(&self) -> &[(&'a [u8], Record)] {
        &self.0
    }
}

#[derive(Default)]
pub struct Records(BTreeMap<RelPath, Vec<Change>>);

impl Records {
    pub fn extend(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            if change.afresh {
                self.0.remove(&change.folder);
            }
            if !change.packed.is_empty() {
                let layers = self.0.entry(change.folder.clone());
                layers.or_insert_with(|| Vec::with_capacity(1)).push(change);
            }
        }
    }

    pub fn of(&self, folder: &RelPath) -> Bases<'_> {
        let layers = self.0.get(folder).into_iter().flatten();
        let mut all: Vec<_> = layers.flat_map(Change::records).collect();
        // The sort is stable, so the last of a name is its newest.
        all.sort_by_key(|(name, _)| *name);
        let newest = all.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
        let newest = newest.filter_map(|(name, record)| Some((*name, (*record)?)));
        Bases(newest.collect())
    }

    /// A folder's records, each once, in changes that fit a frame.
    pub fn pages(&self, folder: &RelPath) -> Vec<Change> {
        let records = self.of(folder).0.into_iter();
        let records = records.map(|(name, record)| (name, Some(record)));
        Change::new(folder.clone(), records).pages()
    }

    /// The folders with records, from `top` down.
    pub fn folders(&self, top: &RelPath) -> impl Iterator<Item = &RelPath> {
        let later = self.0.range(top.clone()..).map(|(folder, _)| folder);
        later
            .take_while(|folder| folder.as_bytes().starts_with(top.as_bytes()))
            .filter(|folder| folder.starts_with(top))
    }

    /// Whether a push has put anything in this folder or under it.
    pub fn has_pushed_into(&self, top: &RelPath) -> bool {
        let is_pushed = |(_, record): &(_, Record)| record.by == Direction::Push;
        self.folders(top)
            .any(|folder| self.of(folder).0.iter().any(is_pushed))
    }
}
