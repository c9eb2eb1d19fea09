//! Brings jobs' results and logs to the site.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use azburst_api::errand::Results;
use azburst_copier::{
    self as copier, Asker, Error, Name, NoteKind, PullOptions, RelPath, Remote, Site,
};
use azburst_policy::projects::{self, at_site};
use azburst_policy::{RegionName, Size};
use jiff::Timestamp;

use super::place::{in_home, outermost};
use super::projects::{in_copies, view_of};
use super::{OnProgress, failure, parents};
use crate::Context;
use crate::work::{Answer, Batch, Work};

/// They are made in this order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Pull {
    /// A working directory comes after a job's logs and needs, since its last file may say that all is done.
    is_last: bool,
    region: RegionName,
    path: RelPath,
    picked: BTreeSet<Name>,
    removals: bool,
    keep_replaced: bool,
    umask: Option<u16>,
}

/// How long ago a job began, and when.
type Start = (Duration, Timestamp);

fn older(one: Start, other: Start) -> Start {
    (one.0.max(other.0), one.1.min(other.1))
}

pub fn run(context: &Context, batch: &Batch, began: Instant, progress: OnProgress) -> Vec<Answer> {
    let site = match Site::at(context.home.path.clone(), Some(&context.config)) {
        Ok(site) => site,
        Err(error) => return vec![failure(error.to_string(), &error)],
    };
    let finder = parents::ParentFinder::new(context, &batch.works);
    let mut logs = Vec::new();
    let wanted = batch.works.iter().map(|work| match work {
        Work::Results(results) => {
            // What `tail -f` has open gets its last lines before a pull can replace it.
            logs.extend(results.logs.iter().filter(|_| !results.keep_replaced));
            let earlier = results
                .restarted
                .map(|job| parents::first_start(context, job));
            let mut results = results.clone();
            if let Some(first) = earlier.transpose()?.flatten() {
                (results.age, results.since) = older(
                    (results.age, results.since),
                    (parents::age_of(first), first),
                );
            }
            pulls(context, &site, &batch.region, &results)
        }
        Work::Parents(parents) => {
            let found = finder.results(parents)?.into_iter();
            let each = found.map(|(region, results)| pulls(context, &site, &region, &results));
            Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
        }
        Work::Logs(files) => {
            logs.extend(files);
            Ok(Vec::new())
        }
        Work::Push(_) => Ok(Vec::new()),
    });
    let wanted: Vec<Result<Vec<(Pull, Start)>, Error>> = wanted.collect();
    let is_last = !matches!(batch.works.first(), Some(Work::Logs(_)));
    // A pull brings whatever this misses.
    let _ = follow(context, &site, &batch.region, &logs, is_last);

    let mut starts = BTreeMap::<&Pull, Start>::new();
    for (pull, start) in wanted.iter().flatten().flatten() {
        let oldest = starts.entry(pull).or_insert(*start);
        *oldest = older(*start, *oldest);
    }
    let mut outcomes = BTreeMap::new();
    for (pull, (age, since)) in starts {
        let start = (age + began.elapsed(), since);
        outcomes.insert(pull, bring(context, &site, pull, start, progress));
    }
    let answers = wanted.iter().zip(&batch.works).map(|(pulls, work)| {
        let error = match pulls {
            Ok(pulls) => pulls
                .iter()
                .find_map(|(pull, _)| outcomes[pull].as_ref().err()),
            Err(error) => Some(error),
        };
        let answer = error.map_or_else(Answer::done, |error| failure(error.to_string(), error));
        if let Work::Parents(_) = work {
            finder.note(&batch.region, &answer);
        }
        answer
    });
    answers.collect()
}

