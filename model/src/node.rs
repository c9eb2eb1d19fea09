//! One node, as `sinfo` shows it.

/// Where a node is in Slurm's power-save cycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Power {
    #[default]
    Off,
    /// ResumeProgram was called, and slurmd has not registered.
    Starting,
    On,
    /// SuspendProgram was called, and SuspendTimeout has not passed.
    Stopping,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub power: Power,
    /// A job has it, or is still ending on it.
    pub busy: bool,
    pub down: bool,
    pub drained: bool,
    /// A power-down or power-up was asked for, and the power-save thread has yet to act.
    pub power_down_asked: bool,
    pub power_up_asked: bool,
    pub reason: String,
    pub features: Vec<String>,
}
