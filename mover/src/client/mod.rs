//! What a user's own commands ask of the mover.

mod burstd;
mod by_hand;
mod paths;
mod submit;

pub use by_hand::{after_push, first_push_notice};
pub use submit::run as submit;
