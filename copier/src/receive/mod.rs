//! The receiving end of a copy, which makes every decision: the server in a push, the client in a pull.

mod assembly;
mod check;
mod decide;
mod deliver;
mod doubts;
mod large;
mod metadata;
mod ordered;
mod plan;
mod planner;
mod removals;
mod retire;
mod rounds;
mod small;

use azburst_policy::skip::SkipRules;

pub use deliver::{Receiver, Recorder};
pub use plan::Plan;

use crate::entry::Folder;
use crate::fs::temporary::Leftover;
use crate::fs::{Placer, Tree};
use crate::parallel::{self, THREADS};
use crate::protocol::{MOST_NAMES, MOST_RECORD_BYTES, Message, PAGE, Request, Wire};
use crate::records::kept::Kept;
use crate::records::{Direction, Records};
use crate::report::{NoteKind, Notes};
use crate::results::Began;
use crate::scan::{Role, Scan, Scanner};
use crate::{Error, Result, digest};

/// What both ends have before they compare their trees.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub wire: &'a Wire,
    pub request: &'a Request,
    pub tree: &'a Tree,
    pub rules: &'a SkipRules,
    pub notes: &'a Notes,
}

/// What is known of earlier copies, and the user's orders about them.
#[derive(Clone, Copy)]
struct History<'a> {
    records: &'a Records,
    kept: &'a Kept,
    /// Whether the target is kept, so that a pull fetches it if the site has none of it.
    fetch: bool,
    /// Whether a pull leaves alone every name that the site has.
    fill: bool,
    /// When the job began whose removals a pull brings back.
    removals: Option<Began>,
}

/// For Azure in a push.
pub fn plan_push(side: Side, records: &Records, kept: &Kept) -> Result<Plan> {
    let own = survey(side, Some(records))?;
    let (scope, salt) = (&side.tree.scope, side.request.salt);
    let digest = |folder: &Folder| digest::in_azure(folder, records, scope, Direction::Push, salt);
    let listings = exchange(side, &own, digest, None)?;
    let history = History {
        records,
        kept,
        fetch: false,
        fill: false,
        removals: None,
    };
    plan(side, history, own, listings)
}

/// For the site in a pull, which is sent the records along with the listings.
pub fn plan_pull(side: Side, fetch: bool, fill: bool, removals: Option<Began>) -> Result<Plan> {
    let (own, mut records) = (survey(side, None)?, Records::default());
    let digest = |folder: &Folder| Some(digest::at_site(folder, side.request.salt));
    let listings = exchange(side, &own, digest, Some(&mut records))?;
    let history = History {
        records: &records,
        kept: &Kept::default(),
        fetch,
        fill,
        removals,
    };
    plan(side, history, own, listings)
}

/// Scans the receiving side, and clears up after killed runs.
fn survey(side: Side, records: Option<&Records>) -> Result<Scan> {
    let scanner = Scanner {
        tree: side.tree,
        rules: Some(side.rules),
        role: Role::Receiving(records),
        watch: &[],
        // What cannot be read here matters only if the sender has it too, and is a conflict then.
        notes: &Notes::default(),
    };
    let scan = scanner.scan()?;
    if side.request.dry_run || !clear_up(side, &scan) {
        return Ok(scan);
    }
    drop(scan);
    scanner.scan()
}

/// Returns whether a file was given its name back. What cannot be cleared is left for the next run.
fn clear_up(side: Side, scan: &Scan) -> bool {
    let placer = Placer::new(side.tree, false, false);
    let restored = parallel::map(&scan.leftovers, THREADS, |(folder, name, leftover)| {
        let dir = side.tree.open(folder).ok()?;
        let Leftover::Held(original) = leftover else {
            if *leftover == Leftover::New {
                dir.remove(name).ok()?;
            }
            return None;
        };
        if let Some(original) = original
            && placer.rename_if_free(&dir, name, original).ok()?
        {
            return Some(());
        }
        let original = original.as_ref().unwrap_or(name);
        let shelf = placer
            .attic
            .take(&dir, folder, name, original, false)
            .ok()?;
        let detail = format!("left by an interrupted copy; now {shelf}");
        side.notes
            .add(NoteKind::SetAside, folder.join(original), detail);
        None
    });
    restored.contains(&Some(()))
}

/// Sends a digest of each folder, and returns the listings of those that differ.
fn exchange(
    side: Side,
    own: &Scan,
    digest: impl Fn(&Folder) -> Option<u64>,
    mut records: Option<&mut Records>,
) -> Result<Vec<Folder>> {
    let mut outbox = side.wire.outbox();
    for page in own.folders.chunks(PAGE) {
        outbox.add(&Message::Digests(page.iter().filter_map(&digest).collect()))?;
    }
    outbox.end_with(&Message::End)?;

    let (mut listings, mut entries, mut names, mut recorded) = (Vec::new(), Vec::new(), 0, 0);
    while names <= MOST_NAMES && recorded <= MOST_RECORD_BYTES {
        match (side.wire.receive_noting(side.notes)?, &mut records) {
            (Message::Stored(change), Some(records)) => {
                recorded += change.size();
                records.extend([change]);
            }
            (Message::Listing(mut listing), _) => {
                names += 1 + listing.folder.entries.len();
                entries.append(&mut listing.folder.entries);
                if !listing.more {
                    entries.shrink_to_fit();
                    listing.folder.entries = std::mem::take(&mut entries);
                    listings.push(listing.folder);
                }
            }
            (Message::End, _) => return Ok(listings),
            (other, _) => return Err(other.out_of_turn()),
        }
    }
    Err(Error::protocol("it lists more than 50 million names"))
}

fn plan(side: Side, history: History, own: Scan, mut listings: Vec<Folder>) -> Result<Plan> {
    let (mut planner, mut next) = (planner::Planner::new(side, history, own), 0);
    while next < listings.len() {
        let mut names = 0;
        let fits = |folder: &&Folder| {
            names += folder.entries.len();
            names <= doubts::WAVE
        };
        let wave = next..next + listings[next..].iter().take_while(fits).count().max(1);
        let hashes = planner.read_doubtful(&listings[wave.clone()])?;
        next = wave.end;
        for at in wave {
            let listing = std::mem::take(&mut listings[at]);
            planner.add(listing, &listings[at + 1..], &hashes)?;
        }
    }
    Ok(planner.finish())
}
