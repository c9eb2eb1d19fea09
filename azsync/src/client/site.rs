//! The home at the site, the rules that hold in it, and what a user means by a FOLDER.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use azburst_policy::Config;
use azburst_policy::config::SyncConfig;
use azburst_policy::skip::{SkipRules, ignore_text_in};
use azburst_policy::user_home::{resolve, without_dots};

use crate::error::HOW_TO_NAME;
use crate::fs::Dir;
use crate::path::Printable;
use crate::protocol::Request;
use crate::records::Direction;
use crate::{Error, RelPath, Result};

pub struct Site {
    pub(crate) home: PathBuf,
    /// With every symlink resolved.
    pub(crate) real_home: PathBuf,
    pub(crate) settings: SyncConfig,
}

impl Site {
    pub fn at(home: PathBuf, config: Option<&Config>) -> Result<Self> {
        if !home.is_absolute() || !home.is_dir() {
            let home = Printable::path(&home);
            return Err(Error::Local(format!(
                "your home, {home}, is not a folder. Check $HOME"
            )));
        }
        Ok(Self {
            real_home: resolve(&home),
            home: without_dots(&home),
            settings: config.map(|config| config.sync.clone()).unwrap_or_default(),
        })
    }

    pub(crate) fn open(&self) -> Result<Dir> {
        let home = Printable::path(&self.home);
        Dir::open(&self.real_home)
            .map_err(|cause| Error::Local(format!("cannot open {home}: {cause}")))
    }

    /// A plain request, and the skip rules that both ends will make of it.
    pub(crate) fn request(
        &self,
        direction: Direction,
        target: RelPath,
    ) -> Result<(Request, SkipRules)> {
        let broken = |error| Error::Local(format!("~/{error}"));
        let ignore_text = ignore_text_in(&self.real_home).map_err(broken)?;
        let rules = SkipRules::new(&self.settings.skip, &ignore_text).map_err(broken)?;
        let host = rustix::system::uname();
        let request = Request {
            direction,
            target,
            placing: Default::default(),
            force: false,
            automatic: false,
            dry_run: false,
            salt: fastrand::u64(..),
            site_list: self.settings.skip.clone(),
            ignore_text,
            watch: Vec::new(),
            host: host.nodename().to_string_lossy().into_owned(),
        };
        Ok((request, rules))
    }

    /// A typed path is relative to the home, unless it starts with `/`, `.` or `..`.
    pub(crate) fn absolute(&self, typed: &Path) -> Result<PathBuf> {
        let mut steps = typed.components();
        Ok(without_dots(&match steps.next() {
            None => {
                return Err(Error::Usage(
                    "an empty name is no folder. The whole home is ~".into(),
                ));
            }
            // The shell leaves a quoted tilde alone.
            Some(Component::Normal(first)) if first.as_bytes() == b"~" => self.home.join(steps),
            Some(Component::CurDir | Component::ParentDir) => {
                let here = std::env::current_dir().map_err(|cause| {
                    Error::Local(format!("cannot tell the current folder: {cause}"))
                })?;
                let near = here.join(typed);
                match here.starts_with(&self.real_home) || near.exists() {
                    true => near,
                    false => self.home.join(typed),
                }
            }
            Some(_) => self.home.join(typed),
        }))
    }

    /// The place in either home that a typed path names. It need not exist at the site.
    pub(crate) fn locate(&self, typed: &Path) -> Result<RelPath> {
        let path = self.absolute(typed)?;
        let spellings = [&self.home, &self.real_home];
        match spellings
            .iter()
            .find_map(|home| path.strip_prefix(home).ok())
        {
            Some(inside) => relative(inside),
            None => self.inside(&resolve(&path), typed),
        }
    }

    /// The place that a typed path leads to at the site, where it must exist.
    pub(crate) fn locate_source(&self, typed: &Path) -> Result<RelPath> {
        let named = self.locate(typed)?;
        match self.real_home.join(named.as_path()).canonicalize() {
            Ok(real) => self.inside(&real, typed),
            Err(cause) => Err(Error::Usage(format!(
                "cannot find ~/{named}: {cause}. {HOW_TO_NAME}"
            ))),
        }
    }

    fn inside(&self, real: &Path, typed: &Path) -> Result<RelPath> {
        let outside = |_| {
            let [typed, real, home] = [typed, real, &self.home].map(Printable::path);
            let leads = match typed.0 == real.0 {
                true => String::new(),
                false => format!(" leads to {real}, which"),
            };
            Error::Usage(format!(
                "{typed}{leads} is outside your home, {home}. azsync copies only what is in it"
            ))
        };
        relative(real.strip_prefix(&self.real_home).map_err(outside)?)
    }
}

pub(super) fn relative(path: &Path) -> Result<RelPath> {
    RelPath::from_path(path).ok_or_else(|| Error::Usage("that path is too long".into()))
}
