//! A real Slurm site and a simulated Azure, in namespaces on one machine.

pub mod azure;
mod client;
mod options;
mod process;
mod protocol;
mod root;
pub mod supervisor;
mod syscalls;

pub use client::{Handle, Lease};
pub use options::{Auth, Options, Release};
pub use protocol::Service;
pub use root::{ensure_guests, ensure_managers};
