//! Reads version 1 of the records, which had one stamp for both sides, no change time and no hash.

use serde::Deserialize;

use super::{Change, Direction, Record};
use crate::entry::{Kind, Stamp};
use crate::path::RelPath;

pub const HEADER: &[u8; 17] = b"azsync-records 1\n";
pub const RECORDS: &[u8] = b"records";
pub const JOURNAL: &[u8] = b"journal";

/// The kind, mode, size, seconds and nanoseconds at the sender, and the direction.
#[derive(Deserialize)]
struct Old(Kind, u16, u64, i64, u32, Direction);

/// Each file is in doubt afterwards, so the next copy compares its two sides once.
pub fn change(block: &[u8]) -> Option<Change> {
    let (folder, _generation, packed): (RelPath, Option<u64>, &[u8]) =
        postcard::from_bytes(block).ok()?;
    let records: Vec<(&[u8], Option<Old>)> = postcard::from_bytes(packed).ok()?;
    let upgraded = |Old(kind, mode, size, seconds, nanos, by)| {
        let stamp = Stamp {
            kind,
            mode,
            size,
            seconds,
            nanos,
            touch: 0,
        };
        Record::new(by, stamp, stamp, None)
    };
    let records = records.into_iter();
    let records = records.map(|(name, old)| (name, old.map(upgraded)));
    Some(Change::new(folder, records))
}
