//! What a scan knows about a file and a folder, kept small because a home may hold millions.

use std::collections::HashSet;
use std::num::NonZeroU64;

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::Amount;
use crate::path::{Name, RelPath};

/// The XXH3-128 of some content.
pub type Hash = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// There, but left out by a rule.
    Skipped,
    /// Unreadable, or another file system's. It has not been removed, whatever it may be.
    Unknown,
}

impl Kind {
    /// Whether it is something that azsync copies.
    pub fn is_plain(self) -> bool {
        !matches!(self, Self::Skipped | Self::Unknown)
    }
}

/// What tells one version of a file from another without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub kind: Kind,
    pub mode: u16,
    pub size: u64,
    pub seconds: i64,
    pub nanos: u32,
    /// A hash of the inode's number and change time, which no program can set back. Zero is unknown.
    #[serde(with = "postcard::fixint::le")]
    pub touch: u64,
}

impl Stamp {
    /// For a kind that is not plain.
    pub const fn only(kind: Kind) -> Self {
        Self {
            kind,
            mode: 0,
            size: 0,
            seconds: 0,
            nanos: 0,
            touch: 0,
        }
    }

    pub fn of(stat: &Stat) -> Self {
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Folder,
            FileType::Symlink => Kind::Link,
            _ => return Self::only(Kind::Skipped),
        };
        let life = [stat.st_ino, stat.st_ctime as u64, stat.st_ctime_nsec as _];
        let stamp = Self {
            kind,
            mode: stat.st_mode as u16,
            size: stat.st_size as u64,
            seconds: stat.st_mtime,
            nanos: stat.st_mtime_nsec as u32,
            touch: xxh3_64(life.map(u64::to_le_bytes).as_flattened()).max(1),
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

    /// A folder always lets its owner in, and may inherit its set-group-id bit.
    pub fn same_mode(&self, other: &Self) -> bool {
        let counted = match self.kind {
            Kind::File => 0o777,
            Kind::Folder => 0o277,
            _ => 0,
        };
        (self.mode ^ other.mode) & counted == 0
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
    pub fn only(name: Name, kind: Kind) -> Self {
        Self {
            name,
            stamp: Stamp::only(kind),
            detail: None,
        }
    }

    pub fn target_hash(&self) -> Option<Hash> {
        self.target().map(|target| xxh3_128(target).to_le_bytes())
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

    /// The entries that azsync copies.
    pub fn plain(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|e| e.stamp.kind.is_plain())
    }

    pub fn all_but_folders(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|e| e.stamp.kind != Kind::Folder)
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
}
