//! `azsync keep`.

use azburst_copier::{Keeping, NoteKind, RelPath, Result, kept};
use serde_json::json;

use crate::args::How;
use crate::terminal::{say, warn};
use crate::{Context, Exit};

impl Context {
    pub fn list_kept(&self) -> Result<Exit> {
        let paths = kept(&self.site, &self.remote, None)?;
        let paths: Vec<_> = paths.iter().map(RelPath::in_home).collect();
        match (self.json, paths.is_empty()) {
            (true, _) => say(json!({ "kept": paths })),
            (false, true) => say("Nothing is kept. `azsync keep PATH` makes Azure's copy its own."),
            (false, false) => paths.iter().for_each(say),
        }
        Ok(Exit::Done)
    }

    pub fn undo_keep(&self, path: RelPath) -> Result<Exit> {
        let order = (path.clone(), Keeping::Undo);
        kept(&self.site, &self.remote, Some(order))?;
        self.tell_kept(
            &path,
            false,
            "follows the site again. What the site has removed goes to the attic at the next push.",
        );
        Ok(Exit::Done)
    }

    /// The user is about to remove the site's copy, so Azure's is brought up to date. The path is
    /// kept before that, or the push would take away what the user has removed already.
    pub fn keep(&self, path: RelPath, yes: bool) -> Result<Exit> {
        let at_site = self.site.on_disk(&path).symlink_metadata();
        let is_dir = at_site.as_ref().is_ok_and(|found| found.is_dir());
        let (_, rules) = self.site.skip_rules()?;
        let skipped = self.site.rules_at(&rules, &path, is_dir).err();
        let pushes = at_site.is_ok() && skipped.is_none();
        let keeping = if pushes {
            Keeping::BeforePush
        } else {
            Keeping::AsItIs
        };
        kept(&self.site, &self.remote, Some((path.clone(), keeping)))?;
        let mut is_whole = at_site.is_err();
        if pushes {
            let how = How {
                yes,
                ..How::default()
            };
            let Some(report) = self.pushed(&path, how, vec![path.clone()])? else {
                return Ok(Exit::NotConfirmed);
            };
            let left_out = report.notes.iter().filter(|note| {
                note.kind.is_failure() || matches!(note.kind, NoteKind::Kept | NoteKind::Skipped)
            });
            is_whole = left_out.inspect(|note| warn(note)).count() == 0;
        }
        let advice = match is_whole {
            true => "stays in Azure, and you can remove the site's copy.",
            false => {
                "stays in Azure, but the site has files in it that were not pushed. Do NOT remove those."
            }
        };
        self.tell_kept(&path, is_whole, advice);
        Ok(Exit::done_if(is_whole))
    }

    fn tell_kept(&self, path: &RelPath, may_go: bool, words: &str) {
        match self.json {
            true => say(json!({"folder": path.in_home(), "safe_to_remove_at_site": may_go})),
            false => say(format_args!("{} {words}", path.in_home())),
        }
    }
}
