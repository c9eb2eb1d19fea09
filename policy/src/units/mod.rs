//! Sizes, lengths of time and money, read as admins write them.

mod day;
mod dollars;
mod period;
mod size;

pub use day::parse_day;
pub use dollars::Dollars;
pub use period::Period;
pub use size::Size;
