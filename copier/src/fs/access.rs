//! Keeps a file's group and ACL when a pull replaces it, as a write to the file itself would have.

use std::fs::File;
use std::io::Result;
use std::os::unix::fs::fchown;

use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};
use rustix::io::Errno;

use super::Dir;

const ACL: &str = "system.posix_acl_access";

/// Gives `new` those of the file `name`, and returns the mode for it. If that cannot be done, the
/// mode grants the wrong group no more than it grants everybody.
pub fn inherit(dir: &Dir, name: &[u8], new: &File, mode: u16) -> u16 {
    match dir.read(name).and_then(|old| copy(&old, new)) {
        Ok(()) => mode,
        Err(_) => mode & (!0o070 | (mode & 0o007) << 3),
    }
}

fn copy(old: &File, new: &File) -> Result<()> {
    let [group, own] = [old, new].map(|file| rustix::fs::fstat(file).map(|it| it.st_gid));
    if group? != own? {
        fchown(new, None, group.ok())?;
    }
    let mut acl = [0; 4096];
    let copied = match fgetxattr(old, ACL, &mut acl) {
        Ok(length) => fsetxattr(new, ACL, &acl[..length], XattrFlags::empty()),
        // The folder's default may have given the new file one.
        Err(Errno::NODATA) => fremovexattr(new, ACL),
        Err(Errno::NOTSUP) => Ok(()),
        Err(error) => Err(error),
    };
    Ok(copied.or_else(|error| (error == Errno::NODATA).then_some(()).ok_or(error))?)
}
