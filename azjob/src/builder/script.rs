//! The text of a job's script.

use super::clean_up;
use super::form::Kind;
use super::job::JobSpec;
use crate::quoted;

/// `azjob notebook` gives the job its port in this variable, and its token in `JUPYTER_TOKEN`.
pub const PORT_VARIABLE: &str = "AZJOB_NOTEBOOK_PORT";

/// How long the notebook may be idle. Without it, it runs to its time limit.
pub const IDLE_VARIABLE: &str = "AZJOB_NOTEBOOK_IDLE";

pub fn write(job: &JobSpec) -> String {
    let mut script = String::from("#!/bin/bash\n");
    for option in directives(job) {
        script += &format!("#SBATCH {option}\n");
    }
    // Sites' set-up scripts, conda's among them, read variables that are not set.
    script += "set -eo pipefail\n\n";
    if job.entry.queue.spot && job.kind != Kind::CleanUp {
        script += "# If Azure takes the Spot machine back, this script starts again on another.\n";
    }
    if !job.word("setup").is_empty() {
        script += &format!("{}\n", job.word("setup"));
    }
    script + &body(job) + "\n"
}

fn directives(job: &JobSpec) -> Vec<String> {
    let (tasks, cores_per_task) = job.layout();
    let mut options = vec![
        format!("--job-name={}", job.name),
        format!("--partition={}", job.entry.name),
        format!("--account={}", job.account),
        "--nodes=1".into(),
        format!("--ntasks={tasks}"),
    ];
    if cores_per_task > 1 || job.kind == Kind::Openmp {
        options.push(format!("--cpus-per-task={cores_per_task}"));
    }
    options.extend((job.gpus > 0).then(|| format!("--gpus-per-node={}", job.gpus)));
    options.extend(job.memory.map(|memory| format!("--mem={}", memory.slurm())));
    options.push(format!("--time={}", job.time.slurm()));
    if let Some((tasks, _)) = &job.tasks {
        options.push(format!("--array={tasks}"));
    }
    match job.kind {
        // On another machine it would have another address.
        Kind::Lab => options.push("--no-requeue".into()),
        Kind::CleanUp => options.extend(clean_up::directives()),
        _ if job.entry.queue.spot => options.push("--open-mode=append".into()),
        _ => {}
    }
    options
}

/// A file's name as one word, which cannot be taken for an option.
fn file(name: &str) -> String {
    match name.strip_prefix("~/") {
        Some(rest) => format!("\"$HOME\"/{}", quoted(rest)),
        None if name.starts_with('-') => quoted(&format!("./{name}")),
        None => quoted(name),
    }
}

fn body(job: &JobSpec) -> String {
    let command = job.word("command");
    match job.kind {
        Kind::Serial => command.into(),
        Kind::Openmp => format!("export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK\n{command}"),
        Kind::Mpi => format!(
            "# Azure's cores are hardware threads, which Open MPI does not bind ranks to by default.\n\
             mpirun -n \"$SLURM_NTASKS\" --bind-to none {command}"
        ),
        Kind::Array => format!(
            "# This runs once for each task, with its number in SLURM_ARRAY_TASK_ID.\n{command}"
        ),
        Kind::Gpu => format!("echo \"Using GPU $CUDA_VISIBLE_DEVICES of $(hostname)\"\n{command}"),
        Kind::Apptainer => format!(
            "# The site's bind paths do not exist in Azure, and Apptainer would stop at the first.\n\
             apptainer exec --no-mount bind-paths {}{} {command}",
            if job.gpus > 0 { "--nv " } else { "" },
            file(job.word("image")),
        ),
        Kind::Notebook => {
            let notebook = job.word("notebook");
            let name = notebook.rsplit('/').next().unwrap_or(notebook);
            let result = format!("{}-output.ipynb", name.trim_end_matches(".ipynb"));
            format!(
                "# The notebook is left as it is. Its copy beside it has the cells' output.\n\
                 jupyter nbconvert --to notebook --execute --output={} {}",
                quoted(&result),
                file(notebook),
            )
        }
        Kind::CleanUp => clean_up::body(job.word("folder")),
        Kind::Lab => format!(
            "if [ -n \"${IDLE_VARIABLE}\" ]; then\n    \
             /usr/bin/burst-node --notebook \"${PORT_VARIABLE}\" --idle \"${IDLE_VARIABLE}\" &\nfi\n\
             exec jupyter lab --no-browser --ip=0.0.0.0 --port=\"${PORT_VARIABLE}\" --ServerApp.port_retries=0"
        ),
    }
}
