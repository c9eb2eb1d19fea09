//! Pushes what jobs need of the project folders, and leaves each job's view of them in the Azure home.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use azburst_copier::{
    self as copier, Asker, Error, LONGEST_VIEW, Name, NoteKind, OnProgress, Printable, Push,
    PushOptions, RelPath, Remote, Report, Site,
};
use azburst_model::JobId;
use azburst_policy::RegionName;
use azburst_policy::projects::{MOST_PATHS, View, mirrored_by};
use azburst_policy::user_home::without_dots;

use super::place::{at_site, in_home};
use super::push::excess;
use super::rights::{denial, is_read_only};
use crate::Context;
use crate::work::Pushing;

type Busy<'a> = &'a dyn Fn() -> Result<Vec<RelPath>, Error>;

pub struct ProjectPush<'a> {
    context: &'a Context,
    region: &'a RegionName,
    site: &'a Site,
    remote: &'a Remote,
    /// The home's, and then the projects'.
    pub reports: Vec<Report>,
    /// By a path as Slurm has it, the real paths that it takes. For a working directory, with its links'.
    wanted: BTreeMap<OsString, BTreeSet<PathBuf>>,
    /// By real path, what became of its push.
    outcomes: BTreeMap<PathBuf, Outcome>,
    /// By working directory.
    oversized: BTreeSet<OsString>,
}

#[derive(Clone)]
enum Outcome {
    Pushed,
    /// It cannot be used at the site either, or is skipped. A link to it may dangle.
    Withheld(String),
    Failed(String),
}

/// Real paths in as few copies as can be: a folder alone, and the other names of one folder together.
pub fn in_copies(paths: impl IntoIterator<Item = PathBuf>) -> Vec<(RelPath, BTreeSet<Name>)> {
    let (mut copies, mut picked) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for path in paths {
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir());
        let is_picked = !is_folder(&path) && path.parent().is_some_and(is_folder);
        let place = RelPath::mirror_of(&path);
        match place
            .as_ref()
            .and_then(RelPath::split)
            .filter(|_| is_picked)
        {
            Some((folder, name)) => drop(picked.entry(folder).or_default().insert(name)),
            None => copies.extend(place.map(|place| (place, BTreeSet::new()))),
        }
    }
    picked.into_iter().chain(copies).collect()
}

/// `None` for a job that had nothing of a project.
pub fn view_of(asker: &mut Asker, job: JobId) -> Result<Option<View>, Error> {
    let text = copier::stored_view(asker, job.0)?;
    Ok(text.and_then(|text| serde_json::from_slice(&text).ok()))
}

impl<'a> ProjectPush<'a> {
    pub fn new(
        context: &'a Context,
        region: &'a RegionName,
        site: &'a Site,
        remote: &'a Remote,
        reports: Vec<Report>,
    ) -> Self {
        Self {
            context,
            region,
            site,
            remote,
            reports,
            wanted: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            oversized: BTreeSet::new(),
        }
    }

    /// Fails only with what may pass by itself. Any other failure stops just the jobs that it concerns.
    pub fn push(&mut self, all: &Pushing, busy: Busy, progress: OnProgress) -> Result<(), Error> {
        let (context, region) = (self.context, self.region);
        if context.config.sync.project_dirs.is_empty() {
            return Ok(());
        }
        let logs = all.starts.iter().flat_map(|(.., extras)| &extras.logs);
        let named = [&all.working, &all.others, &all.needs]
            .into_iter()
            .flatten();
        for path in named.cloned().chain(logs.map(OsString::from)) {
            let real = context
                .projects
                .needed_for(&at_site(context, region, path.as_ref()));
            self.wanted.insert(path, real.into_iter().collect());
        }
        let place = |path: &OsString| in_home(context, region, path.as_ref()).ok();
        let working = Vec::from_iter(all.working.iter().filter_map(|it| Some((it, place(it)?))));
        let watch = Vec::from_iter(working.iter().map(|(_, place)| place.clone()));
        self.push_wanted(&watch, busy, progress)?;

        let links = self.reports.iter().flat_map(|report| &report.links);
        let links = BTreeMap::from_iter(links.map(|(link, text)| (link.as_path(), (link, text))));
        for (path, folder) in working {
            let inside = links.range(folder.as_path()..).map(|(_, link)| link);
            let inside = inside.take_while(|(link, _)| link.starts_with(&folder));
            let needed = inside.flat_map(|(link, text)| self.behind(&folder, link, text));
            let needed = BTreeSet::from_iter(needed);
            match needed.len() < MOST_PATHS {
                true => self.wanted.entry(path.clone()).or_default().extend(needed),
                false => drop(self.oversized.insert(path.clone())),
            }
        }
        self.push_wanted(&watch, busy, progress)?;
        self.store_views(all)
    }

    /// What a link in a working directory needs of the projects.
    fn behind(&self, folder: &RelPath, link: &RelPath, text: &[u8]) -> Vec<PathBuf> {
        let (real, text) = (self.site.on_disk(link), Path::new(OsStr::from_bytes(text)));
        let led_to = without_dots(&real.with_file_name("").join(text));
        // Many homes have a link to a whole project or scratch folder, which few of their jobs use.
        let is_a_shortcut = || folder.is_top() && (!link.parent().is_top() || real.is_dir());
        match led_to.starts_with(self.site.on_disk(folder)) || is_a_shortcut() {
            true => Vec::new(),
            false => self.context.projects.needed_for(&real),
        }
    }

