//! The server's part in a push and in a pull, and the records of both.

use std::io;
use std::sync::Mutex;

use azburst_policy::skip::SkipRules;

use super::home::{Home, PushLock};
use super::join::Door;
use crate::entry::Kind;
use crate::fs::{Dir, STATE, Scope, Tree};
use crate::parallel::lock;
use crate::path::{Name, RelPath};
use crate::protocol::{MOST_NAMES, Message, Placing, Request, Wire};
use crate::receive::{self, Receiver, Recorder, Side};
use crate::records::{Change, Direction, Journal, Records};
use crate::report::Notes;
use crate::scan::Scan;
use crate::send::{self, Sender};
use crate::{Amount, Error, Result};

pub fn serve(wire: &Wire, home: &Home, request: &Request, remote: bool) -> Result<()> {
    let rules =
        SkipRules::new(&request.site_list, &request.ignore_text).map_err(Error::protocol)?;
    let rules = request.adjust(rules);
    let target = request.target.clone();
    let tree = match request.direction {
        Direction::Push if target.names().any(|name| name == STATE.as_bytes()) => {
            return Err(Error::Usage(format!(
                "{STATE} is azsync's own, and is never pushed"
            )));
        }
        Direction::Push if request.dry_run => Tree::in_place(home.open()?, target),
        Direction::Push => Tree::in_place(Some(home.open_or_create()?), target),
        Direction::Pull => {
            let (root, kind) = home.open_to(&target)?;
            let base = match target.split() {
                _ if request.placing == Placing::InPlace => RelPath::default(),
                Some((parent, _)) if kind != Kind::Folder => parent,
                _ => target.clone(),
            };
            Tree::new(
                Some(root),
                Scope {
                    base: base.clone(),
                    target,
                },
                base,
            )
        }
    };
    let notes = &Notes::default();
    let side = Side {
        wire,
        request,
        tree: &tree,
        rules: &rules,
        notes,
    };
    let token = fastrand::u128(..);
    let door = remote.then(|| Door::open(token).ok()).flatten();
    let copy = Copy {
        side,
        token,
        door: Mutex::new(door),
    };
    match request.direction {
        Direction::Push => copy.take_push(home)?,
        Direction::Pull => copy.give_pull()?,
    }
    // The client hangs up first: the end of another stream could overtake the last message.
    Err(wire.receive()?.out_of_turn())
}

struct Copy<'a> {
    side: Side<'a>,
    token: u128,
    door: Mutex<Option<Door>>,
}

