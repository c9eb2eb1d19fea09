//! Puts each Azure home at the paths that the site has for it.
//!
//! The file server's folder of homes is mounted out of the way, since users can make names in it.
//! Every home is a link into it, until its owner has a job here. It is then mounted where the site
//! really has it, so that `pwd -P`, `realpath` and containers see what they see at the site.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use azburst_api::site::Home;
use azburst_policy::user_home::without_dots;
use rustix::fs::OFlags;
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};

/// Where the file server's folder of homes is mounted.
pub const EXPORT: &str = "/run/azburst/homes";

pub struct Homes {
    mount_at: PathBuf,
    users: Mutex<HashMap<u32, User>>,
}

struct User {
    home: Home,
    /// The links and mounts that lead to the home.
    paths: BTreeSet<PathBuf>,
    mounts: BTreeSet<PathBuf>,
}

impl Homes {
    /// Hides whatever the image has at `mount_at`.
    pub fn at(mount_at: &Path) -> Result<Self> {
        fs::create_dir_all(mount_at)?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        mount("homes", mount_at, "tmpfs", flags, c"mode=755")
            .with_context(|| format!("cannot mount on {}", mount_at.display()))?;
        Ok(Self {
            mount_at: mount_at.into(),
            users: Mutex::default(),
        })
    }

    fn users(&self) -> MutexGuard<'_, HashMap<u32, User>> {
        self.users.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A path that is taken is left alone. That fails only the jobs of its owner, at the gate.
    pub fn learn(&self, homes: &[Home]) {
        let mut users = self.users();
        for home in homes {
            let user = users.entry(home.uid).or_insert_with(|| User {
                home: home.clone(),
                paths: BTreeSet::new(),
                mounts: BTreeSet::new(),
            });
            // A burstd that has restarted no longer knows the real path.
            let real_path = home.real_path.clone().or(user.home.real_path.take());
            let mut project_dirs = std::mem::take(&mut user.home.project_dirs);
            project_dirs.extend(home.project_dirs.clone());
            user.home = Home {
                real_path,
                project_dirs,
                ..home.clone()
            };
            for path in home.real_path.iter().chain([&home.path]) {
                user.link(path);
            }
        }
        // These go last, since another user's home may be in a folder of that name.
        for user in users.values_mut() {
            user.link(&self.mount_at.join(&user.home.user));
        }
    }

    /// Whether the site has nothing more to say of this home.
    pub fn is_settled(&self, uid: u32) -> bool {
        self.users()
            .get(&uid)
            .is_some_and(|user| user.home.real_path.is_some())
    }

    /// What the site has said of this home.
    pub fn facts(&self, uid: u32) -> Option<Home> {
        self.users().get(&uid).map(|user| user.home.clone())
    }

    pub fn paths_of(&self, uid: u32) -> BTreeSet<PathBuf> {
        self.users()
            .get(&uid)
            .map(|user| user.paths.clone())
            .unwrap_or_default()
    }

    pub fn contains(&self, uid: u32, path: &Path) -> bool {
        let path = without_dots(path);
        self.paths_of(uid).iter().any(|home| path.starts_with(home))
    }

    /// The Azure home itself, which may not exist yet.
    pub fn of(&self, uid: u32) -> Option<PathBuf> {
        self.users().get(&uid).map(User::in_export)
    }

    /// Makes a home ready for its owner's job. One that has never been pushed stays a dangling link.
    pub fn enter(&self, uid: u32) -> Result<()> {
        let Some(source) = self.of(uid) else {
            return Ok(());
        };
        // Not under the lock: this waits for as long as the file server is away.
        let flags = (OFlags::PATH | OFlags::NOFOLLOW).bits().cast_signed();
        let Ok(folder) = File::options().read(true).custom_flags(flags).open(&source) else {
            return Ok(());
        };
        let found = folder.metadata()?;
        ensure!(
            found.is_dir() && found.uid() == uid,
            "its owner's place on the file server is taken by somebody else's file"
        );
        let mut users = self.users();
        users
            .get_mut(&uid)
            .map_or(Ok(()), |user| user.mount(&folder, found.ino()))
    }
}

impl User {
    fn in_export(&self) -> PathBuf {
        Path::new(EXPORT).join(&self.home.user)
    }

    fn link(&mut self, path: &Path) {
        if self.paths.contains(path) || !can_be_made(path) {
            return;
        }
        // An image's empty mount point is no reason to give up.
        let _ = fs::remove_dir(path);
        let parent = path.parent().unwrap_or(path);
        if fs::create_dir_all(parent)
            .and_then(|()| symlink(self.in_export(), path))
            .is_ok()
        {
            self.paths.insert(path.into());
        }
    }

    fn mount(&mut self, folder: &File, inode: u64) -> Result<()> {
        let real = self.home.real_path.as_ref().unwrap_or(&self.home.path);
        for path in [real, &self.home.path] {
            ensure!(
                self.paths.contains(path),
                "this machine cannot have the home at {}, where it has something else",
                path.display()
            );
        }
        if !self.mounts.contains(real) {
            fs::remove_file(real)?;
            fs::create_dir(real)?;
        } else if real.metadata().is_ok_and(|now| now.ino() == inode) {
            return Ok(());
        } else {
            // An admin has removed or restored the home since.
            unmount(real, UnmountFlags::DETACH)?;
        }
        let source = format!("/proc/self/fd/{}", folder.as_raw_fd());
        mount_bind(source, real)
            .with_context(|| format!("cannot mount the home at {}", real.display()))?;
        self.mounts.insert(real.clone());
        for link in self.paths.difference(&self.mounts) {
            fs::remove_file(link)?;
            symlink(real, link)?;
        }
        Ok(())
    }
}

/// Root makes a name only in a folder that no user can change, and so never inside a home.
pub fn can_be_made(path: &Path) -> bool {
    let is_link_to_home = |part: &Path| part.read_link().is_ok_and(|to| to.starts_with(EXPORT));
    let parents: Vec<&Path> = path.ancestors().skip(1).collect();
    let is_safe = |parent: &&Path| {
        !is_link_to_home(parent)
            && parent
                .metadata()
                .map_or(true, |found| found.uid() == 0 && found.mode() & 0o022 == 0)
    };
    path.is_absolute()
        && without_dots(path) == path
        && !parents.is_empty()
        && parents.iter().rev().all(is_safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_home_is_made_only_where_no_user_could_have_laid_a_trap() {
        assert!(can_be_made("/no-such-folder/geology/user1".as_ref()));
        for path in [
            "/tmp/user1",
            "/tmp/new/user1",
            "/",
            "user1",
            "/usr/../etc/user1",
        ] {
            assert!(!can_be_made(path.as_ref()), "{path}");
        }
    }
}
