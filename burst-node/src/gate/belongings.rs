//! What a job has on this machine for as long as it runs: its `$TMPDIR`, and its mount namespace.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use azburst_model::{JobId, JobLabel};
use azburst_plugin_protocol::gate::{NAMESPACES, SCRATCH};
use azburst_policy::passwd::User;
use azburst_slurm::{JobFilter, Slurm};

/// Each `srun` of a `salloc` gets a new one, and an earlier step may still be on its way into its own.
const NAMESPACES_KEPT: usize = 32;
const SWEEP_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Belongings(Mutex<HashMap<JobId, Held>>);

#[derive(Default)]
struct Held {
    namespaces: VecDeque<File>,
    steps: usize,
}

/// One step's hold on them.
pub struct Tenancy<'a> {
    all: &'a Belongings,
    job: JobId,
    /// With its script the job is over. Any other step may be followed by another.
    is_script: bool,
}

fn path_in(folder: &str, job: JobId) -> PathBuf {
    Path::new(folder).join(job.to_string())
}

impl Belongings {
    fn jobs(&self) -> MutexGuard<'_, HashMap<JobId, Held>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn give(
        &self,
        job: JobId,
        uid: u32,
        namespace: Option<File>,
        is_script: bool,
    ) -> io::Result<Tenancy<'_>> {
        let (mut jobs, scratch) = (self.jobs(), path_in(SCRATCH, job));
        let held = jobs.entry(job).or_default();
        match DirBuilder::new().mode(0o700).create(&scratch) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => made
                .and_then(|()| chown(scratch, Some(uid), User::from_uid(uid)?.map(|it| it.gid)))?,
        }
        if let Some(namespace) = namespace {
            let (link, draft) = (path_in(NAMESPACES, job), Path::new(NAMESPACES).join("new"));
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(NAMESPACES)?;
            symlink(
                format!("/proc/{}/fd/{}", std::process::id(), namespace.as_raw_fd()),
                &draft,
            )?;
            fs::rename(draft, link)?;
            held.namespaces.push_front(namespace);
            held.namespaces.truncate(NAMESPACES_KEPT);
        }
        held.steps += 1;
        Ok(Tenancy {
            all: self,
            job,
            is_script,
        })
    }

    /// Unless the job is back already.
    fn take_away(&self, job: JobId) {
        let (mut jobs, scratch) = (self.jobs(), path_in(SCRATCH, job));
        if jobs.get(&job).is_none_or(|held| held.steps > 0) {
            return;
        }
        let _ = fs::remove_file(path_in(NAMESPACES, job));
        let gone = scratch.with_extension(format!("gone-{:x}", fastrand::u64(..)));
        let _ = fs::rename(scratch, &gone);
        jobs.remove(&job);
        drop(jobs);
        if fs::remove_dir(&gone).is_err() {
            let _ = Command::new("rm")
                .args(["-rf", "--one-file-system", "--"])
                .arg(gone)
                .status();
        }
    }

    /// For the jobs that have no script here, whose end only Slurm knows.
    pub fn sweep_for_ever(&self, slurm: &Slurm) {
        loop {
            std::thread::sleep(SWEEP_EVERY);
            let idle = Vec::from_iter(
                self.jobs()
                    .iter()
                    .filter(|it| it.1.steps == 0)
                    .map(|it| *it.0),
            );
            let labels = Vec::from_iter(idle.iter().copied().map(JobLabel::Whole));
            if let Ok(jobs) = slurm.jobs(JobFilter::Jobs(&labels)) {
                let is_over =
                    |id: &JobId| !jobs.iter().any(|job| job.id == *id && job.is_under_way());
                idle.into_iter()
                    .filter(is_over)
                    .for_each(|job| self.take_away(job));
            }
        }
    }
}

impl Drop for Tenancy<'_> {
    fn drop(&mut self) {
        self.all
            .jobs()
            .entry(self.job)
            .and_modify(|held| held.steps -= 1);
        if self.is_script {
            self.all.take_away(self.job);
        }
    }
}
