//! What the mover's transfers write in `~/.azsync/pushes` for `azjob` to read on any login node.
//!
//! The tickets themselves are in Slurm, so jobs are pushed for and released even from a full home.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use azburst_policy::RegionName;

const RECORD_SUFFIX: &str = ".push1.json";
const ACTIVITY_SUFFIX: &str = ".now1.json";
const RELEASING_SUFFIX: &str = ".releasing1.json";
const MOST_RECORDS: usize = 1000;

/// How often a living push rewrites its [`Activity`].
pub const HEARTBEAT: SignedDuration = SignedDuration::from_secs(2);

/// Longer than NFS remembers a file's old attributes, by default.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_secs(75);

/// One push that has ended, or a fetch that has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub began: Timestamp,
    pub ended: Timestamp,
    pub region: RegionName,
    /// What was copied.
    pub files: u64,
    pub bytes: u64,
    pub outcome: Outcome,
    /// It failed for a reason that may pass, and will be tried again.
    #[serde(default)]
    pub will_retry: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// With the working directory of each job that it was for.
    Pushed(Vec<Folder>),
    /// With a sentence on why.
    Failed(String),
    /// The results that a job waits for were not brought to the site, with a sentence on why.
    NotFetched(String),
}

/// The files under a working directory that a job sees otherwise than the site has them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    /// Relative to the home, or absolute in a project.
    pub path: String,
    /// One line for each of the first few.
    pub differences: Vec<String>,
    /// How many more there are.
    pub more: usize,
    /// How many of them all should have been copied.
    #[serde(default)]
    pub not_copied: usize,
    /// Why no job may start in it: it was not pushed, or Azure could not store a file of it.
    #[serde(default)]
    pub unfit: Option<String>,
    /// It is no working directory, but what a job needs besides.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_need: bool,
    /// A job that works there, or needs it, has something of a project.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reaches_projects: bool,
}

/// What the automatic push on one host is doing now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub host: String,
    pub pid: u32,
    pub at: Timestamp,
    pub doing: Doing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doing {
    /// Between pushes.
    #[default]
    Waiting,
    /// Connecting, waiting for its turn, or comparing the two homes.
    Starting,
    Copying {
        percent: u8,
        seconds_left: u64,
    },
    /// The last try failed for this reason, and there will be another.
    Retrying(String),
}

/// The folder of records in one user's home.
#[derive(Clone, Debug)]
pub struct PushLog(PathBuf);

impl PushLog {
    pub fn of(home: &Path) -> Self {
        Self(home.join(".azsync/pushes"))
    }

    pub fn add(&self, record: &Record) -> io::Result<()> {
        let (ended, pid) = (record.ended.as_millisecond(), std::process::id());
        let region = &record.region;
        self.write(
            &format!("{ended:014}-{pid}-{region}{RECORD_SUFFIX}"),
            record,
        )?;
        for old in self.newest_first(RECORD_SUFFIX).iter().skip(MOST_RECORDS) {
            // Another login node may be clearing the same ones.
            let _ = fs::remove_file(old);
        }
        Ok(())
    }

    /// Newest first, each read only when it is reached.
    pub fn records(&self) -> impl Iterator<Item = Record> + use<> {
        let paths = self.newest_first(RECORD_SUFFIX);
        paths.into_iter().filter_map(|path| read(&path))
    }

    pub fn show(&self, activity: &Activity) -> io::Result<()> {
        self.write(&activity_name(&activity.host, activity.pid), activity)
    }

    pub fn withdraw(&self, host: &str, pid: u32) -> io::Result<()> {
        fs::remove_file(self.0.join(activity_name(host, pid)))
    }

    /// The pushes that are alive, as seen from `this_host`. Clears what dead ones left.
    pub fn activities(&self, this_host: &str, now: Timestamp) -> Vec<Activity> {
        let is_alive = |activity: &Activity| {
            now.duration_since(activity.at) < LONGEST_SILENCE
                && (activity.host != this_host || process_runs(activity.pid))
        };
        let paths = self.newest_first(ACTIVITY_SUFFIX);
        let found = paths.iter().filter_map(|path| read::<Activity>(path));
        let (alive, dead): (Vec<_>, Vec<_>) = found.partition(is_alive);
        for activity in dead {
            // Only tidiness is lost if this fails.
            let _ = self.withdraw(&activity.host, activity.pid);
        }
        alive
    }

    /// The jobs that a version 1 push noted between removing their tickets and lifting their holds.
    /// The notes are removed.
    pub fn take_releasing(&self) -> Vec<String> {
        let notes = self.newest_first(RELEASING_SUFFIX);
        let jobs = notes.iter().filter_map(|path| {
            let jobs = read::<Vec<String>>(path);
            fs::remove_file(path).ok().and(jobs)
        });
        jobs.flatten().collect()
    }

    /// Whether the whole home has ever been pushed.
    pub fn has_had_first_push(&self) -> bool {
        self.0.join("first").exists()
    }

    pub fn note_first_push(&self) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        fs::File::create(self.0.join("first")).map(drop)
    }

    fn write(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        use std::os::unix::fs::DirBuilderExt;
        let mut private = fs::DirBuilder::new();
        private.recursive(true).mode(0o700).create(&self.0)?;
        let draft = self.0.join(format!("{name}.new"));
        fs::write(&draft, serde_json::to_vec(value)?)
            .and_then(|()| fs::rename(&draft, self.0.join(name)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn newest_first(&self, suffix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = entries
            .filter(|entry| entry.file_name().to_string_lossy().ends_with(suffix))
            .map(|entry| entry.path())
            .collect();
        paths.sort_unstable_by(|a, b| b.cmp(a));
        paths
    }
}

/// Whether a process of this user on this host is running. A zombie has no executable.
pub fn process_runs(pid: u32) -> bool {
    let link = fs::read_link(format!("/proc/{pid}/exe"));
    !link.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

fn activity_name(host: &str, pid: u32) -> String {
    format!(
        "{}-{pid}{ACTIVITY_SUFFIX}",
        azburst_model::Ticket::host_label(host)
    )
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn records_come_newest_first_and_a_damaged_one_is_passed_over() {
        let home = tempfile::tempdir().unwrap();
        let log = PushLog::of(home.path());
        for ended in [9, 1000, 10].map(second) {
            let record = Record {
                began: ended,
                ended,
                region: "eastus".parse().unwrap(),
                files: 0,
                bytes: 0,
                outcome: Outcome::Failed("no route".into()),
                will_retry: true,
            };
            log.add(&record).unwrap();
        }
        fs::write(log.0.join(format!("5{RECORD_SUFFIX}")), "{").unwrap();
        let order: Vec<i64> = log.records().map(|r| r.ended.as_second()).collect();
        assert_eq!(order, [1000, 10, 9]);
    }

    #[test]
    fn a_push_is_dead_once_its_process_is_gone_or_it_has_long_been_silent() {
        let home = tempfile::tempdir().unwrap();
        let log = PushLog::of(home.path());
        let no_such_pid = u32::MAX;
        for (host, pid, at) in [
            ("here", std::process::id(), 1000),
            ("here", no_such_pid, 1000),
            ("there", no_such_pid, 990),
            ("silent", 1, 100),
        ] {
            let activity = Activity {
                host: host.into(),
                pid,
                at: second(at),
                doing: Doing::Starting,
            };
            log.show(&activity).unwrap();
        }
        let alive = log.activities("here", second(1001));
        let hosts: Vec<&str> = alive.iter().map(|a| a.host.as_str()).collect();
        assert_eq!(hosts, ["there", "here"]);
    }
}
