//! Keeps the machine's NFS caches from hiding a push from a job, or a job's writes from a pull.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use azburst_policy::CHANGE_MARK;
use azburst_policy::passwd::with_file_rights;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use rustix::mount::{FsPickFlags, fsconfig_reconfigure, fspick};

use crate::homes::EXPORT;

/// A file's inode and change time.
type Stamp = (u64, i64, i64);

pub struct Caches {
    /// For how long NFS may believe what it has learnt. `None` if the homes are not on NFS.
    lifetime: Option<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The steps that have passed the gate and not ended.
    steps: usize,
    /// Each user's last change to be seen, and when the caches can have nothing from before it.
    changes: HashMap<u32, (Option<Stamp>, Instant)>,
}

/// Held for as long as a step may have files open.
pub struct InUse<'a>(&'a Caches);

impl Caches {
    /// Call when the homes are mounted.
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            lifetime: lifetime(&std::fs::read_to_string("/proc/self/mounts")?),
            state: Mutex::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns when every earlier push to this home shows.
    ///
    /// Linux can forget every name that is not in use, and it keeps the files' contents. But a running
    /// step holds names in use, and for those there is only waiting until the cache has expired.
    pub fn refresh(&self, uid: u32, home: &Path) -> InUse<'_> {
        let change = self.lifetime.and_then(|_| last_change(uid, home));
        let (mut state, now) = (self.state(), Instant::now());
        state.steps += 1;
        if let Some(lifetime) = self.lifetime {
            if state.steps == 1 && forget_names().is_ok() {
                state.changes.insert(uid, (change, now));
            } else if state
                .changes
                .get(&uid)
                .is_none_or(|(seen, _)| *seen != change)
            {
                state.changes.insert(uid, (change, now + lifetime));
            }
            let fresh_at = state.changes[&uid].1;
            drop(state);
            std::thread::sleep(fresh_at.saturating_duration_since(now));
        }
        InUse(self)
    }

    /// Sends the file server what closing a file does not, such as writes through a memory map.
    /// The channel closes when that is done.
    pub fn flush(&self, uid: u32, home: &Path) -> Receiver<()> {
        let (flushing, flushed) = channel();
        if self.lifetime.is_some() {
            let home = home.to_owned();
            std::thread::spawn(move || {
                let _ = as_owner(uid, || File::open(home)).map(rustix::fs::syncfs);
                drop(flushing);
            });
        }
        flushed
    }
}

impl Drop for InUse<'_> {
    fn drop(&mut self) {
        self.0.state().steps -= 1;
    }
}

/// A remount that changes no option does only that.
fn forget_names() -> rustix::io::Result<()> {
    fsconfig_reconfigure(fspick(CWD, EXPORT, FsPickFlags::FSPICK_CLOEXEC)?)
}

/// The file server trusts a home's owner where it does not trust root. This thread alone changes.
fn as_owner<T>(uid: u32, work: impl FnOnce() -> T) -> T {
    with_file_rights(uid, None, work)
}

/// The mark is not opened. That could earn this machine a delegation on it, for which every push to the
/// home would have to wait if the machine vanished.
fn last_change(uid: u32, home: &Path) -> Option<Stamp> {
    let (mark, wanted) = (home.join(CHANGE_MARK), StatxFlags::INO | StatxFlags::CTIME);
    let found = as_owner(uid, || statx(CWD, &mark, AtFlags::STATX_FORCE_SYNC, wanted)).ok()?;
    Some((
        found.stx_ino,
        found.stx_ctime.tv_sec,
        found.stx_ctime.tv_nsec.into(),
    ))
}

/// As the file server has it now: opening a file gets past the cache of its attributes.
pub fn stamp(uid: u32, path: &Path) -> Option<Stamp> {
    let opened = as_owner(uid, || path.is_file().then(|| File::open(path)?.metadata()));
    let found = opened?.ok()?;
    Some((found.ino(), found.ctime(), found.ctime_nsec()))
}

fn lifetime(mounts: &str) -> Option<Duration> {
    let (kind, options) =
        mounts
            .lines()
            .rev()
            .find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
                [_, EXPORT, kind, options, ..] => Some((kind, options)),
                _ => None,
            })?;
    // The list leaves out what has its default.
    let seconds = |name: &str| {
        let given = options
            .split(',')
            .find_map(|option| option.strip_prefix(name)?.parse().ok());
        given.unwrap_or(60)
    };
    let longest = Duration::from_secs(seconds("acregmax=").max(seconds("acdirmax=")));
    kind.starts_with("nfs").then_some(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_follows_the_options_that_the_homes_were_mounted_with() {
        for (kind, options, seconds) in [
            (
                "nfs4",
                "rw,acregmin=1,acregmax=1,acdirmin=1,acdirmax=1,hard",
                Some(1),
            ),
            ("nfs4", "rw,acdirmin=0,acdirmax=1,hard", Some(60)),
            ("nfs", "rw,acregmax=0,acdirmax=0,noac", Some(0)),
            ("lustre", "rw", None),
        ] {
            let mounts =
                format!("files:/homes {EXPORT} {kind} {options} 0 0\nx /opt nfs4 ro 0 0\n");
            assert_eq!(
                lifetime(&mounts),
                seconds.map(Duration::from_secs),
                "{options}"
            );
        }
    }
}
