//! The self-test's folder in the user's Azure home, and the jobs that run in it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use azburst_model::JobId;
use azburst_policy::{Config, NodeName, Queue, QueueName};

use crate::run_as::RunAs;

const SCRIPT: &str = include_str!("job.sh");

pub struct Jobs<'a> {
    config: &'a Config,
    queue: &'a QueueName,
    account: String,
    pub node: NodeName,
    user: RunAs,
    folder: String,
}

impl<'a> Jobs<'a> {
    pub fn new(
        config: &'a Config,
        queue: &'a QueueName,
        account: String,
        node: NodeName,
        user: RunAs,
    ) -> Self {
        let folder = format!("azburst-selftest-{:08x}", fastrand::u32(..));
        Self {
            config,
            queue,
            account,
            node,
            user,
            folder,
        }
    }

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
        let shared = &self.config.region_of(self.limits()).shared;
        let folders: Vec<_> = shared
            .iter()
            .map(|folder| folder.path.to_string_lossy())
            .collect();
        self.user.write("./job.sh", SCRIPT)?;
        let output = format!("--output={step}.out");
        let fixed = [&output, "job.sh", step].into_iter();
        self.sbatch(&Vec::from_iter(
            fixed.chain(folders.iter().map(AsRef::as_ref)),
        ))
    }

    pub fn submit_removal(&self) -> Result<JobId> {
        self.sbatch(&[
            "--output=/dev/null",
            &format!("--wrap=cd .. && rm -r {}", self.folder),
        ])
    }

    /// The push is the self-test's own, since the plugin's would send the user's whole home.
    fn sbatch(&self, arguments: &[&str]) -> Result<JobId> {
        let options = [
            format!("--partition={}", self.queue),
            format!("--account={}", self.account),
            format!("--nodelist={}", self.node),
            format!("--chdir={}", self.path().display()),
            format!("--time={}", self.limits().max_time.minutes().min(3)),
        ];
        let fixed = ["--parsable", "--no-push", "--job-name=azburst-selftest"];
        let all = fixed
            .into_iter()
            .chain(options.iter().map(String::as_str))
            .chain(arguments.iter().copied());
        let printed = self.user.run(
            self.config.slurm.bin_dir.join("sbatch"),
            &Vec::from_iter(all),
        )?;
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
