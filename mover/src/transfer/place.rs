//! Where in the home a path is that Slurm has for a job.

use std::path::{Path, PathBuf};

use azburst_copier::{Printable, RelPath};
use azburst_policy::RegionName;
use azburst_policy::user_home::without_dots;

use crate::Context;

/// Fails with the reason why no job can use the path on a machine.
pub fn in_home(context: &Context, region: &RegionName, path: &Path) -> Result<RelPath, String> {
    let (home, shown) = (&context.home, Printable::path(path));
    let region = context.config.regions.get(region);
    let region = region.ok_or("its region is gone")?;
    let plain = without_dots(path);
    let outside = || format!("{shown} is outside your home, and the machines have only that");
    let spellings = home.spellings(region);
    let inside = |there| plain.strip_prefix(there).ok();
    let Some(rest) = spellings.iter().find_map(inside) else {
        let relative = home.relative(path).ok_or_else(outside)?;
        let spelt = home.real_path.join(relative);
        let spelt = Printable::path(&spelt);
        return Err(format!("the machines know {shown} as {spelt}"));
    };
    let relative = home.relative(&as_on_disk(&home.real_path, rest));
    relative
        .and_then(|path| RelPath::from_path(&path))
        .ok_or_else(outside)
}

/// Slurm's commands are read as text, which loses the bytes of a name that is not UTF-8.
fn as_on_disk(home: &Path, rest: &Path) -> PathBuf {
    rest.iter().fold(home.into(), |folder: PathBuf, name| {
        let listed = || {
            let mut names = folder.read_dir().ok()?.flatten().map(|it| it.file_name());
            names.find(|other| *other.to_string_lossy() == *name)
        };
        let is_damaged = name.to_string_lossy().contains(char::REPLACEMENT_CHARACTER);
        let found = is_damaged.then(listed).flatten();
        folder.join(found.as_deref().unwrap_or(name))
    })
}

/// Without those that are inside another.
pub fn outermost(mut folders: Vec<RelPath>) -> Vec<RelPath> {
    folders.sort_by(|a, b| a.as_path().cmp(b.as_path()));
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    folders
}
