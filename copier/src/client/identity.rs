//! The random id in `~/.azsync/id`, by which the file server knows this home from any other.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::Site;
use crate::fs::{Dir, STATE, temporary};
use crate::records::HomeId;
use crate::{Error, Result};

const FILE: &[u8] = b"id";
const HEADER: &str = "azsync-home 1 ";
const UPGRADED: &str = "upgraded";
/// Version 1 left one of these in every home that it copied.
const SIGNS_OF_USE: [&[u8]; 2] = [super::stats::FILE.as_bytes(), super::pulls::LOCK];

/// A home that is too full for the id, or is read-only, goes by its path and inode meanwhile.
pub fn of(site: &Site, may_write: bool) -> Result<HomeId> {
    let home = site.open()?;
    let broken = |cause| {
        Error::Local(format!(
            "cannot read ~/{STATE}/id: {cause}. If that lasts, remove the file, and the next push \
             compares the two homes afresh"
        ))
    };
    let inode = rustix::fs::fstat(&home)
        .map_err(|cause| broken(cause.into()))?
        .st_ino;
    let fallback = xxh3_128_with_seed(site.real_home.as_os_str().as_bytes(), inode);
    let mut stored = read(&home).map_err(broken)?;
    let was_used = || {
        let has = |state: Dir| SIGNS_OF_USE.iter().any(|name| state.stat(name).is_ok());
        home.state().is_ok_and(has)
    };
    if stored.is_none() && may_write {
        // Another login node may have been first.
        let _ = write(&home, was_used());
        stored = read(&home).map_err(broken)?;
    }
    let (id, upgraded) = stored.unwrap_or_else(|| (fallback, was_used()));
    Ok(HomeId {
        id,
        fallback,
        upgraded,
    })
}

fn read(home: &Dir) -> io::Result<Option<(u128, bool)>> {
    let Ok(state) = home.state() else {
        return Ok(None);
    };
    let text = match state.read(FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => io::read_to_string(opened?.take(256))?,
    };
    let mut words = text.strip_prefix(HEADER).unwrap_or("").split_whitespace();
    let id = words
        .next()
        .and_then(|id| u128::from_str_radix(id, 16).ok());
    let id = id.ok_or_else(|| io::Error::other("it is damaged, or a newer azsync wrote it"))?;
    Ok(Some((id, words.next() == Some(UPGRADED))))
}

fn write(home: &Dir, upgraded: bool) -> io::Result<()> {
    let (state, draft) = (home.make_state()?, temporary::new_name());
    let mut file = state.create_new(&draft)?;
    let (id, mark) = (fastrand::u128(..), if upgraded { UPGRADED } else { "" });
    let written = file.write_all(format!("{HEADER}{id:032x} {mark}\n").as_bytes());
    // A link, since it never replaces.
    let named = written
        .and_then(|()| file.sync_all())
        .and_then(|()| state.hard_link(&draft, &state, FILE));
    state.remove(&draft).and(named).and_then(|()| state.sync())
}
