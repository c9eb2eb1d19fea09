//! Names and relative paths of any bytes, which cannot lead out of a tree.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use azburst_policy::projects;
pub use azburst_text::Printable;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Above the 255 bytes of Linux's own file systems, for those that count characters.
const LONGEST_NAME: usize = 1024;
/// Leaves room for the deepest folder that a scan enters, a name, and the attic before them.
const LONGEST_PATH: usize = 16 * 1024;

/// One step of a path: never empty, `.` or `..`, and with no `/` or NUL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "ByteBuf")]
pub struct Name(#[serde(serialize_with = "serde_bytes::serialize")] Box<[u8]>);

fn is_name(bytes: &[u8]) -> bool {
    !matches!(bytes, b"" | b"." | b"..")
        && bytes.len() <= LONGEST_NAME
        && !bytes.iter().any(|byte| matches!(byte, b'/' | 0))
}

impl Name {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        is_name(bytes).then(|| Self(bytes.into()))
    }
}

impl std::ops::Deref for Name {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl TryFrom<ByteBuf> for Name {
    type Error = &'static str;

    fn try_from(bytes: ByteBuf) -> Result<Self, Self::Error> {
        let valid = is_name(&bytes).then(|| Self(bytes.into_boxed_slice()));
        valid.ok_or("not a file name")
    }
}

/// Names joined by `/`. The empty path is the top of the tree. A parent sorts before its children.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "ByteBuf")]
pub struct RelPath(#[serde(serialize_with = "serde_bytes::serialize")] Box<[u8]>);

impl RelPath {
    /// `None` for a path that is absolute or has a `..`.
    pub fn from_path(path: &Path) -> Option<Self> {
        let mut names = Vec::new();
        for step in path.components() {
            match step {
                Component::Normal(name) => names.push(name.as_bytes()),
                Component::CurDir => {}
                _ => return None,
            }
        }
        ByteBuf::from(names.join(&b'/')).try_into().ok()
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn is_top(&self) -> bool {
        self.0.is_empty()
    }

    /// As a user would type it: `~`, `~/a/b` or `/project/a`.
    pub fn in_home(&self) -> String {
        match self.is_top() {
            true => "~".into(),
            false if self.is_in_projects() => self.to_string(),
            false => format!("~/{self}"),
        }
    }

    /// The place of a real path in a project folder.
    pub fn mirror_of(real: &Path) -> Option<Self> {
        Self::from_path(&projects::mirror_of(real))
    }

    pub fn is_in_projects(&self) -> bool {
        self.as_path().starts_with(projects::MIRROR)
    }

    /// Its names, without those that lead to the copies of the project folders.
    pub(crate) fn own_names(&self) -> impl Iterator<Item = &[u8]> {
        self.names().skip(2 * usize::from(self.is_in_projects()))
    }

    /// Whether this is `folder` or lies under it.
    pub fn starts_with(&self, folder: &Self) -> bool {
        self.after(folder).is_some()
    }

    /// What is left of this path below `folder`.
    pub fn below(&self, folder: &Self) -> Option<Self> {
        self.after(folder).map(|rest| Self(rest.into()))
    }

    fn after(&self, folder: &Self) -> Option<&[u8]> {
        match self.0.strip_prefix(&*folder.0)? {
            rest if rest.is_empty() || folder.is_top() => Some(rest),
            rest => rest.strip_prefix(b"/"),
        }
    }

    pub(crate) fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        let names = self.0.split(|&byte| byte == b'/');
        names.filter(|name| !name.is_empty())
    }

    pub(crate) fn join(&self, name: &Name) -> Self {
        self.joined(name)
    }

    pub fn extend(&self, rest: &Self) -> Self {
        self.joined(&rest.0)
    }

    fn joined(&self, rest: &[u8]) -> Self {
        let slash: &[u8] = if self.is_top() || rest.is_empty() {
            b""
        } else {
            b"/"
        };
        Self([&self.0, slash, rest].concat().into())
    }

    /// The parent and the last name, unless this is the top.
    pub fn split(&self) -> Option<(Self, Name)> {
        let name = self.names().next_back()?;
        let parent = &self.0[..(self.0.len() - name.len()).saturating_sub(1)];
        Some((Self(parent.into()), Name(name.into())))
    }

    /// The top is its own parent.
    pub fn parent(&self) -> Self {
        self.split().map(|(parent, _)| parent).unwrap_or_default()
    }

    /// The top, each folder on the way down, and this path.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        (0..=self.names().count()).map(|depth| self.truncated(depth))
    }

    /// The first `depth` names.
    pub fn truncated(&self, depth: usize) -> Self {
        let names: Vec<_> = self.names().take(depth).collect();
        Self(names.join(&b'/').into())
    }
}

impl TryFrom<ByteBuf> for RelPath {
    type Error = &'static str;

    fn try_from(bytes: ByteBuf) -> Result<Self, Self::Error> {
        let valid = bytes.is_empty()
            || (bytes.len() <= LONGEST_PATH && bytes.split(|&byte| byte == b'/').all(is_name));
        let path = valid.then(|| Self(bytes.into_boxed_slice()));
        path.ok_or("not a path inside the tree")
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match projects::mirrored_by(self.as_path()) {
            Some(real) => Printable::path(&real).fmt(f),
            None => Printable(if self.is_top() { b"." } else { &self.0 }).fmt(f),
        }
    }
}

#[cfg(test)]
pub(crate) fn rel(text: &str) -> RelPath {
    RelPath::from_path(Path::new(text)).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_from_the_other_end_can_leave_the_tree() {
        for bad in ["..", "a/../b", "/etc", "a//b", "a/", ".", "a\0b"] {
            let encoded = postcard::to_stdvec(bad).unwrap();
            assert!(postcard::from_bytes::<RelPath>(&encoded).is_err(), "{bad}");
            assert!(postcard::from_bytes::<Name>(&encoded).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_folder_does_not_contain_its_longer_named_sibling() {
        assert!(rel("run/a").starts_with(&rel("run")));
        assert!(rel("run").starts_with(&rel("")));
        assert!(!rel("run2/a").starts_with(&rel("run")));
    }

    #[test]
    fn a_name_prints_on_one_harmless_line() {
        let shown = Printable(b"caf\xc3\xa9\n\x1b[2J\xff").to_string();
        assert_eq!(shown, r"café\n\u{1b}[2J\xff");
    }
}
