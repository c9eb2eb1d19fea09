//! Takes away what the sender no longer has, before anything is written.

use std::collections::BTreeMap;

use super::deliver::Receiver;
use super::plan::Retired;
use super::removals::Why;
use crate::Result;
use crate::fs::{Aside, Placed};
use crate::parallel::{self, THREADS};
use crate::path::{Name, RelPath};
use crate::report::NoteKind;

impl Receiver<'_> {
    pub(super) fn retire_all(&self) -> Result<()> {
        let retired: Vec<_> = self.plan.retired.iter().collect();
        parallel::try_each(&retired, THREADS, |(folder, files)| {
            self.retire(folder, files)
        })?;
        for (parent, name) in self.plan.emptied.iter().filter_map(RelPath::split) {
            // It stays if a job has written into it since the scan.
            if let Ok(dir) = self.side.tree.open(&parent)
                && dir.remove_if_empty(&name).is_ok()
            {
                self.recorder
                    .confirm(self.change(&parent, [(&name[..], None)]))?;
                self.tolerate(self.durability.names_changed(&dir), || parent)?;
            }
        }
        Ok(())
    }

    fn retire(&self, folder: &RelPath, files: &[Retired]) -> Result<()> {
        let Some(dir) = self.tolerate(self.side.tree.open(folder), || folder.clone())? else {
            return Ok(());
        };
        let (mut gone, mut notes) = (Vec::new(), BTreeMap::<_, Vec<Name>>::new());
        let retired: Result<()> = files.iter().try_for_each(|Retired { name, old, why }| {
            let path = || folder.join(name);
            let note = match self.tolerate(self.placer.retire(&dir, folder, name, old), path)? {
                None => return Ok(()),
                Some(None) => None,
                Some(Some(Placed::Done)) => Some((NoteKind::Deleted, SECRET.into())),
                Some(Some(Placed::SetAside(shelf, Aside::Base))) => {
                    let detail = format!("{}; now in {}", reason(*why), shelf.parent());
                    Some((NoteKind::Retired, detail))
                }
                Some(Some(placed)) => {
                    let has_stayed = placed == Placed::Kept;
                    self.note(placed, path);
                    if has_stayed {
                        return Ok(());
                    }
                    None
                }
            };
            if let Some(note) = note {
                notes.entry(note).or_default().push(name.clone());
            }
            gone.push((&name[..], None));
            Ok(())
        });
        for ((kind, detail), names) in notes {
            self.side.notes.add_each(kind, folder, &names, &detail);
        }
        self.recorder.confirm(self.change(folder, gone))?;
        retired?;
        self.tolerate(self.durability.names_changed(&dir), || folder.clone())
            .map(drop)
    }
}

const SECRET: &str = "azsync's own copy of a credential, or of what the site never lets out";

fn reason(why: Why) -> &'static str {
    match why {
        Why::Removed => "removed at the site",
        Why::Skipped => "skipped since it was pushed",
        Why::RemovedByJob => "removed by the job",
        Why::Replaced => "its folder has become a file or a link",
    }
}
