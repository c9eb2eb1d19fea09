//! Finds a job's view of the project folders, and judges its script by that.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use azburst_model::{Job, JobId};
use azburst_policy::passwd::{User, with_file_rights};
use azburst_policy::projects::{VIEWS, View, mirror_of, outermost, reaches};
use azburst_policy::script_paths::{named_in, refusal_for};
use azburst_policy::user_home::without_dots;

use super::Gate;
use super::namespace::{Layout, open_beneath};
use crate::homes::can_be_made;

const LONGEST_VIEW: u64 = 1 << 20;

impl Gate {
    /// Each project folder, and where it leads at the site as far as a mover has said.
    fn project_dirs(&self, uid: u32) -> BTreeMap<PathBuf, PathBuf> {
        let said = self
            .homes
            .facts(uid)
            .map(|it| it.project_dirs)
            .unwrap_or_default();
        let real = |path: &PathBuf| said.get(path).unwrap_or(path).clone();
        self.settings
            .project_dirs
            .iter()
            .map(|it| (it.clone(), real(it)))
            .collect()
    }

    /// The real path of what is in a project folder by its spelling, and not the machine's own.
    pub(super) fn in_projects(&self, uid: u32, path: &Path) -> Option<PathBuf> {
        let path = without_dots(path);
        let real = self
            .project_dirs(uid)
            .into_iter()
            .find_map(|(given, real)| {
                let rest = path.strip_prefix(&real).or(path.strip_prefix(given)).ok()?;
                Some(real.iter().chain(rest).collect::<PathBuf>())
            })?;
        let is_own = |own: &PathBuf| path.starts_with(own) || real.starts_with(own);
        (!self.own_paths(uid).iter().any(is_own)).then_some(real)
    }

    fn own_paths(&self, uid: u32) -> Vec<PathBuf> {
        let shared = self.settings.shared_folders.iter().cloned();
        shared.chain(self.homes.paths_of(uid)).collect()
    }

    /// `attempt` is not known for a step that has spread from another machine.
    pub(super) fn view_of(
        &self,
        job: JobId,
        uid: u32,
        attempt: Option<i64>,
        no_push: bool,
    ) -> View {
        let Some(home) = self
            .homes
            .of(uid)
            .filter(|_| !self.settings.project_dirs.is_empty())
        else {
            return View::default();
        };
        let stored = || {
            let found = open_beneath(&home, &Path::new(VIEWS).join(job.to_string())).ok()?;
            let path = format!("/proc/self/fd/{}", found.as_raw_fd());
            let file = Path::new(&path)
                .is_file()
                .then(|| File::open(&path))?
                .ok()?;
            let mut text = Vec::new();
            file.take(LONGEST_VIEW).read_to_end(&mut text).ok()?;
            let view: View = serde_json::from_slice(&text).ok()?;
            attempt
                .is_none_or(|own| own == view.attempt)
                .then_some(view)
        };
        // Its owner has asked for the Azure home as it is.
        let all_there_is = || {
            let tops = self.project_dirs(uid).into_values();
            let entries = tops.flat_map(|top| {
                let names = home
                    .join(mirror_of(&top))
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten();
                names.map(move |entry| top.join(entry.file_name()))
            });
            View {
                paths: entries.collect(),
                ..View::default()
            }
        };
        let mut view = with_file_rights(uid, None, || match no_push {
            true => all_there_is(),
            false => stored().unwrap_or_default(),
        });
        view.paths
            .retain(|path| path.as_os_str() == without_dots(path).as_os_str());
        if !view.paths.is_empty()
            && let Ok(Some(home)) = self.burstd.home(uid)
        {
            self.homes.learn(&[home]);
        }
        view
    }

    /// `sbatch` has not seen a script that came through a pipe, or that of a job which was moved here.
    pub(super) fn fault_in_script(&self, job: &Job, script: &str, view: &View) -> Option<String> {
        let home = self
            .homes
            .facts(job.uid)
            .filter(|_| !self.settings.project_dirs.is_empty())?;
        let named = named_in(
            script,
            &home.user,
            &home.path,
            job.working_directory.as_ref(),
        );
        // Where `..` leads depends on links that only the site has.
        let plain = named
            .iter()
            .filter(|it| it.is_sure && without_dots(&it.path) == it.path);
        let mut paths = plain.map(|it| &it.path);
        let lacks = |path: &&PathBuf| {
            self.in_projects(job.uid, path)
                .is_some_and(|real| !reaches(&view.paths, &real))
        };
        paths
            .find(lacks)
            .map(|path| format!("it was not started. {}", refusal_for(path, path)))
    }

    /// `None` for a job that has nothing of a project.
    pub(super) fn namespace_for(
        &self,
        uid: u32,
        view: &View,
        logs: (&[PathBuf], u16),
    ) -> Result<Option<File>> {
        let mut dirs = self.project_dirs(uid);
        dirs.retain(|_, real| view.paths.iter().any(|path| path.starts_with(&*real)));
        let Some(home) = self.homes.of(uid).filter(|_| !view.paths.is_empty()) else {
            return Ok(None);
        };
        ensure!(
            !dirs.is_empty(),
            "this machine was made before its project folder was added to sync.project_dirs"
        );
        let tops = outermost(dirs.values().cloned());
        for top in &tops {
            ensure!(
                can_be_made(top),
                "a user could change the way to {}",
                top.display()
            );
            fs::create_dir_all(top)?;
        }
        for (given, real) in dirs
            .iter()
            .filter(|(given, real)| given != real && !given.is_symlink())
        {
            ensure!(
                can_be_made(given),
                "a user could change the way to {}",
                given.display()
            );
            let _ = fs::remove_dir(given);
            fs::create_dir_all(given.with_file_name(""))?;
            let linked =
                symlink(real, given).or_else(|error| given.is_symlink().then_some(()).ok_or(error));
            linked.with_context(|| {
                format!("this machine has something else at {}", given.display())
            })?;
        }
        let layout = Layout {
            uid,
            gid: User::from_uid(uid)?.map(|user| user.gid),
            home: &home,
            tops: &tops,
            view,
            logs,
            kept: &self.own_paths(uid),
        };
        layout.build().map(Some)
    }
}
