//! What azburst decides without a network or a process: configuration, limits, skip rules, charges.

pub mod config;
mod names;
mod release;
mod units;

pub use config::{Config, ConfigError, Queue};
pub use names::{ClusterName, NodeName, QueueName, RegionName};
pub use release::SlurmRelease;
pub use units::{Dollars, Period, Size};

/// A file that exists only on an Azure machine. It holds the node's name.
pub const ON_MACHINE_MARKER: &str = "/run/azburst/node";
