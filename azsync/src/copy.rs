//! `azsync push` and `azsync pull`: the question before a long copy, and the report after any.

use std::path::PathBuf;
use std::time::Duration;

use azburst_copier::{
    Error, Estimate, Note, NoteKind, OnProgress, Printable, PullOptions, Push, PushOptions,
    RelPath, Remote, Report, Result,
};
use azburst_policy::Config;
use serde_json::{Value, json};

use crate::args::{How, PullArgs};
use crate::terminal::{Bar, agrees, can_ask, say, warn};
use crate::{Context, Exit};

const LONGEST_UNASKED: Duration = Duration::from_secs(60);
/// Of each kind of note that needs no action. Kept and failed files are all named.
const MOST_ASIDES: usize = 20;

/// What is being copied, and where.
struct Heading {
    direction: &'static str,
    folder: String,
    remote: String,
    into: Option<PathBuf>,
}

impl Context {
    pub fn push(&self, folder: RelPath, how: How) -> Result<Exit> {
        let Some(report) = self.pushed(&folder, how, Vec::new())? else {
            return Ok(Exit::NotConfirmed);
        };
        let config = self.config_of_region().filter(|_| !how.dry_run);
        let jobs = config
            .and_then(|config| azburst_mover::after_push(config, &self.site.home, folder.is_top()));
        Ok(self.close(&self.heading("push", &folder), how, &report, jobs))
    }

    fn config_of_region(&self) -> Option<&Config> {
        let config = self.config.as_ref();
        config.filter(|_| matches!(self.remote, Remote::Region { .. }))
    }

    /// `None` if the user did not agree.
    pub fn pushed(
        &self,
        folder: &RelPath,
        how: How,
        watch: Vec<RelPath>,
    ) -> Result<Option<Report>> {
        let config = self.config_of_region();
        if let Some(notice) = config.and_then(azburst_mover::first_push_notice) {
            warn(notice);
        }
        self.confirmed(&self.heading("push", folder), how, |max_time, progress| {
            let options = PushOptions {
                folder: folder.clone(),
                force: how.force,
                dry_run: how.dry_run,
                max_time,
                watch: watch.clone(),
                ..Default::default()
            };
            Push::begin(&self.site, &self.remote, options, progress)?.run()
        })
    }

    pub fn pull(&self, args: &PullArgs) -> Result<Exit> {
        let to = args.to.as_deref().map(|to| self.site.absolute(to));
        let options = PullOptions {
            to: to.transpose()?,
            folder: self.site.locate(&args.folder)?,
            dated: args.dated,
            ..PullOptions::default()
        };
        let pulled = self.pulled(options, args.how, |options, progress| {
            azburst_copier::pull(&self.site, &self.remote, options, progress)
        })?;
        Ok(pulled.map_or(Exit::NotConfirmed, |(_, exit)| exit))
    }

    /// Runs `pull` and prints its report. `None` if the user did not agree.
    pub fn pulled(
        &self,
        options: PullOptions,
        how: How,
        pull: impl Fn(&PullOptions, OnProgress) -> Result<(Report, Option<PathBuf>)>,
    ) -> Result<Option<(Report, Exit)>> {
        let heading = self.heading("pull", &options.folder);
        let pulled = self.confirmed(&heading, how, |max_time, progress| {
            let options = PullOptions {
                force: how.force,
                dry_run: how.dry_run,
                max_time,
                ..options.clone()
            };
            pull(&options, progress)
        })?;
        Ok(pulled.map(|(report, into)| {
            let exit = self.close(&Heading { into, ..heading }, how, &report, None);
            (report, exit)
        }))
    }

    fn heading(&self, direction: &'static str, folder: &RelPath) -> Heading {
        Heading {
            direction,
            folder: folder.in_home(),
            remote: self.remote.to_string(),
            into: None,
        }
    }

