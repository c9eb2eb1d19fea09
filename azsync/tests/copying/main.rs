//! The `azsync` program between two folders. What needs real ssh or Slurm is in the sandbox's tests.

mod automatic;
mod commands;
mod environments;
mod faults;
mod homes;
mod link;
mod promises;
mod property;
mod pulling;
mod rsync_losses;
mod skipping;
mod transfer;
mod tree;
