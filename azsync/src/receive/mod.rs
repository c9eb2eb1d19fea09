//! The receiving end of a copy, which makes every decision: the server in a push, the client in a pull.

mod chores;
mod decide;
mod deliver;
mod large;
mod leavers;
mod plan;
mod rounds;
mod small;

use azburst_policy::skip::SkipRules;

pub use deliver::{Receiver, Recorder};
pub use plan::{Action, Plan};

use crate::entry::Folder;
use crate::estimate::Tally;
use crate::fs::temporary::Leftover;
use crate::fs::{Placer, Tree, content};
use crate::parallel::{self, THREADS};
use crate::protocol::{MOST_NAMES, Message, Outbox, PAGE, Request, Want, Wire};
use crate::records::Records;
use crate::report::{NoteKind, Notes};
use crate::scan::{Role, Scan, Scanner};
use crate::{Amount, Error, Result};

/// What both ends have before they compare their trees.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub wire: &'a Wire,
    pub request: &'a Request,
    pub tree: &'a Tree,
    pub rules: &'a SkipRules,
    pub notes: &'a Notes,
}

/// Scans the receiving side, and clears up after killed runs.
pub fn survey(side: Side) -> Result<Scan> {
    let scanner = Scanner {
        tree: side.tree,
        rules: Some(side.rules),
        role: Role::Receiving,
        watch: &[],
        // What cannot be read here matters only if the sender has it too, and is a conflict then.
        notes: &Notes::default(),
    };
    let scan = scanner.scan()?;
    if side.request.dry_run || !clear_up(side, &scan) {
        return Ok(scan);
    }
    drop(scan);
    scanner.scan()
}

/// Returns whether a file was given its name back. What cannot be cleared is left for the next run.
fn clear_up(side: Side, scan: &Scan) -> bool {
    let placer = Placer::new(side.tree, false, false);
    let restored = parallel::map(&scan.leftovers, THREADS, |(folder, name, leftover)| {
        let dir = side.tree.open(folder).ok()?;
        let Leftover::Held(original) = leftover else {
            if *leftover == Leftover::New {
                dir.remove(name).ok()?;
            }
            return None;
        };
        if let Some(original) = original
            && placer.rename_if_free(&dir, name, original).ok()?
        {
            return Some(());
        }
        let original = original.as_ref().unwrap_or(name);
        let shelf = placer.attic.take(&dir, folder, name, original).ok()?;
        let detail = format!("left by an interrupted copy; now {shelf}");
        side.notes
            .add(NoteKind::SetAside, folder.join(original), detail);
        None
    });
    restored.contains(&Some(()))
}

/// Sends a digest of each folder, and plans from the listings of those that differ.
pub fn plan(side: Side, own: Scan, records: Option<&Records>) -> Result<Plan> {
    let mut outbox = side.wire.outbox();
    for page in own.folders.chunks(PAGE) {
        let generation = |folder: &Folder| records.map_or(0, |all| all.generation(&folder.path));
        let digests = page
            .iter()
            .map(|f| f.digest(side.request.salt) ^ generation(f));
        outbox.add(&Message::Digests(digests.collect()))?;
    }
    outbox.end_with(&Message::End)?;

    let scope = &side.tree.scope;
    let mut planner = plan::Planner::new(side.request, scope, side.rules, records, own, side.notes);
    let (mut entries, mut sent_records, mut names) = (Vec::new(), Vec::new(), 0);
    loop {
        let mut listing = match side.wire.receive_noting(side.notes)? {
            Message::Listing(listing) => listing,
            Message::End => break,
            other => return Err(other.out_of_turn()),
        };
        names += 1 + listing.folder.entries.len().max(listing.records.len());
        if names > MOST_NAMES {
            return Err(Error::protocol("it lists more than 50 million names"));
        }
        entries.append(&mut listing.folder.entries);
        sent_records.append(&mut listing.records);
        if !listing.more {
            listing.folder.entries = std::mem::take(&mut entries);
            planner.add(listing.folder, std::mem::take(&mut sent_records))?;
        }
    }
    let mut plan = planner.finish();
    plan.ask_to_compare(side.tree);
    Ok(plan)
}

impl Plan {
    /// Puts the hash of each file in doubt into its want. One that cannot be read is sent again.
    fn ask_to_compare(&mut self, tree: &Tree) {
        let mut doubts = Vec::new();
        for folder in &self.folders {
            let tasks: Vec<_> = folder
                .tasks
                .iter()
                .filter(|t| t.action == Action::Compare)
                .collect();
            if !tasks.is_empty() {
                doubts.push((&folder.path, folder.first_want, tasks));
            }
        }
        let hashes = parallel::map(&doubts, THREADS, |(folder, start, tasks)| {
            let dir = tree.open(folder).ok();
            let hashed = tasks.iter().filter_map(|task| {
                let hash = content::hash_file(dir.as_ref()?, &task.entry.name).ok()?;
                Some((start + task.index as usize, hash))
            });
            hashed.collect::<Vec<_>>()
        });
        for (at, hash) in hashes.into_iter().flatten() {
            self.wants[at] = Want::Unless(hash);
        }
    }

    /// Answers the listings. The wants are not needed afterwards.
    pub fn add_wants(&mut self, outbox: &mut Outbox) -> Result<()> {
        for page in std::mem::take(&mut self.wants).chunks(PAGE * 16) {
            outbox.add(&Message::Wants(page.to_vec()))?;
        }
        Ok(())
    }

    /// What will be copied, counting the bytes of hard-linked names once.
    pub fn tally(&self, tally: &mut Tally) {
        let mut groups = std::collections::HashSet::new();
        for folder in &self.folders {
            let mut amount = Amount::default();
            for task in &folder.tasks {
                let written = task.action == Action::Write
                    && task.entry.group().is_none_or(|group| groups.insert(group));
                amount += Amount::file(if written { task.entry.data_bytes() } else { 0 });
            }
            tally.add(&folder.path, amount);
        }
    }
}
