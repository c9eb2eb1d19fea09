//! Where in the home a path is that Slurm has for a job.

use std::path::{Path, PathBuf};

use azburst_copier::{Printable, RelPath};
use azburst_policy::RegionName;
use azburst_policy::user_home::without_dots;

use crate::Context;

/// Fails with the reason why no job can use the path on a machine.
pub fn in_home(context: &Context, region: &RegionName, path: &Path) -> Result<RelPath, String> {
    let (home, shown) = (&context.home, Printable::path(path));
    let region = context
        .config
        .regions
        .get(region)
        .ok_or("its region is gone")?;
    let plain = without_dots(path);
    let outside = || format!("{shown} is outside your home, and the machines have only that");
    let spellings = home.spellings(region);
    let Some(rest) = spellings
        .iter()
        .find_map(|there| plain.strip_prefix(there).ok())
    else {
        let spelt = home
            .real_path
            .join(home.relative(path).ok_or_else(outside)?);
        return Err(format!(
            "the machines know {shown} as {}",
            Printable::path(&spelt)
        ));
    };
    let relative = home.relative(&as_on_disk(&home.real_path, rest));
    relative
        .and_then(|path| RelPath::from_path(&path))
        .ok_or_else(outside)
}

/// Slurm's commands are read as text, which loses the bytes of a name that is not UTF-8.
fn as_on_disk(home: &Path, rest: &Path) -> PathBuf {
    rest.iter().fold(home.into(), |folder: PathBuf, name| {
        let is_damaged = name
            .to_str()
            .is_some_and(|name| name.contains(char::REPLACEMENT_CHARACTER));
        let entries = is_damaged.then(|| folder.read_dir().ok()).flatten();
        let mut names = entries
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        let found = names.find(|other| *other.to_string_lossy() == *name);
        folder.join(found.as_deref().unwrap_or(name))
    })
}

/// Without those that are inside another.
pub fn outermost(mut folders: Vec<RelPath>) -> Vec<RelPath> {
    folders.sort_by(|a, b| a.as_path().cmp(b.as_path()));
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    folders
}
