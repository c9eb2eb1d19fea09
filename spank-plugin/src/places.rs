//! The job's working directory and files: whether the machines can have them, and their paths there.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use azburst_plugin_protocol::gate::{Orders, Pull};
use azburst_plugin_protocol::handoff::Need;
use azburst_policy::projects::Projects;
use azburst_policy::user_home::{UserHome, resolve, without_dots};

use crate::boundary::Options;
use crate::target::Target;
use crate::{Refusal, needs};

const FILES: [(&CStr, &str); 3] = [
    (c"output", "output file"),
    (c"error", "error file"),
    (c"input", "input file"),
];

/// Every path has its links resolved.
pub struct Places {
    pub working_directory: PathBuf,
    pub needs: Vec<Need>,
    /// With the needs that the job has not named.
    pub orders: Orders,
    /// Each path option, and what it must say on a machine.
    in_azure: Vec<(&'static CStr, PathBuf)>,
}

impl Places {
    pub fn of(
        options: &Options,
        target: &Target,
        orders: &Orders,
        interactive: bool,
    ) -> Result<Self, Refusal> {
        let home = UserHome::of_current_user()
            .map_err(|error| vec![format!("Your home cannot be found: {error}.")])?;
        let projects = Projects::of(&target.config, &home.real_path);
        let real = |path: &Path| {
            Some(resolve(path)).filter(|it| it.starts_with(&home.real_path) || projects.has(it))
        };
        let project_dirs = &target.config.sync.project_dirs;
        let outside = |role: &str, path: &Path, fix: &str| {
            let (name, path, home) = (&target.queues[0], path.display(), home.path.display());
            let others = String::from_iter(
                project_dirs
                    .iter()
                    .map(|it| format!("and {}, ", it.display())),
            );
            let them = if others.is_empty() { "it" } else { "them" };
            format!(
                "{name}'s machines work only in your home, {home}, {others}and this job's {role} {path} is outside {them}. {fix}"
            )
        };
        let is_shared = |path: &Path| {
            let mut shared = target.shared_folders().into_iter();
            shared.any(|folder| without_dots(path).starts_with(folder))
        };

        let mut places = Self {
            working_directory: PathBuf::new(),
            needs: Vec::new(),
            orders: orders.clone(),
            in_azure: Vec::new(),
        };
        let mut refusal = Refusal::new();
        let chdir = needs::working_directory(options);
        match real(&chdir) {
            Some(folder) => {
                places.need("working directory", &folder, true);
                places.in_azure.push((c"chdir", folder.clone()));
                places.working_directory = folder;
            }
            None => {
                let fix = "Submit from a folder there, or name one with --chdir.";
                refusal.push(outside("working directory", &chdir, fix));
            }
        }
        if let Pull::Folder(folder) = &orders.pull
            && refusal.is_empty()
            && real(&chdir.join(folder)).is_none()
        {
            let fix = "Give --pull a folder there.";
            refusal.push(outside("folder of results", &chdir.join(folder), fix));
        }
        // srun opens its files where it runs.
        for (option, role) in FILES.into_iter().filter(|_| !interactive) {
            let Some(path) = options.value(option).map(|path| chdir.join(path)) else {
                continue;
            };
            let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
            if is_device || option == c"input" && is_shared(&path) {
                continue;
            }
            let (fixed, pattern) = split_at_pattern(&path, &home.user);
            match real(&fixed) {
                Some(fixed) => {
                    places.add_file(option, role, &fixed, &pattern, projects.has(&fixed))
                }
                // The working directory's refusal covers the files in it.
                None if !refusal.is_empty() && path.starts_with(&chdir) => {}
                None => {
                    let fix = format!("Give --{} a path there.", option.to_string_lossy());
                    refusal.push(outside(role, &path, &fix));
                }
            }
        }
        if refusal.is_empty() && !interactive && !orders.no_push && !project_dirs.is_empty() {
            let (folder, named) = (&places.working_directory, &mut places.orders.needs);
            refusal = needs::check_script(options, (&home, &projects), folder, named);
        }
        places.orders.needs.retain(|need| !is_shared(need.as_ref()));
        for need in places.orders.needs.clone() {
            match real(need.as_ref()) {
                Some(path) => places.need("script", &path, !path.is_file()),
                None => refusal.push(outside("need", need.as_ref(), "Copy it into your home.")),
            }
        }
        refusal.is_empty().then_some(places).ok_or(refusal)
    }

    /// A path may reach its place through a link that the machines do not have.
    pub fn respell(&self, options: &Options) {
        // A relative name stays so, or Slurm would take a `%` in a folder's name for a pattern.
        let folder = &self.working_directory;
        for (option, path) in &self.in_azure {
            if options.value(option).is_some_and(|now| {
                (Path::new(&now).is_relative() && *option == c"chdir") || folder.join(now) != *path
            }) {
                options.set(option, path);
            }
        }
    }

    fn add_file(
        &mut self,
        option: &'static CStr,
        role: &str,
        fixed: &Path,
        pattern: &Path,
        is_in_project: bool,
    ) {
        self.in_azure
            .push((option, fixed.iter().chain(pattern).collect()));
        let (is_whole, is_input) = (pattern.as_os_str().is_empty(), option == c"input");
        match (is_whole, is_input) {
            (true, true) => self.need(role, fixed, false),
            // The job creates its output, so only the folder has to be there.
            (true, false) => self.need(role, fixed.parent().unwrap_or(fixed), true),
            (false, _) => self.need(role, fixed, true),
        }
        if is_input && is_in_project && !fixed.starts_with(&self.working_directory) {
            self.orders.needs.push(fixed.to_string_lossy().into_owned());
        }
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
