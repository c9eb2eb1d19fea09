//! What a user says about a job, as typed: the flags, the answers and the web form alike.

use azburst_policy::typed_path::PathReader;
use clap::{Args, ValueEnum};
use serde::Deserialize;

use crate::catalog::Catalog;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// One program on one core
    #[default]
    Serial,
    /// OpenMP, with a thread on each core
    Openmp,
    /// MPI, with a rank on each core
    Mpi,
    /// An array of tasks with one command
    Array,
    /// One program with a GPU
    Gpu,
    /// A command in an Apptainer container
    Apptainer,
    /// A Jupyter notebook, run to its end
    Notebook,
    /// Remove a folder from your Azure home
    #[value(alias = "cleanup")]
    CleanUp,
    /// For `azjob notebook`.
    #[value(skip)]
    Lab,
}

impl Kind {
    /// Its name and what it is, for each kind that a user can choose.
    pub fn choices() -> impl Iterator<Item = (Self, String, String)> {
        Self::value_variants().iter().filter_map(|kind| {
            let value = kind.to_possible_value()?;
            Some((
                *kind,
                value.get_name().into(),
                value.get_help()?.to_string(),
            ))
        })
    }

    /// Those of them that this site can run.
    pub fn offered(catalog: &Catalog) -> impl Iterator<Item = (Self, String, String)> {
        Self::choices().filter(|(kind, ..)| catalog.has_gpus() || *kind != Self::Gpu)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Args, Deserialize)]
pub struct Resources {
    /// [default: the first that can run the job, and none with GPUs unless it asks for one]
    #[arg(short = 'p', long, visible_alias = "partition")]
    pub queue: Option<String>,
    /// [default: the queue's first]
    #[arg(short = 'A', long)]
    pub account: Option<String>,
    /// For mpi, the ranks on all its machines [default: 1, or a whole machine for openmp and mpi]
    #[arg(short, long, value_name = "COUNT")]
    pub cores: Option<String>,
    /// On each machine, such as 4G [default: the cores' share of the machine]
    #[arg(long, visible_alias = "mem", value_name = "SIZE")]
    pub memory: Option<String>,
    /// The time limit, such as 20m or 02:00:00 [default: the queue's]
    #[arg(short, long)]
    pub time: Option<String>,
    /// On each machine [default: none, or 1 for gpu]
    #[arg(long, value_name = "COUNT")]
    pub gpus: Option<String>,
    /// Shell to run first, such as 'module load gcc' or '. ~/venv/bin/activate'
    #[arg(long, value_name = "LINES")]
    pub setup: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Args, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Form {
    #[arg(ignore_case = true)]
    #[serde(skip)]
    pub kind: Option<Kind>,
    #[command(flatten)]
    #[serde(flatten)]
    pub resources: Resources,
    /// The job's name [default: its kind]
    #[arg(short = 'J', long)]
    pub name: Option<String>,
    /// What to run, as one or more lines of shell [default: ./program]
    #[arg(long, value_name = "LINES")]
    pub command: Option<String>,
    /// For array: the tasks, such as 1-100 or 1-100%10 [default: 1-10]
    #[arg(long, visible_alias = "array", value_name = "RANGE")]
    pub tasks: Option<String>,
    /// For apptainer: the image, from the folder where the job runs [default: image.sif]
    #[arg(long, value_name = "FILE")]
    pub image: Option<String>,
    /// For notebook: the notebook, from the folder where the job runs [default: notebook.ipynb]
    #[arg(long, value_name = "FILE")]
    pub notebook: Option<String>,
    /// For clean-up: the folder to remove. As for azsync, NAME is in your home and ./NAME in the current folder
    #[arg(long)]
    pub folder: Option<String>,
    /// A partition of the site's where the job runs if it can, so that it only overflows to Azure
    #[arg(long, value_name = "PARTITION")]
    pub try_first: Option<String>,
    /// How long it waits for that partition alone [default: the queue's, or 0]
    #[arg(long, value_name = "MINUTES")]
    pub burst_after: Option<String>,
    /// A path on each line.
    #[arg(skip)]
    pub needs: Option<String>,
    /// How `folder` is read. The web form has none, since it knows no home and no current folder.
    #[arg(skip)]
    #[serde(skip)]
    pub reader: Option<PathReader>,
}

/// One thing to ask.
pub struct Field {
    /// The flag's name, and the form's.
    pub name: &'static str,
    pub label: &'static str,
    pub applies: fn(Kind) -> bool,
    pub slot: fn(&mut Form) -> &mut Option<String>,
}

macro_rules! field {
    ($name:literal, $label:literal, $($path:ident).+, $kinds:pat) => {
        field!($name, $label, $($path).+; |kind| matches!(kind, $kinds))
    };
    ($name:literal, $label:literal, $($path:ident).+; $applies:expr) => {
        Field {
            name: $name,
            label: $label,
            applies: $applies,
            slot: |form| &mut form.$($path).+,
        }
    };
}

fn computes(kind: Kind) -> bool {
    kind != Kind::CleanUp
}

fn has_command(kind: Kind) -> bool {
    computes(kind) && kind != Kind::Notebook
}

/// In the order in which they are asked. GPUs decide which queues the other limits come from.
pub const FIELDS: [Field; 16] = [
    field!("queue", "Queue", resources.queue; |_| true),
    field!("account", "Account", resources.account; |_| true),
    field!("name", "Job name", name; |_| true),
    field!("folder", "Folder to remove", folder, Kind::CleanUp),
    field!("tasks", "Tasks", tasks, Kind::Array),
    field!("gpus", "GPUs", resources.gpus; computes),
    field!("cores", "Cores", resources.cores; computes),
    field!("memory", "Memory", resources.memory; computes),
    field!("time", "Time limit", resources.time; |_| true),
    field!("image", "Image", image, Kind::Apptainer),
    field!("notebook", "Notebook", notebook, Kind::Notebook),
    field!("setup", "Run first", resources.setup; computes),
    field!("command", "Command", command; has_command),
    field!("needs", "Project paths", needs; computes),
    field!("try-first", "Partition to try first", try_first; computes),
    field!("burst-after", "Minutes to wait for it", burst_after; computes),
];

impl Field {
    pub fn has_lines(&self) -> bool {
        matches!(self.name, "setup" | "command" | "needs")
    }

    /// Whether it is worth showing when nothing has been typed into it.
    pub fn is_offered(&self, catalog: &Catalog) -> bool {
        self.name != "needs" || !catalog.project_dirs.is_empty()
    }
}
