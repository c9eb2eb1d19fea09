//! Turns the sender's listings into the receiver's tasks, a folder at a time and parents first.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;

use azburst_policy::skip::SkipRules;

use super::decide::{Decision, Terms, Verdict, Version};
use super::doubts::Hashes;
use super::plan::{NewFolder, Plan, PlannedFolder, Task, TaskKind};
use super::removals::{Removals, Why};
use super::{History, Side};
use crate::Result;
use crate::entry::{Detail, Entry, Folder, Hash, Kind, Stamp};
use crate::fs::temporary::Leftover;
use crate::fs::{Aside, Replacing};
use crate::path::{Name, RelPath};
use crate::protocol::{FileId, Message, SMALL, Want};
use crate::records::{Bases, Change, Direction, Record};
use crate::report::NoteKind;
use crate::results::Began;
use crate::scan::Scan;

/// What becomes of a folder that is not on this side.
pub(super) enum Fate {
    New,
    /// Made only if something in it is copied.
    Withheld(Stamp),
    /// Left as it is, along with all that it holds.
    Blocked,
}

pub(super) struct Planner<'a> {
    pub side: Side<'a>,
    pub history: History<'a>,
    pub own: Scan,
    pub plan: Plan,
    /// Those that the sender cannot overrule.
    pub rules: SkipRules,
    pub fates: HashMap<RelPath, Fate>,
    /// What a scan did not enter, and so cannot call gone.
    pub unseen: HashSet<RelPath>,
    /// Where the user's jobs are running, once the sender has been asked.
    busy: Option<HashSet<RelPath>>,
}

/// What is gathered for one folder.
#[derive(Default)]
struct FolderDraft {
    tasks: Vec<Task>,
    records: Vec<(Name, Option<Record>)>,
    withheld: Vec<Name>,
    returned: Vec<Name>,
    moved_by_job: Vec<Name>,
    /// Whether anything besides the tasks changes the folder's names.
    changes_names: bool,
}

impl<'a> Planner<'a> {
    pub fn new(side: Side<'a>, history: History<'a>, own: Scan) -> Self {
        let partials = own.leftovers.iter();
        let partials = partials.filter(|each| each.2 == Leftover::Partial);
        let plan = Plan {
            partials: partials
                .map(|each| (each.0.clone(), each.1.to_vec()))
                .collect(),
            ..Plan::default()
        };
        Self {
            side,
            history,
            unseen: own.folders.iter().flat_map(not_entered).collect(),
            own,
            plan,
            rules: side.rules.without_files(),
            fates: HashMap::from([(side.tree.scope.base.clone(), Fate::New)]),
            busy: None,
        }
    }

    pub fn is_push(&self) -> bool {
        self.side.request.direction == Direction::Push
    }

