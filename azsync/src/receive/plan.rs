//! Turns the sender's listings into the receiver's tasks, trusting none of their paths.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::atomic::AtomicBool;

use azburst_policy::skip::SkipRules;

use super::decide::{Terms, Verdict};
use crate::entry::{Entry, Folder, Kind, Stamp};
use crate::fs::temporary::{self, Leftover};
use crate::fs::{Replacing, Scope};
use crate::path::{Name, RelPath};
use crate::protocol::{Request, SMALL, Want};
use crate::records::{Change, Direction, Record, Records};
use crate::report::{NoteKind, Notes};
use crate::scan::{DEEPEST_FOLDER, Scan};
use crate::{Error, Result};

pub struct Task {
    /// Its place in the folder's listing.
    pub index: u32,
    /// As the sender listed it.
    pub entry: Entry,
    pub old: Option<Box<Replacing>>,
    pub action: Action,
    /// Set once it has been delivered, so that it cannot be delivered again.
    pub settled: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Write,
    /// Write, if the sender finds that the content differs.
    Compare,
    Link,
    SetMode,
}

pub struct PlannedFolder {
    pub path: RelPath,
    pub tasks: Vec<Task>,
    /// Where its entries begin among the plan's wants.
    pub first_want: usize,
}

pub struct NewFolder {
    pub stamp: Stamp,
    /// The file or link that has its name now.
    pub old: Option<Stamp>,
}

#[derive(Default)]
pub struct Plan {
    /// One for each folder that the sender listed, in that order.
    pub folders: Vec<PlannedFolder>,
    /// One for each listed entry.
    pub wants: Vec<Want>,
    /// The mode of the sender's base folder, which a pull to another place makes first.
    pub base_mode: u16,
    pub new_folders: BTreeMap<RelPath, NewFolder>,
    /// Files that have left an environment, and the folders that this may leave empty, deepest first.
    pub retired: BTreeMap<RelPath, Vec<(Name, Stamp)>>,
    pub emptied: Vec<RelPath>,
    /// Folders that are read-only on both sides and need writing to, with their modes.
    pub read_only: Vec<(RelPath, u16)>,
    /// Partial files that killed runs left.
    pub partials: BTreeSet<(RelPath, Vec<u8>)>,
    /// What to change in the records besides what gets copied, and the folders to drop from them.
    pub changes: Vec<Change>,
    pub forgotten: Vec<RelPath>,
}

impl Plan {
    pub fn tasks(&self) -> usize {
        self.folders.iter().map(|folder| folder.tasks.len()).sum()
    }

    /// The name of a partial file that an earlier run left for this file.
    pub fn partial_of(&self, folder: &RelPath, name: &Name) -> Option<&[u8]> {
        let prefix = temporary::partial_prefix(name);
        let (place, found) = self
            .partials
            .range((folder.clone(), prefix.clone())..)
            .next()?;
        (place == folder && found.starts_with(&prefix)).then_some(found)
    }

    pub fn has_work(&self) -> bool {
        let chores = self.new_folders.len() + self.retired.len() + self.emptied.len();
        self.tasks() + chores + self.partials.len() + self.changes.len() + self.forgotten.len() > 0
    }
}

/// What becomes of a folder that is not on this side.
enum Fate {
    New,
    /// Made only if something in it is copied.
    Withheld(Stamp),
    /// In conflict, along with all that it holds.
    Blocked,
}

pub struct Planner<'a> {
    pub(super) request: &'a Request,
    pub(super) notes: &'a Notes,
    /// In a push. In a pull each listing brings its own.
    pub(super) records: Option<&'a Records>,
    pub(super) own: Scan,
    pub(super) plan: Plan,
    scope: &'a Scope,
    /// Those that the sender cannot overrule.
    rules: SkipRules,
    fates: HashMap<RelPath, Fate>,
    /// In a pull, the listed folders that are in an environment at the site, or would be.
    environments: HashSet<RelPath>,
    /// What this side's scan did not enter, and so cannot call gone.
    unseen: HashSet<RelPath>,
}

