//! The server's answers to `ls`, `tail`, `status` and the survey for `verify` and `rm`, none of which changes anything.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;

use azburst_policy::projects::VIEWS;

use super::home::{Home, PushLock, kind_of};
use crate::entry::{Detail, Entry, Folder, Kind, Stamp};
use crate::fs::space::Space;
use crate::fs::temporary::Leftover;
use crate::fs::{Dir, STATE, Tree, attic, content};
use crate::parallel::{self, THREADS};
use crate::path::RelPath;
use crate::protocol::{Listed, Listing, Message, Text, Usage, Wire};
use crate::scan::Scan;
use crate::{Amount, Error, Result, shelves};

/// The most that one read returns.
const TEXT: u64 = 1 << 20;
const MOST_SHELVES_NAMED: usize = 5;

/// The attic's files are the user's, but the records and locks beside it are not.
fn is_users(folder: &&Folder) -> bool {
    ![STATE, VIEWS]
        .map(str::as_bytes)
        .contains(&folder.path.as_bytes())
}

pub fn list(wire: &Wire, home: &Home, path: RelPath) -> Result<()> {
    let (root, kind) = match path.is_top() {
        true => (home.open()?, Kind::Folder),
        false => home
            .open_to(&path, false)
            .map(|(root, kind)| (Some(root), kind))?,
    };
    let scan = Scan::of_everything(&Tree::in_place(root, path.clone()))?;
    let shown = match kind {
        Kind::Folder => path,
        _ => path.parent(),
    };
    let mut inside = BTreeMap::<Vec<u8>, Vec<&Folder>>::new();
    for folder in scan.folders.iter().filter(is_users) {
        let rest = folder.path.below(&shown).unwrap_or_default();
        if let Some(name) = rest.names().next() {
            inside.entry(name.to_vec()).or_default().push(folder);
        }
    }
    let listed = |entry: &Entry| Listed {
        name: entry.name.clone(),
        stamp: entry.stamp,
        amount: match entry.stamp.kind {
            Kind::Folder => {
                Folder::space(inside.get(&entry.name[..]).into_iter().flatten().copied())
            }
            _ => Amount::file(entry.stamp.size),
        },
    };
    let entries = scan.folder(&shown).map_or(&[][..], |it| &it.entries);
    let mut all = Vec::from_iter(entries.iter().map(listed));
    all.retain(|each| each.name[..] != *STATE.as_bytes() || each.amount.files > 0);
    wire.send_pages(&all, Message::Listed)
}

pub fn has(wire: &Wire, home: &Home, path: &RelPath) -> Result<()> {
    let kind = home.open()?.map(|root| kind_of(&root, path, true));
    wire.send(&Message::Found(kind.transpose()?.flatten().is_some()))
}

pub fn read(wire: &Wire, home: &Home, path: &RelPath, offset: Option<u64>) -> Result<()> {
    let Some(root) = home.open()? else {
        return wire.send(&Message::Text(None));
    };
    let text = match (kind_of(&root, path, false)?, path.split()) {
        (None, _) => None,
        (Some(Kind::File), Some((folder, name))) => Some(
            read_text(root.walk(&folder), &name, offset)
                .map_err(|cause| Error::Refused(format!("cannot read {path}: {cause}")))?,
        ),
        _ => {
            return Err(Error::Usage(format!(
                "{path} is not a file. `azsync ls {path}` shows what it is"
            )));
        }
    };
    wire.send(&Message::Text(text))
}

fn read_text(dir: std::io::Result<Dir>, name: &[u8], offset: Option<u64>) -> std::io::Result<Text> {
    let file = dir?.read(name)?;
    let stamp = Stamp::of(&rustix::fs::fstat(&file)?);
    let size = stamp.size;
    let offset = match offset {
        None => size.saturating_sub(TEXT),
        // A requeued job starts its output again.
        Some(offset) if offset > size => 0,
        Some(offset) => offset,
    };
    let mut bytes = vec![0; (size - offset).min(TEXT) as usize];
    let length = file.read_at(&mut bytes, offset)?;
    bytes.truncate(length);
    Ok(Text {
        stamp,
        offset,
        bytes,
    })
}

pub fn status(wire: &Wire, home: &Home) -> Result<()> {
    let root = home.open()?;
    let holder = root.as_ref().and_then(PushLock::holder);
    let space = root.as_ref().and_then(|root| Space::of(root).ok());
    let shelved = root
        .as_ref()
        .map(|root| shelves::originals(root, &RelPath::default()));
    let mut newest_originals = shelved.transpose()?.unwrap_or_default();
    let originals = newest_originals.iter().map(|each| each.amount).sum();
    newest_originals.truncate(MOST_SHELVES_NAMED);
    let scan = Scan::of_everything(&Tree::in_place(root, RelPath::default()))?;
    let attic = attic::path();
    let in_attic = |folder: &&Folder| folder.path.starts_with(&attic);
    wire.send(&Message::Usage(Usage {
        holder,
        home: Folder::space(scan.folders.iter().filter(is_users)),
        attic: Folder::space(scan.folders.iter().filter(in_attic)),
        space,
        originals,
        newest_originals,
    }))
}

/// Lists all that is under `path`, skipped or not, and if asked the hash of each file that can be read.
pub fn survey(wire: &Wire, home: &Home, path: RelPath, hashes: bool, link: bool) -> Result<()> {
    let (root, _) = home.open_to(&path, link)?;
    let tree = Tree::in_place(Some(root), path);
    let mut scan = Scan::of_everything(&tree)?;
    // A whole file that a killed copy had moved aside is still the only one of its kind.
    for (path, name, leftover) in std::mem::take(&mut scan.leftovers) {
        if matches!(leftover, Leftover::Held(_)) && path.starts_with(&tree.scope.target) {
            let entries = vec![Entry::only(name, Kind::Unknown)];
            scan.folders.push(Folder {
                path,
                entries,
                ..Folder::default()
            });
        }
    }
    let pages: Vec<_> = (scan.folders.iter())
        .filter(is_users)
        .flat_map(|folder| folder.entries.chunks(64).map(|page| (&folder.path, page)))
        .collect();
    parallel::try_each(&pages, THREADS, |&(path, page)| {
        let dir = tree.open(path).ok();
        let mut entries = page.to_vec();
        let files = entries.iter_mut().filter(|it| it.stamp.kind == Kind::File);
        for entry in files.filter(|_| hashes) {
            let hash = dir
                .as_ref()
                .and_then(|dir| content::hash_file(dir, &entry.name).ok());
            if entry.group().is_some() {
                // Its change time will move if another of its names is removed.
                entry.stamp.touch = 0;
            }
            entry.detail = hash.map(|hash| Box::new(Detail::Content(hash)));
        }
        let folder = Folder {
            path: path.clone(),
            entries,
            ..Folder::default()
        };
        wire.send(&Message::Listing(Listing {
            folder,
            more: false,
        }))
    })?;
    wire.send(&Message::End)
}
