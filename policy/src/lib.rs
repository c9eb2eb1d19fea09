//! What azburst decides without a network or a process: configuration, limits, skip rules, charges.

mod charge;
pub mod config;
pub mod credit;
pub mod gate;
pub mod handoff;
pub mod limits;
mod names;
pub mod pushes;
mod release;
pub mod request;
pub mod skip;
pub mod ssh;
pub mod table;
mod ticket;
pub mod typed_path;
mod units;
pub mod user_home;

pub use charge::CoreMinutes;
pub use config::{Config, ConfigError, Queue};
pub use names::{ClusterName, NameText, NodeName, QueueName, RegionName};
pub use release::SlurmRelease;
pub use table::counted;
pub use ticket::{Mark, Parents, Ticket, Way};
pub use units::{Dollars, Period, Size};

/// A file that exists only on an Azure machine. It holds the node's name.
pub const ON_MACHINE_MARKER: &str = "/run/azburst/node";
