//! What a copy tells its caller: progress while it runs, and a report at its end.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use azburst_policy::Size;
use azburst_text::counted;
use serde::{Deserialize, Serialize};

use crate::parallel::lock;
use crate::path::{Name, Printable, RelPath};

/// Of the files that went as the rules say, which may be millions.
const MOST_NAMED_IN_A_FOLDER: usize = 20;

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
    pub fn share_of(self, total: Self) -> f64 {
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

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        let mut total = Self::default();
        amounts.for_each(|amount| total += amount);
        total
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
    /// The receiving side's file has changed, and the sender's has not or is older. This is not a failure.
    Kept,
    /// The receiving side's file lost to the sender's, and was moved to the attic.
    SetAside,
    /// A version that both sides had, and that one has since dropped, was moved to the other's attic.
    Retired,
    /// azsync's own copy of a credential was removed from Azure.
    Deleted,
    /// Pulled, though the site had removed it, since a job has changed it.
    Returned,
    /// A version that the site never had is in Azure's attic.
    InAttic,
    /// Azure has bases, but none for this home.
    NewHome,
    Conflict,
    Unreadable,
    Vanished,
    /// The source did not hold still for long enough to be read whole.
    Changing,
    Unwritable,
    /// Reported only under the folders that the caller watches.
    Skipped,
    /// Removed at the site, and still in Azure. Reported only under watched folders.
    DeletedAtSite,
}

impl NoteKind {
    /// Whether something that should have been copied was not.
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::Conflict | Self::Unreadable | Self::Vanished | Self::Changing | Self::Unwritable
        )
    }
}

impl fmt::Display for NoteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kept => "kept",
            Self::SetAside => "set aside",
            Self::Retired => "moved to the attic",
            Self::Deleted => "removed from Azure",
            Self::Returned => "brought back",
            Self::InAttic => "in the attic",
            Self::NewHome => "another home",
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
    /// More than one where it stands for many files of the folder at `path`.
    pub files: u64,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = Printable(self.detail.as_bytes());
        match self.files {
            1 => write!(f, "{}: {} ({detail})", self.kind, self.path),
            files => write!(
                f,
                "{}: {files} files in {} ({detail})",
                self.kind, self.path
            ),
        }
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
        self.add_many(kind, path, 1, detail);
    }

    fn add_many(&self, kind: NoteKind, path: RelPath, files: u64, detail: impl ToString) {
        let detail = detail.to_string();
        let note = Note {
            kind,
            path,
            detail,
            files,
        };
        lock(&self.list).push(note);
    }

    /// Names each of these files of a folder, or counts them if they are many.
    pub fn add_each(&self, kind: NoteKind, folder: &RelPath, names: &[Name], detail: &str) {
        match names.len() {
            ..=MOST_NAMED_IN_A_FOLDER => {
                for name in names {
                    self.add(kind, folder.join(name), detail);
                }
            }
            files => self.add_many(kind, folder.clone(), files as u64, detail),
        }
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
    /// Of a push, the links under the watched folders, each with its text.
    pub links: Vec<(RelPath, Box<[u8]>)>,
}

impl Report {
    pub fn of(&self, kind: NoteKind) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(move |note| note.kind == kind)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(|note| note.kind.is_failure())
    }

    /// How many files the notes of these kinds are about.
    pub fn count(&self, kinds: &[NoteKind]) -> u64 {
        let notes = self.notes.iter().filter(|note| kinds.contains(&note.kind));
        notes.fold(0, |sum, note| note.files.saturating_add(sum))
    }

    pub fn moved_to_attic(&self) -> u64 {
        self.count(&[NoteKind::SetAside, NoteKind::Retired])
    }

    /// What was not simply copied.
    pub fn counts(&self) -> String {
        let (kept, failed) = (self.of(NoteKind::Kept).count(), self.failures().count());
        let mut counts = format!("{kept} kept, {} skipped, {failed} failed", self.skipped);
        for (count, what) in [
            (self.moved_to_attic(), "moved to the attic"),
            (self.count(&[NoteKind::Deleted]), "removed from Azure"),
            (self.count(&[NoteKind::DeletedAtSite]), "only in Azure"),
        ] {
            if count > 0 {
                counts += &format!(", {count} {what}");
            }
        }
        counts
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.elapsed.as_secs_f64();
        write!(f, "{} in {seconds:.1} s, {}", self.copied, self.counts())
    }
}
