//! What a scan knows about a file and a folder, kept small because a home may hold millions.

use std::collections::HashSet;
use std::num::NonZeroU64;

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Amount;
use crate::path::{Name, RelPath};

/// The XXH3-128 of some content.
pub type Hash = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// There, but left out or unreadable. The name is taken, and has not been deleted.
    Skipped,
}

/// What tells one version of a file from another without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub kind: Kind,
    pub mode: u16,
    pub size: u64,
    pub seconds: i64,
    pub nanos: u32,
}

impl Stamp {
    pub const SKIPPED: Self = Self {
        kind: Kind::Skipped,
        mode: 0,
        size: 0,
        seconds: 0,
        nanos: 0,
    };

    pub fn of(stat: &Stat) -> Self {
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Folder,
            FileType::Symlink => Kind::Link,
            _ => return Self::SKIPPED,
        };
        let stamp = Self {
            kind,
            mode: stat.st_mode as u16,
            size: stat.st_size as u64,
            seconds: stat.st_mtime,
            nanos: stat.st_mtime_nsec as u32,
        };
        Self {
            mode: stamp.permissions() as u16,
            ..stamp
        }
    }

    /// The mode without the bits that would let the other end plant a set-user-id program.
    pub fn permissions(&self) -> u32 {
        let allowed = match self.kind {
            Kind::Folder => 0o3777,
            _ => 0o777,
        };
        u32::from(self.mode) & allowed
    }

    pub fn time(&self) -> (i64, u32) {
        (self.seconds, self.nanos)
    }

    /// Whether this time is `finer`'s, or what a coarser file system or Globus would keep of it.
    fn has_time_of(&self, finer: &Self) -> bool {
        let kept = |unit| self.nanos == finer.nanos - finer.nanos % unit;
        self.seconds == finer.seconds
            && [1, 100, 1000, 1_000_000, 1_000_000_000].map(kept) != [false; 5]
    }

    pub fn same_time(&self, other: &Self) -> bool {
        self.has_time_of(other) || other.has_time_of(self)
    }

    /// Whether this is a copy of `original` that nothing has written to.
    pub fn is_copy_of(&self, original: &Self) -> bool {
        self.kind == original.kind
            && (self.kind == Kind::Folder
                || (self.size == original.size && self.has_time_of(original)))
    }

    /// Whether two looks at one name saw the same version.
    pub fn is_still(&self, earlier: &Self) -> bool {
        self.is_copy_of(earlier) && earlier.is_copy_of(self)
    }
}

/// What only some entries need.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    Target(#[serde(with = "serde_bytes")] Box<[u8]>),
    /// A file with holes or other names. Its names share a `group`.
    Layout {
        allocated: u64,
        group: Option<NonZeroU64>,
    },
    Content(Hash),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub name: Name,
    pub stamp: Stamp,
    pub detail: Option<Box<Detail>>,
}

impl Entry {
    pub fn skipped(name: Name) -> Self {
        Self {
            name,
            stamp: Stamp::SKIPPED,
            detail: None,
        }
    }

    pub fn target(&self) -> Option<&[u8]> {
        match self.detail.as_deref()? {
            Detail::Target(target) => Some(target),
            _ => None,
        }
    }

    pub fn group(&self) -> Option<NonZeroU64> {
        match self.detail.as_deref()? {
            Detail::Layout { group, .. } => *group,
            _ => None,
        }
    }

    /// The bytes of a file without its holes.
    pub fn data_bytes(&self) -> u64 {
        match (self.stamp.kind, self.detail.as_deref()) {
            (Kind::File, Some(Detail::Layout { allocated, .. })) => self.stamp.size.min(*allocated),
            (Kind::File, _) => self.stamp.size,
            _ => 0,
        }
    }
}

/// One folder's entries, sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Folder {
    pub path: RelPath,
    pub mode: u16,
    /// Whether it lies in a conda or virtual environment.
    pub environment: bool,
    /// In an environment, a sum of its files' change times. It moves even when a file is swapped
    /// for another of the same size and build time. Zero elsewhere.
    pub generation: u64,
    pub entries: Vec<Entry>,
}

impl Folder {
    pub fn position(&self, name: &[u8]) -> Option<usize> {
        let found = self
            .entries
            .binary_search_by(|entry| entry.name[..].cmp(name));
        found.ok()
    }

    pub fn find(&self, name: &[u8]) -> Option<&Entry> {
        self.position(name).map(|index| &self.entries[index])
    }

    /// The files and links in these folders, with the bytes of hard-linked names counted once.
    pub fn space<'a>(folders: impl IntoIterator<Item = &'a Self>) -> Amount {
        let (mut amount, mut groups) = (Amount::default(), HashSet::new());
        for entry in folders.into_iter().flat_map(|folder| &folder.entries) {
            if matches!(entry.stamp.kind, Kind::File | Kind::Link) {
                let first = entry.group().is_none_or(|group| groups.insert(group));
                amount += Amount::file(if first { entry.data_bytes() } else { 0 });
            }
        }
        amount
    }

    /// Equal on both sides when there is nothing to do here. Each copy has its own `salt`, so that
    /// a collision, unlikely as it is, would not hide a change twice.
    pub fn digest(&self, salt: u64) -> u64 {
        let mut text = self.path.as_bytes().to_vec();
        for entry in &self.entries {
            let stamp = &entry.stamp;
            if stamp.kind == Kind::Skipped {
                continue;
            }
            text.extend([0, stamp.kind as u8]);
            text.extend_from_slice(&entry.name);
            text.push(0);
            text.extend_from_slice(entry.target().unwrap_or_default());
            if stamp.kind == Kind::File {
                text.extend(stamp.mode.to_le_bytes());
                text.extend(stamp.size.to_le_bytes());
                text.extend(stamp.seconds.to_le_bytes());
                text.extend(stamp.nanos.to_le_bytes());
            }
        }
        xxh3_64_with_seed(&text, salt)
    }
}
