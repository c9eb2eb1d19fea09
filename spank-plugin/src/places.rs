//! The job's working directory and files: whether they are in the home, and their paths in Azure.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use azburst_plugin_protocol::gate::Pull;
use azburst_plugin_protocol::handoff::Need;
use azburst_policy::user_home::{UserHome, without_dots};

use crate::Refusal;
use crate::boundary::Options;
use crate::target::Target;

const FILES: [(&CStr, &str); 3] = [
    (c"output", "output file"),
    (c"error", "error file"),
    (c"input", "input file"),
];

pub struct Places {
    home: UserHome,
    /// Relative to the home.
    pub working_directory: PathBuf,
    pub needs: Vec<Need>,
    /// Each path option, and what it must say on a machine.
    in_azure: Vec<(&'static CStr, PathBuf)>,
}

impl Places {
    pub fn of(
        options: &Options,
        target: &Target,
        pull: &Pull,
        interactive: bool,
    ) -> Result<Self, Refusal> {
        let home = UserHome::of_current_user()
            .map_err(|error| vec![format!("Your home cannot be found: {error}.")])?;
        let name = &target.queues[0];
        let outside = |role: &str, path: &Path, fix: &str| {
            let (path, home) = (path.display(), home.path.display());
            format!(
                "{name}'s machines work only in your home, {home}, and this job's {role} {path} is outside it. {fix}"
            )
        };

        let mut places = Self {
            home: home.clone(),
            working_directory: PathBuf::new(),
            needs: Vec::new(),
            in_azure: Vec::new(),
        };
        let mut refusal = Refusal::new();
        // salloc leaves it unset.
        let chdir = options.value(c"chdir").filter(|folder| !folder.is_empty());
        let chdir = std::path::absolute(chdir.unwrap_or(".".into())).unwrap_or_default();
        match home.relative(&chdir) {
            Some(folder) => {
                places.need("working directory", &folder, true);
                places.spell(c"chdir", &folder, Path::new(""));
                places.working_directory = folder;
            }
            None => {
                let fix = "Submit from a folder in your home, or name one with --chdir.";
                refusal.push(outside("working directory", &chdir, fix));
            }
        }
        if let Pull::Folder(folder) = pull
            && refusal.is_empty()
            && home.relative(&chdir.join(folder)).is_none()
        {
            let fix = "Give --pull a folder in your home.";
            refusal.push(outside("folder of results", &chdir.join(folder), fix));
        }
        // srun opens its files where it runs.
        for (option, role) in FILES.into_iter().filter(|_| !interactive) {
            let Some(path) = options.value(option).map(|path| chdir.join(path)) else {
                continue;
            };
            if path.starts_with("/dev") && !path.starts_with("/dev/shm") {
                continue;
            }
            let is_shared = |folder: &PathBuf| without_dots(&path).starts_with(folder);
            if option == c"input" && target.shared_folders().iter().any(is_shared) {
                continue;
            }
            let (fixed, pattern) = split_at_pattern(&path, &home.user);
            match home.relative(&fixed) {
                Some(relative) => places.add_file(option, role, &relative, &pattern),
                // The working directory's refusal covers the files in it.
                None if !refusal.is_empty() && path.starts_with(&chdir) => {}
                None => {
                    let fix = format!("Give --{} a path in your home.", option.to_string_lossy());
                    refusal.push(outside(role, &path, &fix));
                }
            }
        }
        refusal.is_empty().then_some(places).ok_or(refusal)
    }

    /// A path may reach the home through a link outside it, which the machines do not have.
    pub fn respell(&self, options: &Options) {
        // A relative name stays so, or Slurm would take a `%` in a folder's name for a pattern.
        let folder = self.home.real_path.join(&self.working_directory);
        for (option, path) in &self.in_azure {
            if options.value(option).is_some_and(|now| {
                (Path::new(&now).is_relative() && *option == c"chdir") || folder.join(now) != *path
            }) {
                options.set(option, path);
            }
        }
    }

    fn add_file(&mut self, option: &'static CStr, role: &str, fixed: &Path, pattern: &Path) {
        self.spell(option, fixed, pattern);
        match (pattern.as_os_str().is_empty(), option == c"input") {
            (true, true) => self.need(role, fixed, false),
            // The job creates its output, so only the folder has to be there.
            (true, false) => self.need(role, fixed.parent().unwrap_or(fixed), true),
            (false, _) => self.need(role, fixed, true),
        }
    }

    fn spell(&mut self, option: &'static CStr, relative: &Path, rest: &Path) {
        let path = self.home.real_path.iter().chain(relative).chain(rest);
        self.in_azure.push((option, path.collect()));
    }

    fn need(&mut self, role: &str, path: &Path, is_folder: bool) {
        if self.needs.iter().all(|need| need.path != path) {
            self.needs.push(Need {
                role: role.into(),
                path: path.into(),
                is_folder,
            });
        }
    }
}

/// The start of a file's path that is known now, and the rest, which Slurm fills in from `%j` and
/// the like. A folder called `%u` is known, and is how one script names every user's home.
fn split_at_pattern(path: &Path, user: &str) -> (PathBuf, PathBuf) {
    let user = OsStr::new(user);
    let filled_in = |part| if part == "%u" { user } else { part };
    let parts: Vec<&OsStr> = path.iter().map(filled_in).collect();
    let first = parts
        .iter()
        .position(|part| part.as_bytes().contains(&b'%'));
    let (fixed, pattern) = parts.split_at(first.unwrap_or(parts.len()));
    (fixed.iter().collect(), pattern.iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_fixed_up_to_its_first_pattern_other_than_the_user() {
        let split = |path| split_at_pattern(Path::new(path), "ann");
        assert_eq!(
            split("/home/%u/a/%x/%j.out"),
            ("/home/ann/a".into(), "%x/%j.out".into())
        );
        assert_eq!(split("/home/ann/out"), ("/home/ann/out".into(), "".into()));
    }
}
