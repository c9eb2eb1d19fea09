//! `azjob new`: a complete script for a queue, judged as `sbatch` will judge it, and its cost.

mod answers;
mod choice;
pub mod clean_up;
mod cost;
mod form;
mod job;
mod limit;
mod needs;
mod questions;
mod remarks;
pub mod script;
mod shell;
mod tasks;
mod verdict;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use azburst_policy::Config;
use azburst_policy::typed_path::PathReader;
use clap::Args;
use serde::Serialize;

pub use cost::Cost;
pub use form::{FIELDS, Field, Form, Kind, Resources};
pub use job::{JobSpec, defaults};
pub use remarks::Remark;
pub use verdict::Verdict;

use crate::catalog::Catalog;

#[derive(Args)]
pub struct New {
    #[command(flatten)]
    form: Form,
    /// A file or folder of a project that the job needs besides its own folder; may be repeated
    #[arg(long, value_name = "PATH")]
    needs: Vec<String>,
    /// Write the script to this file [default: print it]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "output")]
    force: bool,
}

#[derive(Serialize)]
struct Built {
    script: String,
    cost: Cost,
    /// On each queue that fits, for the same time limit.
    costs: Vec<Cost>,
    warnings: Vec<String>,
}

/// The job and the notes on it, or one error with a line for each problem.
pub fn checked<'a>(form: &Form, catalog: &'a Catalog) -> Result<(JobSpec<'a>, Vec<String>)> {
    let Verdict { job, remarks, .. } = Verdict::on(form, catalog);
    let lines = |remarks: &[Remark]| Vec::from_iter(remarks.iter().map(Remark::by_flag));
    let job = job.ok_or_else(|| anyhow!(lines(&remarks.problems).join("\n")))?;
    Ok((job, lines(&remarks.notes)))
}

impl New {
    pub fn run(self, config: &Config, json: bool) -> Result<()> {
        // Before any question is asked, so that no answer is lost.
        let protected = self.output.as_ref().filter(|_| !self.force);
        if let Some(path) = protected.filter(|path| path.exists()) {
            bail!("{} exists. Add --force to replace it", path.display());
        }
        let catalog = Catalog::read(config);
        // By $HOME, as azsync goes.
        let reader = std::env::home_dir().and_then(|home| PathReader::new(&home));
        let form = match self.form == Form::default() && self.needs.is_empty() {
            true => questions::ask(&catalog, reader)?,
            false => Form {
                reader,
                needs: Some(self.needs.join("\n")),
                ..self.form
            },
        };
        let (job, notes) = checked(&form, &catalog)?;
        let mut warnings = catalog.warnings.clone();
        if warnings.is_empty() {
            let refusal =
                crate::burstd(config).and_then(|burstd| burstd.credit_refusal(&[job.ask()]));
            let refusal = refusal.unwrap_or_default();
            let outcome = match job.answers.try_first {
                Some(_) => "It could not burst now.",
                None => "sbatch would refuse it now.",
            };
            warnings.extend(refusal.map(|why| format!("{outcome} {why}")));
        }
        warnings.extend(notes);
        let built = Built {
            script: script::write(&job),
            cost: Cost::of(&job),
            costs: Cost::on_each_queue(&job),
            warnings,
        };
        if let Some(path) = &self.output {
            save(path, &built.script, self.force)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        crate::show(&built, json, |built| match &self.output {
            None => built.script.clone(),
            Some(path) => format!(
                "Submit it with: sbatch {}\n",
                crate::quoted(&path.to_string_lossy())
            ),
        })?;
        if !json {
            if job.answers.kind == Kind::CleanUp {
                let folder = crate::quoted(&job.answers.folder);
                eprintln!("It removes ~/{folder} from your Azure home.");
            }
            eprint!("{}", Cost::comparison(&built.costs));
            for warning in &built.warnings {
                eprintln!("{warning}");
            }
        }
        Ok(())
    }
}

fn save(path: &Path, script: &str, replace: bool) -> std::io::Result<()> {
    match replace {
        true => std::fs::write(path, script),
        false => File::create_new(path)?.write_all(script.as_bytes()),
    }
}
