//! What of a job's surroundings the push will leave behind.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Instant;

use azburst_copier::Printable;
use azburst_plugin_protocol::handoff::Submission;
use azburst_policy::skip::{Rule, SkipRules};
use azburst_policy::user_home::{resolve, without_dots};

use crate::Context;

/// What a machine has of its own. A virtual environment's `python` is a link into one of them.
const SYSTEM_FOLDERS: [&str; 9] = [
    "/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr",
];

const MOST_LINKS_NAMED: usize = 5;

/// The search for links ends here, so that a large folder does not slow the push beside it.
const MOST_ENTRIES: usize = 2000;

pub struct Paths<'a> {
    job: &'a Submission,
    /// With its symlinks resolved.
    home: &'a Path,
    /// As the password file has it.
    home_by_name: &'a Path,
    /// `None` if the rules cannot be read, which the push itself will report.
    rules: Option<SkipRules>,
}

impl<'a> Paths<'a> {
    pub fn new(context: &'a Context, job: &'a Submission) -> Self {
        let home = &context.home.real_path;
        let rules = SkipRules::load(home, &context.config.sync).ok();
        Self {
            job,
            home,
            home_by_name: &context.home.path,
            rules,
        }
    }

    /// A refusal for each thing that the job needs and that a rule keeps from being pushed.
    pub fn not_pushed(&self) -> Vec<String> {
        let refusals = self.job.needs.iter().filter_map(|need| {
            let path = Path::new(&need.path);
            let rule = self.skipped_by(path, need.is_folder)?;
            Some(format!(
                "This job's {} needs ~/{}, which is not pushed to Azure: {rule}. Use another \
                 folder, or add --no-push if it is in Azure already.",
                need.role,
                Printable::path(path)
            ))
        });
        refusals.collect()
    }

    /// A warning for each link under the working directory that leads nowhere on a machine.
    /// It looks at the nearest first, for as long as it has.
    pub fn dangling_links(&self, until: Instant) -> Vec<String> {
        let mut folders = VecDeque::from([PathBuf::from(&self.job.working_directory)]);
        let mut warnings = Vec::new();
        let mut seen = 0;
        while let Some(folder) = folders.pop_front() {
            let entries = self.home.join(&folder).read_dir();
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
        let target = self.home.join(link).read_link().ok()?;
        let why = self.why_dangling(link, &target)?;
        self.skipped_by(link, false).is_none().then(|| {
            let (link, target) = (Printable::path(link), Printable::path(&target));
            format!("the link ~/{link} will dangle in Azure: {target} {why}")
        })
    }

    fn why_dangling(&self, link: &Path, target: &Path) -> Option<String> {
        // The link is copied as it is, so what counts first is where its text leads on a machine.
        let there = without_dots(&self.home.join(link.parent()?).join(target));
        let mut spellings = [self.home, self.home_by_name].into_iter();
        let end = match spellings.find_map(|home| there.strip_prefix(home).ok()) {
            Some(inside) => resolve(&self.home.join(inside)),
            None if self.is_on_machines(&there) => return None,
            None => return Some(format!("is outside {}", Printable::path(self.home_by_name))),
        };
        match end.strip_prefix(self.home) {
            Ok(inside) => {
                let rule = self.skipped_by(inside, end.is_dir())?;
                Some(format!("is not pushed: {rule}"))
            }
            Err(_) => (!self.is_on_machines(&end)).then(|| "leads out of your home".into()),
        }
    }

    /// For a path outside the home. At the site, a shared folder may itself be reached by a link.
    fn is_on_machines(&self, path: &Path) -> bool {
        let is_in =
            |folder: &PathBuf| path.starts_with(folder) || path.starts_with(resolve(folder));
        SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            || self.job.shared_folders.iter().any(is_in)
    }

    fn skipped_by(&self, relative: &Path, is_folder: bool) -> Option<Rule> {
        self.rules.as_ref()?.why(self.home, relative, is_folder)
    }

    /// By the rules at the top of the home alone, which costs no call to the file system.
    fn is_pushed(&self, folder: &Path) -> bool {
        self.rules
            .as_ref()
            .is_none_or(|rules| rules.matching(folder, true).is_none())
    }
}
