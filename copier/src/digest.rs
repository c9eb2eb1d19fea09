//! Eight bytes for a folder, by which the two ends agree that it needs no listing.
//!
//! The site's is of what it has now, and Azure's of what its records say that the site had.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::entry::{Folder, Hash, Kind, Stamp};
use crate::fs::Scope;
use crate::records::{Direction, Records};

struct Text(Vec<u8>);

impl Text {
    fn of(folder: &Folder) -> Self {
        let mut text = Vec::with_capacity(folder.entries.len() * 64);
        text.extend_from_slice(folder.path.as_bytes());
        Self(text)
    }

    fn add(&mut self, name: &[u8], stamp: &Stamp, hash: impl FnOnce() -> Option<Hash>) {
        self.0.extend([0, stamp.kind as u8]);
        self.0.extend_from_slice(name);
        self.0.push(0);
        match stamp.kind {
            Kind::Link => self.0.extend(hash().unwrap_or_default()),
            Kind::File => {
                self.0.extend(stamp.mode.to_le_bytes());
                self.0.extend(stamp.size.to_le_bytes());
                self.0.extend(stamp.seconds.to_le_bytes());
                self.0.extend(stamp.nanos.to_le_bytes());
                self.0.extend(stamp.touch.to_le_bytes());
            }
            _ => self.0.extend((stamp.mode & 0o277).to_le_bytes()),
        }
    }
}

/// Each copy has its own `salt`, so that a collision, unlikely as it is, would not hide a change twice.
pub fn at_site(folder: &Folder, salt: u64) -> u64 {
    let mut text = Text::of(folder);
    for entry in folder.plain() {
        text.add(&entry.name, &entry.stamp, || entry.target_hash());
    }
    xxh3_64_with_seed(&text.0, salt)
}

/// `None` if Azure has itself changed in a way that matters in this direction.
pub fn in_azure(
    folder: &Folder,
    records: &Records,
    scope: &Scope,
    direction: Direction,
    salt: u64,
) -> Option<u64> {
    let (bases, is_seen) = (records.of(&folder.path), scope.sees(&folder.path));
    let (mut text, mut entries) = (Text::of(folder), folder.entries.iter().peekable());
    let mut matched = 0;
    for (name, record) in bases.all().iter().filter(|(name, _)| is_seen(name)) {
        while entries.next_if(|entry| entry.name[..] < **name).is_some() {}
        match entries.next_if(|entry| entry.name[..] == **name) {
            Some(entry) if record.is_surely(entry, &record.azure) => matched += 1,
            None if direction == Direction::Pull => {}
            _ => return None,
        }
        text.add(name, &record.site, || record.hash);
    }
    let has_results = || folder.plain().count() > matched;
    (direction == Direction::Push || !has_results()).then(|| xxh3_64_with_seed(&text.0, salt))
}
