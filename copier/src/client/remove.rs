//! Removes from the Azure home, in two steps so that the user can be asked in between.

use std::sync::Mutex;

use super::session::Asker;
use super::transfer::OnProgress;
use super::verify::{self, Doubt};
use crate::entry::Folder;
use crate::parallel::lock;
use crate::protocol::Message;
use crate::report::Notes;
use crate::server::check_removable;
use crate::{Amount, Note, Progress, RelPath, Result};

/// All that is under a path in Azure, as it was seen.
pub struct Removal {
    pub path: RelPath,
    pub amount: Amount,
    /// What the site has no copy of. Under `force` nothing is compared.
    pub doubts: Vec<(Doubt, RelPath)>,
    force: bool,
    folders: Vec<Folder>,
}

impl Removal {
    pub fn survey(asker: &mut Asker, path: RelPath, force: bool) -> Result<Self> {
        check_removable(&path)?;
        let folders = Mutex::new(Vec::new());
        let seen = |folder: Folder| {
            // The listings on the way down name the folders that the path is in.
            let first = folder.entries.first().map(|e| folder.path.join(&e.name));
            if first.is_some_and(|first| first.starts_with(&path)) {
                lock(&folders).push(folder);
            }
        };
        let mut doubts = Vec::new();
        if force {
            let (path, hashes, link) = (path.clone(), false, true);
            verify::survey(asker, &Message::Survey { path, hashes, link }, &seen)?;
        } else {
            doubts = verify::compare(asker, path.clone(), true, &seen)?.doubts;
        }
        let folders = std::mem::take(&mut *lock(&folders));
        Ok(Self {
            amount: Folder::space(&folders),
            path,
            doubts,
            force,
            folders,
        })
    }

    /// Returns what went, and a note on each thing that did not.
    pub fn run(&self, asker: &mut Asker, progress: OnProgress) -> Result<(Amount, Vec<Note>)> {
        let (path, force, notes) = (self.path.clone(), self.force, Notes::default());
        let removed = asker.ask(&Message::Remove { path, force })?.talk(|wire| {
            let mut outbox = wire.outbox();
            self.folders
                .iter()
                .try_for_each(|folder| outbox.add_listing(folder))?;
            outbox.end_with(&Message::End)?;
            loop {
                match wire.receive_noting(&notes)? {
                    Message::Waiting { holder } => progress(Progress::Waiting { holder }),
                    Message::Done(removed) => return Ok(removed),
                    other => return Err(other.out_of_turn()),
                }
            }
        })?;
        Ok((removed, notes.take().0))
    }
}
