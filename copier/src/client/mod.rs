//! The end of azsync that runs at the site, as the user.

pub mod attic;
pub mod browse;
mod destination;
pub mod follow;
mod identity;
pub mod keep;
mod pull;
mod pulls;
mod push;
mod remote;
pub mod remove;
mod request;
mod session;
mod site;
mod ssh;
pub mod stats;
pub mod transfer;
pub mod verify;
pub mod views;

pub use pull::{PullOptions, pull};
pub use push::{Push, PushOptions};
pub use remote::Remote;
pub use session::Asker;
pub use site::Site;
