//! One automatic push, and the record that it leaves for `azjob`.

use std::collections::BTreeSet;
use std::ffi::OsString;

use crate::pushes::{Folder, Outcome, Record};
use azburst_copier::{Amount, Error, Push, PushOptions, RelPath, Remote, Report, Site};
use azburst_model::Job;
use azburst_policy::Size;
use jiff::Timestamp;

use super::fitness::{differences, skipped};
use super::place::{in_home, outermost};
use super::projects::ProjectPush;
use super::{OnProgress, failure};
use crate::Context;
use crate::work::{Answer, Batch, Pushing, Work};
use crate::workplaces::under_way;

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
            all.starts.extend(push.starts.iter().cloned());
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
    let own = |paths: &BTreeSet<OsString>| {
        let places = paths.iter().flat_map(place);
        Vec::from_iter(places.filter(|place| !place.is_in_projects()))
    };
    let watch = [own(&all.needs), own(&all.working)].concat();
    let targets = match all.whole_home {
        true => vec![RelPath::default()],
        false => targets(&site, [own(&all.others), own(&all.working)].concat()),
    };
    let busy = || busy_folders(context, batch);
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
        reports.push(push.run_beside(&busy)?);
    }
    let mut projects = ProjectPush::new(context, &batch.region, &site, &remote, reports);
    projects.push(all, &busy, progress)?;
    let mut folders = Vec::new();
    let in_projects = |need: &&OsString| place(need).is_ok_and(|place| place.is_in_projects());
    for path in all
        .working
        .iter()
        .chain(all.needs.difference(&all.working).filter(in_projects))
    {
        let folder = match place(path) {
            Ok(place) => {
                let (is_need, at_site) = (!all.working.contains(path), site.on_disk(&place));
                let obstacle = projects.obstacle(path, &place);
                let is_there = at_site.is_dir()
                    || is_need && at_site.exists()
                    || obstacle.is_some()
                    || azburst_copier::has(&site, &remote, place.clone())?;
                let folder = differences(&site, &projects.reports, &place, is_there);
                let role = if is_need {
                    "the needed path"
                } else {
                    "the working directory"
                };
                Folder {
                    unfit: obstacle.or(folder.unfit.as_ref().map(|why| format!("{role} {why}"))),
                    is_need,
                    reaches_projects: projects.is_reached_from(path),
                    ..folder
                }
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
    let reports = projects.reports;
    Ok(Answer::Done {
        copied: reports.iter().map(|report| report.copied).sum(),
        folders,
        not_copied: reports.iter().flat_map(Report::failures).count(),
    })
}

/// What to push so that these folders are up to date. A job may have made its own in Azure.
fn targets(site: &Site, folders: Vec<RelPath>) -> Vec<RelPath> {
    let nearest = |mut folder: RelPath| {
        while !folder.is_top() && !site.on_disk(&folder).is_dir() {
            folder = folder.parent();
        }
        folder
    };
    let distinct = outermost(folders).into_iter();
    let is_pushed = |folder: &RelPath| skipped(site, folder).is_none();
    let mut targets = outermost(distinct.map(nearest).filter(is_pushed).collect());
    while targets.len() > MOST_FOLDERS {
        targets = outermost(targets.iter().map(RelPath::parent).collect());
    }
    targets
}

/// Where the user's jobs are running in Azure, and may be moving files about.
fn busy_folders(context: &Context, batch: &Batch) -> Result<Vec<RelPath>, Error> {
    let mine = under_way(context).map_err(|error| {
        Error::Unreachable(format!(
            "Slurm does not say which of your jobs are running: {error}"
        ))
    })?;
    let running = mine
        .iter()
        .filter(|job| batch.just_passed.contains(&job.id) || !is_at_the_gate(job));
    let folders = running.flat_map(|job| {
        let path = job.working_directory.as_ref();
        let spelt = context.home.folder_of_job(&context.config, path);
        [
            spelt.and_then(|it| RelPath::from_path(&it)),
            in_home(context, &batch.region, path).ok(),
        ]
    });
    let folders: BTreeSet<_> = folders.flatten().collect();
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

pub(super) fn excess(estimate: &azburst_copier::Estimate, largest_push: Size) -> String {
    let largest = estimate.largest.iter().take(3);
    let largest = Vec::from_iter(largest.map(|(path, size)| format!("{path}/ ({size})")));
    format!(
        "it has {} to send, and an automatic push sends at most {largest_push}, so nothing \
         was copied. The largest folders are {}.",
        estimate.total,
        largest.join(", ")
    )
}

fn sentence(error: &Error, largest_push: Size) -> String {
    match error {
        Error::OverLimit(estimate) => format!(
            "{} Name what should stay in ~/.azsyncignore, and run `azsync push`.",
            excess(estimate, largest_push)
        ),
        other => other.to_string(),
    }
}
