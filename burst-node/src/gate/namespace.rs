//! Makes a mount namespace in which the project folders hold one job's view, and nothing else.
//!
//! Each is covered with a read-only tmpfs, into which the paths of the view are mounted from the user's
//! copy. The user owns that copy, so it is opened with their rights, and no link in it is followed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use azburst_policy::passwd::with_file_rights;
use azburst_policy::projects::{View, mirror_of, outermost};
use rustix::fs::{FileType, Mode, OFlags, fstat, openat, readlinkat};
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind, mount_bind_recursive, mount_change,
    mount_remount,
};
use rustix::thread::UnshareFlags;

/// A folder and a file that nobody can read, which go over what the site denies.
const CLOSED: [&str; 2] = ["/run/azburst/closed", "/run/azburst/closed-file"];

const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);
const UNOPENED: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub struct Layout<'a> {
    pub uid: u32,
    pub gid: Option<u32>,
    /// The Azure home.
    pub home: &'a Path,
    /// The project folders to cover, which exist.
    pub tops: &'a [PathBuf],
    pub view: &'a View,
    /// The job's output files, which Slurm cannot make in a read-only folder, and their mode.
    pub logs: (&'a [PathBuf], u16),
    /// What the machine has of its own, and may have under a project folder.
    pub kept: &'a [PathBuf],
}

/// Opens what is at `rest` under `top` without following a link. It may be one.
pub fn open_beneath(top: &Path, rest: &Path) -> io::Result<OwnedFd> {
    let mut reached = rustix::fs::open(top, UNOPENED, Mode::empty())?;
    for step in rest.components() {
        let Component::Normal(name) = step else {
            return Err(ErrorKind::InvalidInput.into());
        };
        reached = openat(reached, name, UNOPENED, Mode::empty())?;
    }
    Ok(reached)
}

fn path_of(opened: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", opened.as_raw_fd())
}

fn kind_of(opened: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fstat(opened)?.st_mode))
}

/// In the tmpfs, which is root's alone.
fn make_mount_point(path: &Path, kind: FileType) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    match kind {
        FileType::Directory => fs::create_dir_all(path),
        _ => File::create(path).map(drop),
    }
}

impl Layout<'_> {
    pub fn build(&self) -> Result<File> {
        let in_own_thread = || {
            // SAFETY: only the mounts and the current folder become this thread's own, and no descriptor.
            #[allow(unsafe_code)]
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
            mount_change(
                "/",
                MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
            )?;
            for top in self.tops {
                self.cover(top)
                    .with_context(|| format!("cannot mount on {}", top.display()))?;
            }
            Ok(File::open("/proc/thread-self/ns/mnt")?)
        };
        std::thread::scope(|scope| scope.spawn(in_own_thread).join()).expect("it does not panic")
    }

    fn as_owner<T>(&self, work: impl FnOnce() -> T) -> T {
        with_file_rights(self.uid, self.gid, work)
    }

    fn cover(&self, top: &Path) -> Result<()> {
        let mut paths = outermost(
            self.view
                .paths
                .iter()
                .filter(|it| it.starts_with(top))
                .cloned(),
        );
        paths.retain(|path| !self.kept.iter().any(|own| path.starts_with(own)));
        let is_seen =
            |own: &&PathBuf| own.starts_with(top) && !paths.iter().any(|it| own.starts_with(it));
        let mut kept = Vec::new();
        for own in outermost(self.kept.iter().filter(is_seen).cloned()) {
            kept.push((rustix::fs::open(&own, UNOPENED, Mode::empty())?, own));
        }
        mount("project", top, "tmpfs", INERT, c"mode=755")?;
        let skeleton = rustix::fs::open(top, UNOPENED, Mode::empty())?;
        let mut links = Vec::new();
        let own = kept
            .into_iter()
            .map(|(source, path)| (Ok(source), path, false));
        for (source, path, is_users) in
            own.chain(paths.into_iter().map(|it| (self.source_of(&it), it, true)))
        {
            let source = match source {
                // A link may lead nowhere at the site too.
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    continue;
                }
                opened => opened?,
            };
            match kind_of(&source)? {
                FileType::Symlink => links.push((readlinkat(&source, "", Vec::new())?, path)),
                kind @ (FileType::Directory | FileType::RegularFile) => {
                    make_mount_point(&path, kind)?;
                    mount_bind_recursive(path_of(&source), &path)?;
                    if is_users {
                        let mut flags = MountFlags::BIND | INERT;
                        flags.set(MountFlags::RDONLY, self.view.read_only.contains(&path));
                        mount_remount(&path, flags, "")?;
                    }
                }
                _ => {}
            }
        }
        // Last, so that root follows none.
        for (text, path) in links {
            fs::create_dir_all(path.with_file_name(""))?;
            symlink(OsStr::from_bytes(text.as_bytes()), path)?;
        }
        mount_remount(path_of(&skeleton), MountFlags::RDONLY | INERT, "")?;
        let denied = self
            .view
            .denied
            .iter()
            .filter_map(|it| it.strip_prefix(top).ok());
        denied
            .into_iter()
            .try_for_each(|rest| self.close(top, rest))
    }

    fn source_of(&self, path: &Path) -> io::Result<OwnedFd> {
        let (place, (logs, mode)) = (mirror_of(path), self.logs);
        self.as_owner(|| {
            if let (Some(folder), Some(name), true) = (
                place.parent(),
                place.file_name(),
                logs.iter().any(|it| it == path),
            ) {
                let flags = OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                // It is there if the job has run before.
                let _ = openat(
                    open_beneath(self.home, folder)?,
                    name,
                    flags,
                    Mode::from_raw_mode(mode.into()),
                );
            }
            open_beneath(self.home, &place)
        })
    }

    /// Azure may have a copy from when the user could read it.
    fn close(&self, top: &Path, rest: &Path) -> Result<()> {
        let Ok(target) = self.as_owner(|| open_beneath(top, rest)) else {
            return Ok(());
        };
        let [folder, file] = CLOSED;
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o000)
            .create(folder)?;
        File::options()
            .create(true)
            .append(true)
            .mode(0o000)
            .open(file)?;
        match kind_of(&target)? {
            FileType::Directory => Ok(mount_bind(folder, path_of(&target))?),
            FileType::RegularFile => Ok(mount_bind(file, path_of(&target))?),
            _ => Ok(()),
        }
    }
}
