//! `azsync jobs`, and the same question for `verify` and `rm`.
//!
//! What a job has written can stay on its machine for half a minute, where no comparison sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use azburst_copier::{Asker, Error, RelPath, Remote, Result};
use azburst_mover::{Workplace, view_of, workplaces};
use azburst_policy::ON_MACHINE_MARKER;
use azburst_text::counted;
use serde_json::{Value, json};

use crate::terminal::say;
use crate::{Context, Exit};

/// With no controller, `squeue` gives up after 9 s.
pub const SLURM_TIMEOUT: Duration = Duration::from_secs(20);

const MOST_NAMED: usize = 20;

/// The jobs at work in some paths, or why that is not known.
pub struct Jobs(std::result::Result<BTreeSet<Workplace>, String>);

impl Jobs {
    pub fn are_none(&self) -> bool {
        self.0.as_ref().is_ok_and(BTreeSet::is_empty)
    }

    /// `null` if Slurm did not answer.
    pub fn json(&self) -> Value {
        let object = |at: &Workplace| json!({"job": at.job.to_string(), "state": at.state, "path": at.path.in_home()});
        self.0
            .as_ref()
            .map_or(Value::Null, |all| all.iter().map(object).collect())
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().flatten().take(MOST_NAMED).map(|at| {
            let place = match at.path.is_top() {
                true => "your whole home, which is its working folder".into(),
                false => at.path.in_home(),
            };
            format!("job {} ({}) works in {place}", at.job, at.state)
        })
    }

    /// Why nothing there can be called safe to remove, as a clause.
    pub fn objection(&self) -> Option<String> {
        match &self.0 {
            Ok(all) if all.is_empty() => None,
            Ok(all) => {
                let jobs = BTreeSet::from_iter(all.iter().map(|at| at.job)).len();
                Some(format!(
                    "{} may still be writing there, and what a job writes reaches the file server late",
                    counted(jobs as u64, "job")
                ))
            }
            Err(why) => Some(format!(
                "Slurm does not say whether a job is writing there ({why})"
            )),
        }
    }
}

impl Context {
    pub fn list_jobs(&self, path: RelPath) -> Result<Exit> {
        let jobs = self.jobs_in(std::slice::from_ref(&path), SLURM_TIMEOUT);
        if let Err(why) = &jobs.0 {
            return Err(Error::Unreachable(format!(
                "Slurm does not say which of your jobs are running: {why}"
            )));
        }
        match self.json {
            true => say(json!({"folder": path.in_home(), "jobs": jobs.json()})),
            false if jobs.are_none() => {
                say(format_args!("No job is at work in {}.", path.in_home()))
            }
            false => jobs.lines().for_each(say),
        }
        Ok(Exit::done_if(jobs.are_none()))
    }

    /// Without a configuration there are no queues. `--azure-home` may lead to any region's home.
    pub fn jobs_in(&self, paths: &[RelPath], timeout: Duration) -> Jobs {
        let Some(config) = &self.config else {
            return Jobs(Ok(BTreeSet::new()));
        };
        let region = match &self.remote {
            Remote::Region { name, .. } => Some(name.as_str()),
            Remote::Host { .. } | Remote::Mounted(_) => None,
        };
        let asking = std::env::var("SLURM_JOB_ID").ok();
        let asking = asking.filter(|_| Path::new(ON_MACHINE_MARKER).exists());
        let mut found = workplaces(config, region, timeout);
        if paths.iter().any(RelPath::is_in_projects) {
            found = found.and_then(|all| self.with_needs(all).map_err(|it| it.to_string()));
        }
        Jobs(found.map(|mut all| {
            all.retain(|at| {
                Some(at.id.to_string()) != asking && paths.iter().any(|path| at.overlaps(path))
            });
            all
        }))
    }

    /// A job may also be writing in all that it needs of the project folders.
    fn with_needs(&self, mut all: BTreeSet<Workplace>) -> Result<BTreeSet<Workplace>> {
        let asker = &mut Asker::new(&self.site, &self.remote)?;
        let jobs = BTreeMap::from_iter(all.iter().map(|at| (at.id, at.clone())));
        for (id, at) in jobs {
            let paths = view_of(asker, id)?.into_iter().flat_map(|view| view.paths);
            let places = paths.filter_map(|path| RelPath::mirror_of(&path));
            all.extend(places.map(|path| Workplace { path, ..at.clone() }));
        }
        Ok(all)
    }

    /// Asks before and after `look`, since a job may end or start while files are compared.
    pub fn jobs_during<T>(
        &self,
        paths: &[RelPath],
        look: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Jobs)> {
        let before = self.jobs_in(paths, SLURM_TIMEOUT);
        let seen = look()?;
        Ok(match before.are_none() {
            true => (seen, self.jobs_in(paths, SLURM_TIMEOUT)),
            false => (seen, before),
        })
    }
}
