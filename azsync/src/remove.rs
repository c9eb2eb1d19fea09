//! `azsync rm`.

use std::collections::BTreeSet;

use azburst_copier::{Amount, Asker, RelPath, Removal, Result};
use serde_json::{Value, json};

use crate::copy::notes_json;
use crate::look::{doubt_line, doubts_json};
use crate::terminal::{Bar, say, warn};
use crate::{Context, Exit};

const MOST_DOUBTS_NAMED: usize = 20;

impl Context {
    /// Nothing goes unless every path may.
    pub fn remove(&self, paths: Vec<RelPath>, force: bool, yes: bool) -> Result<Exit> {
        let named = BTreeSet::from_iter(paths);
        let is_outermost =
            |path: &&RelPath| path.ancestors().filter(|up| named.contains(up)).count() == 1;
        let asker = &mut Asker::new(&self.site, &self.remote)?;
        let removals = named.iter().filter(is_outermost);
        let removals = removals.map(|path| Removal::survey(asker, path.clone(), force));
        let removals = removals.collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = removals.iter().map(|each| each.path.in_home()).collect();
        let answer = |removed: Amount, notes: Value| json!({"paths": names, "files": removed.files, "bytes": removed.bytes, "notes": notes});

        let doubts: Vec<_> = removals
            .iter()
            .flat_map(|each| each.doubts.clone())
            .collect();
        if !doubts.is_empty() {
            match self.json {
                true => say(answer(Amount::default(), doubts_json(&doubts))),
                false => doubts
                    .iter()
                    .take(MOST_DOUBTS_NAMED)
                    .map(doubt_line)
                    .for_each(say),
            }
            warn(format_args!(
                "Nothing was removed: the site has no copy of {}. `azsync pull` fetches a job's results, \
                 `azsync push` updates what you have changed, and --force removes them for good.",
                azburst_policy::counted(doubts.len() as u64, "file")
            ));
            return Ok(Exit::Incomplete);
        }
        let mut total = Amount::default();
        removals.iter().for_each(|each| total += each.amount);
        let (list, risk) = match force {
            true => (
                names.join(", "),
                "The site may have no copy, and Azure has no backups.",
            ),
            false => (names.join(", "), "The site has a copy of all of it."),
        };
        if !self.agreed(
            yes,
            &format!("This removes {list} from Azure: {total}. {risk}"),
        ) {
            return Ok(Exit::NotConfirmed);
        }

        let (mut removed, mut notes) = (Amount::default(), Vec::new());
        let bar = Bar::new();
        for removal in &removals {
            let (amount, mut left) = removal.run(asker, &|now| bar.show(now))?;
            removed += amount;
            notes.append(&mut left);
        }
        drop(bar);
        if self.json {
            say(answer(removed, notes_json(&notes)));
        } else {
            notes.iter().for_each(say);
            say(format_args!(
                "Removed {removed} from Azure. The next push sends back what came from the site, \
                 unless you remove it there or name it in ~/.azsyncignore."
            ));
        }
        Ok(if notes.is_empty() {
            Exit::Done
        } else {
            Exit::Incomplete
        })
    }
}
