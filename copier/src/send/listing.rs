//! Lists the folders that the two ends do not agree on, and answers the receiver until it has a plan.

use std::collections::HashSet;

use super::Offer;
use crate::entry::{Folder, Hash, Kind};
use crate::path::{Name, RelPath};
use crate::protocol::{FileId, Listing, MOST_NAMES, Message, Outbox, PAGE, Want};
use crate::receive::Side;
use crate::records::{Direction, Records};
use crate::scan::Scan;
use crate::{Error, Result, digest};

/// Gives the folders in which the user's jobs are running in Azure.
pub type Busy<'a> = &'a dyn Fn() -> Result<Vec<RelPath>>;

/// The server has `records`, and adds them and its notes to what it lists.
pub fn offer(side: Side, scan: Scan, records: Option<&Records>, busy: Busy) -> Result<Offer> {
    let (salt, scope) = (side.request.salt, &side.tree.scope);
    let digest = |folder: &Folder| match records {
        // What a job has removed shows in no digest.
        Some(_) if side.request.results.is_some() => None,
        Some(records) => digest::in_azure(folder, records, scope, Direction::Pull, salt),
        None => Some(digest::at_site(folder, salt)),
    };
    let own: Vec<_> = scan.folders.iter().map(digest).collect();
    let mut differing: HashSet<u64> = own.iter().flatten().copied().collect();
    loop {
        match side.wire.receive()? {
            Message::Digests(theirs) => theirs.iter().for_each(|same| _ = differing.remove(same)),
            Message::End => break,
            other => return Err(other.out_of_turn()),
        }
    }
    let listed = (0..).zip(own);
    let listed = listed.filter(|(_, digest)| digest.is_none_or(|own| differing.contains(&own)));
    let mut offer = Offer {
        listed: listed.map(|(at, _)| at).collect(),
        scan,
        jobs: Vec::new(),
        links: Vec::new(),
        without_data: Vec::new(),
        work: false,
    };
    if offer.ids().count() + offer.listed.len() > MOST_NAMES {
        let text = "one copy can compare at most 50 million names. Copy a folder at a time";
        return Err(Error::Local(text.into()));
    }
    offer.measure_holes(side.tree);
    let mut outbox = side.wire.outbox();
    for &at in &offer.listed {
        let folder = &offer.scan.folders[at as usize];
        if let Some(records) = records {
            let removals = side.request.results.is_some_and(|r| r.removals);
            add_records(&mut outbox, folder, records, removals)?;
        }
        outbox.add_listing(folder)?;
    }
    if records.is_some() {
        outbox.add_notes(side.notes)?;
    }
    outbox.end_with(&Message::End)?;
    let wants = offer.hear_wants(side, busy)?;
    offer.arrange(&wants);
    Ok(offer)
}

/// Also those under a name that is a folder no more, by which the site judges what its own holds.
fn add_records(
    outbox: &mut Outbox,
    folder: &Folder,
    records: &Records,
    removals: bool,
) -> Result<()> {
    let bases = records.of(&folder.path);
    let replaced = bases.all().iter().filter(|(name, record)| {
        let now = folder.find(name).map(|entry| entry.stamp.kind);
        record.site.kind == Kind::Folder
            && now.map_or(removals, |now| matches!(now, Kind::File | Kind::Link))
    });
    let tops: Vec<_> = replaced
        .filter_map(|(name, _)| Some(folder.path.join(&Name::new(name)?)))
        .collect();
    let below = tops.iter().flat_map(|top| records.folders(top));
    let mut pages = below
        .chain([&folder.path])
        .flat_map(|path| records.pages(path));
    pages.try_for_each(|page| outbox.add(&Message::Stored(page)))
}

impl Outbox<'_> {
    pub fn add_listing(&mut self, folder: &Folder) -> Result<()> {
        let mut rest = &folder.entries[..];
        loop {
            let page;
            (page, rest) = rest.split_at(rest.len().min(PAGE));
            self.add(&Message::Listing(Listing {
                folder: Folder {
                    path: folder.path.clone(),
                    entries: page.to_vec(),
                    ..*folder
                },
                more: !rest.is_empty(),
            }))?;
            if rest.is_empty() {
                return Ok(());
            }
        }
    }
}

impl Offer {
    /// One want for each listed entry.
    fn hear_wants(&mut self, side: Side, busy: Busy) -> Result<Vec<Want>> {
        let (mut wants, expected, mut hashed) = (Vec::new(), self.ids().count(), 0);
        self.work = loop {
            match side.wire.receive_noting(side.notes)? {
                Message::Hash(files) if hashed + files.len() <= expected => {
                    hashed += files.len();
                    side.wire
                        .send(&Message::Hashed(self.hashes(side, &files)?))?;
                }
                Message::AskBusy => side.wire.send(&Message::Busy(busy()?))?,
                Message::Wants(page) if wants.len() + page.len() <= expected => wants.extend(page),
                Message::Planned { work } if wants.len() == expected => break work,
                other => return Err(other.out_of_turn()),
            }
        };
        for (file, want) in self.ids().zip(&wants) {
            if let Want::Data | Want::Delta = want {
                self.job(file, false)?;
            }
        }
        Ok(wants)
    }

    fn hashes(&self, side: Side, files: &[FileId]) -> Result<Vec<Option<Hash>>> {
        let named = |&file: &FileId| {
            self.job(file, false)?;
            let (folder, entry) = self.find(file);
            Ok((folder, &entry.name[..]))
        };
        let files = files.iter().map(named).collect::<Result<Vec<_>>>()?;
        Ok(side.tree.hashes(&files))
    }
}
