//! One automatic push, and the record that it leaves for `azjob`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::pushes::{Folder, Outcome, Record};
use azburst_copier::{
    Amount, Error, Note, NoteKind, Push, PushOptions, RelPath, Remote, Report, Site,
};
use azburst_model::Job;
use azburst_policy::Size;
use azburst_policy::skip::{Rule, SkipRules, is_credential};
use jiff::Timestamp;

use super::place::{in_home, outermost};
use super::{OnProgress, failure};
use crate::Context;
use crate::work::{Answer, Batch, Pushing, Work};
use crate::workplaces::under_way;

const MOST_DIFFERENCES_KEPT: usize = 100;

/// Each folder takes a session of its own, so more than this are pushed by their parents.
const MOST_FOLDERS: usize = 4;

pub fn run(context: &Context, batch: &Batch, progress: OnProgress) -> Answer {
    let began = Timestamp::now();
    let mut all = Pushing::default();
    for work in &batch.works {
        if let Work::Push(push) = work {
            all.whole_home |= push.whole_home;
            all.working.extend(push.working.iter().cloned());
            all.others.extend(push.others.iter().cloned());
            all.needs.extend(push.needs.iter().cloned());
        }
    }
    let largest_push = context.config.submit.largest_push;
    let answer = copy(context, batch, &all, progress)
        .unwrap_or_else(|error| failure(sentence(&error, largest_push), &error));
    let is_done = matches!(answer, Answer::Done { .. });
    let (copied, outcome, will_retry) = match &answer {
        Answer::Done {
            copied, folders, ..
        } => {
            let folders = folders.iter().map(|(_, folder)| folder.clone());
            (*copied, Outcome::Pushed(folders.collect()), false)
        }
        Answer::Failed { why, will_retry } => {
            (Amount::default(), Outcome::Failed(why.clone()), *will_retry)
        }
    };
    // A home that is full must not keep a job from running.
    if all.whole_home {
        let _ = context.log.add(&Record {
            began,
            ended: Timestamp::now(),
            region: batch.region.clone(),
            files: copied.files,
            bytes: copied.bytes,
            outcome,
            will_retry,
        });
        if is_done && !context.log.has_had_first_push() {
            let _ = context.log.note_first_push();
        }
    }
    answer
}

fn copy(
    context: &Context,
    batch: &Batch,
    all: &Pushing,
    progress: OnProgress,
) -> Result<Answer, Error> {
    let config = &context.config;
    if config.submit.first_push_by_hand && !batch.by_hand && !context.log.has_had_first_push() {
        return Err(Error::Refused(
            "this site asks you to make your first push yourself. Run `azsync push`".into(),
        ));
    }
    let site = Site::at(context.home.path.clone(), Some(config))?;
    let remote = Remote::of_region(config, batch.region.as_str())?;
    let place = |path: &OsString| in_home(context, &batch.region, path.as_ref());
    let working: Vec<RelPath> = all.working.iter().flat_map(place).collect();
    let needs = all
        .needs
        .iter()
        .filter_map(|need| RelPath::from_path(need.as_ref()));
    let watch: Vec<RelPath> = needs.chain(working.iter().cloned()).collect();
    let targets = match all.whole_home {
        true => vec![RelPath::default()],
        false => targets(context, all.others.iter().flat_map(place).chain(working)),
    };
    let mut reports = Vec::new();
    for folder in targets {
        let watch = watch.iter().filter(|path| path.starts_with(&folder));
        let options = PushOptions {
            automatic: true,
            max_bytes: Some(config.submit.largest_push.bytes()),
            watch: watch.cloned().collect(),
            folder,
            ..Default::default()
        };
        let push = Push::begin(&site, &remote, options, progress)?;
        reports.push(push.run_beside(&|| busy_folders(context, batch))?);
    }
    let mut folders = Vec::new();
    for path in &all.working {
        let folder = match place(path) {
            Ok(folder) => {
                let is_there = at_site(context, &folder)
                    || azburst_copier::has(&site, &remote, folder.clone())?;
                differences(context, &reports, &folder, is_there)
            }
            Err(why) => Folder {
                path: path.to_string_lossy().into_owned(),
                unfit: Some(format!(
                    "the job cannot have its working directory there: {why}. Give it another with \
                     `scontrol update job=JOBID workdir=FOLDER`, or another partition."
                )),
                ..Folder::default()
            },
        };
        folders.push((path.clone(), folder));
    }
    Ok(Answer::Done {
        copied: reports.iter().map(|report| report.copied).sum(),
        folders,
        not_copied: reports.iter().flat_map(Report::failures).count(),
    })
}