    /// `None` if the user did not agree. After a yes the copy starts afresh, so that a question left
    /// unanswered holds no lock against the pushes of the user's jobs.
    fn confirmed<T>(
        &self,
        heading: &Heading,
        how: How,
        copy: impl Fn(Option<Duration>, OnProgress) -> Result<T>,
    ) -> Result<Option<T>> {
        let attempt = |max_time| {
            let bar = Bar::new();
            copy(max_time, &|progress| bar.show(progress))
        };
        let estimate = match attempt((!how.yes).then_some(LONGEST_UNASKED)) {
            Err(Error::OverLimit(estimate)) => estimate,
            outcome => return outcome.map(Some),
        };
        let asking = can_ask();
        let show = if asking || self.json { warn } else { say };
        show(format!("This {} has {estimate}", heading.direction));
        show("To leave a folder out, name it in ~/.azsyncignore.".into());
        if asking && agrees("Go on?") {
            return attempt(None).map(Some);
        }
        if self.json {
            let mut object = heading.json(&estimate);
            object["confirmed"] = false.into();
            say(object);
        }
        warn("Nothing was copied. Add --yes to copy without being asked.");
        Ok(None)
    }

    fn close(&self, heading: &Heading, how: How, report: &Report, jobs: Option<String>) -> Exit {
        if self.json {
            jobs.inspect(|jobs| warn(jobs));
            say(heading.report_json(report, how.dry_run));
        } else {
            print_notes(report);
            jobs.inspect(|jobs| say(jobs));
            if how.dry_run {
                let (direction, copied, counts) =
                    (heading.direction, report.copied, report.counts());
                say(format_args!("This {direction} has {}", report.estimate));
                say(format_args!(
                    "{heading}, dry run: {copied}, {counts}; nothing was changed"
                ));
            } else {
                say(format_args!("{heading}: {report}"));
            }
        }
        Exit::done_if(report.failures().next().is_none())
    }
}

pub fn notes_json(notes: &[Note]) -> Value {
    let object = |note: &Note| json!({"kind": note.kind, "path": note.path.to_string(), "detail": note.detail, "files": note.files});
    notes.iter().map(object).collect()
}

fn print_notes(report: &Report) {
    for notes in report.notes.chunk_by(|a, b| a.kind == b.kind) {
        let kind = notes[0].kind;
        let all = kind == NoteKind::Kept || kind.is_failure();
        let most = if all { notes.len() } else { MOST_ASIDES };
        notes.iter().take(most).for_each(say);
        if let more @ 1.. = notes.len().saturating_sub(most) {
            say(format_args!("{kind}: {more} more, which --json names"));
        }
    }
}

impl Heading {
    fn json(&self, estimate: &Estimate) -> Value {
        let largest = estimate.largest.iter();
        let largest: Vec<_> = largest
            .map(|(path, size)| json!({"folder": path.to_string(), "files": size.files, "bytes": size.bytes}))
            .collect();
        json!({
            "direction": self.direction,
            "folder": self.folder,
            "azure_home": self.remote,
            "into": self.into.as_deref().map(|into| Printable::path(into).to_string()),
            "estimate": {
                "files": estimate.total.files,
                "bytes": estimate.total.bytes,
                "seconds": estimate.time.as_secs_f64(),
                "largest": largest,
            },
        })
    }

    fn report_json(&self, report: &Report, dry_run: bool) -> Value {
        let mut object = self.json(&report.estimate);
        object["dry_run"] = dry_run.into();
        object["files"] = report.copied.files.into();
        object["bytes"] = report.copied.bytes.into();
        object["wire_bytes"] = report.wire_bytes.into();
        object["seconds"] = report.elapsed.as_secs_f64().into();
        object["kept"] = report.of(NoteKind::Kept).count().into();
        object["set_aside"] = report.moved_to_attic().into();
        object["only_in_azure"] = report.count(&[NoteKind::DeletedAtSite]).into();
        object["skipped"] = report.skipped.into();
        object["failed"] = report.failures().count().into();
        object["notes"] = notes_json(&report.notes);
        object
    }
}

impl std::fmt::Display for Heading {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (direction, folder, remote) = (self.direction, &self.folder, &self.remote);
        let way = if direction == "push" { "to" } else { "from" };
        write!(f, "azsync {direction} {folder} {way} {remote}")?;
        self.into
            .iter()
            .try_for_each(|into| write!(f, " into {}", Printable::path(into)))
    }
}
