//! The part of a plan about what the receiver has, and the sender no longer does.

use super::plan::Retired;
use super::planner::Planner;
use crate::entry::{Entry, Folder, Kind, Stamp};
use crate::fs::{Aside, Replacing};
use crate::path::{Name, RelPath};
use crate::records::{Bases, Change, Direction, Likeness, Record};
use crate::report::NoteKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    Removed,
    /// What was pulled stays: it is a result in a place that the user keeps apart.
    Skipped,
    /// By a job, in a pull of its results.
    RemovedByJob,
    /// Its folder makes way for a file or a link.
    Replaced,
}

/// What the copy would remove.
#[derive(Default)]
pub struct Removals {
    files: Vec<(RelPath, Vec<Retired>)>,
    /// Each folder comes after the folders in it, so that it is empty when it is removed.
    folders: Vec<RelPath>,
    modes: Vec<(RelPath, u16)>,
    /// Of names that neither side has.
    stale: Vec<Change>,
    /// What a job has changed, by folder.
    changed: Vec<(RelPath, Vec<Name>)>,
}

impl Planner<'_> {
    /// Returns whether any name is removed directly from this folder.
    pub(super) fn plan_removals(&mut self, theirs: &Folder, mine: &Folder, bases: &Bases) -> bool {
        let (folder, mut removals) = (&theirs.path, Removals::default());
        let reasons: &[_] = match self.is_push() {
            true => &[(Why::Removed, None), (Why::Skipped, Some(Kind::Skipped))],
            false => &[(Why::RemovedByJob, None)],
        };
        for &(why, kind) in reasons {
            let is_so = |own: &&Entry| theirs.find(&own.name).map(|e| e.stamp.kind) == kind;
            let entries: Vec<_> = mine.entries.iter().filter(is_so).collect();
            self.gather(folder, &entries, bases, why, &mut removals);
        }
        removals.stale.push(self.stale(folder, bases, |name| {
            theirs.find(name).or(mine.find(name)).is_none()
        }));
        let changes_names = removals.files.len() + removals.folders.len() > 0;
        self.let_go(removals);
        changes_names
    }

    /// Returns whether all of these entries of a folder go. What is not the base stays, and so do
    /// its folders.
    pub(super) fn gather(
        &self,
        folder: &RelPath,
        entries: &[&Entry],
        bases: &Bases,
        why: Why,
        removals: &mut Removals,
    ) -> bool {
        let (mut files, mut whole) = (Vec::new(), true);
        for &entry in entries {
            let record = bases.get(&entry.name);
            let record = record.filter(|r| why != Why::Skipped || r.by == Direction::Push);
            let was_there = |r: &&Record| {
                let is_hidden = folder.is_top() && entry.name.starts_with(b".");
                self.history
                    .removals
                    .is_some_and(|began| began.had(&r.azure) && !is_hidden)
            };
            let record = record.filter(|r| why != Why::RemovedByJob || was_there(r));
            let is_kept = || self.history.kept.covers(&folder.join(&entry.name));
            match (entry.stamp.kind, record) {
                _ if is_kept() => whole = false,
                (_, None) if why == Why::RemovedByJob => whole = false,
                (Kind::Folder, _) => {
                    let is_base = record.is_some_and(|record| record.site.kind == Kind::Folder);
                    whole &= self.gather_folder(folder.join(&entry.name), is_base, why, removals);
                }
                (Kind::File | Kind::Link, Some(record)) => files.push((entry, record)),
                _ => whole = false,
            }
        }
        let (going, changed) = self.judge(folder, &files, why);
        whole &= changed.is_empty();
        removals
            .files
            .extend((!going.is_empty()).then(|| (folder.clone(), going)));
        removals
            .changed
            .extend((!changed.is_empty()).then(|| (folder.clone(), changed)));
        whole
    }

    fn gather_folder(
        &self,
        path: RelPath,
        is_base: bool,
        why: Why,
        removals: &mut Removals,
    ) -> bool {
        let Some(inside) = self.own.folder(&path) else {
            return false;
        };
        let bases = self.history.records.of(&path);
        let entries = Vec::from_iter(&inside.entries);
        let before = removals.files.len() + removals.folders.len();
        let whole =
            self.gather(&path, &entries, &bases, why, removals) && (is_base || !entries.is_empty());
        if removals.files.len() + removals.folders.len() > before {
            removals.modes.push((path.clone(), inside.mode));
        }
        if why != Why::Skipped {
            removals
                .stale
                .push(self.stale(&path, &bases, |name| inside.find(name).is_none()));
        }
        removals.folders.extend(whole.then_some(path));
        whole
    }

    /// The files that are the base, and the names of the others.
    fn judge(
        &self,
        folder: &RelPath,
        files: &[(&Entry, &Record)],
        why: Why,
    ) -> (Vec<Retired>, Vec<Name>) {
        let own =
            |record: &Record| -> Stamp { *record.clone().stamps(self.side.request.direction)[1] };
        let is_in_doubt = |entry: &Entry, record: &Record| {
            record.hash.is_some() && record.likeness(entry, &own(record)) == Likeness::InDoubt
        };
        let doubtful = files.iter().filter(|(e, record)| is_in_doubt(e, record));
        let names: Vec<_> = doubtful.map(|(e, _)| (folder, &e.name[..])).collect();
        let mut hashes = self.side.tree.hashes(&names).into_iter();
        let (mut going, mut changed) = (Vec::new(), Vec::new());
        for &(entry, record) in files {
            let name = entry.name.clone();
            let has_base = !is_in_doubt(entry, record) || hashes.next() == Some(record.hash);
            if has_base && record.seems_to_be(entry, &own(record)) {
                // The site's list may name data too, of which this can be the last copy.
                let is_secret = || {
                    let (path, rules) = (folder.join(&name), self.side.rules);
                    rules.holds_credential(path.as_path())
                        || why == Why::Skipped && rules.is_in_site_list(path.as_path())
                };
                let is_own_secret = self.is_push() && record.by == Direction::Push && is_secret();
                let aside = if is_own_secret {
                    Aside::No
                } else {
                    Aside::Base
                };
                let old = Replacing::new(entry, aside);
                going.push(Retired { name, old, why });
            } else {
                changed.push(name);
            }
        }
        (going, changed)
    }

    pub(super) fn let_go(&mut self, removals: Removals) {
        for (folder, mut files) in removals.files {
            let retired = self.plan.retired.entry(folder);
            retired.or_default().append(&mut files);
        }
        self.plan.emptied.extend(removals.folders);
        for (folder, mode) in removals.modes {
            self.plan.unlock(&folder, mode);
        }
        removals.stale.into_iter().for_each(|c| self.plan.change(c));
        for (folder, names) in removals.changed.into_iter().filter(|_| self.is_push()) {
            let rules = self.side.rules;
            let is_secret = |name: &Name| rules.holds_credential(folder.join(name).as_path());
            let (secrets, others): (Vec<_>, Vec<_>) = names.into_iter().partition(is_secret);
            let why =
                "a credential that a job has changed, so it stays; `azsync rm --force` removes it";
            (self.side.notes).add_each(NoteKind::DeletedAtSite, &folder, &secrets, why);
            if self.side.request.watches(&folder) {
                let why = "removed or skipped at the site, but a job has changed it, so jobs still see it";
                (self.side.notes).add_each(NoteKind::DeletedAtSite, &folder, &others, why);
            }
        }
    }

    /// Above the target, a scan shows one name and says nothing about the others.
    fn stale(&self, folder: &RelPath, bases: &Bases, is_gone: impl Fn(&[u8]) -> bool) -> Change {
        let is_seen = self.side.tree.scope.sees(folder);
        let seen = bases.all().iter().map(|(name, _)| *name);
        let seen = seen.filter(|name| is_seen(name));
        Change::new(
            folder.clone(),
            seen.filter(|name| is_gone(name)).map(|name| (name, None)),
        )
    }
}