/// What to push so that these folders are up to date. A job may have made its own in Azure.
fn targets(context: &Context, folders: impl Iterator<Item = RelPath>) -> Vec<RelPath> {
    let nearest = |mut folder: RelPath| {
        while !folder.is_top() && !at_site(context, &folder) {
            folder = folder.parent();
        }
        folder
    };
    let distinct = outermost(folders.collect()).into_iter();
    let is_pushed = |folder: &RelPath| skipped(context, folder).is_none();
    let mut targets = outermost(distinct.map(nearest).filter(is_pushed).collect());
    while targets.len() > MOST_FOLDERS {
        targets = outermost(targets.iter().map(RelPath::parent).collect());
    }
    targets
}

fn at_site(context: &Context, folder: &RelPath) -> bool {
    context.home.real_path.join(folder.as_path()).is_dir()
}

fn skipped(context: &Context, folder: &RelPath) -> Option<Rule> {
    let home = &context.home.real_path;
    SkipRules::load(home, &context.config.sync)
        .ok()?
        .why(home, folder.as_path(), true)
}

/// Where the user's jobs are running in Azure, and may be moving files about.
fn busy_folders(context: &Context, batch: &Batch) -> Result<Vec<RelPath>, Error> {
    let (config, home) = (&context.config, &context.home);
    let mine = under_way(context).map_err(|error| {
        Error::Unreachable(format!(
            "Slurm does not say which of your jobs are running: {error}"
        ))
    })?;
    let running = mine
        .iter()
        .filter(|job| batch.just_passed.contains(&job.id) || !is_at_the_gate(job));
    let folders =
        running.filter_map(|job| home.folder_of_job(config, job.working_directory.as_ref()));
    let folders: BTreeSet<_> = folders.filter_map(|f| RelPath::from_path(&f)).collect();
    Ok(folders.into_iter().collect())
}

/// To Slurm it is running. The gate takes a second or two to note that it is not.
fn is_at_the_gate(job: &Job) -> bool {
    let is_new = |started| Timestamp::now().duration_since(started).as_secs() < 3;
    job.started.is_some_and(is_new)
        || job
            .gate_note
            .is_some_and(|note| note.seconds_run(job.submitted, 0).is_none())
}

fn differences(context: &Context, reports: &[Report], place: &RelPath, is_there: bool) -> Folder {
    let folder = place.as_path();
    let mut notes: Vec<_> = reports
        .iter()
        .flat_map(|report| &report.notes)
        .filter(|note| note.path.as_path().starts_with(folder) || note.kind == NoteKind::NewHome)
        // The job sees those as the site has them.
        .filter(|note| note.kind != NoteKind::Retired)
        // Every home has hidden things at its top that are never pushed, and no job misses them.
        .filter(|note| note.kind != NoteKind::Skipped || !is_always_skipped(&note.path))
        .collect();
    notes.sort_by_key(|note| note.kind == NoteKind::Skipped);
    let named = notes.iter().take(MOST_DIFFERENCES_KEPT);
    Folder {
        path: folder.to_string_lossy().into_owned(),
        differences: named.map(ToString::to_string).collect(),
        more: notes.len().saturating_sub(MOST_DIFFERENCES_KEPT),
        not_copied: notes.iter().filter(|note| note.kind.is_failure()).count(),
        unfit: why_unfit(context, reports, place, is_there),
    }
}

/// A tree that is not copied has one note, at its top, which may be above the job's folder.
fn why_unfit(
    context: &Context,
    reports: &[Report],
    place: &RelPath,
    is_there: bool,
) -> Option<String> {
    let folder = place.as_path();
    let stops_the_job = |note: &&Note| {
        let path = note.path.as_path();
        folder.starts_with(path) || (note.kind == NoteKind::Unwritable && path.starts_with(folder))
    };
    // Azure has kept a file or a link where the site has a folder.
    let mut causes = reports
        .iter()
        .flat_map(|report| report.failures().chain(report.of(NoteKind::Kept)));
    let cause = causes.find(stops_the_job).map(Note::to_string);
    let cause = cause.or_else(|| Some(skipped(context, place)?.to_string()));
    let cause = cause.or_else(|| (!is_there).then(|| "neither home has it".into()))?;
    Some(format!(
        "the working directory ~/{place} is not whole there ({cause}). Fix that first."
    ))
}

fn is_always_skipped(path: &RelPath) -> bool {
    let is_built_in = |name| path.as_path() == Path::new(name);
    [".azsync", ".cache", ".ssh"].into_iter().any(is_built_in)
        || path.as_bytes().starts_with(b".") && is_credential(path.as_path())
}

fn sentence(error: &Error, largest_push: Size) -> String {
    match error {
        Error::OverLimit(estimate) => {
            let largest = estimate.largest.iter().take(3);
            let largest: Vec<String> = largest
                .map(|(path, size)| format!("{path}/ ({size})"))
                .collect();
            format!(
                "it has {} to send, and an automatic push sends at most {largest_push}, so nothing \
                 was copied. The largest folders are {}. Name what should stay in \
                 ~/.azsyncignore, and run `azsync push`.",
                estimate.total,
                largest.join(", ")
            )
        }
        other => other.to_string(),
    }
}
