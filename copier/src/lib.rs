//! Copies a user's home to and from Azure, and never loses a file on either side. It knows nothing of
//! Slurm, and runs as the user whose home it is.
//!
//! A [`Site`] is the home here, and a [`Remote`] the one in Azure, where [`serve`] is the other end.
//!
//! | to | use |
//! |---|---|
//! | copy | [`Push`], [`pull`] and its [`Results`], [`follow`] |
//! | look | [`has`], [`list`], [`usage`], [`percent_full`], [`Tail`], [`verify`], [`last_push`] |
//! | free space | [`Removal`], [`kept`], [`Place`] |
//!
//! What stops a whole call is an [`Error`]. Trouble with one file is a [`Note`] in the [`Report`].
//! docs/users/copy-rules.md has the rules, and docs/developers/azsync-internals.md the protocol and
//! the formats.

mod client;
mod delta;
mod digest;
mod entry;
mod error;
mod estimate;
mod fs;
mod parallel;
mod path;
mod protocol;
mod receive;
mod records;
mod report;
mod results;
mod scan;
mod send;
mod server;
mod shelves;
#[cfg(test)]
mod untrusted;

pub use client::attic::Place;
pub use client::browse::{Tail, has, list, percent_full, usage};
pub use client::follow::follow;
pub use client::keep::kept;
pub use client::remove::Removal;
pub use client::stats::{LastPush, last_push};
pub use client::transfer::OnProgress;
pub use client::verify::{Doubt, verify};
pub use client::views::{LONGEST_VIEW, store_views, stored_view};
pub use client::{Asker, PullOptions, Push, PushOptions, Remote, Site, pull};
pub use entry::Kind;
pub use error::{Error, Result};
pub use estimate::Estimate;
pub use fs::attic::path as attic_path;
pub use path::{Name, Printable, RelPath};
pub use protocol::{Keeping, Listed, Shelved, Usage};
pub use report::{Amount, Note, NoteKind, Progress, Report};
pub use results::Results;
pub use server::{Homes, serve};
