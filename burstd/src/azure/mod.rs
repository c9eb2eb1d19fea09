//! Azure Resource Manager: what we send, what we read, and what its errors mean.

mod arm;
pub mod body;
mod budget;
mod calls;
mod fault;
pub mod naming;
pub mod prices;
mod sign_in;
pub mod survey;
mod view;

pub use arm::Arm;
pub use calls::Operation;
pub use fault::{Fault, Reach, Remedy, Source};
pub use view::{AzureView, Condition, Leftover, Listing, Vm};
