//! What a user means by a path that they type, which is the same to every command.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::projects::Projects;
use crate::user_home::{resolve, without_dots};
use azburst_text::Printable;

#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("an empty name is no folder. The whole home is ~")]
    Empty,
    #[error("cannot tell the current folder: {0}")]
    NoCurrentFolder(io::Error),
    #[error("{} is outside your home, {}", leading_to(.typed, .real), Printable::path(.home))]
    Outside {
        typed: PathBuf,
        real: PathBuf,
        home: PathBuf,
    },
    #[error("{} depends on where your home or the current folder is, which is not known here", Printable::path(.0))]
    Ambiguous(PathBuf),
}

/// Where a typed path starts, by its text alone.
enum Start<'a> {
    /// With the rest of the path.
    Home(&'a Path),
    CurrentFolder,
    Root,
}

impl<'a> Start<'a> {
    fn of(typed: &'a Path) -> Result<Self, PathError> {
        let mut steps = typed.components();
        Ok(match steps.next().ok_or(PathError::Empty)? {
            // The shell leaves a quoted tilde alone.
            Component::Normal(first) if first.as_bytes() == b"~" => Self::Home(steps.as_path()),
            Component::Normal(_) => Self::Home(typed),
            Component::CurDir | Component::ParentDir => Self::CurrentFolder,
            Component::RootDir | Component::Prefix(_) => Self::Root,
        })
    }
}

/// Reads paths for a user whose home is known.
#[derive(Clone, Debug, PartialEq)]
pub struct PathReader {
    home: PathBuf,
    /// With every symlink resolved.
    real_home: PathBuf,
    /// In one of these, as in the home, `./x` need not exist.
    pub projects: Projects,
}

impl PathReader {
    /// `None` unless the home is the absolute path of a folder.
    pub fn new(home: &Path) -> Option<Self> {
        (home.is_absolute() && home.is_dir()).then(|| Self {
            home: without_dots(home),
            real_home: resolve(home),
            projects: Projects::new(Vec::new(), Vec::new()),
        })
    }

    /// A typed path is relative to the home, unless it starts with `/`, `.` or `..`.
    pub fn absolute(&self, typed: &Path) -> Result<PathBuf, PathError> {
        Ok(without_dots(&match Start::of(typed)? {
            Start::Home(rest) => self.home.join(rest),
            Start::Root => typed.into(),
            Start::CurrentFolder => {
                let here = std::env::current_dir().map_err(PathError::NoCurrentFolder)?;
                let near = here.join(typed);
                match here.starts_with(&self.real_home) || self.projects.has(&here) || near.exists()
                {
                    true => near,
                    false => self.home.join(typed),
                }
            }
        }))
    }

    /// The place in either home that a typed path names. It need not exist at the site.
    pub fn locate(&self, typed: &Path) -> Result<PathBuf, PathError> {
        let path = self.absolute(typed)?;
        let mut spellings = [&self.home, &self.real_home].into_iter();
        match spellings.find_map(|home| path.strip_prefix(home).ok()) {
            Some(inside) => Ok(inside.into()),
            None => self.inside(&resolve(&path), typed),
        }
    }

    /// The place in the home of `real`, which is where `typed` leads and has no symlinks.
    pub fn inside(&self, real: &Path, typed: &Path) -> Result<PathBuf, PathError> {
        let inside = real.strip_prefix(&self.real_home);
        inside.map(PathBuf::from).map_err(|_| PathError::Outside {
            typed: typed.into(),
            real: real.into(),
            home: self.home.clone(),
        })
    }
}

/// What [`PathReader::locate`] gives in every home and current folder, for a path that has one answer.
pub fn locate_in_any_home(typed: &Path) -> Result<PathBuf, PathError> {
    let ambiguous = || PathError::Ambiguous(typed.into());
    let Start::Home(rest) = Start::of(typed)? else {
        return Err(ambiguous());
    };
    let mut inside = PathBuf::new();
    for step in rest.components() {
        match step {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir if !inside.pop() => return Err(ambiguous()),
            _ => {}
        }
    }
    Ok(inside)
}

fn leading_to(typed: &Path, real: &Path) -> String {
    let [shown, target] = [typed, real].map(Printable::path);
    match typed.as_os_str() == real.as_os_str() {
        true => shown.to_string(),
        false => format!("{shown} leads to {target}, which"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_home_a_path_is_read_as_with_one_or_not_at_all() {
        let home = tempfile::tempdir().unwrap();
        let reader = PathReader::new(home.path()).unwrap();
        for (typed, inside) in [
            ("~", ""),
            ("a/b/", "a/b"),
            ("~//a/./b", "a/b"),
            ("a/../b", "b"),
            ("~a/~", "~a/~"),
            (".a", ".a"),
        ] {
            let typed = Path::new(typed);
            assert_eq!(locate_in_any_home(typed).unwrap(), Path::new(inside));
            assert_eq!(reader.locate(typed).unwrap(), Path::new(inside));
        }
        for typed in [".", "./a", "../a", "/home/u/a", "~/../u/a", "a/../.."] {
            let read = locate_in_any_home(Path::new(typed));
            assert!(matches!(read, Err(PathError::Ambiguous(_))), "{typed}");
        }
    }
}
