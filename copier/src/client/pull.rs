//! A pull, from the site's end.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use azburst_policy::skip::{Rule, SkipLists, SkipRules};

use super::destination::Destination;
use super::pulls::Turn;
use super::transfer::{OnProgress, Transfer};
use super::{Remote, Site};
use crate::fs::{ATTIC, STATE};
use crate::path::Name;
use crate::protocol::{Message, Placing, Request, Wire};
use crate::receive::{self, Receiver, Recorder, Side};
use crate::records::{Change, Direction, Log};
use crate::{Amount, Error, RelPath, Report, Result, Results};

#[derive(Clone, Debug, Default)]
pub struct PullOptions {
    pub folder: RelPath,
    /// Unless there are none, only these names in the folder.
    pub picked: BTreeSet<Name>,
    /// The job's, for the modes of its files in a project folder. By default, this process's.
    pub umask: Option<u16>,
    pub force: bool,
    pub dry_run: bool,
    pub dated: bool,
    /// Brings only what the site has nothing of.
    pub fill: bool,
    /// An absolute path, which gets what the folder holds.
    pub to: Option<PathBuf>,
    pub results: Option<Results>,
    /// Past either, the pull ends in [`Error::OverLimit`] and copies nothing.
    pub max_time: Option<Duration>,
    pub max_bytes: Option<u64>,
}

/// Returns the report, and the folder that was written if it is not the one that was named.
pub fn pull(
    site: &Site,
    remote: &Remote,
    options: &PullOptions,
    progress: OnProgress,
) -> Result<(Report, Option<PathBuf>)> {
    let (lists, rules) = site.skip_rules()?;
    remote.check_apart(site, &rules)?;
    pull_by(site, remote, options, lists, progress)
}

/// By these skip lists, and from any folder.
pub(super) fn pull_by(
    site: &Site,
    remote: &Remote,
    options: &PullOptions,
    lists: SkipLists,
    progress: OnProgress,
) -> Result<(Report, Option<PathBuf>)> {
    let target = &options.folder;
    check_target(target)?;
    let to = options.to.as_ref().map(|to| Destination::at(site, to));
    let to = to.transpose()?;
    let rules = SkipRules::new(&lists).map_err(|error| Error::Local(error.to_string()))?;
    let placing = match (options.dated, &to) {
        (true, _) => Placing::Dated,
        (false, Some(_)) => Placing::Elsewhere,
        (false, None) => Placing::InPlace,
    };
    let began = Instant::now();
    let mut request = Request {
        placing,
        picked: options.picked.iter().cloned().collect(),
        force: options.force,
        watch: vec![target.clone()],
        ..site.request(Direction::Pull, target.clone(), lists, options.dry_run)?
    };
    let rules = &request.adjust(rules);
    let turn = (!options.dry_run)
        .then(|| Turn::take(site, progress))
        .flatten();
    request.results = options.results.map(|results| Results {
        age: results.age + began.elapsed(),
        ..results
    });
    let transfer = Transfer::begin(site, remote, request, progress)?;

    let base = checked_base(&transfer)?;
    let destination = match (placing, to) {
        (Placing::Dated, Some(to)) => to.dated()?,
        (Placing::Dated, None) => Destination::at(site, &site.on_disk(&base))?.dated()?,
        (_, to) => to.unwrap_or_else(|| Destination::in_place(site, &base)),
    };
    let tree = &destination.tree(transfer.request.scope(base), options.umask)?;
    let side = transfer.side(tree, rules);
    // What --to puts in the home may be the next job's input, so a push must not hold it back.
    // And what is on another file system would count as removed as soon as that is unmounted.
    let place = tree.locate(target);
    let recorded = placing != Placing::Elsewhere
        && site.rules_at(rules, &place, true).err() != Some(Rule::OtherMount);
    let turn = turn.as_ref();
    let report = (transfer.session)
        .talk(|_| copy(&transfer, side, &destination, options, recorded, turn))?;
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
    recorded: bool,
    turn: Option<&Turn>,
) -> Result<Report> {
    let (wire, ready) = (side.wire, &transfer.ready);
    let mut plan = receive::plan_pull(side, ready.kept, options.fill, ready.removals)?;
    let count = |tally: &mut _| plan.tally(tally);
    let estimate = transfer.estimate(count, options.max_bytes, options.max_time)?;
    if options.dry_run {
        return Ok(transfer.report(estimate, Amount::default()));
    }
    destination.make(plan.base_mode)?;
    let (mut copied, mut stored) = (Amount::default(), transfer.ready.stored);
    let unstored = transfer.unstored.as_ref().zip(turn);
    // Only in place do its paths mean the same on both sides.
    plan.changes
        .retain(|_| recorded && side.request.placing == Placing::InPlace);
    if plan.has_work() || !plan.changes.is_empty() {
        let mut outbox = wire.outbox();
        plan.add_wants(&mut outbox)?;
        outbox.end_with(&Message::Planned { work: true })?;
        let open_log = || unstored.and_then(|(unstored, turn)| unstored.open(turn));
        let recorder = ToServer(recorded.then(|| (wire, open_log())));
        let mut learnt = std::mem::take(&mut plan.changes).into_iter();
        let receiver = Receiver::new(side, &plan, &recorder)?;
        copied = transfer.carry(&estimate, &receiver.progress, || {
            learnt.try_for_each(|change| recorder.confirm(change))?;
            receiver.run()
        })?;
        wire.send(&Message::Done(copied))?;
        stored = true;
        loop {
            match wire.receive_noting(side.notes)? {
                Message::NotStored if stored => stored = false,
                Message::Done(_) => break,
                other => return Err(other.out_of_turn()),
            }
        }
    }
    if let Some((unstored, turn)) = unstored.filter(|_| stored) {
        unstored.clear(turn);
    }
    Ok(transfer.report(estimate, copied))
}

/// A skipped folder can be pulled by its name, since a job may have written there. These cannot.
pub(super) fn check_target(target: &RelPath) -> Result<()> {
    let names: Vec<_> = target.own_names().collect();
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
    let (base, target) = (&transfer.ready.base, &transfer.request.target);
    let sound = match transfer.request.placing {
        Placing::InPlace => *base == transfer.request.base,
        Placing::Elsewhere | Placing::Dated => {
            base == target || target.split().is_some_and(|(parent, _)| parent == *base)
        }
    };
    sound
        .then(|| base.clone())
        .ok_or_else(|| Error::protocol("it offers another folder"))
}

struct ToServer<'a>(Option<(&'a Wire, Option<Log>)>);

impl Recorder for ToServer<'_> {
    fn confirm(&self, change: Change) -> Result<()> {
        let Some((wire, log)) = self.0.as_ref().filter(|_| !change.is_empty()) else {
            return Ok(());
        };
        change.pages().into_iter().try_for_each(|page| {
            // It is needed only if the server cannot store them either.
            let _ = log.as_ref().map(|log| log.append([&page]));
            wire.send(&Message::Stored(page))
        })
    }
}
