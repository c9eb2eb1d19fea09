//! Who took a node out of service, going by its Reason.

use azburst_model::Node;

use super::MARK;

pub(super) const RESUME_TIMEOUT: &str = "ResumeTimeout reached";
pub(super) const NOT_RESPONDING: &str = "Not responding";

/// Slurm's own reasons for which a new machine is the fix.
const OF_THE_MACHINE: [&str; 8] = [
    RESUME_TIMEOUT,
    NOT_RESPONDING,
    "Node unexpectedly rebooted",
    "reboot timed out",
    "Duplicate jobid",
    "Kill task failed",
    "batch job complete failure",
    "SlurmdSpoolDir is full",
];

/// Slurm's own reasons that the next machine is likely to give it too.
const OF_THE_QUEUE: [&str; 9] = [
    "Prolog error",
    "Epilog error",
    "Prolog/Epilog failure",
    "Job env setup error",
    "Low CPUs",
    "Low RealMemory",
    "Low TmpDisk",
    "Low socket*core*thread count",
    "gres/",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DownCause {
    Burstd,
    Machine,
    Queue,
    /// Only they bring it back.
    Admin,
}

/// `None` for a node that is in service.
pub(super) fn down_cause(node: &Node) -> Option<DownCause> {
    let among = |reasons: &[&str]| reasons.iter().any(|start| node.reason.starts_with(start));
    (node.down || node.drained).then(|| match () {
        () if among(&[MARK]) => DownCause::Burstd,
        () if among(&OF_THE_MACHINE) => DownCause::Machine,
        () if among(&OF_THE_QUEUE) => DownCause::Queue,
        () => DownCause::Admin,
    })
}