    /// `later` are the listings after this one, among them those of the folders in it.
    pub fn add(&mut self, theirs: Folder, later: &[Folder], hashes: &Hashes) -> Result<()> {
        self.check(&theirs)?;
        self.unseen.extend(not_entered(&theirs));
        let path = theirs.path.clone();
        if path == self.side.tree.scope.base {
            self.plan.base_mode = theirs.mode;
        }
        let blocked = matches!(self.fates.get(&path), Some(Fate::Blocked));
        let mine = self
            .own
            .position(&path)
            .map_or_else(Folder::default, |at| Folder {
                path: path.clone(),
                entries: std::mem::take(&mut self.own.folders[at].entries),
                ..self.own.folders[at]
            });
        let bases = self.history.records.of(&path);
        let mut draft = FolderDraft::default();
        if (self.is_push() || self.history.removals.is_some()) && !blocked {
            draft.changes_names = self.plan_removals(&theirs, &mine, &bases);
        }
        let folder = self.plan.folders.len() as u32;
        for (index, entry) in (0..).zip(theirs.entries) {
            let want = if !entry.stamp.kind.is_plain() {
                Want::Nothing
            } else if blocked {
                self.block(&path, &entry)
            } else {
                let old = mine.find(&entry.name);
                let read = hashes.get(&FileId {
                    folder,
                    entry: index,
                });
                let read = read.copied().unwrap_or_default();
                if old.is_some() && self.history.fill {
                    self.plan.wants.push(Want::Nothing);
                    if old.is_some_and(|old| old.stamp.kind != Kind::Folder) {
                        self.block(&path, &entry);
                    }
                    continue;
                }
                let mut decision = self.decide(&path, (&entry, old), read, &bases, later);
                if let (Verdict::Withhold | Verdict::Resend, Some(record)) =
                    (decision.verdict, &mut decision.record)
                    && self.is_push()
                    && record.azure.kind != Kind::Unknown
                {
                    // So that no later job is taken to have removed it.
                    record.azure = Began::missing_now();
                }
                if decision.record.as_ref() != bases.get(&entry.name) {
                    draft.records.push((entry.name.clone(), decision.record));
                }
                self.carry_out(decision, &path, (index, entry), old, &mut draft)?
            };
            self.plan.wants.push(want);
        }
        self.close(path, [theirs.mode, mine.mode], draft);
        Ok(())
    }

    fn decide(
        &mut self,
        folder: &RelPath,
        (theirs, mine): (&Entry, Option<&Entry>),
        hashes: [Option<Hash>; 2],
        bases: &Bases,
        later: &[Folder],
    ) -> Decision {
        let request = self.side.request;
        let (path, record) = (|| folder.join(&theirs.name), bases.get(&theirs.name));
        let is_folder = |entry: &Entry| entry.stamp.kind == Kind::Folder;
        let rival = mine.filter(|mine| is_folder(mine) != is_folder(theirs));
        let mut removals = Removals::default();
        let terms = Terms {
            direction: request.direction,
            force: request.force,
            automatic: request.automatic,
            fetch: self.history.fetch && self.own.position(&request.target).is_none()
                || !folder.starts_with(&request.target) && !is_folder(theirs),
        };
        let sent = Version {
            entry: theirs,
            hash: hashes[0],
            contents_changed: rival.is_some()
                && is_folder(theirs)
                && self.is_stirred(&path(), later),
        };
        let own = mine.map(|entry| Version {
            entry,
            hash: hashes[1],
            contents_changed: rival.is_some_and(is_folder)
                && !self.gather(folder, &[entry], bases, Why::Replaced, &mut removals),
        });
        let mut decision = terms.decide(sent, own, record);
        if let (Verdict::Replace(aside), Some(mine)) = (decision.verdict, mine) {
            decision.verdict = self.guarded(aside, &path(), theirs.stamp.kind != mine.stamp.kind);
        }
        if let (Verdict::Replace(aside), true) = (decision.verdict, rival.is_some_and(is_folder)) {
            match aside {
                Aside::Base => {
                    self.let_go(removals);
                    decision.verdict = Verdict::Create;
                }
                _ => {
                    let inside = self.history.records.folders(&path()).cloned().collect();
                    self.forget(inside);
                }
            }
        }
        decision
    }

    /// What may be the only copy of something does not make way as a base does.
    fn guarded(&self, aside: Aside, path: &RelPath, changes_kind: bool) -> Verdict {
        let (kept, request) = (self.history.kept, self.side.request);
        let has_kept = || kept.covers(path) || kept.0.iter().any(|own| own.starts_with(path));
        let has_unseen = || self.unseen.iter().any(|own| own.starts_with(path));
        match changes_kind && !request.force {
            true if has_kept() => {
                Verdict::Keep("`azsync keep` has made it Azure's own; --force replaces it")
            }
            true if !self.is_push() && has_unseen() => Verdict::Conflict(
                "no longer a folder in Azure, and the site's holds what is never pushed; --force sets it aside",
            ),
            _ if kept.covers(path) => Verdict::Replace(Aside::Loser),
            _ if aside == Aside::No && request.results.is_some_and(|r| r.keep_replaced) => {
                Verdict::Replace(Aside::Base)
            }
            _ => Verdict::Replace(aside),
        }
    }

