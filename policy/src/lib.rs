//! What azburst decides without a network or a process: configuration, limits, skip rules, charges.

mod charge;
pub mod config;
pub mod credit;
pub mod limits;
mod names;
pub mod passwd;
pub mod projects;
mod release;
pub mod request;
pub mod script_paths;
pub mod skip;
pub mod ssh;
pub mod typed_path;
mod units;
pub mod user_home;

pub use charge::CoreMinutes;
pub use config::{Config, ConfigError, Queue};
pub use names::{ClusterName, NameText, NodeName, QueueName, RegionName, host_name};
pub use release::SlurmRelease;
pub use units::{Dollars, Period, Size, parse_day};

/// In an Azure home. azsync touches it before and after it changes anything there, so that the gate
/// knows when a machine's caches may be out of date.
pub const CHANGE_MARK: &str = ".azsync/changed";

/// A file that exists only on an Azure machine. It holds the node's name.
pub const ON_MACHINE_MARKER: &str = "/run/azburst/node";
