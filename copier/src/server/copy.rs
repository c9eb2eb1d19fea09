//! The server's part in a push and in a pull.

use std::sync::Mutex;

use azburst_policy::skip::SkipRules;
use azburst_text::counted;

use super::home::{Home, PushLock, mark_change};
use super::join::JoinListener;
use super::projects;
use super::recorder::ServerRecorder;
use crate::entry::Kind;
use crate::fs::attic::{self, Shelf};
use crate::fs::{STATE, Tree};
use crate::parallel::lock;
use crate::path::RelPath;
use crate::protocol::{MOST_RECORD_BYTES, Message, Placing, Ready, Request, Wire};
use crate::receive::{self, Receiver, Side};
use crate::records::{Change, Direction, Records};
use crate::report::{NoteKind, Notes};
use crate::results::Began;
use crate::scan::Role;
use crate::send::{self, Sender};
use crate::{Amount, Error, Result, shelves};

const MOST_SHELVES_NAMED: usize = 20;

pub fn serve(wire: &Wire, home: &Home, request: &Request, remote: bool) -> Result<()> {
    let pulls = unstored_pulls(wire)?;
    let rules = SkipRules::new(&request.lists).map_err(Error::protocol)?;
    let rules = request.adjust(rules);
    let target = &request.target;
    if !target.starts_with(&request.base) || !request.picked.is_sorted() {
        return Err(Error::protocol("it asks for a folder outside the copy"));
    }
    let (root, base) = match request.direction {
        Direction::Push if target.own_names().any(|name| name == STATE.as_bytes()) => {
            return Err(Error::Usage(format!(
                "{STATE} is azsync's own, and is never pushed"
            )));
        }
        Direction::Push if request.dry_run => (home.open()?, request.base.clone()),
        Direction::Push => (Some(home.open_or_create()?), request.base.clone()),
        Direction::Pull => {
            let (root, kind) = home.open_to(target, target.starts_with(&attic::path()))?;
            let base = match request.placing {
                Placing::InPlace => request.base.clone(),
                _ if kind != Kind::Folder => target.parent(),
                _ => target.clone(),
            };
            (Some(root), base)
        }
    };
    let tree = Tree::new(root, request.scope(base.clone()), base);
    let notes = &Notes::default();
    let side = Side {
        wire,
        request,
        tree: &tree,
        rules: &rules,
        notes,
    };
    let token = fastrand::u128(..);
    let join_listener = remote.then(|| JoinListener::open(token).ok()).flatten();
    let copy = Copy {
        side,
        recorder: ServerRecorder::new(&tree, request),
        token,
        join_listener: Mutex::new(join_listener),
    };
    match request.direction {
        Direction::Push => copy.take_push(home, pulls)?,
        Direction::Pull => copy.give_pull(pulls)?,
    }
    // The client hangs up first: the end of another stream could overtake the last message.
    Err(wire.receive()?.out_of_turn())
}

fn unstored_pulls(wire: &Wire) -> Result<Vec<Change>> {
    let (mut changes, mut size) = (Vec::new(), 0);
    loop {
        match wire.receive()? {
            Message::Stored(change) => changes.push(counting(change, &mut size)?),
            Message::End => return Ok(changes),
            other => return Err(other.out_of_turn()),
        }
    }
}

fn counting(change: Change, size: &mut usize) -> Result<Change> {
    *size += change.size();
    let plausible = (*size <= MOST_RECORD_BYTES).then_some(change);
    plausible.ok_or_else(|| Error::protocol("it sends too many records"))
}

struct Copy<'a> {
    side: Side<'a>,
    recorder: ServerRecorder<'a>,
    token: u128,
    join_listener: Mutex<Option<JoinListener>>,
}