fn pulls(
    context: &Context,
    site: &Site,
    region: &RegionName,
    results: &Results,
) -> Result<Vec<(Pull, Start)>, Error> {
    let place = |path: &String| in_home(context, region, Path::new(path)).ok();
    let folders = outermost(results.folders.iter().filter_map(place).collect());
    let comes_anyway = |log: &RelPath| {
        let is_hidden = log.as_bytes().starts_with(b".");
        folders
            .iter()
            .any(|folder| log.starts_with(folder) && !(folder.is_top() && is_hidden))
    };
    let logs = results.logs.iter().filter_map(place);
    let logs = logs.filter(|log| !comes_anyway(log));
    let logs = Vec::from_iter(logs);
    let mut needs = Vec::new();
    if let Some(job) = results
        .view_of
        .filter(|_| !context.config.sync.project_dirs.is_empty())
    {
        let remote = Remote::of_region(&context.config, region.as_str())?;
        let view = view_of(&mut Asker::new(site, &remote)?, job)?.unwrap_or_default();
        let own = Vec::from_iter(folders.iter().chain(&logs).map(|it| site.on_disk(it)));
        needs = projects::outermost(view.paths);
        // Azure's word is not taken for where a link leads.
        needs.retain(|path| {
            context.projects.needed_for(path) == [path.clone()]
                && !own.iter().any(|own| path.starts_with(own))
        });
    }
    let whole = logs.into_iter().chain(folders.iter().cloned());
    let copies = in_copies(needs)
        .into_iter()
        .chain(whole.map(|path| (path, BTreeSet::new())));
    let pull = |(path, picked): (RelPath, BTreeSet<Name>)| Pull {
        is_last: picked.is_empty() && folders.contains(&path),
        region: region.clone(),
        path,
        picked,
        removals: results.removals,
        keep_replaced: results.keep_replaced,
        umask: results.umask,
    };
    let start = (results.age, results.since);
    Ok(copies.map(|copy| (pull(copy), start)).collect())
}

/// With `only_begun`, those that the site has a part of.
fn follow(
    context: &Context,
    site: &Site,
    region: &RegionName,
    logs: &[&String],
    only_begun: bool,
) -> Result<(), Error> {
    let logs = logs
        .iter()
        .filter_map(|log| in_home(context, region, Path::new(log)).ok());
    let is_begun = |log: &RelPath| at_site(&context.home.real_path, log.as_path()).exists();
    let logs = outermost(logs.filter(|log| !only_begun || is_begun(log)).collect());
    if logs.is_empty() {
        return Ok(());
    }
    let remote = Remote::of_region(&context.config, region.as_str())?;
    let mut asker = Asker::new(site, &remote)?;
    for log in logs {
        // One log that cannot be written does not stop the others.
        if let Err(error @ Error::Unreachable(_)) =
            copier::follow(&mut asker, &log, context.config.submit.largest_push.bytes())
        {
            return Err(error);
        }
    }
    Ok(())
}

fn bring(
    context: &Context,
    site: &Site,
    pull: &Pull,
    (age, since): Start,
    progress: OnProgress,
) -> Result<(), Error> {
    let largest = context.config.submit.largest_push.bytes();
    let most = site
        .free_space(&pull.path)
        .map_or(largest, |free| free.min(largest));
    let options = PullOptions {
        folder: pull.path.clone(),
        picked: pull.picked.clone(),
        umask: pull.umask,
        results: Some(copier::Results {
            age,
            since,
            removals: pull.removals,
            keep_replaced: pull.keep_replaced,
        }),
        max_bytes: Some(most),
        ..PullOptions::default()
    };
    let remote = Remote::of_region(&context.config, pull.region.as_str())?;
    let report = match copier::pull(site, &remote, &options, progress) {
        Err(Error::Missing(_)) => return Ok(()),
        Err(Error::OverLimit(estimate)) => {
            let limit = match most == largest {
                true => "an automatic copy takes at most",
                false if pull.path.is_in_projects() => "their folder has room for",
                false => "your home has room for",
            };
            let (total, most) = (estimate.total, Size::from_bytes(most));
            return Err(Error::Refused(format!(
                "they are {total}, and {limit} {most}"
            )));
        }
        other => other?.0,
    };
    // Another job in the folder may be writing a file, or have just removed it.
    let is_lost = |kind| !matches!(kind, NoteKind::Changing | NoteKind::Vanished);
    let lost = report.failures().find(|note| is_lost(note.kind));
    lost.map_or(Ok(()), |note| Err(Error::Refused(note.to_string())))
}
