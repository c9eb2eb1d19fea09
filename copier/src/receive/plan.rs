//! What the receiver means to do in one copy.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::AtomicBool;

use super::removals::Why;
use crate::entry::{Entry, Stamp};
use crate::estimate::Tally;
use crate::fs::{Replacing, temporary};
use crate::path::{Name, RelPath};
use crate::protocol::{Message, Outbox, PAGE, Want};
use crate::records::Change;
use crate::{Amount, Result};

pub struct Task {
    /// Its place in the folder's listing.
    pub index: u32,
    /// As the sender listed it.
    pub entry: Entry,
    pub old: Option<Box<Replacing>>,
    pub action: TaskKind,
    /// Set once it has been delivered, so that it cannot be delivered again.
    pub settled: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskKind {
    Write,
    Link,
    /// Only the mode and the time.
    Restamp,
}

pub struct PlannedFolder {
    pub path: RelPath,
    pub tasks: Vec<Task>,
}

pub struct NewFolder {
    pub stamp: Stamp,
    /// The file or link that has its name now.
    pub old: Option<Replacing>,
}

/// A base that the sender no longer has.
pub struct Retired {
    pub name: Name,
    pub old: Replacing,
    pub why: Why,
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
    /// Folders whose modes the sender has changed.
    pub modes: BTreeMap<RelPath, Stamp>,
    /// By folder. Then come the folders that this may leave empty, deepest first.
    pub retired: BTreeMap<RelPath, Vec<Retired>>,
    pub emptied: Vec<RelPath>,
    /// Read-only folders that need writing to, with their modes.
    pub read_only: Vec<(RelPath, u16)>,
    /// Partial files that killed runs left.
    pub partials: BTreeSet<(RelPath, Vec<u8>)>,
    /// What to change in the records besides what gets copied.
    pub changes: Vec<Change>,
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

    /// Whether any file or folder is to change.
    pub fn has_work(&self) -> bool {
        let others = self.new_folders.len() + self.retired.len() + self.emptied.len();
        self.tasks() + others + self.modes.len() + self.partials.len() > 0
    }

    pub(super) fn change(&mut self, change: Change) {
        self.changes.extend(Some(change).filter(|c| !c.is_empty()));
    }

    /// A mode of zero is that of a folder which is not there yet.
    pub(super) fn unlock(&mut self, folder: &RelPath, mode: u16) {
        if mode != 0 && mode & 0o200 == 0 {
            self.read_only.push((folder.clone(), mode));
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
        let mut groups = HashSet::new();
        for folder in &self.folders {
            let mut amount = Amount::default();
            for task in &folder.tasks {
                let written = task.action == TaskKind::Write
                    && task.entry.group().is_none_or(|group| groups.insert(group));
                amount += Amount::file(if written { task.entry.data_bytes() } else { 0 });
            }
            tally.add(&folder.path, amount);
        }
    }
}
