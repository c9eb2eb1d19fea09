//! One automatic push, and the record that it leaves for `azjob`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use azburst_copier::{
    Error, Note, NoteKind, Printable, Progress, Push, PushOptions, RelPath, Remote, Report, Site,
};
use azburst_policy::Size;
use azburst_policy::pushes::{Folder, Outcome, Record};
use azburst_policy::skip::{SkipRules, is_credential};
use azburst_slurm::Listing;
use jiff::Timestamp;

use super::Context;
use super::board::{Answer, Batch};

const MOST_DIFFERENCES_KEPT: usize = 100;

/// `by_hand` says that the user has just pushed, even if a full home could not note it.
pub fn push(
    context: &Context,
    batch: &Batch,
    by_hand: bool,
    progress: &(dyn Fn(Progress) + Sync),
) -> Answer {
    let began = Timestamp::now();
    let config = &context.config;
    let needs_hand =
        config.submit.first_push_by_hand && !by_hand && !context.log.has_had_first_push();
    let copied = match needs_hand {
        true => Err(Error::Refused(
            "this site asks you to make your first push yourself. Run `azsync push`".into(),
        )),
        false => copy(context, batch, progress),
    };
    let answer = match copied {
        Ok(report) => Answer::Pushed {
            copied: report.copied,
            folders: batch
                .folders
                .iter()
                .map(|folder| differences(context, &report, folder))
                .collect(),
            not_copied: report.failures().count(),
        },
        Err(error) => Answer::Failed {
            why: sentence(&error, config.submit.largest_push),
            will_retry: matches!(error, Error::Unreachable(_)),
        },
    };

    let (copied, outcome) = match &answer {
        Answer::Pushed {
            copied, folders, ..
        } => (*copied, Outcome::Pushed(folders.clone())),
        Answer::Failed { why, .. } => (Default::default(), Outcome::Failed(why.clone())),
    };
    let record = Record {
        began,
        ended: Timestamp::now(),
        region: batch.region.clone(),
        files: copied.files,
        bytes: copied.bytes,
        outcome,
    };
    // A home that is full must not keep a job from running.
    let _ = context.log.add(&record);
    // `azjob` explains a held job by the newest record.
    if let Outcome::Pushed(folders) = &record.outcome
        && let Some(why) = folders.iter().find_map(|folder| folder.unfit.clone())
    {
        let _ = context.log.add(&Record {
            ended: record.ended + Duration::from_millis(1),
            outcome: Outcome::Failed(why),
            ..record
        });
    }
    if matches!(answer, Answer::Pushed { .. }) && !context.log.has_had_first_push() {
        let _ = context.log.note_first_push();
    }
    answer
}

/// Whether the next push, too, is likely to take longer than `sbatch` waits.
pub fn is_known_to_be_slow(mut records: impl Iterator<Item = Record>, wait: Duration) -> bool {
    let was_slow = |record: &Record| {
        let took = record.ended.duration_since(record.began).unsigned_abs();
        matches!(record.outcome, Outcome::Pushed(_)) && took > wait
    };
    // One slow push with much to copy says nothing about the next.
    let had_little = |record: &Record| record.files < 100 && record.bytes < 1 << 20;
    let last = records.next().filter(was_slow);
    last.is_some_and(|last| had_little(&last) || records.next().as_ref().is_some_and(was_slow))
}

