//! The paths of project folders that a job names with `--needs`.

use std::path::{Path, PathBuf};

use azburst_policy::script_paths::named_in;
use azburst_policy::user_home::without_dots;

/// The plugin fills these in. No shell reads a directive, so any other would stay as it is.
const VARIABLES: [&str; 4] = ["$HOME", "${HOME}", "$USER", "${USER}"];

/// One on each line. Only `sbatch` can tell where a relative one leads.
pub fn parse(lines: &str, project_dirs: &[PathBuf]) -> Result<Vec<String>, String> {
    if project_dirs.is_empty() {
        return Err("this site copies no project folders to Azure. Leave it empty".into());
    }
    let check = |path: &str| {
        let is_for_a_shell = |step: &str| step.contains(['*', '$']) && !VARIABLES.contains(&step);
        if path.starts_with(['"', '\'']) || path.split('/').any(is_for_a_shell) {
            return Err(format!(
                "write {path} without quotes, wildcards or variables"
            ));
        }
        if path.starts_with('/') && top_of(path.as_ref(), project_dirs).is_none() {
            let tops = Vec::from_iter(project_dirs.iter().map(|it| it.to_string_lossy()));
            return Err(format!(
                "{path} is not under {}. What is in your home need not be named",
                tops.join(" or ")
            ));
        }
        Ok(path.to_owned())
    };
    let paths = lines.lines().map(str::trim).filter(|it| !it.is_empty());
    paths.map(check).collect()
}

pub fn top_of<'a>(path: &Path, project_dirs: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let path = without_dots(path);
    project_dirs.iter().find(|top| path.starts_with(top))
}

/// A project's path that the shell names, and that the job has only if it runs in that folder.
pub fn left_out(shell: &str, needs: &[String], project_dirs: &[PathBuf]) -> Option<PathBuf> {
    let is_needed = |path: &Path| {
        let mut needs = needs.iter().map(Path::new);
        needs.any(|need| path.starts_with(need) || need.starts_with(path))
    };
    let named = named_in(shell, "$USER", "~".as_ref(), ".".as_ref());
    let mut paths = named.into_iter().map(|named| named.path);
    paths.find(|path| top_of(path, project_dirs).is_some() && !is_needed(path))
}
