//! The home at the site, the rules that hold in it, and what a user means by a FOLDER.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use azburst_policy::Config;
use azburst_policy::config::SyncConfig;
use azburst_policy::projects::{self, Projects};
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
        let Some(mut reader) = PathReader::new(&home) else {
            let home = Printable::path(&home);
            return Err(Error::Local(format!(
                "your home, {home}, is not a folder. Check $HOME"
            )));
        };
        let real_home = resolve(&home);
        if let Some(config) = config {
            reader.projects = Projects::of(config, &real_home);
        }
        Ok(Self {
            reader,
            real_home,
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

    pub fn projects(&self) -> &Projects {
        &self.reader.projects
    }

    /// What the site has at a place.
    pub fn on_disk(&self, place: &RelPath) -> PathBuf {
        projects::at_site(&self.real_home, place.as_path())
    }

    /// The place of a path with no links in it. `None` outside the home and the project folders.
    pub fn place_of(&self, real: &Path) -> Option<RelPath> {
        match real.strip_prefix(&self.real_home) {
            Ok(inside) => RelPath::from_path(inside),
            Err(_) => RelPath::mirror_of(real).filter(|_| self.projects().has(real)),
        }
    }

    /// The place of the project folder that a place is in.
    pub(crate) fn top_of(&self, place: &RelPath) -> Option<RelPath> {
        let real = projects::mirrored_by(place.as_path())?;
        RelPath::mirror_of(self.projects().top_of(&real)?)
    }

    /// Where a copy of a place starts. In a project that is as deep as can be, since the folders above
    /// may be huge, closed to the user, or other file systems.
    pub(crate) fn base_of(&self, place: &RelPath) -> Result<RelPath> {
        if !place.is_in_projects() {
            return Ok(RelPath::default());
        }
        let outside = || Error::Usage(format!("{place} is in none of the site's project folders"));
        let top = self.top_of(place).ok_or_else(outside)?;
        let mut base = top.clone();
        for next in place.ancestors().skip(top.names().count() + 1) {
            match self.on_disk(&next).symlink_metadata() {
                Ok(found) if found.is_dir() => base = next,
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    return Err(Error::Local(format!("cannot look at {next}: {cause}")));
                }
                _ => break,
            }
        }
        // Or all that it holds would pass for removed.
        let is_bare = || (self.on_disk(&top).read_dir()).is_ok_and(|mut it| it.next().is_none());
        match base == top && (is_bare() || !self.on_disk(&top).is_dir()) {
            true => Err(Error::Local(format!(
                "{top} is missing or empty. Is it mounted?"
            ))),
            false => Ok(base),
        }
    }

    /// The place in either home that a typed path names. It need not exist at the site.
    pub fn locate(&self, typed: &Path) -> Result<RelPath> {
        let real = resolve(&self.absolute(typed)?);
        match self.projects().has(&real) {
            true => relative(&projects::mirror_of(&real)),
            false => relative(&self.reader.locate(typed).map_err(misread)?),
        }
    }

    /// The place that a typed path leads to at the site, where it must exist.
    pub fn locate_source(&self, typed: &Path) -> Result<RelPath> {
        let named = self.locate(typed)?;
        match self.on_disk(&named).canonicalize() {
            Ok(real) if self.projects().has(&real) => relative(&projects::mirror_of(&real)),
            Ok(real) => relative(&self.reader.inside(&real, typed).map_err(misread)?),
            Err(cause) => Err(Error::Usage(format!(
                "cannot find {}: {cause}. {HOW_TO_NAME}",
                named.in_home()
            ))),
        }
    }
}

fn misread(error: PathError) -> Error {
    match error {
        PathError::NoCurrentFolder(_) => Error::Local(error.to_string()),
        PathError::Outside { .. } => Error::Usage(format!(
            "{error}. azsync copies only what is in it, or in a project folder"
        )),
        PathError::Empty | PathError::Ambiguous(_) => Error::Usage(error.to_string()),
    }
}

pub(super) fn relative(path: &Path) -> Result<RelPath> {
    RelPath::from_path(path).ok_or_else(|| Error::Usage("that path is too long".into()))
}
