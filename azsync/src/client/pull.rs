//! A pull, from the site's end.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use super::destination::Destination;
use super::transfer::{OnProgress, Transfer};
use super::{Remote, Site};
use crate::fs::{ATTIC, STATE, Scope, Tree};
use crate::protocol::{Message, Placing, Request, Wire};
use crate::receive::{self, Receiver, Recorder, Side};
use crate::records::{Change, Direction};
use crate::{Amount, Error, Progress, RelPath, Report, Result};

#[derive(Clone, Debug, Default)]
pub struct PullOptions {
    pub folder: RelPath,
    pub force: bool,
    pub dry_run: bool,
    pub dated: bool,
    /// An absolute path, which gets what the folder holds.
    pub to: Option<PathBuf>,
    /// Past this, the pull ends in [`Error::OverLimit`] and copies nothing.
    pub max_time: Option<Duration>,
}

/// Returns the report, and the folder that was written if it is not the one that was named.
pub fn pull(
    site: &Site,
    remote: &Remote,
    options: &PullOptions,
    progress: OnProgress,
) -> Result<(Report, Option<PathBuf>)> {
    let target = &options.folder;
    check_target(target)?;
    let to = options
        .to
        .as_ref()
        .map(|to| Destination::at(site, to))
        .transpose()?;
    let (request, rules) = site.request(Direction::Pull, target.clone())?;
    remote.check_apart(site, &rules)?;
    let placing = match (options.dated, &to) {
        (true, _) => Placing::Dated,
        (false, Some(_)) => Placing::Elsewhere,
        (false, None) => Placing::InPlace,
    };
    let request = Request {
        placing,
        force: options.force,
        dry_run: options.dry_run,
        watch: vec![target.clone()],
        ..request
    };
    let rules = &request.adjust(rules);
    let _turn = (!options.dry_run).then(|| take_turn(site, progress));
    let transfer = Transfer::begin(site, remote, request, progress)?;

    let base = checked_base(&transfer)?;
    let destination = match (placing, to) {
        (Placing::Dated, Some(to)) => to.dated()?,
        (Placing::Dated, None) => {
            Destination::at(site, &site.real_home.join(base.as_path()))?.dated()?
        }
        (_, to) => to.unwrap_or_else(|| Destination::home(site)),
    };
    let scope = Scope {
        base,
        target: target.clone(),
    };
    let tree = &Tree::new(
        Some(destination.open_root()?),
        scope,
        destination.at.clone(),
    );
    let (wire, request, notes) = (&transfer.session.wire, &transfer.request, &transfer.notes);
    let side = Side {
        wire,
        request,
        tree,
        rules,
        notes,
    };
    let report = transfer
        .session
        .talk(|_| copy(&transfer, side, &destination, options))?;
    Ok((
        report,
        (placing != Placing::InPlace).then(|| destination.path()),
    ))
}

fn copy(
    transfer: &Transfer,
    side: Side,
    destination: &Destination,
    options: &PullOptions,
) -> Result<Report> {
    let wire = side.wire;
    let mut plan = receive::plan(side, receive::survey(side)?, None)?;
    let estimate = transfer.estimate(|tally| plan.tally(tally), None, options.max_time)?;
    if options.dry_run {
        return Ok(transfer.report(estimate, Amount::default()));
    }
    destination.make(plan.base_mode)?;
    let mut copied = Amount::default();
    if plan.has_work() {
        let mut outbox = wire.outbox();
        plan.add_wants(&mut outbox)?;
        outbox.end_with(&Message::Planned { work: true })?;
        // What --to puts in the home may be the next job's input, so a push must not hold it back.
        let recorded = destination.in_home && side.request.placing != Placing::Elsewhere;
        let recorder = ToServer(recorded.then_some(wire));
        let receiver = Receiver::new(side, &plan, &recorder)?;
        copied = transfer.carry(&estimate, &receiver.progress, || receiver.run())?;
        wire.send(&Message::Done(copied))?;
        match wire.receive_noting(side.notes)? {
            Message::Done(_) => {}
            other => return Err(other.out_of_turn()),
        }
    }
    Ok(transfer.report(estimate, copied))
}

/// A skipped folder can be pulled by its name, since a job may have written there. These cannot.
fn check_target(target: &RelPath) -> Result<()> {
    let names: Vec<_> = target.names().collect();
    let state = names.iter().position(|name| *name == STATE.as_bytes());
    if names.contains(&&b".ssh"[..]) {
        Err(Error::Usage("`.ssh` is never copied".into()))
    } else if state.is_some_and(|at| names.get(at + 1) != Some(&ATTIC.as_bytes())) {
        Err(Error::Usage(format!(
            "{STATE} is azsync's own. Of it, only {STATE}/{ATTIC} can be pulled"
        )))
    } else {
        Ok(())
    }
}

/// The server says whether the target is a folder or a file in one, and no more than that.
fn checked_base(transfer: &Transfer) -> Result<RelPath> {
    let (base, target) = (&transfer.base, &transfer.request.target);
    let sound = match transfer.request.placing {
        Placing::InPlace => base.is_top(),
        Placing::Elsewhere | Placing::Dated => {
            base == target || target.split().is_some_and(|(parent, _)| parent == *base)
        }
    };
    sound
        .then(|| base.clone())
        .ok_or_else(|| Error::protocol("it offers another folder"))
}

/// Pulls take turns, or one could fail the other by clearing away its temporary files. `None` in a
/// home that cannot hold the lock, which must not keep results from a project directory.
fn take_turn(site: &Site, progress: OnProgress) -> Option<File> {
    let state = site.open().ok()?.make_all([STATE.as_bytes()], 0o700).ok()?;
    let file = state.open_or_create(b"pull.lock").ok()?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        progress(Progress::Waiting {
            holder: "another pull".into(),
        });
        file.lock().ok()?;
    }
    Some(file)
}

struct ToServer<'a>(Option<&'a Wire>);

impl Recorder for ToServer<'_> {
    fn confirm(&self, change: Change) -> Result<()> {
        self.0
            .map_or(Ok(()), |wire| wire.send(&Message::Stored(change)))
    }
}