    /// Whether the sender's folder holds anything but the base, going by its listings.
    fn is_stirred(&self, top: &RelPath, listings: &[Folder]) -> bool {
        let direction = self.side.request.direction;
        let after = &listings[listings.partition_point(|folder| folder.path < *top)..];
        let near = after.iter();
        let near = near.take_while(|folder| folder.path.as_bytes().starts_with(top.as_bytes()));
        near.filter(|f| f.path.starts_with(top)).any(|folder| {
            let bases = self.history.records.of(&folder.path);
            let is_base = |entry: &Entry| {
                let record = bases.get(&entry.name);
                record.is_some_and(|r| r.seems_to_be(entry, r.clone().stamps(direction)[0]))
            };
            !folder.plain().all(is_base)
        })
    }

    fn carry_out(
        &mut self,
        decision: Decision,
        folder: &RelPath,
        (index, mut entry): (u32, Entry),
        old: Option<&Entry>,
        draft: &mut FolderDraft,
    ) -> Result<Want> {
        let (path, stamp) = (|| folder.join(&entry.name), entry.stamp);
        let is_folder = stamp.kind == Kind::Folder;
        let replacing = |aside| {
            old.map(|old| Replacing {
                hash: decision.recorded_hash_of(old, self.side.request.direction),
                ..Replacing::new(old, aside)
            })
        };
        let unless = |list: &mut Vec<Name>| list.extend((!is_folder).then(|| entry.name.clone()));
        let withheld = match decision.verdict {
            Verdict::Withhold => Some(&mut draft.withheld),
            Verdict::Resend if self.is_busy(folder)? => Some(&mut draft.moved_by_job),
            _ => None,
        };
        if let Some(list) = withheld.filter(|_| !is_folder || !self.is_needed(&path())) {
            unless(list);
            self.fates
                .extend(is_folder.then(|| (path(), Fate::Withheld(stamp))));
            return Ok(Want::Nothing);
        }
        let (action, old) = match decision.verdict {
            Verdict::Same | Verdict::Adopt => return Ok(Want::Same),
            Verdict::Leave => return Ok(Want::Nothing),
            Verdict::Keep(why) => {
                self.side.notes.add(NoteKind::Kept, path(), why);
                return Ok(self.block(folder, &entry));
            }
            Verdict::Conflict(why) => {
                self.side.notes.add(NoteKind::Conflict, path(), why);
                return Ok(self.block(folder, &entry));
            }
            Verdict::Restamp if is_folder => {
                self.plan.modes.insert(path(), stamp);
                return Ok(Want::Nothing);
            }
            Verdict::Restamp => (TaskKind::Restamp, replacing(Aside::No)),
            Verdict::Return => {
                unless(&mut draft.returned);
                (TaskKind::Write, None)
            }
            Verdict::Create | Verdict::Resend | Verdict::Withhold => (TaskKind::Write, None),
            Verdict::Replace(aside) => (TaskKind::Write, replacing(aside)),
        };
        let has_basis = || {
            old.is_some_and(|old| old.stamp.kind == Kind::File && old.stamp.size > 0)
                || self.plan.partial_of(folder, &entry.name).is_some()
        };
        let (action, want) = match (stamp.kind, action) {
            (Kind::Folder, _) => {
                self.fates.insert(path(), Fate::New);
                self.plan
                    .new_folders
                    .insert(path(), NewFolder { stamp, old });
                self.make_withheld(folder.clone());
                draft.changes_names = true;
                return Ok(Want::Nothing);
            }
            (Kind::Link, _) => (TaskKind::Link, Want::Listed),
            (_, TaskKind::Restamp) => {
                // No data travels, so its record needs the hash from here.
                entry.detail = decision.hash.map(|hash| Box::new(Detail::Content(hash)));
                (action, Want::Listed)
            }
            _ if stamp.size > SMALL && has_basis() => (action, Want::Delta),
            _ => (action, Want::Data),
        };
        draft.tasks.push(Task {
            index,
            entry,
            old: old.map(Box::new),
            action,
            settled: AtomicBool::new(false),
        });
        Ok(want)
    }

