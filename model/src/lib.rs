//! The plain data that the programs and the planner share: jobs, nodes, machines, and the marks that
//! azburst leaves on a job. Nothing here does I/O.

mod boot;
mod change;
mod claim;
mod dependency;
mod file_name;
mod gate_note;
mod job;
mod job_id;
mod machine;
mod node;
mod overflow;
mod tasks;
mod ticket;

pub use boot::BootParts;
pub use change::{JobCommand, JobSetting, NodeChange};
pub use claim::CreditClaim;
pub use dependency::Dependency;
pub use file_name::expand;
pub use gate_note::{GateNote, Ran};
pub use job::{CLEAN_UP_COMMENT, END_STATES, Job, JobState};
pub use job_id::{JobId, JobLabel};
pub use machine::{Health, Pause, VmName};
pub use node::{Node, Power};
pub use overflow::Overflow;
pub use tasks::{JobNames, Selection, Tasks};
pub use ticket::{Mark, Parents, Ticket, WaitMethod};
