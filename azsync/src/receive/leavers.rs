//! The part of a push's plan about the records, and about what is in Azure and no longer at the site.

use std::collections::BTreeMap;

use super::decide::Terms;
use super::plan::Planner;
use crate::entry::{Entry, Folder, Kind, Stamp};
use crate::path::{Name, RelPath};
use crate::records::{Change, Direction, Record};
use crate::report::NoteKind;

/// What would go of one entry, if it left an environment.
#[derive(Default)]
struct Leaving {
    files: Vec<(RelPath, Name, Stamp)>,
    folders: Vec<RelPath>,
}

impl Planner<'_> {
    pub(super) fn look_at_leavers(
        &mut self,
        terms: &Terms,
        theirs: &Folder,
        mine: &Folder,
        records: &BTreeMap<Name, Record>,
    ) {
        let folder = &theirs.path;
        for entry in mine
            .entries
            .iter()
            .filter(|e| theirs.find(&e.name).is_none())
        {
            let record = records.get(&entry.name);
            let path = folder.join(&entry.name);
            if terms.environment {
                let mut leaving = Leaving::default();
                self.gather(terms, folder, entry, record, &mut leaving);
                self.let_go(leaving);
            } else if record.is_some_and(|record| record.by == Direction::Push)
                && self.request.watches(&path)
            {
                let why = "deleted at the site, but jobs still see it";
                self.notes.add(NoteKind::DeletedAtSite, path, why);
            }
        }

        // Above the target, a listing shows one name and says nothing about the others.
        if folder.starts_with(&self.request.target) {
            let gone = |name: &&Name| theirs.find(name).or(mine.find(name)).is_none();
            let stale: Vec<_> = records
                .keys()
                .filter(gone)
                .map(|name| (name, None))
                .collect();
            if terms.stirred || !stale.is_empty() {
                let change = Change::new(folder.clone(), stale);
                self.plan
                    .changes
                    .push(change.with_generation(theirs.generation));
            }
        }
    }

    /// Records what an environment has on both sides already, as after Globus, so that it follows
    /// the site's from now on.
    pub(super) fn adopt(
        &mut self,
        theirs: &Folder,
        mine: &Folder,
        records: &BTreeMap<Name, Record>,
    ) {
        let unrecorded = mine
            .entries
            .iter()
            .filter(|own| !records.contains_key(&own.name));
        let shared = unrecorded.filter_map(|own| {
            let other = theirs
                .find(&own.name)
                .filter(|other| other.stamp.kind == own.stamp.kind)?;
            let stamp = match own.stamp.kind {
                Kind::Skipped => None,
                Kind::Folder | Kind::Link => (own.target() == other.target()).then_some(own.stamp),
                // The finer of the two times, of which both are then copies.
                Kind::File if own.stamp.is_copy_of(&other.stamp) => Some(Stamp {
                    mode: own.stamp.mode,
                    ..other.stamp
                }),
                Kind::File => other.stamp.is_copy_of(&own.stamp).then_some(own.stamp),
            }?;
            Some((
                &own.name,
                Some(Record {
                    stamp,
                    by: Direction::Push,
                }),
            ))
        });
        let shared: Vec<_> = shared.collect();
        if !shared.is_empty() {
            self.plan
                .changes
                .push(Change::new(theirs.path.clone(), shared));
        }
    }

    /// In an environment, makes room for a file where a folder holds nothing but what azsync wrote.
    pub(super) fn retire_whole(
        &mut self,
        terms: &Terms,
        folder: &RelPath,
        entry: Option<&Entry>,
        record: Option<&Record>,
    ) -> bool {
        let mut leaving = Leaving::default();
        let whole = entry.is_some_and(|entry| {
            terms.follows_site(&entry.stamp, record)
                && self.gather(terms, folder, entry, record, &mut leaving)
        });
        if whole {
            self.let_go(leaving);
        }
        whole
    }

    /// Returns whether all of the entry goes. What a job wrote stays, and so do its folders.
    fn gather(
        &self,
        terms: &Terms,
        folder: &RelPath,
        entry: &Entry,
        record: Option<&Record>,
        leaving: &mut Leaving,
    ) -> bool {
        let ours = terms.follows_site(&entry.stamp, record);
        if entry.stamp.kind != Kind::Folder {
            if ours {
                leaving
                    .files
                    .push((folder.clone(), entry.name.clone(), entry.stamp));
            }
            return ours;
        }
        let path = folder.join(&entry.name);
        let (Some(inside), Some(records)) = (self.own.folder(&path), self.records) else {
            return false;
        };
        let records = records.of(&path);
        let mut whole = ours || !inside.entries.is_empty();
        for entry in &inside.entries {
            whole &= self.gather(terms, &path, entry, records.get(&entry.name), leaving);
        }
        if whole {
            leaving.folders.push(path);
        }
        whole
    }

    fn let_go(&mut self, leaving: Leaving) {
        for (folder, name, stamp) in leaving.files {
            self.plan
                .retired
                .entry(folder)
                .or_default()
                .push((name, stamp));
        }
        self.plan.emptied.extend(leaving.folders);
    }
}
