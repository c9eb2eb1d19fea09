//! The home at the site, the rules that hold in it, and what a user means by a FOLDER.

use std::path::{Path, PathBuf};

use azburst_policy::Config;
use azburst_policy::config::SyncConfig;
use azburst_policy::typed_path::{PathError, PathReader};
use azburst_policy::user_home::{resolve, without_dots};

use crate::error::HOW_TO_NAME;
use crate::fs::Dir;
use crate::path::Printable;
use crate::{Error, RelPath, Result};

pub struct Site {
    pub home: PathBuf,
    /// With every symlink resolved.
    pub real_home: PathBuf,
    pub(crate) settings: SyncConfig,
    reader: PathReader,
}

impl Site {
    pub fn at(home: PathBuf, config: Option<&Config>) -> Result<Self> {
        let Some(reader) = PathReader::new(&home) else {
            let home = Printable::path(&home);
            return Err(Error::Local(format!(
                "your home, {home}, is not a folder. Check $HOME"
            )));
        };
        Ok(Self {
            reader,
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

    /// A typed path is relative to the home, unless it starts with `/`, `.` or `..`.
    pub fn absolute(&self, typed: &Path) -> Result<PathBuf> {
        self.reader.absolute(typed).map_err(misread)
    }

    /// The place in either home that a typed path names. It need not exist at the site.
    pub fn locate(&self, typed: &Path) -> Result<RelPath> {
        relative(&self.reader.locate(typed).map_err(misread)?)
    }

    /// The place that a typed path leads to at the site, where it must exist.
    pub fn locate_source(&self, typed: &Path) -> Result<RelPath> {
        let named = self.locate(typed)?;
        match self.real_home.join(named.as_path()).canonicalize() {
            Ok(real) => relative(&self.reader.inside(&real, typed).map_err(misread)?),
            Err(cause) => Err(Error::Usage(format!(
                "cannot find ~/{named}: {cause}. {HOW_TO_NAME}"
            ))),
        }
    }
}

fn misread(error: PathError) -> Error {
    match error {
        PathError::NoCurrentFolder(_) => Error::Local(error.to_string()),
        PathError::Outside { .. } => {
            Error::Usage(format!("{error}. azsync copies only what is in it"))
        }
        PathError::Empty | PathError::Ambiguous(_) => Error::Usage(error.to_string()),
    }
}

pub(super) fn relative(path: &Path) -> Result<RelPath> {
    RelPath::from_path(path).ok_or_else(|| Error::Usage("that path is too long".into()))
}
