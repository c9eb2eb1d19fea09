//! Azure Resource Manager: the calls that burstd makes. The planner says what the answers mean.

mod activity;
mod arm;
pub mod body;
mod budget;
mod calls;
pub mod prices;
mod sign_in;
pub mod survey;

pub use arm::Arm;
pub use calls::Operation;
