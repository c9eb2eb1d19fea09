//! Sizes, lengths of time and money, read as admins write them.

mod dollars;
mod period;
mod size;

pub use dollars::Dollars;
pub use period::Period;
pub use size::Size;
