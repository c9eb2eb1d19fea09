//! Copies a user's home to and from Azure, and never loses a file on either side.
//!
//! docs/azsync.md is the manual, and docs/azsync-internals.md has the protocol and the formats.

mod auto;
pub mod cli;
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
mod scan;
mod send;
mod server;
mod shelves;
#[cfg(test)]
mod untrusted;

pub use client::{Push, PushOptions, Remote, Site};
pub use error::{Error, Result};
pub use estimate::Estimate;
pub use path::RelPath;
pub use report::{Amount, Note, NoteKind, Progress, Report};
