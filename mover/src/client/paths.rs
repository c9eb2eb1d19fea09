//! What of a job's surroundings the push will leave behind.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Instant;

use azburst_copier::{Error, Printable, RelPath, Remote, Site};
use azburst_plugin_protocol::handoff::{Need, Submission};
use azburst_policy::QueueName;
use azburst_policy::skip::{Rule, SkipRules};
use azburst_policy::user_home::{resolve, without_dots};

use crate::Context;
use crate::transfer::denial;

/// What a machine has of its own. A virtual environment's `python` is a link into one of them.
const SYSTEM_FOLDERS: [&str; 9] = [
    "/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr",
];

const MOST_LINKS_NAMED: usize = 5;

/// The search for links ends here, so that a large folder does not slow the push beside it.
const MOST_ENTRIES: usize = 2000;

pub struct Paths<'a> {
    context: &'a Context,
    site: Site,
    job: &'a Submission,
    /// With its symlinks resolved.
    home: &'a Path,
    /// As the password file has it.
    home_by_name: &'a Path,
    /// `None` if the rules cannot be read, which the push itself will report.
    rules: Option<SkipRules>,
}

impl<'a> Paths<'a> {
    pub fn new(context: &'a Context, job: &'a Submission) -> Result<Self, Error> {
        let home = &context.home.real_path;
        let rules = SkipRules::load(home, &context.config.sync).ok();
        Ok(Self {
            context,
            site: Site::at(context.home.path.clone(), Some(&context.config))?,
            job,
            home,
            home_by_name: &context.home.path,
            rules,
        })
    }

    /// A refusal for each thing that the job needs and will not have.
    pub fn not_pushed(&self) -> Vec<String> {
        let refusals = self.job.needs.iter().filter_map(|need| {
            let place = self.site.place_of(need.path.as_ref())?;
            let why = self.why_lacking(need, &place)?;
            Some(format!(
                "This job's {} needs {}, {why}.",
                need.role,
                place.in_home()
            ))
        });
        refusals.collect()
    }

    fn why_lacking(&self, need: &Need, place: &RelPath) -> Option<String> {
        let path = Path::new(&need.path);
        if let Some(why) = place.is_in_projects().then(|| denial(path)).flatten() {
            return Some(format!("and {why}"));
        }
        if let Some(rule) = self.skipped_by(path, need.is_folder) {
            return Some(format!(
                "which is not pushed to Azure: {rule}. Use another folder, or add --no-push if it is in Azure already"
            ));
        }
        // An earlier job may have made it, or be about to.
        let is_in_azure = |queue: &QueueName| {
            let config = &self.context.config;
            let remote = Remote::of_region(config, config.home_of(queue.as_str())?.as_str());
            azburst_copier::has(&self.site, &remote.ok()?, place.clone()).ok()
        };
        let is_missing = place.is_in_projects()
            && self.job.may_start_at_once
            && !path.exists()
            && self
                .job
                .queues
                .iter()
                .all(|it| is_in_azure(it) == Some(false));
        is_missing.then(|| "which does not exist. Make it first, or name a folder above it".into())
    }

    /// A warning for each link under the working directory that leads nowhere on a machine.
    /// It looks at the nearest first, for as long as it has.
    pub fn dangling_links(&self, until: Instant) -> Vec<String> {
        let mut folders = VecDeque::from([PathBuf::from(&self.job.working_directory)]);
        let mut warnings = Vec::new();
        let mut seen = 0;
        while let Some(folder) = folders.pop_front() {
            let entries = folder.read_dir();
            for entry in entries.into_iter().flatten().flatten() {
                let (path, Ok(kind)) = (folder.join(entry.file_name()), entry.file_type()) else {
                    continue;
                };
                if kind.is_symlink() {
                    warnings.extend(self.warning_for_link(&path));
                } else if kind.is_dir() && self.is_pushed(&path) {
                    folders.push_back(path);
                }
                seen += 1;
                if warnings.len() == MOST_LINKS_NAMED
                    || seen == MOST_ENTRIES
                    || Instant::now() > until
                {
                    return warnings;
                }
            }
        }
        warnings
    }

    fn warning_for_link(&self, link: &Path) -> Option<String> {
        let target = link.read_link().ok()?;
        let why = self.why_dangling(link, &target)?;
        let place = self.site.place_of(link)?.in_home();
        self.skipped_by(link, false).is_none().then(|| {
            let target = Printable::path(&target);
            format!("the link {place} will dangle in Azure: {target} {why}")
        })
    }

    fn why_dangling(&self, link: &Path, target: &Path) -> Option<String> {
        // The link is copied as it is, so what counts first is where its text leads on a machine.
        let there = without_dots(&link.parent()?.join(target));
        let mut spellings = [self.home, self.home_by_name].into_iter();
        let mut projects = self.context.config.sync.project_dirs.iter();
        let end = match spellings.find_map(|home| there.strip_prefix(home).ok()) {
            Some(inside) => resolve(&self.home.join(inside)),
            None if self.is_on_machines(&there) => return None,
            None if projects.any(|it| there.starts_with(it))
                || self.site.projects().has(&there) =>
            {
                resolve(&there)
            }
            None => return Some(format!("is outside {}", Printable::path(self.home_by_name))),
        };
        let Some(place) = self.site.place_of(&end) else {
            return (!self.is_on_machines(&end)).then(|| "leads out of your home".into());
        };
        let is_followed = Path::new(&self.job.working_directory) != self.home
            || link.parent() == Some(self.home) && !end.is_dir()
            || (self.job.needs.iter().map(|need| Path::new(&need.path)))
                .any(|need| need.starts_with(&end) || end.starts_with(need));
        if place.is_in_projects() && !is_followed {
            return Some("is in a project folder. If the job uses it, name it with --needs".into());
        }
        let rule = self.skipped_by(&end, end.is_dir())?;
        Some(format!("is not pushed: {rule}"))
    }

    /// For a path outside the home. At the site, a shared folder may itself be reached by a link.
    fn is_on_machines(&self, path: &Path) -> bool {
        let is_in =
            |folder: &PathBuf| path.starts_with(folder) || path.starts_with(resolve(folder));
        SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            || self.job.shared_folders.iter().any(is_in)
    }

    fn skipped_by(&self, real: &Path, is_folder: bool) -> Option<Rule> {
        let (rules, place) = (self.rules.as_ref()?, self.site.place_of(real)?);
        self.site.rules_at(rules, &place, is_folder).err()
    }

    /// By the rules at the top of the home alone, which costs no call to the file system.
    fn is_pushed(&self, folder: &Path) -> bool {
        let both = self.rules.as_ref().zip(self.site.place_of(folder));
        both.is_none_or(|(rules, place)| rules.matching(place.as_path(), true).is_none())
    }
}
