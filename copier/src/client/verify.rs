//! Finds what would be lost if a folder were removed from Azure, going by contents alone.

use std::io::ErrorKind;
use std::sync::Mutex;

use serde::Serialize;

use super::session::Asker;
use super::{Remote, Site};
use crate::entry::{Detail, Entry, Folder};
use crate::fs::{Dir, content};
use crate::parallel::{self, THREADS, lock};
use crate::protocol::{MOST_NAMES, Message};
use crate::report::Meter;
use crate::{Amount, Error, RelPath, Result};

/// Why Azure's copy of a path is still needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    OnlyInAzure,
    Differs,
    /// One side could not read it, or it changed meanwhile.
    NotCompared,
}

pub struct Verdict {
    /// What the site has too.
    pub same: Amount,
    pub doubts: Vec<(Doubt, RelPath)>,
}

pub fn verify(site: &Site, remote: &Remote, target: RelPath) -> Result<Verdict> {
    compare(&mut Asker::new(site, remote)?, target, false, &drop)
}

/// `seen` gets each part of Azure's listing. With `link`, the target may be one.
pub(super) fn compare(
    asker: &mut Asker,
    path: RelPath,
    link: bool,
    seen: &(dyn Fn(Folder) + Sync),
) -> Result<Verdict> {
    let (site, home) = (asker.site, asker.site.open()?);
    let (same, doubts) = (Meter::default(), Mutex::new(Vec::new()));
    let compare = |folder: Folder| {
        let dir = match folder.path.is_in_projects() {
            true => Dir::open(&site.on_disk(&folder.path)),
            false => home.walk(&folder.path),
        };
        for entry in folder.all_but_folders() {
            let doubt = match &dir {
                _ if !entry.stamp.kind.is_plain() => Some(Doubt::NotCompared),
                Ok(dir) => judge(dir, entry),
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                    Some(Doubt::NotCompared)
                }
                Err(_) => Some(Doubt::OnlyInAzure),
            };
            match doubt {
                Some(doubt) => lock(&doubts).push((doubt, folder.path.join(&entry.name))),
                None => same.add(1, entry.data_bytes()),
            }
        }
        seen(folder);
    };
    let hashes = true;
    survey(asker, &Message::Survey { path, hashes, link }, &compare)?;
    let mut doubts = std::mem::take(&mut *lock(&doubts));
    doubts.sort_unstable();
    Ok(Verdict {
        same: same.read(),
        doubts,
    })
}

/// Gives each listing that answers `question` to `take`, from many threads.
pub(super) fn survey(
    asker: &mut Asker,
    question: &Message,
    take: &(dyn Fn(Folder) + Sync),
) -> Result<()> {
    let session = asker.ask(question)?;
    // `None` while the listings go on.
    let (ended, names) = (Mutex::new(None), Meter::default());
    parallel::together(THREADS, || {
        loop {
            let mut ended = lock(&ended);
            if ended.is_some() {
                return;
            }
            match session.wire.receive() {
                Ok(Message::Listing(listing)) if names.read().files <= MOST_NAMES as u64 => {
                    drop(ended);
                    names.add(1 + listing.folder.entries.len() as u64, 0);
                    take(listing.folder);
                }
                Ok(Message::End) => *ended = Some(Ok(())),
                Ok(other) => *ended = Some(Err(other.out_of_turn())),
                Err(error) => *ended = Some(Err::<(), Error>(error)),
            }
        }
    });
    session.talk(|_| lock(&ended).take().transpose()).map(drop)
}

fn judge(dir: &Dir, theirs: &Entry) -> Option<Doubt> {
    let name = &theirs.name;
    let same = match (dir.stamp(name), theirs.detail.as_deref()) {
        (Ok(None), _) => return Some(Doubt::OnlyInAzure),
        (Ok(Some(mine)), _) if mine.kind != theirs.stamp.kind => Some(false),
        (Ok(Some(mine)), Some(Detail::Content(_))) if mine.size != theirs.stamp.size => Some(false),
        (Ok(_), Some(Detail::Content(hash))) => {
            content::hash_file(dir, name).ok().map(|own| own == *hash)
        }
        (Ok(_), Some(Detail::Target(target))) => dir.read_link(name).ok().map(|own| own == *target),
        _ => None,
    };
    match same {
        Some(true) => None,
        Some(false) => Some(Doubt::Differs),
        None => Some(Doubt::NotCompared),
    }
}