impl<'a> Planner<'a> {
    pub fn new(
        request: &'a Request,
        scope: &'a Scope,
        rules: &'a SkipRules,
        records: Option<&'a Records>,
        own: Scan,
        notes: &'a Notes,
    ) -> Self {
        let partials = own
            .leftovers
            .iter()
            .filter(|each| each.2 == Leftover::Partial);
        let plan = Plan {
            partials: partials
                .map(|each| (each.0.clone(), each.1.to_vec()))
                .collect(),
            ..Plan::default()
        };
        let unseen = own.folders.iter().flat_map(|folder| {
            let skipped = folder
                .entries
                .iter()
                .filter(|entry| entry.stamp.kind == Kind::Skipped);
            skipped.map(|entry| folder.path.join(&entry.name))
        });
        let unseen = unseen.collect();
        let fates = HashMap::from([(scope.base.clone(), Fate::New)]);
        Self {
            request,
            notes,
            records,
            own,
            plan,
            scope,
            rules: rules.without_files(),
            fates,
            environments: HashSet::new(),
            unseen,
        }
    }

    pub fn add(&mut self, theirs: Folder, sent_records: Vec<(Name, Record)>) -> Result<()> {
        self.check(&theirs)?;
        let path = theirs.path.clone();
        if path == self.scope.base {
            self.plan.base_mode = theirs.mode;
        }
        let blocked = matches!(self.fates.get(&path), Some(Fate::Blocked));
        let mine = match self.own.position(&path) {
            Some(at) => Folder {
                path: path.clone(),
                entries: std::mem::take(&mut self.own.folders[at].entries),
                ..self.own.folders[at]
            },
            None => Folder::default(),
        };
        let records = match self.records {
            Some(records) => records.of(&path),
            None => sent_records.into_iter().collect(),
        };
        let terms = Terms {
            direction: self.request.direction,
            force: self.request.force,
            automatic: self.request.automatic,
            environment: match self.request.direction {
                Direction::Push => theirs.environment,
                Direction::Pull => self.is_environment_here(&path, &mine),
            },
            stirred: self
                .records
                .is_some_and(|all| all.generation(&path) != theirs.generation),
        };
        let chores = self.plan.new_folders.len() + self.plan.retired.len();
        if self.records.is_some() && !blocked {
            self.look_at_leavers(&terms, &theirs, &mine, &records);
            if terms.environment {
                self.adopt(&theirs, &mine, &records);
            }
        }

        let (mut tasks, first_want) = (Vec::new(), self.plan.wants.len());
        for (index, entry) in (0..).zip(theirs.entries) {
            let (old, record) = (mine.find(&entry.name), records.get(&entry.name));
            let want = if entry.stamp.kind == Kind::Skipped {
                Want::Nothing
            } else if blocked {
                self.block(&path, &entry)
            } else {
                let verdict = match terms.decide(&entry, old, record) {
                    Verdict::Conflict(_) if self.retire_whole(&terms, &path, old, record) => {
                        Verdict::Create
                    }
                    verdict => verdict,
                };
                self.carry_out(verdict, &path, (index, entry), old, &mut tasks)
            };
            self.plan.wants.push(want);
        }
        if !tasks.is_empty() {
            self.make_withheld(path.clone());
        }
        let writes =
            !tasks.is_empty() || chores < self.plan.new_folders.len() + self.plan.retired.len();
        // A folder that only this side has made read-only is meant to stay as it is.
        if writes && mine.mode != 0 && (mine.mode | theirs.mode) & 0o200 == 0 {
            self.plan.read_only.push((path.clone(), mine.mode));
        }
        tasks.shrink_to_fit();
        self.plan.folders.push(PlannedFolder {
            path,
            tasks,
            first_want,
        });
        Ok(())
    }

    /// Whether a job will run in this folder or under it.
    fn is_needed(&self, folder: &RelPath) -> bool {
        self.request
            .watch
            .iter()
            .any(|watched| watched.starts_with(folder))
    }

    fn is_environment_here(&mut self, path: &RelPath, mine: &Folder) -> bool {
        let inherited = path.split().is_some_and(|(parent, _)| {
            self.environments.contains(&parent)
                || self.own.folder(&parent).is_some_and(|own| own.environment)
        });
        let environment = mine.environment || inherited;
        if environment {
            self.environments.insert(path.clone());
        }
        environment
    }

