//! The file system, reached only through open folders so that no link is ever followed.

pub mod access;
pub mod attic;
pub mod content;
pub mod delays;
mod dir;
mod durable;
pub mod kinds;
pub mod lease;
mod partial;
mod place;
mod shared;
pub mod space;
pub mod temporary;
mod tree;

pub use attic::Attic;
pub use dir::{Dir, set_mode_and_time};
pub use durable::Durability;
pub use partial::Partial;
pub use place::{Aside, Placed, Placer, Replacing};
pub use shared::Shared;
pub use tree::{Scope, Tree};

/// The folder for azsync's own files, at the top of either home.
pub const STATE: &str = ".azsync";
/// The folder in [`STATE`] for files that lost to another version.
pub const ATTIC: &str = "attic";
