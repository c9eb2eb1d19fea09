//! `azsync rm`.

use std::collections::BTreeSet;
use std::time::Duration;

use azburst_copier::{Amount, Asker, RelPath, Removal, Result};
use serde_json::{Value, json};

use crate::args::RmArgs;
use crate::copy::notes_json;
use crate::jobs::{Jobs, SLURM_TIMEOUT};
use crate::look::{doubt_line, doubts_json};
use crate::terminal::{Bar, say, warn};
use crate::{Context, Exit};

const MOST_DOUBTS_NAMED: usize = 20;

/// `--force` goes on whatever Slurm says, so it does not wait long for that.
const FOR_A_WARNING: Duration = Duration::from_secs(2);

impl Context {
    /// Nothing goes unless every path may.
    pub fn remove(&self, args: &RmArgs) -> Result<Exit> {
        let (force, yes) = (args.force, args.yes);
        let named = args.paths.iter().map(|path| self.site.locate(path));
        let named: BTreeSet<RelPath> = named.collect::<Result<_>>()?;
        let is_outermost =
            |path: &&RelPath| path.ancestors().filter(|up| named.contains(up)).count() == 1;
        let asker = &mut Asker::new(&self.site, &self.remote)?;
        let paths = Vec::from_iter(named.iter().filter(is_outermost).cloned());
        let mut survey_one = |path: &RelPath| Removal::survey(asker, path.clone(), force);
        let mut survey = || {
            paths
                .iter()
                .map(&mut survey_one)
                .collect::<Result<Vec<_>>>()
        };
        let (removals, jobs) = match force {
            true => (survey()?, self.jobs_in(&paths, FOR_A_WARNING)),
            false => self.jobs_during(&paths, survey)?,
        };
        let names: Vec<_> = removals.iter().map(|each| each.path.in_home()).collect();
        let answer = |removed: Amount, notes: Value, jobs: &Jobs| json!({"paths": names, "files": removed.files, "bytes": removed.bytes, "notes": notes, "jobs": jobs.json()});

        let doubts = Vec::from_iter(removals.iter().flat_map(|each| each.doubts.clone()));
        let refuse = |jobs: &Jobs| {
            match self.json {
                true => say(answer(Amount::default(), doubts_json(&doubts), jobs)),
                false => (doubts.iter().take(MOST_DOUBTS_NAMED).map(doubt_line))
                    .chain(jobs.lines())
                    .for_each(say),
            }
            match jobs.objection() {
                Some(objection) => warn(format_args!(
                    "Nothing was removed: {objection}. Try again later. --force removes it all the same, for good."
                )),
                None => warn(format_args!(
                    "Nothing was removed: the site has no copy of {}. `azsync pull` fetches a job's results, \
                     `azsync push` updates what you have changed, and --force removes them for good.",
                    azburst_text::counted(doubts.len() as u64, "file")
                )),
            }
            Ok(Exit::Incomplete)
        };
        if force {
            jobs.lines().for_each(warn);
        } else if !doubts.is_empty() || !jobs.are_none() {
            return refuse(&jobs);
        }
        let total: Amount = removals.iter().map(|each| each.amount).sum();
        let risk = match force {
            true => "The site may have no copy, and Azure has no backups.",
            false => "The site has a copy of all of it.",
        };
        let list = names.join(", ");
        let question = format!("This removes {list} from Azure: {total}. {risk}");
        if !self.agreed(yes, &question) {
            return Ok(Exit::NotConfirmed);
        }

        // The question may have stood for a long time.
        if !yes && !force {
            let jobs = self.jobs_in(&paths, SLURM_TIMEOUT);
            if !jobs.are_none() {
                return refuse(&jobs);
            }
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
            say(answer(removed, notes_json(&notes), &jobs));
        } else {
            notes.iter().for_each(say);
            say(format_args!(
                "Removed {removed} from Azure. The next push sends back what came from the site, \
                 unless you remove it there or name it in ~/.azsyncignore."
            ));
        }
        Ok(Exit::done_if(notes.is_empty()))
    }
}
