//! Finds the user's Azure home, makes it at their first push, and makes pushes to it take turns.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use azburst_policy::passwd::{User, effective_uid};
use azburst_policy::{CHANGE_MARK, Config};

use crate::entry::Kind;
use crate::error::stops_all_writing;
use crate::fs::Dir;
use crate::path::{Name, Printable, RelPath};
use crate::protocol::HomeChoice;
use crate::{Error, Result, shelves};

const PUSH_LOCK: &[u8] = b"push.lock";

/// Which folders a server will serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Homes {
    /// Only the user's own, by the configuration. This is what a forced command gets.
    Configured,
    /// Any that the client names, for a user who could run any command here anyway.
    Any,
}

impl Homes {
    pub(super) fn choose(self, choice: &HomeChoice) -> Result<Home> {
        let named = match choice {
            HomeChoice::Named(path) => Some(Path::new(OsStr::from_bytes(path))),
            HomeChoice::Region(_) => None,
        };
        if let (Self::Any, Some(path)) = (self, named) {
            return Ok(Home {
                path: path.into(),
                configured: false,
            });
        }
        let refused = |why: String| Error::Refused(format!("{why}. Tell your administrator"));
        let config = Config::load().map_err(|error| refused(error.to_string()))?;
        let uid = effective_uid();
        let user = User::from_uid(uid).ok().flatten().map(|user| user.name);
        let user = user
            .filter(|name| Name::new(name.as_bytes()).is_some())
            .ok_or_else(|| refused(format!("the file server knows no user with the id {uid}")))?;
        let own = |region: &azburst_policy::config::Region| region.home.path.join(&user);
        let path = match choice {
            HomeChoice::Region(wanted) => {
                let why = format!("the file server's configuration has no region {wanted}");
                own(config.regions.get(&**wanted).ok_or_else(|| refused(why))?)
            }
            HomeChoice::Named(_) => {
                let why = "this server serves only your own Azure home. Leave out --azure-home";
                let mut homes = config.regions.values().map(own);
                let found = homes.find(|path| Some(&**path) == named);
                found.ok_or_else(|| Error::Refused(why.into()))?
            }
        };
        Ok(Home {
            path,
            configured: true,
        })
    }
}

pub struct Home {
    path: PathBuf,
    /// Whether it lies in a folder where every user can create names.
    configured: bool,
}

impl Home {
    /// `None` before the first push.
    pub fn open(&self) -> Result<Option<Dir>> {
        let opened = match self.configured {
            true => Dir::open_real(&self.path),
            false => Dir::open(&self.path),
        };
        let not_yours = || {
            let path = self.path.display();
            Error::Refused(format!(
                "{path} is not a real folder that you own. Ask your administrator to move it away"
            ))
        };
        let dir = match opened {
            Ok(dir) => dir,
            Err(error) if error.kind() == ErrorKind::NotFound && self.parent().is_dir() => {
                return Ok(None);
            }
            Err(error)
                if self.configured
                    && error.kind() != ErrorKind::NotFound
                    && !stops_all_writing(&error) =>
            {
                return Err(not_yours());
            }
            Err(cause) => return Err(self.failed("open", &cause)),
        };
        let owner = rustix::fs::fstat(&dir).map(|stat| stat.st_uid);
        if self.configured && owner != Ok(effective_uid()) {
            return Err(not_yours());
        }
        Ok(Some(dir))
    }

    fn parent(&self) -> &Path {
        self.path
            .parent()
            .filter(|up| !up.as_os_str().is_empty())
            .unwrap_or(Path::new("."))
    }

    /// Of its whole disk, as `df` counts.
    pub fn percent_full(&self) -> Result<u8> {
        let disk = rustix::fs::statvfs(self.parent());
        let disk = disk.map_err(|cause| self.failed("measure the disk of", &cause.into()))?;
        let used = disk.f_blocks.saturating_sub(disk.f_bfree);
        let percent = (100 * used).checked_div(used + disk.f_bavail);
        Ok(percent.unwrap_or(0) as u8)
    }

