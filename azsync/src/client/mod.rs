//! The end of azsync that runs at the site, as the user.

pub mod browse;
mod destination;
pub mod memory;
mod pull;
mod push;
mod remote;
mod session;
mod site;
mod ssh;
mod transfer;
pub mod verify;

pub use pull::{PullOptions, pull};
pub use push::{Push, PushOptions};
pub use remote::Remote;
pub use site::Site;