impl Copy<'_> {
    fn state(&self, create: bool) -> io::Result<Dir> {
        let root = self.side.tree.root()?;
        match create {
            true => root.make_all([STATE.as_bytes()], 0o700),
            false => root.child(STATE.as_bytes()),
        }
    }

    fn records(&self) -> Result<Records> {
        let state = self.state(false).ok();
        state.map_or_else(
            || Ok(Records::default()),
            |state| Records::load(&state).map_err(unreadable_records),
        )
    }

    fn ready(&self) -> Result<()> {
        let (base, token) = (self.side.tree.scope.base.clone(), self.token);
        self.side.wire.send(&Message::Ready { base, token })
    }

    fn await_go(&self) -> Result<()> {
        match self.side.wire.receive()? {
            Message::Go if !self.side.request.dry_run => {}
            other => return Err(other.out_of_turn()),
        }
        // Not earlier, or data on another stream could overtake the go-ahead.
        if let Some(door) = lock(&self.door).take() {
            door.admit(self.side.wire);
        }
        Ok(())
    }

    fn done(&self, copied: Amount) -> Result<()> {
        let mut outbox = self.side.wire.outbox();
        outbox.add_notes(self.side.notes)?;
        outbox.end_with(&Message::Done(copied))
    }

    fn take_push(&self, home: &Home) -> Result<()> {
        let Side {
            wire,
            request,
            notes,
            ..
        } = self.side;
        let take_turn = || {
            let waiting = |holder| _ = wire.send(&Message::Waiting { holder });
            PushLock::take(&self.state(true)?, &request.host, waiting)
        };
        let turn = (!request.dry_run).then(take_turn).transpose();
        let turn = turn.map_err(|cause| home.failed("lock", &cause))?;
        self.ready()?;
        let own = receive::survey(self.side)?;
        let records = self.recovered_records(&own)?;
        let mut plan = receive::plan(self.side, own, Some(&records))?;
        drop(records);
        let mut outbox = wire.outbox();
        plan.add_wants(&mut outbox)?;
        outbox.add_notes(notes)?;
        if !plan.has_work() {
            drop(turn);
            return outbox.end_with(&Message::Planned { work: false });
        }
        outbox.end_with(&Message::Planned { work: true })?;
        self.await_go()?;

        let state = self.state(true).map_err(unsaved_records)?;
        let recorder = Journaled {
            journal: Journal::begin(&state).map_err(unsaved_records)?,
            changes: Mutex::default(),
        };
        // After a failure the journal stays, and the next push makes the records from it.
        let copied = Receiver::new(self.side, &plan, &recorder)?.run()?;
        let mut changes = std::mem::take(&mut plan.changes);
        changes.append(&mut lock(&recorder.changes));
        // Without its generation, a folder of an environment has its contents compared again.
        let unfinished = notes.troubled_folders().into_iter();
        changes.extend(unfinished.map(|folder| Change::new(folder, []).with_generation(0)));
        let forgotten = std::mem::take(&mut plan.forgotten);
        plan.folders.clear();
        Records::save(&state, changes, &forgotten).map_err(unsaved_records)?;
        Journal::discard(&state).map_err(unsaved_records)?;
        drop(turn);
        self.done(copied)
    }

    fn recovered_records(&self, own: &Scan) -> Result<Records> {
        let Ok(state) = self.state(false) else {
            return Ok(Records::default());
        };
        // The killed push may have been of another folder, which this scan has not seen.
        let now =
            |folder: &RelPath, name: &Name| match own.folder(folder).and_then(|f| f.find(name)) {
                Some(entry) => Some(entry.stamp),
                None => self.side.tree.open(folder).ok()?.stamp(name).ok()?,
            };
        let recovered = Journal::recover(&state, now).map_err(unreadable_records)?;
        if recovered.is_empty() || self.side.request.dry_run {
            let mut records = self.records()?;
            records.extend(recovered);
            return Ok(records);
        }
        // This push will vouch for the killed one's files, whose names may not be on the disk yet.
        rustix::fs::syncfs(&state)
            .map_err(|cause| Error::cannot_store("the copy", &cause.into()))?;
        Records::save(&state, recovered, &[]).map_err(unsaved_records)?;
        Journal::discard(&state).map_err(unsaved_records)?;
        self.records()
    }

    fn give_pull(&self) -> Result<()> {
        self.ready()?;
        let scan = send::survey(self.side)?;
        // Records describe a file's own place, and say nothing of what lies at another.
        let records = (self.side.request.placing == Placing::InPlace)
            .then(|| self.records())
            .transpose()?;
        let offer = send::offer(self.side, scan, records.as_ref())?;
        drop(records);
        self.await_go()?;
        let (mut changes, mut size) = (Vec::new(), 0);
        let copied = Sender::new(self.side, &offer).run(&mut |change| {
            size += change.size();
            changes.push(change);
            let plausible = size <= MOST_NAMES * 100;
            plausible
                .then_some(())
                .ok_or_else(|| Error::protocol("it sends too many records"))
        });
        // Also for a pull that broke off. A full or read-only Azure home must not fail a pull, which
        // is the way to make room; without the records, the next push only sets more aside.
        let _ = self
            .state(true)
            .and_then(|state| Records::save(&state, changes, &[]));
        self.done(copied?)
    }
}

struct Journaled {
    journal: Journal,
    changes: Mutex<Vec<Change>>,
}

impl Recorder for Journaled {
    fn intend(&self, change: &Change) -> Result<()> {
        self.journal.intend(change).map_err(unsaved_records)
    }

    fn confirm(&self, change: Change) -> Result<()> {
        lock(&self.changes).push(change);
        Ok(())
    }
}

fn unsaved_records(cause: io::Error) -> Error {
    Error::cannot_store("azsync's records", &cause)
}

fn unreadable_records(cause: io::Error) -> Error {
    Error::Refused(format!(
        "cannot read the records in {STATE}: {cause}. Tell your administrator"
    ))
}
