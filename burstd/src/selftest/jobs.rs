//! The self-test's folder in the user's Azure home, and the jobs that run in it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use azburst_model::JobId;
use azburst_policy::{Config, NodeName, Queue, QueueName};

use crate::run_as::RunAs;

const SCRIPT: &str = include_str!("job.sh");

pub struct Jobs<'a> {
    pub config: &'a Config,
    pub queue: &'a QueueName,
    pub account: String,
    pub node: NodeName,
    pub user: RunAs,
    pub folder: String,
}

impl<'a> Jobs<'a> {
    pub fn limits(&self) -> &'a Queue {
        &self.config.queues[self.queue]
    }

    /// As the machine sees it.
    pub fn path(&self) -> PathBuf {
        self.user.user.dir.join(&self.folder)
    }

    pub fn push(&self, files: &[(&str, &str)]) -> Result<()> {
        for (name, text) in files {
            self.user.write(&format!("{}/{name}", self.folder), text)?;
        }
        self.user
            .azsync(&self.limits().region, &["push", "--yes", &self.folder])
            .map(drop)
    }

    pub fn submit(&self, step: &str) -> Result<JobId> {
        self.user.write("./job.sh", SCRIPT)?;
        let shared = self.config.region_of(self.limits()).shared.iter();
        let mut arguments = vec![format!("--output={step}.out"), "job.sh".into(), step.into()];
        arguments.extend(shared.map(|folder| folder.path.display().to_string()));
        self.sbatch(arguments)
    }

    pub fn submit_removal(&self) -> Result<JobId> {
        let removal = format!("--wrap=cd .. && rm -r {}", self.folder);
        self.sbatch(vec!["--output=/dev/null".into(), removal])
    }

    /// The push is the self-test's own, since the plugin's would send the user's whole home.
    fn sbatch(&self, arguments: Vec<String>) -> Result<JobId> {
        let options = [
            format!("--partition={}", self.queue),
            format!("--account={}", self.account),
            format!("--nodelist={}", self.node),
            format!("--chdir={}", self.path().display()),
            format!("--time={}", self.limits().max_time.minutes().min(3)),
        ];
        let mut all = vec!["--parsable", "--no-push", "--job-name=azburst-selftest"];
        all.extend(options.iter().chain(&arguments).map(String::as_str));
        let sbatch = self.config.slurm.bin_dir.join("sbatch");
        let printed = self.user.run(sbatch, &all)?;
        let id = printed.trim().split(';').next().unwrap_or_default();
        id.parse()
            .with_context(|| format!("sbatch printed {printed:?}, not a job's id"))
    }

    /// What a step's job printed, fetched from the file server.
    pub fn answers(&self, step: &str) -> Result<BTreeMap<String, String>> {
        let file = format!("{}/{step}.out", self.folder);
        let text = self
            .user
            .azsync(&self.limits().region, &["tail", "-n1000", &file])?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        Ok(pairs
            .map(|(key, value)| (key.into(), value.into()))
            .collect())
    }
}
