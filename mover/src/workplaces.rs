//! Where in an Azure home the user's jobs are at work.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use azburst_copier::{RelPath, attic_path};
use azburst_model::{Job, JobId, JobLabel};
use azburst_policy::{Config, RegionName};
use azburst_slurm::{JobFilter, SlurmError};

use crate::Context;
use crate::transfer::place::{in_home, outermost};

/// The working folder or an output file of a job that is under way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workplace {
    pub job: JobLabel,
    pub id: JobId,
    pub state: String,
    pub path: RelPath,
}

impl Workplace {
    /// Whether the job may be writing at or under `path`. No job writes in the attic.
    pub fn overlaps(&self, path: &RelPath) -> bool {
        // Slurm's commands are read as text, which loses the bytes of a name that is not UTF-8.
        let [own, other] =
            [&self.path, path].map(|path| PathBuf::from(&*path.as_path().to_string_lossy()));
        own.starts_with(&other) || (other.starts_with(&own) && !path.starts_with(&attic_path()))
    }
}

/// Those in this region's Azure home, or with `None` in any. A clean-up job has none: it writes
/// only its log, as it ends.
pub fn workplaces(
    config: &Config,
    region: Option<&str>,
    timeout: Duration,
) -> Result<BTreeSet<Workplace>, String> {
    let mut context = Context::new(config.clone()).map_err(|error| error.to_string())?;
    context.slurm = context.slurm.with_deadline(timeout);
    let home = |name: &str| {
        let home = &config.regions.get(name)?.home;
        Some((&home.server, &home.path))
    };
    let mut found = BTreeSet::new();
    for job in under_way(&context).map_err(|error| error.to_string())? {
        let own = job.homes(config).next();
        let own = own.filter(|own| region.is_none_or(|asked| home(asked) == home(own.as_str())));
        if let Some(own) = own.filter(|_| !job.is_clean_up()) {
            for path in paths(&context, own, &job) {
                found.insert(Workplace {
                    job: job.label,
                    id: job.id,
                    state: job.state.to_string(),
                    path,
                });
            }
        }
    }
    Ok(found)
}

/// The user's jobs that may have processes on a machine.
pub(crate) fn under_way(context: &Context) -> Result<Vec<Job>, SlurmError> {
    let mut jobs = context.slurm.jobs(JobFilter::Mine)?;
    jobs.retain(|job| job.is_under_way() && job.homes(&context.config).next().is_some());
    Ok(jobs)
}

/// Each as it is spelt and as the site's links lead, without those that are inside another.
fn paths(context: &Context, region: &RegionName, job: &Job) -> Vec<RelPath> {
    let mut named = job.logs(job.first_node());
    named.push(job.working_directory.clone().into());
    let both = |path: &Path| {
        let spelt = context.home.folder_of_job(&context.config, path);
        [
            spelt.and_then(|path| RelPath::from_path(&path)),
            in_home(context, region, path).ok(),
        ]
    };
    outermost(named.iter().flat_map(|path| both(path)).flatten().collect())
}
