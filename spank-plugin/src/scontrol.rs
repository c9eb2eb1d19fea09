//! Questions to slurmctld, asked through `scontrol` so that each has a deadline.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use azburst_policy::Config;

use crate::deadline::Until;

/// A healthy controller answers in a few milliseconds. A longer `submit.wait` extends this.
const MIN_TIMEOUT: Duration = Duration::from_millis(900);

pub struct Scontrol {
    program: PathBuf,
    /// Shared by all the questions about one job.
    deadline: Instant,
}

impl Scontrol {
    pub fn new(config: &Config) -> Self {
        Self {
            program: config.slurm.bin_dir.join("scontrol"),
            deadline: Instant::now() + MIN_TIMEOUT.max(config.submit.wait.duration()),
        }
    }

    pub fn default_partition(&self) -> Option<String> {
        let partitions = self.show(&["partition"])?;
        let mut lines = partitions.lines();
        let default = lines.find(|line| field(line, "Default") == Some("YES"))?;
        field(default, "PartitionName").map(String::from)
    }

    /// A value from `scontrol show config`, in lower case.
    pub fn setting(&self, name: &str) -> Option<String> {
        let config = self.show(&["config"])?;
        let mut pairs = config.lines().filter_map(|line| line.split_once('='));
        let (_, value) = pairs.find(|(key, _)| key.trim() == name)?;
        Some(value.trim().to_lowercase())
    }

    /// One line for each record. `None` if there is no good answer in time.
    pub fn show(&self, what: &[&str]) -> Option<String> {
        // A socket, because a pipe's read has no timeout.
        let (ours, theirs) = UnixStream::pair().ok()?;
        let mut child = Command::new(&self.program)
            .args(["--all", "--oneliner", "show"])
            .args(what)
            .env_remove("SLURM_CLUSTERS")
            .env_remove("SLURM_JSON")
            .env_remove("SLURM_YAML")
            .stdin(Stdio::null())
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let mut output = Vec::new();
        let read = Until(&ours, Some(self.deadline)).read_to_end(&mut output);
        if read.is_err() {
            // Not waited for: a process that is stuck on a dead mount does not even die.
            let _ = child.kill();
            return None;
        }
        // There is no status to be had when the caller of sbatch ignores SIGCHLD.
        let failed = child.wait().is_ok_and(|status| !status.success());
        (!failed).then(|| String::from_utf8_lossy(&output).into_owned())
    }
}

/// The value of `Key=Value` in one record.
pub fn field<'a>(record: &'a str, key: &str) -> Option<&'a str> {
    let mut words = record.split_whitespace();
    words.find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}
