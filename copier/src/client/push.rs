//! A push, from the site's end.

use std::collections::BTreeSet;
use std::time::Duration;

use azburst_policy::skip::SkipRules;

use super::destination::Destination;
use super::stats::{CopyStats, LastPush};
use super::transfer::{OnProgress, Transfer};
use super::{Remote, Site};
use crate::fs::attic;
use crate::path::Name;
use crate::protocol::Request;
use crate::records::Direction;
use crate::scan::Role;
use crate::send::{self, Sender};
use crate::{Amount, Error, RelPath, Report, Result};

#[derive(Clone, Debug, Default)]
pub struct PushOptions {
    /// The whole home by default.
    pub folder: RelPath,
    /// Unless there are none, only these names in the folder.
    pub picked: BTreeSet<Name>,
    pub force: bool,
    pub dry_run: bool,
    /// For a job: leaves out what was pulled and then removed from Azure, or removed where a job runs.
    pub automatic: bool,
    /// Past either, the push ends in [`Error::OverLimit`] and copies nothing.
    pub max_bytes: Option<u64>,
    pub max_time: Option<Duration>,
    /// Under these folders, the report also names what is skipped or is left only in Azure.
    pub watch: Vec<RelPath>,
}

/// A push whose turn it is. It covers all that is written before [`Push::run`].
pub struct Push<'a> {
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
        let (lists, rules) = site.skip_rules()?;
        remote.check_apart(site, &rules)?;
        let not_pushed = |rule| {
            Error::Usage(format!(
                "{} is not pushed: {rule}. Put what your job needs in another folder",
                folder.in_home()
            ))
        };
        let is_dir = site.on_disk(folder).is_dir();
        site.rules_at(&rules, folder, is_dir).map_err(not_pushed)?;
        let request = Request {
            picked: options.picked.iter().cloned().collect(),
            force: options.force,
            automatic: options.automatic,
            watch: options.watch.clone(),
            ..site.request(Direction::Push, folder.clone(), lists, options.dry_run)?
        };
        // The scan meets no ignore file above its base.
        let rules = site
            .rules_at(&rules, &request.base, true)
            .map_err(not_pushed)?;
        let transfer = Transfer::begin(site, remote, request, progress)
            .inspect_err(|error| remember(site, remote, &options, Err(error)))?;
        if let Some(unstored) = transfer.unstored.as_ref().filter(|_| transfer.ready.stored) {
            unstored.clear_if_as_read();
        }
        Ok(Self {
            options,
            rules,
            transfer,
        })
    }

    /// When this returns well, what it counts as copied is on the far side's disk.
    pub fn run(self) -> Result<Report> {
        self.run_beside(&|| Ok(Vec::new()))
    }

    /// As [`Push::run`], for a caller who knows in which folders the user's jobs are running in
    /// Azure. `busy` is asked for them at most once, and only if Azure lacks a file that was pushed.
    pub fn run_beside(self, busy: &dyn Fn() -> Result<Vec<RelPath>>) -> Result<Report> {
        let outcome = self.transfer.session.talk(|_| self.copy(busy));
        let Transfer { site, remote, .. } = self.transfer;
        remember(site, remote, &self.options, outcome.as_ref());
        outcome
    }

    fn copy(&self, busy: send::Busy) -> Result<Report> {
        let (transfer, options) = (&self.transfer, &self.options);
        let base = &transfer.request.base;
        let scope = transfer.request.scope(base.clone());
        let tree = &Destination::in_place(transfer.site, base).tree(scope, None)?;
        let side = transfer.side(tree, &self.rules);
        if let Ok(home) = tree.root()
            && !options.dry_run
            && base.is_top()
        {
            attic::expire(home, side.request.attic_expiry, |_| true);
        }
        let home = &*transfer.site.real_home;
        let scan = send::survey(side, Role::Pushing { home })?;
        let links = scan.links_in(&options.watch);
        let offer = send::offer(side, scan, None, busy)?;
        let count = |tally: &mut _| offer.tally(tally);
        let estimate = transfer.estimate(count, options.max_bytes, options.max_time)?;
        let mut copied = Amount::default();
        if offer.work && !options.dry_run {
            let sender = Sender::new(side, &offer);
            let mut no_records = |_| Err(Error::protocol("it sends records in a push"));
            copied = transfer.carry(&estimate, &sender.progress, || sender.run(&mut no_records))?;
        }
        Ok(Report {
            links,
            ..transfer.report(estimate, copied)
        })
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
    CopyStats::update(site, remote, |stats| stats.last_push = Some(last));
}
