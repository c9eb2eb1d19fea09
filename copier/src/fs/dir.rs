//! An open folder, and the operations on names in it. None follows a link unless it says so.

use std::fs::File;
use std::io::{ErrorKind, Result};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, Stat, Timespec, Timestamps};

use super::{STATE, delays};
use crate::entry::{Kind, Stamp};
use crate::path::{Name, RelPath};

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);
/// Non-blocking, so that a named pipe put in a file's place cannot hang a copy.
const FILE: OFlags = OFlags::NOFOLLOW
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);
const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);

#[derive(Debug)]
pub struct Dir(OwnedFd);

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Dir {
    /// The top of a tree. Its path is the user's or the administrator's, so it may have links.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(fs::open(path, FOLDER, Mode::empty())?))
    }

    /// As [`Dir::open`], but the last name must not be a link.
    pub fn open_real(path: &Path) -> Result<Self> {
        let flags = FOLDER | OFlags::NOFOLLOW;
        Ok(Self(fs::open(path, flags, Mode::empty())?))
    }

    pub fn child(&self, name: &[u8]) -> Result<Self> {
        let flags = FOLDER | OFlags::NOFOLLOW;
        Ok(Self(fs::openat(self, name, flags, Mode::empty())?))
    }

    /// azsync's own folder, in a home.
    pub fn state(&self) -> Result<Self> {
        self.child(STATE.as_bytes())
    }

    pub fn make_state(&self) -> Result<Self> {
        self.make_all([STATE.as_bytes()], 0o700)
    }

    pub fn walk(&self, path: &RelPath) -> Result<Self> {
        let mut names = path.names();
        let last = names.next_back().unwrap_or(b".");
        let mut reached = None;
        for name in names {
            // O_PATH costs a network file system no open and close.
            let flags = FOLDER | OFlags::NOFOLLOW | OFlags::PATH;
            let from = reached.as_ref().unwrap_or(self);
            reached = Some(Self(fs::openat(from, name, flags, Mode::empty())?));
        }
        reached.as_ref().unwrap_or(self).child(last)
    }

    pub fn make(&self, name: &[u8], mode: u32) -> Result<()> {
        Ok(fs::mkdirat(self, name, Mode::from_raw_mode(mode))?)
    }

    /// The folder at the end of `names`, made along with its parents if need be.
    pub fn make_all<'a>(
        &self,
        names: impl IntoIterator<Item = &'a [u8]>,
        mode: u32,
    ) -> Result<Self> {
        names.into_iter().try_fold(self.child(b".")?, |dir, name| {
            match dir.child(name) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                opened => return opened,
            }
            match dir.make(name, mode) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
                _ => dir.sync().and_then(|()| dir.child(name)),
            }
        })
    }

    /// Every name, sorted, with its type where the file system gives it for free.
    pub fn names(&self) -> Result<Vec<(Name, FileType)>> {
        let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
        let mut reader = RawDir::new(self, &mut buffer);
        let mut names = Vec::new();
        while let Some(found) = reader.next() {
            let found = found?;
            let name = Name::new(found.file_name().to_bytes());
            names.extend(name.map(|name| (name, found.file_type())));
        }
        names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        // A folder that changes while it is read can give a name twice.
        names.dedup_by(|a, b| a.0 == b.0);
        Ok(names)
    }

    pub fn stat(&self, name: &[u8]) -> Result<Stat> {
        Ok(fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// `None` if nothing has this name.
    pub fn stamp(&self, name: &[u8]) -> Result<Option<Stamp>> {
        match self.stat(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => Ok(Some(Stamp::of(&found?))),
        }
    }

    /// The stamp of a file that was changed just now. Where times are whole seconds, the next
    /// change might leave it as it is, so it vouches for nothing.
    pub fn fresh_stamp(&self, name: &[u8]) -> Result<Stamp> {
        let stat = self.stat(name)?;
        let stamp = Stamp::of(&stat);
        let touch = stamp.touch * u64::from(stat.st_ctime_nsec != 0);
        Ok(Stamp { touch, ..stamp })
    }

    pub fn read_link(&self, name: &[u8]) -> Result<Box<[u8]>> {
        Ok(fs::readlinkat(self, name, Vec::new())?.into_bytes().into())
    }

    fn file(&self, name: &[u8], flags: OFlags) -> Result<File> {
        Ok(delays::open(name, || fs::openat(self, name, FILE | flags, PRIVATE))?.into())
    }

    pub fn read(&self, name: &[u8]) -> Result<File> {
        self.file(name, OFlags::RDONLY)
    }

    /// For the site's ignore files alone, which are often links to a `.gitignore`.
    pub fn read_through_link(&self, name: &[u8]) -> Result<File> {
        let flags = FILE.difference(OFlags::NOFOLLOW);
        Ok(delays::open(name, || fs::openat(self, name, flags, Mode::empty()))?.into())
    }

    pub fn create_new(&self, name: &[u8]) -> Result<File> {
        self.file(name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)
    }

    pub fn open_or_create(&self, name: &[u8]) -> Result<File> {
        self.file(name, OFlags::RDWR | OFlags::CREATE)
    }

    pub fn append(&self, name: &[u8]) -> Result<File> {
        self.file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND)
    }

    pub fn symlink(&self, name: &[u8], target: &[u8], stamp: &Stamp) -> Result<()> {
        fs::symlinkat(target, self, name)?;
        let flags = AtFlags::SYMLINK_NOFOLLOW;
        Ok(fs::utimensat(self, name, &times(stamp), flags)?)
    }

    pub fn hard_link(&self, name: &[u8], to: &Self, new_name: &[u8]) -> Result<()> {
        Ok(delays::on(name, || {
            fs::linkat(self, name, to, new_name, AtFlags::empty())
        })?)
    }

    /// Replaces whatever has the new name, so it is only for names that are azsync's own.
    pub fn rename(&self, name: &[u8], to: &Self, new_name: &[u8]) -> Result<()> {
        Ok(delays::on(name, || fs::renameat(self, name, to, new_name))?)
    }

    pub fn remove(&self, name: &[u8]) -> Result<()> {
        Ok(delays::on(name, || {
            fs::unlinkat(self, name, AtFlags::empty())
        })?)
    }

    pub fn remove_if_empty(&self, name: &[u8]) -> Result<()> {
        Ok(fs::unlinkat(self, name, AtFlags::REMOVEDIR)?)
    }

    /// Makes it writable, and returns the mode that it had if it was not. A failure shows in the next change.
    pub fn unlock(&self) -> Option<Mode> {
        let mode = Mode::from_raw_mode(fs::fstat(self).ok()?.st_mode);
        let locked = !mode.contains(Mode::WUSR) && fs::fchmod(self, mode | Mode::WUSR).is_ok();
        locked.then_some(mode)
    }

    /// Removes a name with all that it holds, but nothing of another file system.
    pub fn remove_all(&self, name: &[u8]) -> Result<()> {
        if Stamp::of(&self.stat(name)?).kind != Kind::Folder {
            return self.remove(name);
        }
        if !self.is_mount(name) {
            let inside = self.child(name)?;
            inside.unlock();
            for (name, _) in inside.names()? {
                inside.remove_all(&name)?;
            }
        }
        self.remove_if_empty(name)
    }

    pub fn sync(&self) -> Result<()> {
        match fs::fsync(self) {
            // Some network file systems have no such call, as they never delay a change of names.
            Err(rustix::io::Errno::INVAL) => Ok(()),
            synced => Ok(synced?),
        }
    }

    /// Whether a file system is mounted at `name`, be it another part of the same one. It is not asked.
    pub fn is_mount(&self, name: &[u8]) -> bool {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
        fs::statx(self, name, flags, fs::StatxFlags::empty()).is_ok_and(|found| {
            found
                .stx_attributes
                .contains(fs::StatxAttributes::MOUNT_ROOT)
        })
    }

    /// Makes a network file system ask its server about `name`. A failure shows in the next stat.
    pub fn refresh(&self, name: &[u8]) {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_FORCE_SYNC;
        let _ = fs::statx(self, name, flags, fs::StatxFlags::BASIC_STATS);
    }
}

pub fn set_mode_and_time(file: impl AsFd, stamp: &Stamp) -> Result<()> {
    delays::on(b"a file", || {
        fs::fchmod(&file, Mode::from_raw_mode(stamp.permissions()))
    })?;
    Ok(fs::futimens(&file, &times(stamp))?)
}

fn times(stamp: &Stamp) -> Timestamps {
    Timestamps {
        last_access: Timespec {
            tv_sec: 0,
            tv_nsec: fs::UTIME_OMIT,
        },
        last_modification: Timespec {
            tv_sec: stamp.seconds,
            tv_nsec: stamp.nanos.min(999_999_999).into(),
        },
    }
}
