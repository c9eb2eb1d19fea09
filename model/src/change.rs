//! The changes that azburst makes to nodes and jobs.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeChange {
    /// Requeues its jobs.
    Down {
        reason: String,
    },
    Drain {
        reason: String,
    },
    Undrain,
    /// Also ends a power-down without waiting for SuspendTimeout.
    Resume,
    PowerUp,
    /// As soon as it has no job.
    PowerDown,
    PowerDownForce,
}

#[derive(Clone, Copy, Debug)]
pub enum JobSetting<'a> {
    Comment(&'a str),
    AdminComment(&'a str),
    /// In this many seconds. 0 lifts the two minutes that a requeued job otherwise waits.
    StartIn(u64),
    StartFarOff,
    MayRequeue(bool),
    Partitions(&'a [String]),
    /// In minutes.
    TimeLimit(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobCommand {
    /// As an admin.
    Hold,
    /// As if its owner had.
    HoldForOwner,
    Release,
    Requeue,
    Cancel,
}
