//! Where in the Azure home a path is that Slurm has for a job.

use std::path::{Path, PathBuf};

use azburst_copier::{Printable, RelPath};
use azburst_policy::RegionName;
use azburst_policy::user_home::{resolve, without_dots};

use crate::Context;

/// A path in a spelling of the machines', as the site has it.
pub fn at_site(context: &Context, region: &RegionName, path: &Path) -> PathBuf {
    let (home, plain) = (&context.home, without_dots(path));
    let spellings = context
        .config
        .regions
        .get(region)
        .map(|it| home.spellings(it));
    // As it is spelt first, since `..` after a link leads out of the link's target.
    let mut paths = [path, &plain].into_iter();
    let rest = paths.find_map(|path| {
        (spellings.iter().flatten()).find_map(|there| path.strip_prefix(there).ok())
    });
    rest.map_or_else(
        || as_on_disk("/".as_ref(), path),
        |rest| as_on_disk(&home.real_path, rest),
    )
}

/// Fails with the reason why no job can use the path on a machine.
pub fn in_home(context: &Context, region: &RegionName, path: &Path) -> Result<RelPath, String> {
    let (home, shown) = (&context.home, Printable::path(path));
    context
        .config
        .regions
        .get(region)
        .ok_or("its region is gone")?;
    let spelt = at_site(context, region, path);
    let real = resolve(&spelt);
    let place = match real.strip_prefix(&home.real_path) {
        Ok(inside) => RelPath::from_path(inside),
        Err(_) => RelPath::mirror_of(&real).filter(|_| context.projects.has(&real)),
    };
    let others = if context.config.sync.project_dirs.is_empty() {
        "that"
    } else {
        "that and the project folders"
    };
    let place = place.ok_or_else(|| {
        format!("{shown} is outside your home, and the machines have only {others}")
    })?;
    let mut known = context
        .config
        .sync
        .project_dirs
        .iter()
        .chain([&home.real_path]);
    match known.any(|top| spelt.starts_with(top)) || context.projects.has(&spelt) {
        true => Ok(place),
        false => Err(format!(
            "the machines know {shown} as {}",
            Printable::path(&real)
        )),
    }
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