    /// A listing must be of a folder that is known to be part of the copy, and name nothing outside it.
    fn check(&self, theirs: &Folder) -> Result<()> {
        let path = &theirs.path;
        let known = self.fates.contains_key(path) || self.own.position(path).is_some();
        let in_order = self
            .plan
            .folders
            .last()
            .is_none_or(|last| last.path < *path)
            && theirs.entries.is_sorted_by(|a, b| a.name < b.name);
        if !known || !in_order || path.as_bytes().len() > DEEPEST_FOLDER {
            return Err(Error::protocol(format!("it lists {path} out of turn")));
        }
        let way_down = self.scope.way_down(path);
        for entry in theirs
            .entries
            .iter()
            .filter(|e| e.stamp.kind != Kind::Skipped)
        {
            let (name, kind) = (&entry.name, entry.stamp.kind);
            let in_copy = match &way_down {
                Some(only) => {
                    only == name && (kind == Kind::Folder || path.join(name) == self.scope.target)
                }
                None => self
                    .rules
                    .matching(path.join(name).as_path(), kind == Kind::Folder)
                    .is_none(),
            };
            let sound = (kind == Kind::Link) == entry.target().is_some();
            if !in_copy || !sound || temporary::recognise(name).is_some() {
                return Err(Error::protocol(format!(
                    "it offers {}, which is no part of this copy",
                    path.join(name)
                )));
            }
        }
        Ok(())
    }

    fn carry_out(
        &mut self,
        verdict: Verdict,
        folder: &RelPath,
        (index, entry): (u32, Entry),
        old: Option<&Entry>,
        tasks: &mut Vec<Task>,
    ) -> Want {
        let path = || folder.join(&entry.name);
        let stamp = entry.stamp;
        let replacing = |set_aside| {
            old.map(|old| Replacing {
                stamp: old.stamp,
                set_aside,
            })
        };
        let (action, old) = match verdict {
            Verdict::Same => return Want::Same,
            Verdict::Withhold if stamp.kind != Kind::Folder => {
                if self.request.direction == Direction::Push && self.request.watches(&path()) {
                    let why = "pulled, then removed from Azure; `azsync push` sends it back";
                    self.notes.add(NoteKind::Skipped, path(), why);
                }
                return Want::Nothing;
            }
            Verdict::Withhold if !self.is_needed(&path()) => {
                self.fates.insert(path(), Fate::Withheld(stamp));
                return Want::Nothing;
            }
            Verdict::Keep(why) => {
                self.notes.add(NoteKind::Kept, path(), why);
                return Want::Nothing;
            }
            Verdict::Conflict(why) => {
                self.notes.add(NoteKind::Conflict, path(), why);
                return self.block(folder, &entry);
            }
            Verdict::Compare => (Action::Compare, replacing(true)),
            Verdict::SetMode => (Action::SetMode, replacing(false)),
            Verdict::Create | Verdict::Withhold => (Action::Write, None),
            Verdict::Replace { set_aside } => (Action::Write, replacing(set_aside)),
        };
        let has_basis = || {
            old.is_some_and(|old| old.stamp.kind == Kind::File && old.stamp.size > 0)
                || self.plan.partial_of(folder, &entry.name).is_some()
        };
        let (action, want) = match (stamp.kind, action) {
            (Kind::Folder, _) => {
                let old = old.map(|old| old.stamp);
                self.fates.insert(path(), Fate::New);
                self.plan
                    .new_folders
                    .insert(path(), NewFolder { stamp, old });
                self.make_withheld(folder.clone());
                return Want::Nothing;
            }
            (Kind::Link, _) => (Action::Link, Want::Listed),
            (_, Action::SetMode) => (action, Want::Listed),
            _ if stamp.size > SMALL && has_basis() => (action, Want::Delta),
            _ => (action, Want::Data),
        };
        let (old, settled) = (old.map(Box::new), AtomicBool::new(false));
        tasks.push(Task {
            index,
            entry,
            old,
            action,
            settled,
        });
        want
    }

    fn block(&mut self, folder: &RelPath, entry: &Entry) -> Want {
        if entry.stamp.kind == Kind::Folder {
            self.fates.insert(folder.join(&entry.name), Fate::Blocked);
        }
        Want::Nothing
    }

    /// Something is copied into `folder`, so it and its parents are needed after all.
    fn make_withheld(&mut self, mut folder: RelPath) {
        while let Some(&Fate::Withheld(stamp)) = self.fates.get(&folder) {
            let parent = folder.split().map(|(parent, _)| parent).unwrap_or_default();
            self.fates.insert(folder.clone(), Fate::New);
            self.plan
                .new_folders
                .insert(folder, NewFolder { stamp, old: None });
            folder = parent;
        }
    }

    pub fn finish(mut self) -> Plan {
        let on_neither_side = |path: &&RelPath| {
            path.starts_with(&self.scope.target)
                && self.own.position(path).is_none()
                && !self.fates.contains_key(path)
                && !(1..=path.names().count())
                    .any(|depth| self.unseen.contains(&path.truncated(depth)))
        };
        let recorded = self.records.into_iter().flat_map(Records::folders);
        self.plan.forgotten = recorded.filter(on_neither_side).cloned().collect();
        self.plan
    }
}
