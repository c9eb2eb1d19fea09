//! The server's part in `azsync rm`, which writes nothing before it has freed some space.

use std::io::{self, ErrorKind};
use std::sync::Mutex;

use super::home::{Home, PushLock, kind_of, mark_change};
use crate::entry::{Entry, Folder, Kind, Stamp};
use crate::fs::temporary::{self, Leftover};
use crate::fs::{Dir, STATE, attic, lease};
use crate::parallel::{self, THREADS, lock};
use crate::path::RelPath;
use crate::protocol::{MOST_NAMES, Message, Wire};
use crate::records::kept::Kept;
use crate::report::{Meter, NoteKind, Notes};
use crate::results::FREED;
use crate::{Error, Result};

struct Removal {
    root: Dir,
    top: RelPath,
    force: bool,
    notes: Notes,
    removed: Meter,
    /// The read-only folders that were opened, with their modes.
    unlocked: Mutex<Vec<(RelPath, rustix::fs::Mode)>>,
}

/// Neither the whole home, nor what azsync keeps beside the attic.
pub fn check_removable(path: &RelPath) -> Result<()> {
    let is_state = path.own_names().next() == Some(STATE.as_bytes());
    if path.is_top() {
        Err(Error::Usage(
            "name the folders to remove, not the whole home".into(),
        ))
    } else if is_state && path.below(&attic::path()).is_none_or(|rest| rest.is_top()) {
        Err(Error::Usage(format!(
            "{STATE} is azsync's own. `azsync attic empty` frees the space of its attic"
        )))
    } else {
        Ok(())
    }
}

/// Removes what the client lists, which is what it has found the site to have.
pub fn serve(wire: &Wire, home: &Home, top: RelPath, force: bool) -> Result<()> {
    check_removable(&top)?;
    let (mut folders, mut names) = (Vec::new(), 0);
    loop {
        match wire.receive()? {
            Message::Listing(listing) if names <= MOST_NAMES => {
                names += 1 + listing.folder.entries.len();
                folders.push(listing.folder);
            }
            Message::End => break,
            other => return Err(other.out_of_turn()),
        }
    }
    let mut paths = folders
        .iter()
        .flat_map(|folder| folder.entries.iter().map(|e| folder.path.join(&e.name)));
    if let Some(path) = paths.find(|path| !path.starts_with(&top)) {
        return Err(Error::protocol(format!("{path} is not under {top}")));
    }
    let removal = Removal {
        root: home.open_to(&top, true)?.0,
        top,
        force,
        notes: Notes::default(),
        removed: Meter::default(),
        unlocked: Mutex::default(),
    };
    // A push must not be writing here. A home too full for the lock has no push that could.
    let state = removal.root.state();
    let waiting = |holder| _ = wire.send(&Message::Waiting { holder });
    let _turn = state
        .as_ref()
        .map(|state| PushLock::take(state, "a removal", waiting));
    // Before and after, since a full home may have no room for it before.
    let mark = || {
        mark_change(&removal.root);
        let marker = state.as_ref().ok()?.open_or_create(FREED).ok()?;
        marker.set_modified(std::time::SystemTime::now()).ok()
    };
    mark();
    removal.run(&folders);
    mark();
    let is_there =
        |path: &RelPath| kind_of(&removal.root, path, true).is_ok_and(|kind| kind.is_some());
    if let Ok(state) = &state {
        // A path that stays on the list costs nothing until something is pushed there again.
        let _ = Kept::update(state, |kept| {
            kept.0
                .retain(|path| !path.starts_with(&removal.top) || is_there(path));
        });
    }
    let mut outbox = wire.outbox();
    outbox.add_notes(&removal.notes)?;
    outbox.end_with(&Message::Done(removal.removed.read()))
}

impl Removal {
    fn run(&self, folders: &[Folder]) {
        parallel::map(folders, THREADS, |folder| match self.open(&folder.path) {
            Ok(dir) => self.remove_files(&dir, folder),
            Err(cause) => self.failed(folder.path.clone(), &cause),
        });
        let inside = folders.iter().flat_map(|folder| {
            let inside = folder
                .entries
                .iter()
                .filter(|e| e.stamp.kind == Kind::Folder);
            inside.map(|entry| folder.path.join(&entry.name))
        });
        let mut inside: Vec<_> = inside.collect();
        inside.sort_unstable();
        for path in inside.into_iter().rev() {
            if let Err(cause) = self.remove_folder(&path) {
                self.failed(path, &cause);
            }
        }
        for (path, mode) in lock(&self.unlocked).iter() {
            let _ = self
                .root
                .walk(path)
                .map(|dir| rustix::fs::fchmod(dir, *mode));
        }
    }

    fn open(&self, folder: &RelPath) -> io::Result<Dir> {
        let dir = self.root.walk(folder)?;
        lock(&self.unlocked).extend(dir.unlock().map(|mode| (folder.clone(), mode)));
        Ok(dir)
    }

    fn remove_files(&self, dir: &Dir, folder: &Folder) {
        for entry in folder.all_but_folders() {
            let path = || folder.path.join(&entry.name);
            let removed = match self.force {
                true => dir.remove_all(&entry.name),
                false if is_as_listed(dir, entry) => dir.remove(&entry.name),
                false if dir.stamp(&entry.name).is_ok_and(|now| now.is_none()) => continue,
                false => {
                    let why = "a job has written to it since it was compared, or has it open";
                    self.notes.add(NoteKind::Changing, path(), why);
                    continue;
                }
            };
            match removed {
                Ok(()) => self.removed.add(1, entry.data_bytes()),
                Err(cause) => self.failed(path(), &cause),
            }
        }
    }

    fn remove_folder(&self, path: &RelPath) -> io::Result<()> {
        let (parent, name) = path.split().ok_or(ErrorKind::InvalidInput)?;
        let dir = self.open(path)?;
        for (name, _) in dir.names()? {
            if let Some(Leftover::New | Leftover::Partial) = temporary::recognise(&name) {
                dir.remove(&name)?;
            }
        }
        self.open(&parent)?.remove_if_empty(&name)
    }

    fn failed(&self, path: RelPath, cause: &io::Error) {
        if cause.kind() != ErrorKind::NotFound {
            let detail = format!("cannot remove it: {cause}");
            self.notes.add(NoteKind::Unwritable, path, detail);
        }
    }
}

fn is_as_listed(dir: &Dir, entry: &Entry) -> bool {
    let listed = &entry.stamp;
    let is_same = |now: Stamp| now.is_still(listed) && [0, now.touch].contains(&listed.touch);
    let in_use = dir.read(&entry.name);
    !in_use.is_ok_and(|file| lease::is_open_for_writing(&file))
        && dir
            .stamp(&entry.name)
            .is_ok_and(|now| now.is_some_and(is_same))
}