    /// The outcome of the push that has taken this path along. It takes no other file system.
    fn outcome(&self, path: &Path) -> Option<&Outcome> {
        let (above, outcome) = path
            .ancestors()
            .find_map(|it| self.outcomes.get_key_value(it))?;
        let device = |path: &Path| path.symlink_metadata().ok().map(|it| it.dev());
        let is_apart = above != path && device(path).is_some_and(|own| Some(own) != device(above));
        let is_hidden = above != path && !matches!(outcome, Outcome::Pushed);
        (!is_apart && !is_hidden).then_some(outcome)
    }

    /// A folder that is not pushed leaves the paths in it to a further round.
    fn push_wanted(
        &mut self,
        watch: &[RelPath],
        busy: Busy,
        progress: OnProgress,
    ) -> Result<(), Error> {
        while (self.wanted.values().flatten()).any(|path| self.outcome(path).is_none()) {
            self.push_outermost(watch, busy, progress)?;
        }
        Ok(())
    }

    fn push_outermost(
        &mut self,
        watch: &[RelPath],
        busy: Busy,
        progress: OnProgress,
    ) -> Result<(), Error> {
        let mut new = Vec::new();
        for path in BTreeSet::from_iter(self.wanted.values().flatten().cloned()) {
            if self.outcome(&path).is_none() {
                let denial = denial(&path);
                new.extend(denial.is_none().then(|| path.clone()));
                self.outcomes
                    .insert(path, denial.map_or(Outcome::Pushed, Outcome::Withheld));
            }
        }
        let largest = self.context.config.submit.largest_push;
        for (folder, picked) in in_copies(new) {
            let real = self.site.on_disk(&folder);
            let paths = picked.iter().map(|name| real.join(OsStr::from_bytes(name)));
            let paths = Vec::from_iter(paths.chain(picked.is_empty().then(|| real.clone())));
            let options = PushOptions {
                automatic: true,
                max_bytes: Some(largest.bytes()),
                watch: watch
                    .iter()
                    .filter(|it| it.starts_with(&folder))
                    .cloned()
                    .collect(),
                folder,
                picked,
                ..PushOptions::default()
            };
            let push = Push::begin(self.site, self.remote, options, progress);
            let outcome = match push.and_then(|push| push.run_beside(busy)) {
                Ok(report) => {
                    let unwritten = report
                        .of(NoteKind::Unwritable)
                        .next()
                        .map(ToString::to_string);
                    self.reports.push(report);
                    unwritten.map_or(Outcome::Pushed, Outcome::Failed)
                }
                Err(error @ Error::Unreachable(_)) => return Err(error),
                Err(Error::Usage(why)) => Outcome::Withheld(why),
                Err(Error::OverLimit(estimate)) => Outcome::Failed(format!(
                    "{} Name less of it, or run `azsync push` on it.",
                    excess(&estimate, largest)
                )),
                Err(error) => Outcome::Failed(error.to_string()),
            };
            self.outcomes
                .extend(paths.into_iter().map(|path| (path, outcome.clone())));
        }
        Ok(())
    }

    fn store_views(&mut self, all: &Pushing) -> Result<(), Error> {
        let unreadable = self
            .reports
            .iter()
            .flat_map(|it| it.of(NoteKind::Unreadable));
        let denied =
            BTreeSet::from_iter(unreadable.filter_map(|it| mirrored_by(it.path.as_path())));
        let (mut views, mut read_only) = (Vec::new(), BTreeMap::new());
        for (job, folder, extras) in &all.starts {
            let named = extras.needs.iter().chain(&extras.logs).map(OsStr::new);
            let paths = named
                .chain([&**folder])
                .filter_map(|it| self.wanted.get(it));
            let is_pushed = |path: &&PathBuf| matches!(self.outcome(path), Some(Outcome::Pushed));
            let paths = BTreeSet::from_iter(paths.flatten().filter(is_pushed).cloned());
            let is_inside = |path: &&PathBuf| path.ancestors().any(|it| paths.contains(it));
            let is_closed = |path: &&PathBuf| {
                *read_only
                    .entry((*path).clone())
                    .or_insert_with(|| is_read_only(path))
            };
            let view = View {
                read_only: paths.iter().filter(is_closed).cloned().collect(),
                attempt: extras.attempt,
                denied: denied.iter().filter(is_inside).cloned().collect(),
                paths,
            };
            match serde_json::to_vec(&view)
                .ok()
                .filter(|it| it.len() <= LONGEST_VIEW)
            {
                _ if view.paths.is_empty() => {}
                Some(text) => views.push((job.0, text)),
                None => drop(self.oversized.insert(folder.clone())),
            }
        }
        match views.is_empty() {
            true => Ok(()),
            false => copier::store_views(&mut Asker::new(self.site, self.remote)?, views),
        }
    }

    pub fn is_reached_from(&self, path: &OsStr) -> bool {
        self.wanted.get(path).is_some_and(|real| !real.is_empty())
    }

    /// Why no job can have this as its working directory or as a need. `place` is where it leads.
    pub fn obstacle(&self, path: &OsStr, place: &RelPath) -> Option<String> {
        if self.oversized.contains(path) {
            return Some(format!(
                "a job can have at most {MOST_PATHS} separate paths of the project folders, in UTF-8. \
                 Link to a folder, and not to each file in it."
            ));
        }
        let own = mirrored_by(place.as_path());
        self.wanted.get(path)?.iter().find_map(|real| {
            let why = match self.outcome(real)? {
                Outcome::Withheld(why) if own.as_ref() == Some(real) => why,
                Outcome::Failed(why) => why,
                Outcome::Withheld(_) | Outcome::Pushed => return None,
            };
            let (real, why) = (Printable::path(real), why.trim_end_matches('.'));
            Some(format!("{real} was not pushed: {why}."))
        })
    }
}
