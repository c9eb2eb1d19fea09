//! What the two ends say to each other. docs/developers/azsync-internals.md gives the order.
//!
//! Messages are encoded by position, so within a version nothing here may be moved or changed.

pub mod frame;
pub mod greeting;
mod transport;
mod wire;

use std::time::Duration;

use azburst_policy::skip::{SkipLists, SkipRules};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use transport::{End, Transport};
pub use wire::{Outbox, Wire};

use crate::delta::{Question, Recipe, Signature};
use crate::entry::{Folder, Hash, Stamp};
use crate::fs::Scope;
use crate::fs::attic::Shelf;
use crate::fs::space::Space;
use crate::path::{Name, Printable, RelPath};
use crate::records::{Change, Direction, HomeId};
use crate::results::{Began, Results};
use crate::{Amount, Error, Note};

/// The most entries, wants or notes in one message.
pub const PAGE: usize = 1024;
/// The most names that either end accepts of the other in one copy.
pub const MOST_NAMES: usize = 50_000_000;
pub const MOST_RECORD_BYTES: usize = MOST_NAMES * 200;
/// A file up to this size travels whole, along with its neighbours.
pub const SMALL: u64 = 1 << 20;
/// Above the most that a copy needs: three tries for a delta, three in full, a round of hard links,
/// and as many again for the links that failed.
pub const MOST_ROUNDS: usize = 16;
/// The most large files that are begun and not yet closed. Each holds files open at the receiver.
pub const MOST_UNDER_WAY: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    Hello(Hello),
    Failure(Failure),
    /// Ends a series of messages.
    End,

    /// Followed by a `Stored` for what earlier pulls could not record, and `End`.
    Copy(Request),
    Waiting {
        holder: String,
    },
    /// The lock is held. `token` lets more streams join.
    Ready(Ready),
    Digests(Vec<u64>),
    Listing(Listing),
    /// The receiver cannot decide without the contents of these files.
    Hash(Vec<FileId>),
    /// `None` for a file that could not be read.
    Hashed(Vec<Option<Hash>>),
    /// Asks in which folders the user's jobs are running.
    AskBusy,
    Busy(Vec<RelPath>),
    /// The answer to each entry of the listings, in their order.
    Wants(Vec<Want>),
    Notes {
        notes: Vec<Note>,
        skipped: u64,
    },
    Planned {
        work: bool,
    },
    Go,

    Files {
        folder: u32,
        files: Vec<SmallFile>,
    },
    /// Entries that are further names of the file at a path, if that has this hash.
    Links {
        folder: u32,
        links: Vec<(u32, RelPath, Hash)>,
    },
    Describe(FileId, Question),
    Basis(FileId, Signature),
    Piece(Piece),
    /// All `pieces` of a file have been sent. Without a stamp and a hash, it changed meanwhile.
    Whole {
        file: FileId,
        pieces: u64,
        read: Option<(Stamp, Hash)>,
    },
    /// The receiver is done with a large file.
    Closed,
    /// The sender has sent `frames` frames of data since `Go`, and has `more` or not.
    Round {
        frames: u64,
        more: bool,
    },
    Retry(Vec<FileId>),
    Again,
    Stored(Change),
    /// The server could not store a pull's records, so the client keeps them for the next copy.
    NotStored,
    Done(Amount),

    List(RelPath),
    Listed(Vec<Listed>),
    /// Asks for a file from an offset, or for its end.
    Read {
        path: RelPath,
        offset: Option<u64>,
    },
    /// `None` if there is no such file.
    Text(Option<Text>),
    Status,
    Usage(Usage),
    /// Asks for a `Listing` of all that is under a path, skipped or not.
    Survey {
        path: RelPath,
        hashes: bool,
        /// Whether the path itself may be a link.
        link: bool,
    },
    /// Followed by a `Listing` of what is to go, as a survey gave it, and `End`. Answered by `Done`.
    Remove {
        path: RelPath,
        force: bool,
    },
    /// Asks which shelves of the attic have this path.
    Attic(RelPath),
    Shelves(Vec<Shelved>),
    /// Answered by `End`.
    Empty(Vec<Shelf>),
    /// Changes the kept paths, or with no path only asks for them.
    Keep(Option<(RelPath, Keeping)>),
    Kept(Vec<RelPath>),
    /// Asks whether Azure has this path.
    Has(RelPath),
    Found(bool),
    /// Asks how full the disk of the homes is. It makes no home and reads none.
    Disk,
    PercentFull(u8),
    /// Stores each job's view of the project folders. Answered by `End`.
    Views(Vec<(u32, ByteBuf)>),
}

impl Message {
    /// For a message that is not one of those that may come next.
    pub fn out_of_turn(&self) -> Error {
        Error::protocol("a message came out of turn")
    }
}