impl Copy<'_> {
    /// The site scans only after this. So whatever the records say that a pull brought, it sees.
    fn ready(&self, kept: bool, removals: Option<Began>) -> Result<()> {
        if self.recorder.is_stranger() {
            let why = "its ~/.azsync/id is new, so azsync does not know what it has removed before now. \
                       `azsync rm --force` takes that from Azure";
            self.side
                .notes
                .add(NoteKind::NewHome, RelPath::default(), why);
        }
        self.side.wire.send(&Message::Ready(Ready {
            base: self.side.tree.scope.base.clone(),
            token: self.token,
            stored: !self.side.request.dry_run && self.recorder.save().is_ok(),
            kept,
            removals,
        }))
    }

    fn await_go(&self) -> Result<()> {
        match self.side.wire.receive()? {
            Message::Go if !self.side.request.dry_run => {}
            other => return Err(other.out_of_turn()),
        }
        // Not earlier, or data on another stream could overtake the go-ahead.
        if let Some(join_listener) = lock(&self.join_listener).take() {
            join_listener.admit(self.side.wire);
        }
        Ok(())
    }

    fn done(&self, copied: Amount) -> Result<()> {
        let mut outbox = self.side.wire.outbox();
        outbox.add_notes(self.side.notes)?;
        outbox.end_with(&Message::Done(copied))
    }

    fn take_push(&self, home: &Home, pulls: Vec<Change>) -> Result<()> {
        let (Side { wire, request, .. }, recorder) = (self.side, &self.recorder);
        let take_turn = || {
            let waiting = |holder| _ = wire.send(&Message::Waiting { holder });
            let who = format!("a push from {:.64}", request.host);
            let turn = PushLock::take(&recorder.state(true)?, &who, waiting)?;
            let root = self.side.tree.root()?;
            attic::expire(root, request.attic_expiry, Shelf::has_only_copies);
            projects::make_base(self.side.tree)?;
            Ok(turn)
        };
        let turn = (!request.dry_run).then(take_turn).transpose();
        let turn = turn.map_err(|cause| home.failed("lock", &cause))?;
        let (records, kept) = (recorder.open(&pulls, turn.is_some())?, recorder.kept()?);
        drop(pulls);
        self.ready(false, None)?;
        let mut plan = receive::plan_push(self.side, &records, &kept)?;
        drop(records);
        recorder.add(std::mem::take(&mut plan.changes));
        let mut outbox = wire.outbox();
        plan.add_wants(&mut outbox)?;
        outbox.add_notes(self.side.notes)?;
        if !plan.has_work() {
            // A full home must not fail a push that has nothing to store. The next one only reads again.
            let _ = turn.map(|_held| recorder.close());
            return outbox.end_with(&Message::Planned { work: false });
        }
        outbox.end_with(&Message::Planned { work: true })?;
        // What was learnt by reading holds even if the user has to be asked first.
        self.await_go()
            .inspect_err(|_| drop(turn.as_ref().map(|_| recorder.close())))?;
        let root = self.side.tree.root().ok();
        root.into_iter().for_each(mark_change);
        let copied = Receiver::new(self.side, &plan, recorder)?.run();
        root.into_iter().for_each(mark_change);
        drop(plan);
        let copied = copied.inspect_err(|_| recorder.close_after_failure())?;
        recorder.close()?;
        drop(turn);
        self.done(copied)
    }

    fn give_pull(&self, pulls: Vec<Change>) -> Result<()> {
        let (Side { wire, request, .. }, recorder) = (self.side, &self.recorder);
        let mut records = recorder.open(&pulls, false)?;
        if request.placing != Placing::InPlace {
            // Records describe a file's own place, and say nothing of what lies at another.
            records = Records::default();
        }
        let began = request.results.as_ref().map(Began::of);
        let root = self.side.tree.root().ok();
        let is_freed = |began: &Began| root.is_some_and(|root| began.is_before_freeing(root));
        let removals =
            began.filter(|began| request.results.is_some_and(|r| r.removals) && !is_freed(began));
        self.ready(recorder.kept()?.covers(&request.target), removals)?;
        let scan = send::survey(self.side, Role::Giving(began))?;
        self.name_originals();
        let no_jobs = &|| Err(Error::protocol("it asks about jobs in a pull"));
        let offer = send::offer(self.side, scan, Some(&records), no_jobs)?;
        drop(records);
        self.await_go()?;
        let mut size = 0;
        let copied = Sender::new(self.side, &offer).run(&mut |change| {
            recorder.add([counting(change, &mut size)?]);
            Ok(())
        });
        // Also for a pull that broke off.
        let saved = recorder.save();
        let copied = copied?;
        if saved.is_err() {
            wire.send(&Message::NotStored)?;
        }
        self.done(copied)
    }

    /// Says where the attic has versions of the target that the site never had.
    fn name_originals(&self) {
        let Side { tree, notes, .. } = self.side;
        let root = tree.root().ok();
        let found = root.and_then(|root| shelves::originals(root, &tree.scope.target).ok());
        for shelved in found.into_iter().flatten().take(MOST_SHELVES_NAMED) {
            let (files, place) = (counted(shelved.amount.files, "file"), shelved.place());
            let detail = format!("{files} that the site never had: {place}");
            notes.add(NoteKind::InAttic, shelved.common, detail);
        }
    }
}
