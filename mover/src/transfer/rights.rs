//! What the site lets the user do with a project's path. In Azure they own their copy of it.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Access, access};

/// Azure may still have a copy from when the user could read it.
pub fn denial(real: &Path) -> Option<String> {
    let readable = real.symlink_metadata().and_then(|found| {
        let wanted = match found.is_dir() {
            true => Access::READ_OK | Access::EXEC_OK,
            false => Access::READ_OK,
        };
        match found.is_symlink() {
            true => Ok(()),
            false => Ok(access(real, wanted)?),
        }
    });
    let cause = readable
        .err()
        .filter(|it| it.kind() != ErrorKind::NotFound)?;
    Some(format!("the site does not let you read it ({cause})"))
}

/// Whether it exists, and the user can change nothing at or under it.
pub fn is_read_only(real: &Path) -> bool {
    let (mut ahead, own) = (vec![real.to_owned()], rustix::process::geteuid().as_raw());
    while let Some(path) = ahead.pop() {
        let Ok(found) = path.symlink_metadata() else {
            continue;
        };
        // An NFSv4 ACL need not show in the mode, but asking of each file would cost a call to the server.
        let may_be_open = found.is_dir() || found.mode() & 0o022 != 0;
        let is_open =
            || found.uid() == own || may_be_open && access(&path, Access::WRITE_OK).is_ok();
        if !found.is_symlink() && is_open() {
            return false;
        }
        if found.is_dir() {
            let inside = path.read_dir().into_iter().flatten().flatten();
            ahead.extend(inside.map(|entry| entry.path()));
        }
    }
    real.exists()
}
