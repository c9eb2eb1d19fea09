//! The `azsync` program between two folders. What needs real ssh or Slurm is in the sandbox's tests.

mod automatic;
mod commands;
mod credentials;
mod delegations;
mod differential;
mod environments;
mod faults;
mod freeing;
mod history;
mod homes;
mod link;
mod promises;
mod pulling;
mod rsync_losses;
mod skipping;
mod transfer;
mod tree;
mod upgrade;
