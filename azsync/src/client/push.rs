//! A push, from the site's end.

use std::time::Duration;

use azburst_policy::skip::SkipRules;

use super::memory::{LastPush, Memory};
use super::transfer::{OnProgress, Transfer};
use super::{Remote, Site};
use crate::fs::Tree;
use crate::protocol::{Request, Wire};
use crate::receive::Side;
use crate::records::Direction;
use crate::send::{self, Sender};
use crate::{Amount, Error, RelPath, Report, Result};

#[derive(Clone, Debug, Default)]
pub struct PushOptions {
    /// The whole home by default.
    pub folder: RelPath,
    pub force: bool,
    pub dry_run: bool,
    /// Leaves out what was pulled and then removed from Azure.
    pub automatic: bool,
    /// Past either, the push ends in [`Error::OverLimit`] and copies nothing.
    pub max_bytes: Option<u64>,
    pub max_time: Option<Duration>,
    /// Under these folders, the report also names what is skipped or is left only in Azure.
    pub watch: Vec<RelPath>,
}

/// A push whose turn it is. It covers all that is written before [`Push::run`].
pub struct Push<'a> {
    site: &'a Site,
    remote: &'a Remote,
    options: PushOptions,
    rules: SkipRules,
    transfer: Transfer<'a>,
}

impl<'a> Push<'a> {
    pub fn begin(
        site: &'a Site,
        remote: &'a Remote,
        options: PushOptions,
        progress: OnProgress<'a>,
    ) -> Result<Self> {
        let folder = &options.folder;
        let (request, rules) = site.request(Direction::Push, folder.clone())?;
        remote.check_apart(site, &rules)?;
        let is_dir = site.real_home.join(folder.as_path()).is_dir();
        if let Some(rule) = rules.why(&site.real_home, folder.as_path(), is_dir) {
            return Err(Error::Usage(format!(
                "~/{folder} is not pushed: {rule}. Put what your job needs in another folder"
            )));
        }
        let request = Request {
            force: options.force,
            automatic: options.automatic,
            dry_run: options.dry_run,
            watch: options.watch.clone(),
            ..request
        };
        let transfer = Transfer::begin(site, remote, request, progress)
            .inspect_err(|error| remember(site, remote, &options, Err(error)))?;
        Ok(Self {
            site,
            remote,
            options,
            rules,
            transfer,
        })
    }

    /// When this returns well, what it counts as copied is on the far side's disk.
    pub fn run(self) -> Result<Report> {
        let outcome = self.transfer.session.talk(|wire| self.copy(wire));
        remember(self.site, self.remote, &self.options, outcome.as_ref());
        outcome
    }

    fn copy(&self, wire: &Wire) -> Result<Report> {
        let Self {
            transfer,
            options,
            rules,
            ..
        } = self;
        let tree = &Tree::in_place(Some(self.site.open()?), options.folder.clone());
        let (request, notes) = (&transfer.request, &transfer.notes);
        let side = Side {
            wire,
            request,
            tree,
            rules,
            notes,
        };
        let offer = send::offer(side, send::survey(side)?, None)?;
        let estimate = transfer.estimate(
            |tally| offer.tally(tally),
            options.max_bytes,
            options.max_time,
        )?;
        let mut copied = Amount::default();
        if offer.work && !options.dry_run {
            let sender = Sender::new(side, &offer);
            let mut no_records = |_| Err(Error::protocol("it sends records in a push"));
            copied = transfer.carry(&estimate, &sender.progress, || sender.run(&mut no_records))?;
        }
        Ok(transfer.report(estimate, copied))
    }
}

fn remember(site: &Site, remote: &Remote, options: &PushOptions, outcome: Result<&Report, &Error>) {
    let (succeeded, outcome) = match outcome {
        _ if options.dry_run => return,
        Err(Error::OverLimit(_)) if !options.automatic => return,
        Ok(report) => (report.failures().next().is_none(), report.to_string()),
        Err(error) => (false, error.to_string()),
    };
    let last = LastPush {
        ended: jiff::Timestamp::now(),
        folder: options.folder.in_home(),
        automatic: options.automatic,
        succeeded,
        outcome,
    };
    Memory::update(site, remote, |memory| memory.last_push = Some(last));
}
