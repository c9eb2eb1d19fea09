//! A user's home, and how a path in it is spelt at the site and on the machines.

use std::io;
use std::path::{Component, Path, PathBuf};

use crate::Config;
use crate::config::Region;
use crate::passwd::{User, own_uid};

/// The home that jobs find in Azure. It is the password file's, whatever `$HOME` has been set to,
/// because that is the one which the machines mount.
#[derive(Clone, Debug)]
pub struct UserHome {
    pub user: String,
    pub path: PathBuf,
    /// With every symlink resolved, as `getcwd` gives it.
    pub real_path: PathBuf,
}

impl UserHome {
    pub fn of_current_user() -> io::Result<Self> {
        let uid = own_uid();
        let user = User::from_uid(uid)?
            .ok_or_else(|| io::Error::other(format!("user {uid} has no password entry")))?;
        Ok(Self::new(user.name, user.dir))
    }

    pub fn new(user: String, path: PathBuf) -> Self {
        let real_path = resolve(&path);
        Self {
            user,
            path,
            real_path,
        }
    }

    /// The paths at which the machines of a region have this home. The first is no link.
    pub fn spellings(&self, region: &Region) -> [PathBuf; 3] {
        let by_name = region.home.mount_at.join(&self.user);
        [self.real_path.clone(), self.path.clone(), by_name]
    }

    /// A job's working directory, as Slurm has it, relative to the home.
    pub fn folder_of_job(&self, config: &Config, directory: &Path) -> Option<PathBuf> {
        let mut spellings = config
            .regions
            .values()
            .flat_map(|region| self.spellings(region));
        let as_in_azure = spellings.find_map(|home| directory.strip_prefix(home).ok());
        as_in_azure
            .map(PathBuf::from)
            .or_else(|| self.relative(directory))
    }

    /// An absolute path's place in the home, after symlinks. `None` if it leads outside.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        Some(resolve(path).strip_prefix(&self.real_path).ok()?.into())
    }
}

/// Resolves the symlinks in as much of an absolute path as exists, and `..` in the rest.
pub fn resolve(path: &Path) -> PathBuf {
    let found = path
        .ancestors()
        .find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)));
    match found {
        Some((real, rest)) => without_dots(&real.join(rest)),
        None => without_dots(path),
    }
}

/// An absolute path with `.` and `..` worked out from its text alone.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            Component::CurDir => {}
            other => plain.push(other),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_is_in_the_home_by_where_it_leads_and_not_by_its_spelling() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        std::fs::create_dir_all(at("gpfs/u/x")).unwrap();
        symlink(at("gpfs"), at("home")).unwrap();
        symlink(at("gpfs"), at("gpfs/u/out")).unwrap();
        let home = UserHome::new("u".into(), at("home/u"));

        let relative = |path| home.relative(&at(path));
        assert_eq!(relative("gpfs/u/x"), Some("x".into()));
        assert_eq!(relative("home/u/x/new/../b"), Some("x/b".into()));
        assert_eq!(relative("home/u"), Some("".into()));
        assert_eq!(relative("home/u/out"), None);
        assert_eq!(relative("home/u/new/../../v"), None);
        assert_eq!(relative("home/u2"), None);
    }
}
