//! What a push and a pull share at the site: the estimate, the progress and the report.

use std::time::{Duration, Instant};

use azburst_policy::skip::SkipRules;
use crossbeam_channel::RecvTimeoutError;

use super::pulls::Unstored;
use super::session::Session;
use super::stats::CopyStats;
use super::{Remote, Site};
use crate::estimate::{Rates, Tally};
use crate::fs::Tree;
use crate::protocol::{Message, Ready, Request};
use crate::receive::Side;
use crate::report::{Meter, Notes};
use crate::{Amount, Error, Estimate, Progress, Report, Result};

const TICK: Duration = Duration::from_millis(100);
/// More streams are opened once this much has crossed the first, which a small delta never does,
/// and only if enough is left to repay their handshakes.
const WIDEN_AFTER: u64 = 2 << 20;
const WIDEN_FOR: u64 = 64 << 20;

pub type OnProgress<'a> = &'a (dyn Fn(Progress) + Sync);

/// A copy that the server has agreed to.
pub struct Transfer<'a> {
    pub session: Session<'a>,
    pub request: Request,
    pub notes: Notes,
    pub ready: Ready,
    /// What earlier pulls could not record.
    pub unstored: Option<Unstored>,
    pub site: &'a Site,
    pub remote: &'a Remote,
    progress: OnProgress<'a>,
    began: Instant,
}

impl<'a> Transfer<'a> {
    /// For a push, this waits for its turn.
    pub fn begin(
        site: &'a Site,
        remote: &'a Remote,
        request: Request,
        progress: OnProgress<'a>,
    ) -> Result<Self> {
        let began = Instant::now();
        let session = Session::open(site, remote, &Message::Copy(request.clone()))?;
        let unstored = Unstored::of(site, remote);
        let ready = session.talk(|wire| {
            let mut outbox = wire.outbox();
            for change in unstored.iter().flat_map(Unstored::changes) {
                outbox.add(&Message::Stored(change))?;
            }
            outbox.end_with(&Message::End)?;
            loop {
                match wire.receive()? {
                    Message::Waiting { holder } => progress(Progress::Waiting { holder }),
                    Message::Ready(ready) => return Ok(ready),
                    other => return Err(other.out_of_turn()),
                }
            }
        })?;
        progress(Progress::Scanning);
        let notes = Notes::default();
        Ok(Self {
            session,
            request,
            notes,
            ready,
            unstored,
            site,
            remote,
            progress,
            began,
        })
    }

    pub fn side<'b>(&'b self, tree: &'b Tree, rules: &'b SkipRules) -> Side<'b> {
        Side {
            wire: &self.session.wire,
            request: &self.request,
            tree,
            rules,
            notes: &self.notes,
        }
    }

    fn rates(&self) -> Rates {
        let learnt = *CopyStats::of(self.site, self.remote).rates(self.request.direction);
        learnt.capped(self.site.settings.bandwidth.bytes())
    }

    /// Fails if the copy is past either limit, unless it is a dry run.
    pub fn estimate(
        &self,
        count: impl FnOnce(&mut Tally),
        max_bytes: Option<u64>,
        max_time: Option<Duration>,
    ) -> Result<Estimate> {
        let mut tally = Tally::under(&self.request.target);
        count(&mut tally);
        let estimate = tally.estimate(self.rates());
        let over = max_bytes.is_some_and(|most| estimate.total.bytes > most)
            || max_time.is_some_and(|most| estimate.time > most);
        match over && !self.request.dry_run {
            true => Err(Error::OverLimit(Box::new(estimate))),
            false => Ok(estimate),
        }
    }

    /// Gives the go-ahead and runs `copy`, whose progress `meter` shows.
    pub fn carry(
        &self,
        estimate: &Estimate,
        meter: &Meter,
        copy: impl FnOnce() -> Result<Amount>,
    ) -> Result<Amount> {
        let (began, transport) = (Instant::now(), &self.session.wire.transport);
        let (total, wire_before) = (estimate.total, transport.bytes());
        let show = |done: Amount| {
            let done = Amount {
                files: done.files.min(total.files),
                bytes: done.bytes.min(total.bytes),
            };
            let left = estimate.time_left(done, began.elapsed());
            (self.progress)(Progress::Copying { done, total, left });
        };
        show(Amount::default());
        self.session.wire.send(&Message::Go)?;
        let (running, stopped) = crossbeam_channel::bounded::<()>(0);
        let watch = || {
            let mut may_widen = self.site.settings.bandwidth.bytes() == 0;
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let done = meter.read();
                show(done);
                let left = total.bytes.saturating_sub(done.bytes);
                if may_widen && transport.bytes() - wire_before > WIDEN_AFTER && left > WIDEN_FOR {
                    may_widen = false;
                    self.session.widen(self.ready.token);
                }
            }
        };
        let copied = std::thread::scope(|scope| {
            // If this thread cannot start, the copy still runs, but shows no progress.
            let _ = std::thread::Builder::new().spawn_scoped(scope, watch);
            let _running = running;
            copy()
        })?;
        self.learn(copied, transport.bytes() - wire_before, began.elapsed());
        Ok(copied)
    }

    fn learn(&self, copied: Amount, wire_bytes: u64, took: Duration) {
        if let Some(learnt) = self.rates().after(copied, wire_bytes, took) {
            let direction = self.request.direction;
            CopyStats::update(self.site, self.remote, |stats| {
                *stats.rates(direction) = learnt
            });
        }
    }

    pub fn report(&self, estimate: Estimate, copied: Amount) -> Report {
        let (notes, skipped) = self.notes.take();
        Report {
            copied: if self.request.dry_run {
                estimate.total
            } else {
                copied
            },
            estimate,
            elapsed: self.began.elapsed(),
            wire_bytes: self.session.wire.transport.bytes(),
            skipped,
            notes,
            links: Vec::new(),
        }
    }
}