    fn close(&mut self, path: RelPath, [their_mode, own_mode]: [u16; 2], mut draft: FolderDraft) {
        let Side { request, notes, .. } = self.side;
        if !draft.tasks.is_empty() {
            self.make_withheld(path.clone());
        }
        let follows = their_mode & 0o200 == 0 || self.plan.modes.contains_key(&path);
        // A folder that only this side has made read-only is meant to stay as it is.
        if (draft.changes_names || !draft.tasks.is_empty()) && follows {
            self.plan.unlock(&path, own_mode);
        }
        let records = draft.records.iter().map(|(name, new)| (&name[..], *new));
        self.plan.change(Change::new(path.clone(), records));

        let why = "the site had removed it, but a job has changed it since it was copied";
        notes.add_each(NoteKind::Returned, &path, &draft.returned, why);
        if !self.is_push() {
            let why = "removed at the site, so not brought back; --force does";
            notes.add_each(NoteKind::DeletedAtSite, &path, &draft.withheld, why);
        } else if request.watches(&path) {
            let why = "pulled, then removed from Azure; `azsync push` sends it back";
            notes.add_each(NoteKind::Skipped, &path, &draft.withheld, why);
            let why =
                "removed in Azure while a job of yours runs there; `azsync push` sends it back";
            notes.add_each(NoteKind::Skipped, &path, &draft.moved_by_job, why);
        }
        draft.tasks.shrink_to_fit();
        let tasks = draft.tasks;
        self.plan.folders.push(PlannedFolder { path, tasks });
    }

    /// The question is put only now, after the scan, so that no job can have begun in between.
    fn is_busy(&mut self, folder: &RelPath) -> Result<bool> {
        if self.busy.is_none() {
            self.side.wire.send(&Message::AskBusy)?;
            self.busy = match self.side.wire.receive()? {
                Message::Busy(folders) => Some(folders.into_iter().collect()),
                other => return Err(other.out_of_turn()),
            };
        }
        Ok(self.busy.iter().any(|busy| is_within(folder, busy)))
    }

    /// Whether a job will run in this folder or under it.
    fn is_needed(&self, folder: &RelPath) -> bool {
        let mut watched = self.side.request.watch.iter();
        self.is_push() && watched.any(|watched| watched.starts_with(folder))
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
            let parent = folder.parent();
            self.fates.insert(folder.clone(), Fate::New);
            self.plan
                .new_folders
                .insert(folder, NewFolder { stamp, old: None });
            folder = parent;
        }
    }

    pub fn forget(&mut self, folders: Vec<RelPath>) {
        let changes = folders.into_iter().map(Change::forgetting);
        self.plan.changes.extend(changes);
    }

    pub fn finish(mut self) -> Plan {
        let on_neither_side = |path: &&RelPath| {
            self.is_push()
                && self.side.tree.scope.picked.is_empty()
                && self.own.position(path).is_none()
                && !self.fates.contains_key(path)
                && !is_within(path, &self.unseen)
        };
        let recorded = self.history.records.folders(&self.side.tree.scope.target);
        self.forget(recorded.filter(on_neither_side).cloned().collect());
        self.plan
    }
}

fn not_entered(folder: &Folder) -> impl Iterator<Item = RelPath> {
    let left_out = folder.entries.iter().filter(|e| !e.stamp.kind.is_plain());
    left_out.map(|entry| folder.path.join(&entry.name))
}

fn is_within(path: &RelPath, folders: &HashSet<RelPath>) -> bool {
    path.ancestors().any(|above| folders.contains(&above))
}
