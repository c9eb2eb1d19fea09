//! Azure Resource Manager: the calls that burstd makes. The planner says what the answers mean.

mod activity;
mod arm;
pub mod body;
mod budget;
mod calls;
mod capture;
mod device_code;
pub mod gallery;
pub mod local_disks;
pub mod prices;
mod sign_in;
pub mod survey;

pub use arm::Arm;
pub use calls::Operation;
pub use sign_in::Application;
