//! Walks one side of a copy with many threads, a folder at a time.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::{Arc, Mutex};

use azburst_policy::skip::{self, IGNORE_FILE, Rule, SkipRules};
use rustix::fs::{FileType, Stat};

use crate::entry::{Detail, Entry, Folder, Kind, Stamp};
use crate::fs::temporary::{self, Leftover};
use crate::fs::{Dir, Shared, Tree, content, kinds};
use crate::parallel::{self, THREADS, lock};
use crate::path::{Name, RelPath};
use crate::records::Records;
use crate::report::{NoteKind, Notes};
use crate::results::{self, Began};

/// Linux's PATH_MAX. No job could open a longer path.
pub const DEEPEST_FOLDER: usize = 4096;
/// A folder gets another thread for each so many entries.
const ENTRIES_FOR_A_THREAD: usize = 256;

pub struct Scanner<'a> {
    pub tree: &'a Tree,
    /// `None` to see everything.
    pub rules: Option<&'a SkipRules>,
    pub role: Role<'a>,
    /// Skipped paths under these folders are named, and not only counted.
    pub watch: &'a [RelPath],
    pub notes: &'a Notes,
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// The site in a push, which obeys every ignore file.
    Pushing { home: &'a Path },
    /// Azure in a pull. Its copies of deeper ignore files may be out of date, and must hide no result.
    /// With a job's beginning, what is older is unknown.
    Giving(Option<Began>),
    /// Uses the home's ignore file only to spare itself the folders that it names, and not even that
    /// where a deeper file may take a pattern back. With records, it is Azure in a push, which must
    /// also see what was pushed before a rule came to skip it.
    Receiving(Option<&'a Records>),
}

#[derive(Default)]
pub struct Scan {
    /// Sorted by path. Every entry of the kind `Folder` has its listing here.
    pub folders: Vec<Folder>,
    /// What killed runs left, by folder and name.
    pub leftovers: Vec<(RelPath, Name, Leftover)>,
    /// The folders whose names have not changed since a job began.
    old: HashSet<RelPath>,
}

impl Scan {
    /// With no skip rules.
    pub fn of_everything(tree: &Tree) -> crate::Result<Self> {
        let notes = &Notes::default();
        Scanner {
            tree,
            rules: None,
            role: Role::Receiving(None),
            watch: &[],
            notes,
        }
        .scan()
    }

    /// The links under these folders, each with its text.
    pub fn links_in(&self, folders: &[RelPath]) -> Vec<(RelPath, Box<[u8]>)> {
        let wanted = HashSet::<&RelPath>::from_iter(folders);
        let with_links = self.folders.iter().filter(|folder| {
            folder.entries.iter().any(|it| it.stamp.kind == Kind::Link)
                && folder.path.ancestors().any(|it| wanted.contains(&it))
        });
        let links = with_links.flat_map(|folder| {
            let entries = folder.entries.iter();
            entries.filter_map(|it| {
                it.target()
                    .map(|text| (folder.path.join(&it.name), text.into()))
            })
        });
        links.collect()
    }

    pub fn position(&self, path: &RelPath) -> Option<usize> {
        let found = self.folders.binary_search_by(|each| each.path.cmp(path));
        found.ok()
    }

    /// Shows a folder in its parent's listing as something that was not seen.
    pub fn hide(&mut self, parent: &RelPath, name: Name) {
        if let Some(folder) = self.position(parent).map(|at| &mut self.folders[at])
            && let Some(at) = folder.position(&name)
        {
            folder.entries[at] = Entry::only(name, Kind::Unknown);
        }
    }

    pub fn folder(&self, path: &RelPath) -> Option<&Folder> {
        self.position(path).map(|index| &self.folders[index])
    }
}

/// A folder that is still to be read, and what it inherits.
struct Visit {
    path: RelPath,
    parent: Option<(Arc<Dir>, Name)>,
    rules: Option<SkipRules>,
    device: u64,
    /// Whether its files' times may come from a cache that has missed another host's writes.
    cached: bool,
    /// Only what has changed since then is seen.
    since: Option<Began>,
}

impl Scanner<'_> {
    /// A tree that does not exist yet is empty.
    pub fn scan(&self) -> crate::Result<Scan> {
        let base = self.tree.scope.base.clone();
        let shown = self.tree.locate(&base).in_home();
        let unreadable =
            |cause: &io::Error| crate::Error::Local(format!("cannot read {shown}: {cause}"));
        let cached = match self.tree.open(&base) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Scan::default()),
            Err(cause) => return Err(unreadable(&cause)),
            Ok(top) => !kinds::has_leases(top),
        };
        let first = Visit {
            path: base.clone(),
            parent: None,
            rules: self.rules.cloned(),
            device: 0,
            cached,
            since: match self.role {
                Role::Giving(began) => began,
                _ => None,
            },
        };
        let (scan, unread) = (Mutex::default(), Mutex::new(Vec::new()));
        parallel::explore(first, THREADS, |visit| {
            let path = visit.path.clone();
            self.visit(visit, &scan).unwrap_or_else(|cause| {
                lock(&unread).push((path, cause));
                Vec::new()
            })
        });
        let mut scan: Scan = std::mem::take(&mut lock(&scan));
        scan.folders.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        for (path, cause) in lock(&unread).iter() {
            // With no parent to show it as skipped, it would pass for empty.
            let (parent, name) = path
                .split()
                .filter(|_| *path != base)
                .ok_or_else(|| unreadable(cause))?;
            self.notes.not_read(path.clone(), cause);
            scan.hide(&parent, name);
        }
        if !scan.old.is_empty() {
            let old = std::mem::take(&mut scan.old);
            results::prune(&mut scan, &old);
        }
        Ok(scan)
    }

    /// Lists a folder, and returns the folders in it.
    fn visit(&self, mut visit: Visit, scan: &Mutex<Scan>) -> io::Result<Vec<Visit>> {
        if visit.path.as_bytes().len() > DEEPEST_FOLDER {
            return Err(io::Error::other("its path is longer than 4096 bytes"));
        }
        let dir = Arc::new(match visit.parent.take() {
            Some((parent, name)) => parent.child(&name)?,
            None => self.tree.open(&visit.path)?,
        });
        let stat = rustix::fs::fstat(&dir)?;
        visit.device = stat.st_dev;
        if let Some(began) = visit.since {
            let is_inside = !self.is_named(&visit.path);
            if !began.is_before(&stat) {
                lock(scan).old.insert(visit.path.clone());
            } else if is_inside && began.is_before_move_of(&stat) {
                visit.since = None;
            }
        }
        let names = self.names(&dir, &mut visit, scan)?;
        let threads = (names.len() / ENTRIES_FOR_A_THREAD).min(THREADS);
        let found = parallel::map(&names, threads, |name| self.entry(&dir, &visit, name));
        let mut folder = Folder {
            path: visit.path.clone(),
            mode: Stamp::of(&stat).mode,
            entries: Vec::with_capacity(names.len()),
        };
        let mut children = Vec::new();
        for ((name, _), found) in names.into_iter().zip(found) {
            let (stamp, detail) = found.unwrap_or_else(|kind| (Stamp::only(kind), None));
            if stamp.kind == Kind::Folder {
                children.push(Visit {
                    path: visit.path.join(&name),
                    parent: Some((dir.clone(), name.clone())),
                    rules: visit.rules.clone(),
                    ..visit
                });
            }
            folder.entries.push(Entry {
                name,
                stamp,
                detail,
            });
        }
        lock(scan).folders.push(folder);
        Ok(children)
    }

    /// The names to look at. Notes in `visit` what they say about the folder.
    fn names(
        &self,
        dir: &Dir,
        visit: &mut Visit,
        scan: &Mutex<Scan>,
    ) -> io::Result<Vec<(Name, FileType)>> {
        let (scope, is_push) = (&self.tree.scope, matches!(self.role, Role::Pushing { .. }));
        let mut names = match is_push && !scope.picked.is_empty() && visit.path == scope.target {
            // They may be a few of a million.
            true => {
                let all = scope.picked.iter().cloned();
                let all = BTreeSet::from_iter(all.chain(Name::new(IGNORE_FILE.as_bytes())));
                let found = all
                    .into_iter()
                    .filter(|it| !matches!(dir.stamp(it), Ok(None)));
                found.map(|name| (name, FileType::Unknown)).collect()
            }
            false => dir.names()?,
        };
        let (is_seen, is_shared) = (scope.sees(&visit.path), self.tree.shared.is_some());
        let is_own = |name: &Name| dir.stat(name).is_ok_and(|it| Shared::is_own(&it));
        let has = |name: &[u8]| names.binary_search_by(|each| each.0[..].cmp(name)).is_ok();
        if let Some(rules) = &mut visit.rules
            && !visit.path.is_top()
            && has(IGNORE_FILE.as_bytes())
        {
            match self.role {
                Role::Pushing { home } => {
                    *rules = skip::ignore_text(dir.read_through_link(IGNORE_FILE.as_bytes()))
                        .and_then(|text| rules.with_file(home, visit.path.as_path(), &text))
                        .map_err(io::Error::other)?;
                }
                Role::Giving(_) => {}
                Role::Receiving(_) => *rules = rules.without_files(),
            }
        }
        names.retain(|(name, _)| match temporary::recognise(name) {
            // A colleague's pull may be at work on it.
            Some(Leftover::New | Leftover::Partial) if is_shared && !is_own(name) => false,
            Some(leftover) => {
                let found = (visit.path.clone(), name.clone(), leftover);
                lock(scan).leftovers.push(found);
                false
            }
            None => is_seen(name),
        });
        Ok(names)
    }

    /// The stamp and the detail, or the kind of what is left out.
    fn entry(
        &self,
        dir: &Dir,
        visit: &Visit,
        (name, listed_as): &(Name, FileType),
    ) -> Result<(Stamp, Option<Box<Detail>>), Kind> {
        let path = visit.path.join(name);
        let passes = |rule: Option<Rule>| match rule.filter(|_| !self.is_named(&path)) {
            Some(rule) => Err(self.skip(&path, &rule)),
            None => Ok(()),
        };
        let by_name = |is_dir: bool| {
            if !is_dir && matches!(self.role, Role::Receiving(Some(_))) {
                return None;
            }
            let rule = visit.rules.as_ref()?.matching(path.as_path(), is_dir)?;
            let holds = match self.role {
                // What was pushed into azsync's own folder is the project folders'.
                Role::Receiving(Some(_)) if rule == Rule::Always(crate::fs::STATE) => true,
                Role::Receiving(Some(records)) => !records.has_pushed_into(&path),
                Role::Receiving(None) => is_dir || !matches!(rule, Rule::IgnoreFile(_)),
                Role::Pushing { .. } | Role::Giving(_) => true,
            };
            holds.then_some(rule)
        };
        let is_hidden = visit.path.is_top() && name.starts_with(b".") && !self.is_named(&path);
        if visit.since.is_some() && is_hidden {
            return Err(Kind::Unknown);
        }
        // These come before the stat, which would hang on a dead mount.
        let listed_as_dir = (*listed_as != FileType::Unknown).then(|| listed_as.is_dir());
        passes(listed_as_dir.and_then(by_name))?;
        let is_mount = listed_as_dir != Some(false) && dir.is_mount(name);
        passes(is_mount.then_some(Rule::OtherMount))?;
        if visit.cached {
            dir.refresh(name);
        }
        let looked = dir.stat(name).and_then(|stat| {
            if self.tree.shared.is_some() && matches!(self.role, Role::Pushing { .. }) {
                Shared::check_readable(dir, name, &stat)?;
            }
            Ok((detail(dir, name, &stat)?, stat))
        });
        let (detail, stat) = looked
            .inspect_err(|error| self.notes.not_read(path.clone(), error))
            .or(Err(Kind::Unknown))?;
        let stamp = Stamp::of(&stat);
        let is_dir = stamp.kind == Kind::Folder;
        if !is_dir && visit.since.is_some_and(|began| !began.is_before(&stat)) {
            return Err(Kind::Unknown);
        }
        let rule = if stamp.kind == Kind::Skipped {
            Some(Rule::Special)
        } else if is_dir && stat.st_dev != visit.device {
            Some(Rule::OtherMount)
        } else if listed_as_dir != Some(is_dir) {
            by_name(is_dir)
        } else {
            None
        };
        passes(rule).map(|()| (stamp, detail.map(Box::new)))
    }

    /// The user named this folder or one under it, and the client has judged that already.
    fn is_named(&self, path: &RelPath) -> bool {
        self.tree.scope.target.starts_with(path)
    }

    fn skip(&self, path: &RelPath, rule: &Rule) -> Kind {
        if *rule != Rule::Always(crate::fs::STATE) {
            self.notes.count_skipped(1);
            if self.watch.iter().any(|folder| path.starts_with(folder)) {
                self.notes.add(NoteKind::Skipped, path.clone(), rule);
            }
        }
        match rule {
            // It hides what the home has there.
            Rule::OtherMount => Kind::Unknown,
            _ => Kind::Skipped,
        }
    }
}

fn detail(dir: &Dir, name: &[u8], stat: &Stat) -> io::Result<Option<Detail>> {
    let shared = stat.st_nlink > 1;
    Ok(match FileType::from_raw_mode(stat.st_mode) {
        FileType::Symlink => Some(Detail::Target(dir.read_link(name)?)),
        FileType::RegularFile if shared || content::has_holes(stat) => Some(Detail::Layout {
            allocated: match content::has_holes(stat) {
                true => content::allocated(stat),
                false => stat.st_size as u64,
            },
            // On an overlay, the files of one folder can be of several devices.
            group: NonZeroU64::new(stat.st_ino ^ stat.st_dev.reverse_bits()).filter(|_| shared),
        }),
        _ => None,
    })
}
