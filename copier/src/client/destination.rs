//! Where at the site a pull writes: in place, in a folder of its own for the day, or where it is told.

use std::io;
use std::path::{Path, PathBuf};

use azburst_policy::projects::mirror_of;
use azburst_policy::skip::dated_name;
use azburst_policy::user_home::resolve;

use super::Site;
use super::site::relative;
use crate::fs::{Dir, STATE, Scope, Shared, Tree};
use crate::path::Printable;
use crate::{Error, RelPath, Result};

/// A folder that need not exist yet.
pub struct Destination {
    /// Holds the attic. The home, or in a project the deepest part of the path that exists.
    root: PathBuf,
    /// The places of that, and of the folder.
    root_at: RelPath,
    pub at: RelPath,
    /// Whether it must not exist before this pull.
    fresh: bool,
}

impl Destination {
    /// `path` is absolute. It is judged by where its links lead.
    pub fn at(site: &Site, path: &Path) -> Result<Self> {
        let real = resolve(path);
        let shown = Printable::path(&real);
        let in_home = real.starts_with(&site.real_home);
        let projects = &site.settings.project_dirs;
        if !in_home && !site.projects().has(&real) {
            let others =
                String::from_iter(projects.iter().map(|it| format!(" or {}", it.display())));
            return Err(Error::Usage(format!(
                "{shown} is outside your home. A pull can write only under {}{others}",
                Printable::path(&site.home)
            )));
        }
        let existing = real
            .ancestors()
            .find(|above| above.symlink_metadata().is_ok());
        let existing = existing.unwrap_or(Path::new("/"));
        if !existing.is_dir() {
            let existing = Printable::path(existing);
            return Err(Error::Usage(format!(
                "{existing} is not a folder. Pull to another place"
            )));
        }
        let root = if in_home { &site.real_home } else { existing };
        let place = |path| match in_home {
            true => relative(Path::strip_prefix(path, &site.real_home).unwrap_or(path)),
            false => relative(&mirror_of(path)),
        };
        let (root_at, at) = (place(root)?, place(&real)?);
        let is_closed = |name: &[u8]| name == b".ssh" || name == STATE.as_bytes();
        let mut names = real.strip_prefix(&site.real_home).unwrap_or(&real).iter();
        if names.any(|name| is_closed(name.as_encoded_bytes())) {
            return Err(Error::Usage(format!(
                "a pull never writes in {shown}. Pull to another place"
            )));
        }
        Ok(Self {
            root: root.into(),
            root_at,
            at,
            fresh: false,
        })
    }

    /// A folder in this one that is named for today, and that no other pull has used.
    pub fn dated(self) -> Result<Self> {
        let (today, parent) = (jiff::ZonedDateTime::now().date(), self.path());
        let mut names = (1..).map(|run| dated_name(today, run));
        let name = names.find(|name| parent.join(name).symlink_metadata().is_err());
        let at = self
            .at
            .extend(&relative(Path::new(&name.unwrap_or_default()))?);
        Ok(Self {
            at,
            fresh: true,
            ..self
        })
    }

    pub fn path(&self) -> PathBuf {
        self.root
            .components()
            .chain(self.under_root().as_path().components())
            .collect()
    }

    fn under_root(&self) -> RelPath {
        self.at.below(&self.root_at).unwrap_or_default()
    }

    /// `umask` is that of whatever made the files that will be written.
    pub fn tree(&self, scope: Scope, umask: Option<u16>) -> Result<Tree> {
        let tree = Tree::new(Some(self.open_root()?), scope, self.at.clone());
        Ok(match self.at.is_in_projects() {
            true => tree.in_project(self.root_at.clone(), Shared::with_umask(umask)),
            false => tree,
        })
    }

    /// Where a copy in place starts.
    pub fn in_place(site: &Site, base: &RelPath) -> Self {
        let (root, root_at, at) = (site.on_disk(base), base.clone(), base.clone());
        Self {
            root,
            root_at,
            at,
            fresh: false,
        }
    }

    fn open_root(&self) -> Result<Dir> {
        let root = Printable::path(&self.root);
        Dir::open(&self.root).map_err(|cause| Error::Local(format!("cannot open {root}: {cause}")))
    }

    /// Makes the folder with this mode, unless it is there.
    pub fn make(&self, mode: u16) -> Result<()> {
        let Some((parent, name)) = self.under_root().split() else {
            return Ok(());
        };
        let parent = self.open_root()?.make_all(parent.names(), 0o777);
        let parent = parent.map_err(|cause| self.failed(&cause))?;
        match parent.make(&name, u32::from(mode) & 0o777 | 0o700) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && !self.fresh => Ok(()),
            made => made
                .and_then(|()| parent.sync())
                .map_err(|cause| self.failed(&cause)),
        }
    }

    fn failed(&self, cause: &io::Error) -> Error {
        Error::Local(format!(
            "cannot write in {}: {cause}",
            Printable::path(&self.path())
        ))
    }
}