fn copy(
    context: &Context,
    batch: &Batch,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Report, Error> {
    let config = &context.config;
    let site = Site::at(context.home.path.clone(), Some(config))?;
    let remote = Remote::of_region(config, batch.region.as_str())?;
    let options = PushOptions {
        automatic: true,
        max_bytes: Some(config.submit.largest_push.bytes()),
        watch: batch
            .folders
            .union(&batch.needs)
            .filter_map(|f| RelPath::from_path(f.as_ref()))
            .collect(),
        ..Default::default()
    };
    Push::begin(&site, &remote, options, progress)?.run_beside(&|| busy_folders(context))
}

/// Where the user's jobs are running in Azure, and may be moving files about.
fn busy_folders(context: &Context) -> Result<Vec<RelPath>, Error> {
    let (config, home) = (&context.config, &context.home);
    let mine = context.slurm.list(Listing::Mine).map_err(|error| {
        Error::Unreachable(format!(
            "Slurm does not say which of your jobs are running: {error}"
        ))
    })?;
    let running = mine.iter().filter(|job| {
        let in_azure = |name: &String| config.queues.contains_key(name.as_str());
        !job.is_pending() && job.state != "CONFIGURING" && job.partitions.iter().any(in_azure)
    });
    let folders =
        running.filter_map(|job| home.folder_of_job(config, job.working_directory.as_ref()));
    let folders: BTreeSet<_> = folders.filter_map(|f| RelPath::from_path(&f)).collect();
    Ok(folders.into_iter().collect())
}

fn differences(context: &Context, report: &Report, folder: &OsString) -> Folder {
    let folder = Path::new(folder);
    let mut notes: Vec<_> = report
        .notes
        .iter()
        .filter(|note| note.path.as_path().starts_with(folder) || note.kind == NoteKind::NewHome)
        // The job sees those as the site has them.
        .filter(|note| note.kind != NoteKind::Retired)
        // Every home has hidden things at its top that are never pushed, and no job misses them.
        .filter(|note| note.kind != NoteKind::Skipped || !is_always_skipped(&note.path))
        .collect();
    notes.sort_by_key(|note| note.kind == NoteKind::Skipped);
    Folder {
        path: folder.to_string_lossy().into_owned(),
        differences: notes
            .iter()
            .take(MOST_DIFFERENCES_KEPT)
            .map(ToString::to_string)
            .collect(),
        more: notes.len().saturating_sub(MOST_DIFFERENCES_KEPT),
        not_copied: notes.iter().filter(|note| note.kind.is_failure()).count(),
        unfit: why_unfit(context, report, folder),
    }
}

/// A tree that is not copied has one note, at its top, which may be above the job's folder.
fn why_unfit(context: &Context, report: &Report, folder: &Path) -> Option<String> {
    let stops_the_job = |note: &&Note| {
        let path = note.path.as_path();
        folder.starts_with(path) || (note.kind == NoteKind::Unwritable && path.starts_with(folder))
    };
    // `sbatch` refuses such a folder, unless it has run out of time.
    let skipped = || {
        let home = &context.home.real_path;
        let rules = SkipRules::load(home, &context.config.sync).ok()?;
        Some(rules.why(home, folder, true)?.to_string())
    };
    // Azure has kept a file or a link where the site has a folder.
    let mut causes = report.failures().chain(report.of(NoteKind::Kept));
    let cause = causes.find(stops_the_job).map(Note::to_string);
    Some(format!(
        "the working directory ~/{} is not whole there ({}). Mend that first.",
        Printable(folder.as_os_str().as_bytes()),
        cause.or_else(skipped)?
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
        other => format!("{}.", other.to_string().trim_end_matches('.')),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From pushes of so many seconds and files, newest first.
    fn is_slow(pushes: &[(i64, u64)]) -> bool {
        let records = pushes.iter().map(|&(seconds, files)| Record {
            began: Timestamp::UNIX_EPOCH,
            ended: Timestamp::from_second(seconds).unwrap(),
            region: "eastus".parse().unwrap(),
            files,
            bytes: files,
            outcome: Outcome::Pushed(Vec::new()),
        });
        is_known_to_be_slow(records, Duration::from_secs(1))
    }

    #[test]
    fn sbatch_stops_waiting_for_a_home_that_is_slow_to_scan_or_often_slow_to_copy() {
        assert!(is_slow(&[(5, 0)]));
        assert!(is_slow(&[(5, 900), (5, 900)]));
        assert!(!is_slow(&[]));
        assert!(!is_slow(&[(5, 900), (0, 0)]));
        assert!(!is_slow(&[(0, 0), (5, 0)]));
    }
}
