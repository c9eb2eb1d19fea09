//! Finds where a user's home really is, for the machines to put it at the same path.

use std::os::unix::fs::MetadataExt;

use azburst_api::site::Home;
use azburst_policy::passwd::{User, with_file_rights};
use rustix::thread::{Gid, set_thread_groups};

/// Root on a machine makes the path, so no process of the user's has a say in it. A thread looks
/// with their rights, since a file server may give root none.
pub fn of(uid: u32) -> Option<Home> {
    let user = User::from_uid(uid).ok()??;
    let groups = Vec::from_iter(user.groups().ok()?.into_iter().map(Gid::from_raw));
    let look = || {
        set_thread_groups(&groups).ok()?;
        with_file_rights(uid, Some(user.gid), || {
            let real = user.dir.canonicalize().ok()?;
            let is_theirs = real.metadata().ok()?.uid() == uid;
            (is_theirs && real.to_str().is_some()).then_some(real)
        })
    };
    let real_path = std::thread::scope(|scope| scope.spawn(look).join()).ok()?;
    Some(Home {
        real_path: Some(real_path.unwrap_or(user.dir.clone())),
        user: user.name,
        uid,
        path: user.dir,
    })
}
