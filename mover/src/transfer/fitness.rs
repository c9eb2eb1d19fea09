//! How a folder stands after a push: what a job sees otherwise there, and whether it may start at all.

use std::path::Path;

use azburst_copier::{Note, NoteKind, RelPath, Report, Site};
use azburst_policy::skip::{Rule, is_credential};

use crate::pushes::Folder;

const MOST_DIFFERENCES_KEPT: usize = 100;

pub fn skipped(site: &Site, place: &RelPath) -> Option<Rule> {
    let (_, rules) = site.skip_rules().ok()?;
    site.rules_at(&rules, place, !site.on_disk(place).is_file())
        .err()
}

pub fn differences(site: &Site, reports: &[Report], place: &RelPath, is_there: bool) -> Folder {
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
        path: match place.is_in_projects() {
            true => site.on_disk(place).to_string_lossy().into_owned(),
            false => folder.to_string_lossy().into_owned(),
        },
        differences: named.map(ToString::to_string).collect(),
        more: notes.len().saturating_sub(MOST_DIFFERENCES_KEPT),
        not_copied: notes.iter().filter(|note| note.kind.is_failure()).count(),
        unfit: why_unfit(site, reports, place, is_there),
        ..Folder::default()
    }
}

/// A tree that is not copied has one note, at its top, which may be above the job's folder.
fn why_unfit(site: &Site, reports: &[Report], place: &RelPath, is_there: bool) -> Option<String> {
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
    let cause = cause.or_else(|| Some(skipped(site, place)?.to_string()));
    let cause = cause.or_else(|| (!is_there).then(|| "neither home has it".into()))?;
    Some(format!(
        "{} is not whole there ({cause}). Fix that first.",
        place.in_home()
    ))
}

fn is_always_skipped(path: &RelPath) -> bool {
    let is_built_in = |name| path.as_path() == Path::new(name);
    [".azsync", ".cache", ".ssh"].into_iter().any(is_built_in)
        || path.as_bytes().starts_with(b".") && is_credential(path.as_path())
}
