//! Finds where a user's home really is, for the machines to put it at the same path.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use azburst_api::site::Home;
use azburst_policy::passwd::{User, with_file_rights};
use azburst_policy::projects::real_paths;
use rustix::thread::{Gid, set_thread_groups};

/// Root on a machine makes the path, so no process of the user's has a say in it. A thread looks
/// with their rights, since a file server may give root none.
pub fn of(uid: u32, project_dirs: &[PathBuf]) -> Option<Home> {
    let user = User::from_uid(uid).ok()??;
    let groups = Vec::from_iter(user.groups().ok()?.into_iter().map(Gid::from_raw));
    let look = || {
        set_thread_groups(&groups).ok()?;
        with_file_rights(uid, Some(user.gid), || {
            let is_theirs = |real: &PathBuf| real.metadata().is_ok_and(|it| it.uid() == uid);
            let real = user.dir.canonicalize().ok().filter(is_theirs);
            let mut projects = real_paths(project_dirs);
            projects.retain(|_, real| real.to_str().is_some());
            Some((real.filter(|real| real.to_str().is_some()), projects))
        })
    };
    let found = std::thread::scope(|scope| scope.spawn(look).join()).ok()?;
    let (real_path, project_dirs) = found.unwrap_or_default();
    Some(Home {
        real_path: Some(real_path.unwrap_or(user.dir.clone())),
        user: user.name,
        uid,
        project_dirs,
        path: user.dir,
    })
}
