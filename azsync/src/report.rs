//! What a copy tells its caller: progress while it runs, and a report at its end.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use azburst_policy::{Size, counted};
use serde::{Deserialize, Serialize};

use crate::parallel::lock;
use crate::path::{Printable, RelPath};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub files: u64,
    pub bytes: u64,
}

impl Amount {
    pub(crate) fn file(bytes: u64) -> Self {
        Self { files: 1, bytes }
    }

    /// From 0 to 1. A file counts for as much work as 32 kB.
    pub(crate) fn share_of(self, total: Self) -> f64 {
        let work = |amount: Self| amount.bytes as f64 + amount.files as f64 * 32e3;
        (work(self) / work(total).max(1.0)).min(1.0)
    }
}

impl std::ops::AddAssign for Amount {
    /// Saturates, since the sizes may be the other end's.
    fn add_assign(&mut self, other: Self) {
        self.files = self.files.saturating_add(other.files);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = Size::from_bytes(self.bytes);
        write!(f, "{}, {size}", counted(self.files, "file"))
    }
}

/// An [`Amount`] that many threads add to.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    files: AtomicU64,
    bytes: AtomicU64,
}

impl Meter {
    pub fn add(&self, files: u64, bytes: u64) {
        self.files.fetch_add(files, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub fn read(&self) -> Amount {
        Amount {
            files: self.files.load(Relaxed),
            bytes: self.bytes.load(Relaxed),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Another copy holds the lock.
    Waiting {
        holder: String,
    },
    Scanning,
    /// First reported before anything is written, then ten times a second.
    Copying {
        done: Amount,
        total: Amount,
        left: Duration,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// The receiving side's file is newer, or a job's. This is not a failure.
    Kept,
    /// The receiving side's file was moved to the attic.
    SetAside,
    Conflict,
    Unreadable,
    Vanished,
    /// The source did not hold still for long enough to be read whole.
    Changing,
    Unwritable,
    /// Reported only under the folders that the caller watches.
    Skipped,
    /// Copied once, and now only in Azure. Reported only under watched folders.
    DeletedAtSite,
}

impl NoteKind {
    /// Whether something that should have been copied was not.
    pub fn is_failure(self) -> bool {
        match self {
            Self::Kept | Self::SetAside | Self::Skipped | Self::DeletedAtSite => false,
            Self::Conflict
            | Self::Unreadable
            | Self::Vanished
            | Self::Changing
            | Self::Unwritable => true,
        }
    }
}

impl fmt::Display for NoteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kept => "kept",
            Self::SetAside => "set aside",
            Self::Conflict => "conflict",
            Self::Unreadable => "unreadable",
            Self::Vanished => "vanished",
            Self::Changing => "still changing",
            Self::Unwritable => "not written",
            Self::Skipped => "skipped",
            Self::DeletedAtSite => "only in Azure",
        })
    }
}

/// Something the user should know about one path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Note {
    pub kind: NoteKind,
    pub path: RelPath,
    pub detail: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = Printable(self.detail.as_bytes());
        write!(f, "{}: {} ({detail})", self.kind, self.path)
    }
}

/// The notes of one end, gathered from all its threads.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    list: Mutex<Vec<Note>>,
    skipped: AtomicU64,
}

impl Notes {
    pub fn add(&self, kind: NoteKind, path: RelPath, detail: impl ToString) {
        let detail = detail.to_string();
        lock(&self.list).push(Note { kind, path, detail });
    }

    /// A source that could not be read, which is either gone or unreadable.
    pub fn not_read(&self, path: RelPath, cause: &std::io::Error) {
        match cause.kind() {
            std::io::ErrorKind::NotFound => {
                self.add(NoteKind::Vanished, path, "removed during the copy");
            }
            _ => self.add(NoteKind::Unreadable, path, cause),
        }
    }

    pub fn count_skipped(&self, count: u64) {
        self.skipped.fetch_add(count, Relaxed);
    }

    /// Takes in the other end's notes, and returns how many there are now.
    pub fn merge(&self, notes: Vec<Note>, skipped: u64) -> usize {
        self.count_skipped(skipped);
        let mut list = lock(&self.list);
        list.extend(notes);
        list.len()
    }

    /// The folders in which something was not put in place.
    pub fn troubled_folders(&self) -> BTreeSet<RelPath> {
        let list = lock(&self.list);
        let troubles = list.iter().filter(|note| note.kind != NoteKind::SetAside);
        troubles
            .filter_map(|note| Some(note.path.split()?.0))
            .collect()
    }

    /// The notes so far in order, and the number of skipped paths.
    pub fn take(&self) -> (Vec<Note>, u64) {
        let mut list = std::mem::take(&mut *lock(&self.list));
        list.sort_unstable();
        (list, self.skipped.swap(0, Relaxed))
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    /// What was copied, or in a dry run what would be.
    pub copied: Amount,
    pub estimate: crate::Estimate,
    pub elapsed: Duration,
    /// The bytes that crossed the connection, both ways.
    pub wire_bytes: u64,
    /// How many paths the skip rules left out. A folder counts once.
    pub skipped: u64,
    pub notes: Vec<Note>,
}

impl Report {
    pub fn of(&self, kind: NoteKind) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(move |note| note.kind == kind)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(|note| note.kind.is_failure())
    }

    /// What was not simply copied.
    pub(crate) fn counts(&self) -> String {
        let (kept, failed) = (self.of(NoteKind::Kept).count(), self.failures().count());
        let counts = format!("{kept} kept, {} skipped, {failed} failed", self.skipped);
        match self.of(NoteKind::SetAside).count() {
            0 => counts,
            moved => format!("{counts}, {moved} moved to the attic"),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.elapsed.as_secs_f64();
        write!(f, "{} in {seconds:.1} s, {}", self.copied, self.counts())
    }
}
