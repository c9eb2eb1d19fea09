//! The text of a job's script.

use std::collections::BTreeSet;

use azburst_policy::script_paths::for_directive;

use super::answers::Answers;
use super::form::Kind;
use super::job::JobSpec;
use super::{clean_up, needs, shell};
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
    if job.entry.queue.spot && job.answers.kind != Kind::CleanUp {
        script += "# If Azure takes the Spot machine back, this script starts again on another.\n";
    }
    if !job.answers.setup.is_empty() {
        if has_own_shell(&job.answers) {
            script += "# The command has a shell of its own, which sees only exported variables.\nset -a\n";
        }
        script += &format!("{}\n", job.answers.setup);
    }
    script + &body(job) + "\n"
}

fn directives(job: &JobSpec) -> Vec<String> {
    let (answers, (tasks, cores_per_task)) = (&job.answers, job.layout());
    let site = answers.try_first.as_ref().map(|list| format!("{list},"));
    let mut options = vec![
        format!("--job-name={}", answers.name),
        format!("--partition={}{}", site.unwrap_or_default(), job.entry.name),
        format!("--account={}", job.account),
        format!("--nodes={}", job.machines),
        format!("--ntasks={tasks}"),
    ];
    if cores_per_task > 1 || job.answers.kind == Kind::Openmp {
        options.push(format!("--cpus-per-task={cores_per_task}"));
    }
    options.extend((answers.gpus > 0).then(|| format!("--gpus-per-node={}", answers.gpus)));
    options.extend(
        answers
            .memory
            .map(|memory| format!("--mem={}", memory.slurm())),
    );
    options.push(format!("--time={}", job.time.slurm()));
    options.extend(answers.tasks.iter().map(|tasks| format!("--array={tasks}")));
    if answers.try_first.is_some() {
        options.push(format!("--burst-after={}", job.burst_after.minutes()));
    }
    let needs = answers.needs.iter();
    options.extend(needs.map(|path| format!("--needs={}", for_directive(path))));
    match answers.kind {
        // On another machine it would have another address.
        Kind::Lab => options.push("--no-requeue".into()),
        Kind::CleanUp => options.extend(clean_up::directives()),
        _ if job.entry.queue.spot => options.push("--open-mode=append".into()),
        _ => {}
    }
    options
}

/// Whether the script's shell would run or expand a part of the command outside its launcher.
pub fn has_own_shell(answers: &Answers) -> bool {
    let (_, command) = shell::split_comments(&answers.command);
    match answers.kind {
        // A redirection stays outside, where it gathers the output of every rank.
        Kind::Mpi => shell::is_compound(command) || command.contains("_RANK"),
        Kind::Apptainer => {
            shell::is_compound(command) || command.contains(['$', '`', '*', '?', '<', '>'])
        }
        _ => false,
    }
}

/// The whole command under `launcher`, through `own_shell` if it needs one.
fn launch(launcher: &str, own_shell: &str, answers: &Answers) -> String {
    let (comments, command) = shell::split_comments(&answers.command);
    match has_own_shell(answers) {
        true => format!("{comments}{launcher} {own_shell} {}", quoted(command)),
        false => format!("{comments}{launcher} {command}"),
    }
}

fn apptainer(job: &JobSpec) -> String {
    let (answers, project_dirs) = (&job.answers, &job.catalog.project_dirs);
    let tops = (answers.needs.iter()).filter_map(|it| needs::top_of(it.as_ref(), project_dirs));
    let binds = BTreeSet::from_iter(tops).into_iter();
    let binds = binds.map(|top| format!("--bind {} ", quoted(&top.to_string_lossy())));
    format!(
        "apptainer exec --no-mount bind-paths {}{}{}",
        String::from_iter(binds),
        if answers.gpus > 0 { "--nv " } else { "" },
        file(&answers.image),
    )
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
    let (answers, command) = (&job.answers, job.answers.command.as_str());
    match answers.kind {
        Kind::Serial => command.into(),
        Kind::Openmp => format!("export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK\n{command}"),
        Kind::Mpi => format!(
            "# Azure's cores are hardware threads, which Open MPI does not bind ranks to by default.\n{}",
            launch(
                "mpirun -n \"$SLURM_NTASKS\" --bind-to none",
                "bash -eo pipefail -c",
                answers
            ),
        ),
        Kind::Array => format!(
            "# This runs once for each task, with its number in SLURM_ARRAY_TASK_ID.\n{command}"
        ),
        Kind::Gpu => format!("echo \"Using GPU $CUDA_VISIBLE_DEVICES of $(hostname)\"\n{command}"),
        Kind::Apptainer => format!(
            "# The site's bind paths do not exist in Azure, and Apptainer would stop at the first.\n{}",
            // Not every image has bash.
            launch(&apptainer(job), "sh -ec", answers),
        ),
        Kind::Notebook => {
            let notebook = answers.notebook.as_str();
            let name = notebook.rsplit('/').next().unwrap_or(notebook);
            let result = format!("{}-output.ipynb", name.trim_end_matches(".ipynb"));
            format!(
                "# The notebook is left as it is. Its copy beside it has the cells' output.\n\
                 jupyter nbconvert --to notebook --execute --output={} {}",
                quoted(&result),
                file(notebook),
            )
        }
        Kind::CleanUp => clean_up::body(&answers.folder),
        // The user's own Jupyter settings must not move it from the address that they are given.
        Kind::Lab => format!(
            "export JUPYTER_RUNTIME_DIR=\"$(mktemp -d)\"\n\
             if [ -n \"${IDLE_VARIABLE}\" ]; then\n    \
             /usr/bin/burst-node --notebook \"${PORT_VARIABLE}\" --idle \"${IDLE_VARIABLE}\" &\nfi\n\
             exec jupyter lab --no-browser --ip=0.0.0.0 --port=\"${PORT_VARIABLE}\" --ServerApp.port_retries=0 \
             --ServerApp.base_url=/ --ServerApp.certfile= --ServerApp.keyfile="
        ),
    }
}