    pub fn open_or_create(&self) -> Result<Dir> {
        if let Some(dir) = self.open()? {
            return Ok(dir);
        }
        match DirBuilder::new().mode(0o700).create(&self.path) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                Err(self.failed("create", &cause))
            }
            _ => {
                // The folder of homes may be closed to reading, and the home's own flush then has to do.
                let _ = Dir::open(self.parent()).and_then(|homes| homes.sync());
                self.open()?
                    .ok_or_else(|| self.failed("open", &ErrorKind::NotFound.into()))
            }
        }
    }

    /// Opens the home and checks that `path` is in it, with no link on the way. Its last name may
    /// be one if `link`.
    pub fn open_to(&self, path: &RelPath, link: bool) -> Result<(Dir, Kind)> {
        let root = self.open()?.ok_or_else(|| Error::not_in_azure(path))?;
        if let Some(kind) = kind_of(&root, path, link)? {
            return Ok((root, kind));
        }
        // One that the site never had is worth more than a later copy.
        let shelved = shelves::holding(&root, path, |_| true).unwrap_or_default();
        let best = shelved
            .iter()
            .max_by_key(|each| !each.shelf.has_only_copies());
        Err(best.map_or(Error::not_in_azure(path), |shelved| {
            Error::Missing(format!(
                "{} is not in your Azure home, but its attic has {}. `azsync attic restore` fetches that",
                path.in_home(),
                shelved.place()
            ))
        }))
    }

    pub fn failed(&self, verb: &str, cause: &io::Error) -> Error {
        if stops_all_writing(cause) {
            return Error::cannot_store(self.path.display(), cause);
        }
        Error::Refused(format!("cannot {verb} {}: {cause}", self.path.display()))
    }
}

/// `None` if there is no such path. A link on the way is an error that says where it leads.
pub fn kind_of(root: &Dir, path: &RelPath, link: bool) -> Result<Option<Kind>> {
    let unreadable = |cause| Error::Refused(format!("cannot look at {path}: {cause}"));
    let (mut reached, mut kind) = (None::<Dir>, Kind::Folder);
    for (depth, name) in (1..).zip(path.names()) {
        let dir = reached.as_ref().unwrap_or(root);
        if kind != Kind::Folder {
            return Ok(None);
        }
        match dir.stamp(name).map_err(unreadable)? {
            Some(stamp) => kind = stamp.kind,
            None => return Ok(None),
        }
        if kind == Kind::Link && !(link && depth == path.names().count()) {
            let link = path.truncated(depth);
            let target = dir.read_link(name).map_err(unreadable)?;
            return Err(Error::Usage(format!(
                "in Azure, {link} is a link to {}, and azsync follows no link. Name where it leads",
                Printable(&target)
            )));
        } else if kind == Kind::Folder {
            reached = Some(dir.child(name).map_err(unreadable)?);
        }
    }
    Ok(Some(kind))
}

/// Tells the gate on every machine that its caches of this home may be out of date. Call it before a
/// change, in case that is cut short, and after. A home with no room for the mark has none to change.
pub fn mark_change(root: &Dir) {
    let mark = Path::new(CHANGE_MARK).file_name().unwrap_or_default();
    let file = root
        .state()
        .and_then(|state| state.open_or_create(mark.as_encoded_bytes()));
    let _ = file.and_then(|file| file.set_modified(std::time::SystemTime::now()));
}

/// The right to push to a home. The kernel frees it however its holder ends.
pub struct PushLock {
    _file: File,
}

impl PushLock {
    /// Calls `waiting` with the present holder if there is one, and then waits.
    pub fn take(state: &Dir, who: &str, waiting: impl FnOnce(String)) -> io::Result<Self> {
        let file = state.open_or_create(PUSH_LOCK)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                waiting(described(&file));
                file.lock()?;
            }
            tried => tried?,
        }
        let since = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S UTC");
        let holder = format!("{:<128}", format!("{who:.80} since {since}"));
        // Only for show, and a full disk must not fail a push that has nothing to store.
        let _ = file.write_all_at(holder.as_bytes(), 0);
        Ok(Self { _file: file })
    }

    pub fn holder(root: &Dir) -> Option<String> {
        let file = root.state().ok()?.read(PUSH_LOCK).ok()?;
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then(|| described(&file))
    }
}

fn described(lock: &File) -> String {
    let text = io::read_to_string(lock.take(128)).unwrap_or_default();
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .unwrap_or("a push")
        .into()
}
