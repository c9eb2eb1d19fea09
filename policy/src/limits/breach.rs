//! A broken limit, and the sentence that names it with its fix.

use crate::request::{Account, TimeLimit};
use crate::{Period, Queue, QueueName, Size};
use azburst_text::counted;

#[derive(Clone, Debug, PartialEq)]
pub enum Breach {
    Interactive,
    Account(Account),
    NotInAccount(String),
    Time {
        option: &'static str,
        asked: TimeLimit,
    },
    Machines {
        asked: u32,
    },
    /// `--ntasks` and `--ntasks-per-node` add up to too many machines.
    SpreadTasks {
        machines: u32,
    },
    Cores {
        asked: u64,
        machines: u32,
        options: Vec<String>,
    },
    Topology(Vec<String>),
    Memory {
        asked: Size,
    },
    MemoryPer {
        unit: Unit,
        each: Size,
        number: u64,
    },
    NoGpu(Vec<String>),
    GpuType(String),
    Gpus {
        asked: u64,
        options: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Core,
    Gpu,
}

impl Breach {
    /// The limit, what the job asks for, and what to write instead.
    pub fn explain(&self, name: &QueueName, queue: &Queue) -> String {
        let per_job = queue.machines_per_job;
        let machines_allowed = format!("{name} allows {} per job", counted(per_job, "machine"));
        match self {
            Self::Interactive => format!(
                "{name} runs batch jobs only, so srun and salloc cannot start a job there. \
                 Put the commands in a script and submit it with sbatch."
            ),
            Self::Account(account) => {
                let (noun, fix) = match queue.accounts.as_slice() {
                    [only] => ("account", format!("--account={only}")),
                    _ => ("accounts", "--account with one of them".into()),
                };
                let how = match account.by_default {
                    true => "would use your default account,",
                    false => "names",
                };
                format!(
                    "{name} is for the {noun} {} and this job {how} {}. Use {fix}.",
                    queue.accounts.join(", "),
                    account.name.escape_debug()
                )
            }
            Self::NotInAccount(account) => format!(
                "{name} is for the account {account} and you are not in it. \
                 Ask your administrator to add you."
            ),
            Self::Time { option, asked } => {
                let most = queue.max_time.minutes();
                let asked = match asked {
                    TimeLimit::Limited(time) => time.minutes().to_string(),
                    TimeLimit::Unlimited => "unlimited time".into(),
                };
                format!(
                    "{name} allows {} and this job asks for {asked}. Use {option}={} or less.",
                    counted(most, "minute"),
                    Period::from_minutes(most).slurm()
                )
            }
            Self::Machines { asked } => format!(
                "{machines_allowed} and this job asks for {asked}. Use --nodes={per_job}{}.",
                if per_job > 1 { " or fewer" } else { "" }
            ),
            Self::SpreadTasks { machines } => format!(
                "{machines_allowed} and this job's tasks need {machines}. \
                 Lower --ntasks or raise --ntasks-per-node."
            ),
            Self::Cores {
                asked,
                machines,
                options,
            } => {
                let each = match machines {
                    1 => String::new(),
                    _ => format!(" on each of {machines}"),
                };
                format!(
                    "{name} allows {} per machine and this job asks for {asked}{each} ({}). {}",
                    counted(queue.cores, "core"),
                    options.join(" "),
                    fix_for_cores(options, queue.cores, *machines)
                )
            }
            Self::Topology(options) => format!(
                "{name}'s machines have {} of one core and one thread, as Slurm counts them. \
                 Remove {} and ask for cores with --cpus-per-task.",
                counted(queue.cores, "socket"),
                options.join(" ")
            ),
            Self::Memory { asked } => format!(
                "{name} allows {} of memory per machine and this job asks for {}. \
                 Use --mem={} or less.",
                exactly(queue.memory),
                exactly(*asked),
                queue.memory.slurm()
            ),
            Self::MemoryPer { unit, each, number } => {
                let (noun, option) = match unit {
                    Unit::Core => ("core", "--mem-per-cpu"),
                    Unit::Gpu => ("GPU", "--mem-per-gpu"),
                };
                format!(
                    "{name} allows {} of memory per machine and this job asks for {} ({} at {}). \
                     Use {option}={} or less.",
                    exactly(queue.memory),
                    exactly(Size::from_bytes(each.bytes().saturating_mul(*number))),
                    counted(*number, noun),
                    exactly(*each),
                    Size::from_megabytes(queue.memory.megabytes() / number).slurm()
                )
            }
            Self::NoGpu(options) => format!(
                "{name} has no GPU and this job asks for one. Remove {}.",
                options.join(" ")
            ),
            Self::GpuType(asked) => {
                let offered = match &queue.gpu_type {
                    Some(kind) => format!("are of type {kind}"),
                    None => "have no type".into(),
                };
                format!(
                    "{name}'s GPUs {offered} and this job asks for {}. Leave the type out.",
                    asked.escape_debug()
                )
            }
            Self::Gpus { asked, options } => format!(
                "{name} has {} per machine and this job asks for {asked} ({}). \
                 Use --gpus-per-node={}{} instead.",
                counted(queue.gpus, "GPU"),
                options.join(" "),
                queue.gpus,
                if queue.gpus > 1 { " or fewer" } else { "" }
            ),
        }
    }
}

fn fix_for_cores(options: &[String], cores: u32, machines: u32) -> String {
    let only = match options {
        [only] => only.split('=').next(),
        _ => None,
    };
    match only {
        Some("--ntasks") => {
            let tasks = u64::from(cores) * u64::from(machines);
            format!("Use --ntasks={tasks} or fewer.")
        }
        Some("--cpus-per-gpu" | "--ntasks-per-gpu") => {
            format!("Keep that times a machine's GPUs to {cores} or fewer.")
        }
        Some(option) => format!("Use {option}={cores} or fewer."),
        None => format!("Keep a machine's tasks times --cpus-per-task to {cores} or fewer."),
    }
}

/// Never rounded, or 7169 MB would be refused as "7 GB" against a limit of 7 GB.
fn exactly(size: Size) -> String {
    size.slurm().replace('G', " GB").replace('M', " MB")
}
