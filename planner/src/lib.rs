//! Decides what burstd does. It has no clock and does no I/O, so a simulation can run it in virtual time.
//!
//! One round of burstd is:
//!
//! 1. [`plan`] turns the readings of Slurm and Azure, and burstd's own [`State`], into [`Action`]s.
//! 2. [`State::record`] writes those decisions into the state.
//! 3. [`carry_out`] has an [`Executor`] save the state and then act.
//!
//! Between rounds, [`State::learn`] takes in each [`Event`]: Azure's answers, and what machines say.

mod action;
mod apply;
mod availability;
mod azure;
mod execute;
mod fault;
pub mod naming;
mod offer;
mod passes;
mod slurm;
mod state;
mod time;

pub use action::{Action, Alert, AzureCall, Hold, SlurmChange, StateChange, some_of};
pub use availability::{Availability, availability};
pub use azure::{AzureView, Condition, Leftover, Listing, Vm};
pub use execute::{Executor, SlurmCommand, carry_out};
pub use fault::{Fault, Remedy, Source};
pub use offer::{Offer, offers};
pub use passes::{EVACUATION_LEAD, MARK, OVERDUE, is_warm, plan};
pub use slurm::SlurmView;
pub use state::{
    Admission, Event, Machine, Phase, Provisioning, Reason, Retirement, Ruling, Rulings, Scope,
    State,
};
pub use time::age;
