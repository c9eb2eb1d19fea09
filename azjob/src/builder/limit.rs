//! A queue's limits as the form has them: one for each field, and without `sbatch`'s options.

use azburst_policy::limits::Breach;
use azburst_policy::{Period, Size};
use azburst_text::counted;

use super::job::{JobSpec, most_machines};

#[derive(Clone, Copy)]
pub enum Limit {
    Gpus,
    Cores,
    Memory,
    Time,
}

impl Limit {
    /// `None` for a breach that is not about an amount.
    pub fn of(breach: &Breach) -> Option<Self> {
        match breach {
            Breach::NoGpu(_) | Breach::Gpus { .. } => Some(Self::Gpus),
            Breach::Cores { .. } | Breach::Machines { .. } | Breach::SpreadTasks { .. } => {
                Some(Self::Cores)
            }
            Breach::Memory { .. } | Breach::MemoryPer { .. } => Some(Self::Memory),
            Breach::Time { .. } => Some(Self::Time),
            Breach::Interactive
            | Breach::Account(_)
            | Breach::NotInAccount(_)
            | Breach::Topology(_)
            | Breach::GpuType(_) => None,
        }
    }

    pub fn field(self) -> &'static str {
        match self {
            Self::Gpus => "gpus",
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::Time => "time",
        }
    }

    pub fn asked(self, job: &JobSpec) -> u64 {
        match self {
            Self::Gpus => job.answers.gpus.into(),
            Self::Cores => job.cores.into(),
            Self::Memory => job.answers.memory.unwrap_or_default().megabytes(),
            Self::Time => job.time.minutes(),
        }
    }

    /// What the job's queue allows a job of its kind.
    pub fn most(self, job: &JobSpec) -> u64 {
        let (queue, machines) = (&job.entry.queue, most_machines(job.answers.kind, job.entry));
        match self {
            Self::Gpus => queue.gpus.into(),
            Self::Cores => u64::from(queue.cores) * u64::from(machines),
            Self::Memory => queue.memory.megabytes(),
            Self::Time => queue.max_time.minutes(),
        }
    }

    /// A size or a time is written so that it can be typed into its field.
    pub fn words(self, amount: u64) -> String {
        match self {
            Self::Gpus => counted(amount, "GPU"),
            Self::Cores => counted(amount, "core"),
            Self::Memory => Size::from_megabytes(amount).slurm(),
            Self::Time => Period::from_minutes(amount).to_string(),
        }
    }
}
