//! The real planner in virtual time, between models of Slurm and Azure.

mod azure;
mod executor;
mod ledger;
mod orphans;
mod scenarios;
mod schedules;
mod slurm;
mod world;

use azburst_policy::Config;

const EXAMPLE: &str = include_str!("../../../azburst.yaml.example");

/// The example configuration with other queues.
fn config(queues: &str) -> Config {
    let (rest, _) = EXAMPLE.split_once("\nqueues:").unwrap();
    Config::parse(&format!("{rest}\nqueues:{queues}")).unwrap()
}
