//! Where a job's output is, and the command that fetches it.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use azburst_copier::{Asker, Remote, Site};
use azburst_model::{JobLabel, expand};
use azburst_mover::view_of;
use azburst_policy::projects::{Projects, outermost};
use azburst_policy::user_home::{UserHome, resolve, without_dots};
use azburst_policy::{Config, RegionName};
use serde::{Serialize, Serializer};

use super::history::History;
use super::report::Report;
use super::script;

/// One `azsync pull`.
#[derive(Debug, PartialEq)]
pub struct Pull {
    /// Only where the site has several.
    region: Option<RegionName>,
    /// Relative to the home, or absolute in a project.
    path: String,
}

impl Pull {
    pub fn new(config: &Config, queues: &str, path: &Path) -> Option<Self> {
        let queue = queues.split(',').find_map(|name| config.queues.get(name));
        let queue = queue.filter(|_| config.regions.len() > 1);
        Some(Self {
            region: queue.map(|queue| queue.region.clone()),
            path: path.to_str()?.into(),
        })
    }

    /// Given the pull of a job's working directory, those of what else it could write in the projects.
    pub fn of_needs(&self, config: &Config, report: &Report, home: &UserHome) -> Result<Vec<Self>> {
        let region = self.region.as_ref().or(config.regions.keys().next());
        let Some(region) = region.filter(|_| !config.sync.project_dirs.is_empty()) else {
            return Ok(Vec::new());
        };
        let site = Site::at(home.path.clone(), Some(config))?;
        let remote = Remote::of_region(config, region.as_str())?;
        // An array's tasks have the same needs, so any one's view will do.
        let id = report.script.as_ref().map(|job| job.id);
        let id = id.or(report.job.parse::<JobLabel>().ok().map(|it| it.job()));
        let view = id.map(|id| view_of(&mut Asker::new(&site, &remote)?, id));
        let view = view.transpose()?.flatten().unwrap_or_default();
        let projects = Projects::of(config, &home.real_path);
        let mut paths = outermost(view.paths.difference(&view.read_only).cloned());
        let own = home.path.join(&self.path);
        paths.retain(|path| !path.starts_with(&own) && projects.needed_for(path) == [path.clone()]);
        let pulls = paths
            .iter()
            .map(|path| Self::new(config, &report.queue, path));
        Ok(pulls.flatten().collect())
    }

    pub fn arguments(&self, home: &Path) -> Vec<std::ffi::OsString> {
        let region = self
            .region
            .iter()
            .flat_map(|name| ["--region", name.as_str()]);
        let words = ["pull", "--yes"].into_iter().chain(region).map(Into::into);
        words.chain([home.join(&self.path).into()]).collect()
    }
}

/// It can be pasted into a shell, whatever the folder is called.
impl fmt::Display for Pull {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("azsync pull ")?;
        if let Some(region) = &self.region {
            write!(f, "--region {region} ")?;
        }
        match self.path.chars().next() {
            None => f.write_str("~"),
            Some('-' | '~' | '.') => write!(f, "~/{}", crate::quoted(&self.path)),
            Some(_) => f.write_str(&crate::quoted(&self.path)),
        }
    }
}

impl Serialize for Pull {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// How azsync names a path that a job has in Azure. `None` if only the job's machine has it.
pub fn place(config: &Config, home: &UserHome, path: &Path) -> Option<PathBuf> {
    let real = resolve(path);
    // A project's folder goes by its whole path.
    let is_in_project = Projects::of(config, &home.real_path).has(&real);
    (is_in_project.then_some(real)).or_else(|| home.folder_of_job(config, path))
}

/// What differs between an array's tasks, or is not known yet, is a `*`.
pub fn output(history: &History) -> Option<PathBuf> {
    let job = script::listed(history).filter(|job| job.batch)?;
    // A task gets its own id only as it starts.
    let is_one_task = matches!(history.job, JobLabel::Task(..));
    let has_own_id = job.tasks.is_none() || (is_one_task && !job.is_pending());
    let task = match history.job {
        JobLabel::Task(_, task) => Some(task),
        _ => None,
    };
    let node = job.nodes.first().filter(|_| has_own_id);
    let file = expand(
        job.output_pattern(job.tasks.is_some()),
        |letter| match letter {
            'A' => Some(job.label.job().to_string()),
            'J' | 'j' if has_own_id => Some(job.id.to_string()),
            'N' => node.map(ToString::to_string),
            'a' => task.map(|task| task.to_string()),
            'x' => Some(job.name.clone()),
            'u' => Some(job.user.clone()),
            _ => None,
        },
    );
    let file = without_dots(&Path::new(&job.working_directory).join(file));
    Some(file).filter(|file| !file.starts_with("/dev"))
}

/// The file, or the folder that holds all those which it stands for.
pub fn fixed_part(file: &Path) -> &Path {
    let mut paths = file.ancestors();
    let fixed = paths.find(|path| !path.to_string_lossy().contains('*'));
    fixed.unwrap_or(file)
}

#[cfg(test)]
mod tests {
    use azburst_policy::typed_path::locate_in_any_home;

    use super::*;

    #[test]
    fn the_pull_line_keeps_a_folders_name_as_text() {
        let line = |path: &str| {
            Pull {
                region: None,
                path: path.into(),
            }
            .to_string()
        };
        assert_eq!(line("runs/a"), "azsync pull runs/a");
        assert_eq!(line("my run; $(x)"), "azsync pull 'my run; $(x)'");
        assert_eq!(line("--force"), "azsync pull ~/--force");
        assert_eq!(line(""), "azsync pull ~");
    }

    #[test]
    fn azsync_reads_the_pull_line_as_the_folder_that_it_was_written_for() {
        for path in ["runs/a", ".hidden", "~", "~/a", "~a", "-n", "a b ", ""] {
            let pull = Pull {
                region: None,
                path: path.into(),
            };
            let words = shlex::split(&pull.to_string()).unwrap();
            let read = locate_in_any_home(Path::new(&words[2])).unwrap();
            assert_eq!((words.len(), read.as_path()), (3, Path::new(path)));
        }
    }

    #[test]
    fn a_pattern_is_filled_in_as_slurm_does() {
        let value = |letter| (letter == 'j').then(|| "12".to_owned());
        assert_eq!(
            expand("logs/%4j-%a-100%%.out", value),
            "logs/0012-*-100%.out"
        );
        assert_eq!(fixed_part(Path::new("/h/logs/*.out")), Path::new("/h/logs"));
    }
}
