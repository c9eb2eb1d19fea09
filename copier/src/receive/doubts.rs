//! Reads the files whose stamps cannot say whether they have changed, on both sides at once.

use std::collections::HashMap;

use super::decide::to_be_read;
use super::planner::Planner;
use crate::entry::{Folder, Hash};
use crate::protocol::{FileId, Message};
use crate::{Error, Result};

/// So many names are settled at a time. It bounds a frame, and the memory after a restore.
pub const WAVE: usize = 1 << 15;

/// The sender's and the receiver's, of those that were asked for and could be read.
pub type Hashes = HashMap<FileId, [Option<Hash>; 2]>;

impl Planner<'_> {
    /// `listings` are the next that the plan will be given.
    pub(super) fn read_doubtful(&self, listings: &[Folder]) -> Result<Hashes> {
        let direction = self.side.request.direction;
        let mut doubts = [Vec::new(), Vec::new()];
        for (folder, theirs) in (self.plan.folders.len() as u32..).zip(listings) {
            let mine = self.own.folder(&theirs.path);
            let bases = self.history.records.of(&theirs.path);
            for (index, entry) in (0..).zip(&theirs.entries) {
                let old = mine.and_then(|mine| mine.find(&entry.name));
                let read = to_be_read(direction, entry, old, bases.get(&entry.name));
                for side in (0..2).filter(|&side| read[side] && entry.stamp.kind.is_plain()) {
                    let file = FileId {
                        folder,
                        entry: index,
                    };
                    doubts[side].push((file, (&theirs.path, &entry.name[..])));
                }
            }
        }
        let mut hashes = Hashes::new();
        let mut waves = [doubts[0].chunks(WAVE), doubts[1].chunks(WAVE)];
        while let wave @ ([[_, ..], _] | [_, [_, ..]]) =
            waves.each_mut().map(|side| side.next().unwrap_or_default())
        {
            let [(asked, _), (own, names)]: [(Vec<_>, Vec<_>); 2] =
                wave.map(|files| files.iter().copied().unzip());
            if !asked.is_empty() {
                self.side.wire.send(&Message::Hash(asked.clone()))?;
            }
            for (file, hash) in own.into_iter().zip(self.side.tree.hashes(&names)) {
                hashes.entry(file).or_default()[1] = hash;
            }
            for (file, hash) in asked.iter().zip(self.receive_hashes(asked.len())?) {
                hashes.entry(*file).or_default()[0] = hash;
            }
        }
        Ok(hashes)
    }

    fn receive_hashes(&self, count: usize) -> Result<Vec<Option<Hash>>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        match self.side.wire.receive()? {
            Message::Hashed(hashes) if hashes.len() == count => Ok(hashes),
            Message::Hashed(_) => Err(Error::protocol("its hashes do not add up")),
            other => Err(other.out_of_turn()),
        }
    }
}