/// The server's agreement to a copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ready {
    /// Where the server's scan starts.
    pub base: RelPath,
    pub token: u128,
    /// Whether the records that came with the request are on the disk.
    pub stored: bool,
    /// Whether `azsync keep` covers the target.
    pub kept: bool,
    /// When the job began, if what it has removed is to come back.
    pub removals: Option<Began>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub home: HomeChoice,
    /// How long the client waits for a byte. Zero is for ever.
    pub timeout_ms: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HomeChoice {
    Region(String),
    Named(ByteBuf),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub direction: Direction,
    pub target: RelPath,
    /// Where the scans of a copy in place start, and the only names of the target that they see.
    pub base: RelPath,
    pub picked: Vec<Name>,
    pub placing: Placing,
    pub results: Option<Results>,
    pub force: bool,
    pub automatic: bool,
    pub dry_run: bool,
    pub salt: u64,
    pub home: HomeId,
    pub lists: SkipLists,
    /// The site's, or zero.
    pub attic_expiry: Duration,
    pub watch: Vec<RelPath>,
    /// Who is asking, for the next push to show while it waits.
    pub host: String,
}

impl Request {
    pub fn watches(&self, path: &RelPath) -> bool {
        self.watch.iter().any(|folder| path.starts_with(folder))
    }

    pub fn scope(&self, base: RelPath) -> Scope {
        Scope {
            base,
            target: self.target.clone(),
            picked: self.picked.clone(),
        }
    }

    /// The rules of this copy, given those of the home.
    pub fn adjust(&self, mut rules: SkipRules) -> SkipRules {
        if self.target.is_in_projects() {
            rules = rules.without_files();
        }
        let rules = match self.direction {
            Direction::Pull => rules.naming(self.target.as_path()),
            Direction::Push => rules,
        };
        match self.placing {
            Placing::Dated => rules.without_dated_pulls_in(self.target.as_path()),
            Placing::InPlace | Placing::Elsewhere => rules,
        }
    }
}

/// Where a pull puts its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placing {
    #[default]
    InPlace,
    Elsewhere,
    Dated,
}

/// Part of a folder that differs, from the sender.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub folder: Folder,
    /// Whether the next listing goes on with this folder.
    pub more: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Want {
    /// The receiver has this very file, so a hard link can be made to it.
    Same,
    Nothing,
    /// The listing is enough to copy it.
    Listed,
    Data,
    /// Data, but ask first what the receiver has.
    Delta,
}

/// An entry, by its folder's place among the listed folders and its own place in that folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId {
    pub folder: u32,
    pub entry: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SmallFile {
    pub entry: u32,
    pub stamp: Stamp,
    pub sparse: bool,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub file: FileId,
    pub number: u64,
    pub sparse: bool,
    pub recipe: Recipe,
}

/// The largest that a file may have grown to since it was listed. The user agreed to the listed size.
pub fn largest_growth(listed: &Stamp) -> u64 {
    let grown = listed.size.saturating_mul(2).saturating_add(64 << 20);
    grown.min(i64::MAX as u64)
}

/// One line of `ls`. A folder's amount is all that it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub name: Name,
    pub stamp: Stamp,
    pub amount: Amount,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Text {
    pub stamp: Stamp,
    pub offset: u64,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Who is pushing now.
    pub holder: Option<String>,
    /// The whole home, the attic included.
    pub home: Amount,
    pub attic: Amount,
    /// `None` before the first push.
    pub space: Option<Space>,
    /// The attic's files that the site never had, and the newest of their shelves.
    pub originals: Amount,
    pub newest_originals: Vec<Shelved>,
}

/// What one shelf of an attic has under a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shelved {
    pub shelf: Shelf,
    pub amount: Amount,
    pub is_folder: bool,
    /// The deepest path that has it all, as the home had it.
    pub common: RelPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keeping {
    /// The site has the path, and is about to push it.
    BeforePush,
    /// Azure must have the path.
    AsItIs,
    Undo,
}

/// An [`Error`] of the server's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    CannotStore(String),
    Refused(String),
    Usage(String),
    Missing(String),
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        let text = error.to_string();
        match error {
            Error::CannotStore(_) => Self::CannotStore(text),
            Error::Usage(_) => Self::Usage(text),
            Error::Missing(_) => Self::Missing(text),
            _ => Self::Refused(text),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let clean = |text: String| Printable(text.as_bytes()).to_string();
        match failure {
            Failure::CannotStore(text) => Self::CannotStore(format!("Azure {}", clean(text))),
            Failure::Refused(text) => Self::Refused(format!("in Azure: {}", clean(text))),
            Failure::Missing(text) => Self::Missing(clean(text)),
            Failure::Usage(text) => Self::Usage(clean(text)),
        }
    }
}
