//! The folders under `sync.project_dirs`: where Azure keeps each user's copy, and which part a job is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::Config;
use crate::user_home::{resolve, without_dots};

/// In an Azure home. It stands for the site's `/`, so a copy is under its real path there.
pub const MIRROR: &str = ".azsync/projects";

/// In an Azure home. It has a [`View`] for each job that has had one, by the job's id.
pub const VIEWS: &str = ".azsync/views";

/// Of one job. Each is a mount on its machine.
pub const MOST_PATHS: usize = 10_000;

/// Linux's own limit.
const MOST_LINKS: usize = 40;

/// Where in an Azure home the copy of a real path is.
pub fn mirror_of(real: &Path) -> PathBuf {
    Path::new(MIRROR)
        .iter()
        .chain(real.iter().skip(1))
        .collect()
}

/// The opposite. `None` for a place that is no project's.
pub fn mirrored_by(place: &Path) -> Option<PathBuf> {
    Some(Path::new("/").join(place.strip_prefix(MIRROR).ok()?))
}

/// What the site has at a place of the Azure home.
pub fn at_site(real_home: &Path, place: &Path) -> PathBuf {
    mirrored_by(place).unwrap_or_else(|| real_home.join(place))
}

/// The part of the project folders that one job has. The rest of its owner's copy may be out of date.
///
/// A user can forge it, and so changes only which of their own files they see.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// The second at which the attempt was submitted, since Slurm uses an id again.
    pub attempt: i64,
    /// Real paths. Some are links on the way to others.
    pub paths: BTreeSet<PathBuf>,
    /// What is under those, and the site does not let the user read.
    pub denied: BTreeSet<PathBuf>,
    /// Those of the paths under which the site lets the user write nothing.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub read_only: BTreeSet<PathBuf>,
}

/// The way that the kernel would take to a path.
#[derive(Debug, PartialEq, Eq)]
pub struct Trail {
    /// Where each link on the way really is.
    pub links: Vec<PathBuf>,
    /// It has no link in it, and need not exist.
    pub end: PathBuf,
}

impl Trail {
    pub fn to(path: &Path) -> Self {
        let steps =
            |path: &Path| Vec::from_iter(path.components().rev().map(|it| PathBuf::from(&it)));
        let (mut ahead, mut links, mut end) = (steps(path), Vec::new(), PathBuf::from("/"));
        while let Some(step) = ahead.pop() {
            let is_name = matches!(step.components().next(), Some(Component::Normal(_)));
            let next = without_dots(&end.join(step));
            match is_name.then(|| next.read_link()) {
                Some(Ok(target)) if links.len() < MOST_LINKS => {
                    ahead.extend(steps(&target));
                    links.push(next);
                }
                _ => end = next,
            }
        }
        Self { links, end }
    }
}

/// The project folders, as this host has them.
#[derive(Clone, Debug, PartialEq)]
pub struct Projects {
    configured: Vec<PathBuf>,
    /// Looked at late, so that a dead mount holds up no job that stays in the home.
    real: OnceLock<BTreeMap<PathBuf, PathBuf>>,
    /// The home and the shared folders, which are no project's even under a project folder.
    apart: Vec<PathBuf>,
}

impl Projects {
    pub fn of(config: &Config, real_home: &Path) -> Self {
        let shared = config.regions.values().flat_map(|region| &region.shared);
        let apart = shared.map(|it| it.path.clone()).chain([real_home.into()]);
        Self::new(config.sync.project_dirs.clone(), apart.collect())
    }

    pub fn new(configured: Vec<PathBuf>, apart: Vec<PathBuf>) -> Self {
        let real = OnceLock::new();
        Self {
            configured,
            real,
            apart,
        }
    }

    /// The project folder that a real path is in.
    pub fn top_of(&self, real: &Path) -> Option<&Path> {
        if self.apart.iter().any(|folder| real.starts_with(folder)) {
            return None;
        }
        let all = self.real.get_or_init(|| real_paths(&self.configured));
        let tops = all.values().filter(|top| real.starts_with(top));
        tops.min().map(PathBuf::as_path)
    }

    pub fn has(&self, real: &Path) -> bool {
        self.top_of(real).is_some()
    }

    /// What a job must be shown for this path to lead where it does at the site. Its end comes last.
    pub fn needed_for(&self, path: &Path) -> Vec<PathBuf> {
        let Trail { mut links, end } = Trail::to(path);
        links.push(end);
        links.retain(|real| self.has(real));
        links
    }
}

/// Each configured folder, and where it leads.
pub fn real_paths(configured: &[PathBuf]) -> BTreeMap<PathBuf, PathBuf> {
    let each = configured.iter().map(|it| (it.clone(), resolve(it)));
    each.collect()
}

/// Without those that are inside another.
pub fn outermost(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(paths);
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// Whether a job with these paths has this one, or a part of it.
pub fn reaches(paths: &BTreeSet<PathBuf>, wanted: &Path) -> bool {
    let next = paths.range(wanted.to_owned()..).next();
    wanted.ancestors().any(|above| paths.contains(above))
        || next.is_some_and(|next| next.starts_with(wanted))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_needs_its_end_and_each_link_on_the_way_that_is_in_a_project() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().canonicalize().unwrap().join(path);
        std::fs::create_dir_all(at("big/lab/v2")).unwrap();
        std::fs::create_dir_all(at("big/home")).unwrap();
        for (target, link) in [
            ("big", "project"),
            ("../lab/v2", "big/lab/current"),
            ("../../project/lab/current", "big/home/work"),
            ("loop", "big/lab/loop"),
        ] {
            symlink(target, at(link)).unwrap();
        }
        let projects = Projects::new(vec![at("project")], vec![at("big/home")]);
        let needed = |path| projects.needed_for(&at(path));
        assert_eq!(
            needed("big/home/work/new/../x"),
            [at("big/lab/current"), at("big/lab/v2/x")]
        );
        assert_eq!(needed("big/home/x"), [""; 0].map(PathBuf::from));
        assert_eq!(needed("project2/x"), [""; 0].map(PathBuf::from));
        assert_eq!(needed("project/lab/loop").pop(), Some(at("big/lab/loop")));
    }

    #[test]
    fn a_job_reaches_what_is_in_its_paths_and_the_folders_above_them() {
        let paths = BTreeSet::from(["/p/lab/a".into(), "/p/lab/c".into()]);
        let found = ["/p/lab/a/x", "/p/lab", "/p/lab/b", "/p/lab/a2"];
        let found = found.map(|path| reaches(&paths, path.as_ref()));
        assert_eq!(found, [true, true, false, false]);
    }
}
