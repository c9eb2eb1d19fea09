//! One path's base, and how what a side has now compares with it.

use serde::{Deserialize, Serialize};

use crate::entry::{Entry, Hash, Kind, Stamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Push,
    Pull,
}

/// One version, as each side had it straight after the copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Packed", into = "Packed")]
pub struct Record {
    pub site: Stamp,
    pub azure: Stamp,
    /// Of a file's content or a link's target. Version 1 of the records had none.
    pub hash: Option<Hash>,
    pub by: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// Only reading it can tell, as after a restore or an edit that kept the size and the time.
    InDoubt,
    Other,
}

impl Record {
    pub fn new(by: Direction, sent: Stamp, received: Stamp, hash: Option<Hash>) -> Self {
        let (site, azure) = match by {
            Direction::Push => (sent, received),
            Direction::Pull => (received, sent),
        };
        Self {
            site,
            azure,
            hash,
            by,
        }
    }

    /// The stamps of the side that sends in this direction, and of the side that receives.
    pub fn stamps(&mut self, direction: Direction) -> [&mut Stamp; 2] {
        match direction {
            Direction::Push => [&mut self.site, &mut self.azure],
            Direction::Pull => [&mut self.azure, &mut self.site],
        }
    }

    /// Whether `entry` has the base's content, given its own side's stamp of that.
    pub fn likeness(&self, entry: &Entry, then: &Stamp) -> Likeness {
        let now = &entry.stamp;
        match (now.kind, self.hash) {
            (kind, _) if kind != then.kind => Likeness::Other,
            (Kind::Folder, _) => Likeness::Same,
            (Kind::Link, Some(hash)) if entry.target_hash() == Some(hash) => Likeness::Same,
            (Kind::Link, Some(_)) => Likeness::Other,
            _ if now.size != then.size || !now.same_time(then) => Likeness::Other,
            _ if then.touch != 0 && now.touch == then.touch && now.time() == then.time() => {
                Likeness::Same
            }
            _ => Likeness::InDoubt,
        }
    }

    /// Whether `entry` is the base, as far as can be told without reading it.
    pub fn seems_to_be(&self, entry: &Entry, then: &Stamp) -> bool {
        self.likeness(entry, then) != Likeness::Other && entry.stamp.same_mode(then)
    }

    /// Whether `entry` is the base, with no need to read it.
    pub fn is_surely(&self, entry: &Entry, then: &Stamp) -> bool {
        self.likeness(entry, then) == Likeness::Same && entry.stamp.same_mode(then)
    }
}

#[derive(Serialize, Deserialize)]
struct Packed(Stamp, InAzure, Option<Hash>, Direction);

/// The two stamps nearly always differ in one field, and a home may have millions.
#[derive(Serialize, Deserialize)]
enum InAzure {
    Touch(#[serde(with = "postcard::fixint::le")] u64),
    Whole(Stamp),
}

impl From<Record> for Packed {
    fn from(record: Record) -> Self {
        let (site, touch) = (record.site, record.azure.touch);
        let azure = match record.azure == (Stamp { touch, ..site }) {
            true => InAzure::Touch(touch),
            false => InAzure::Whole(record.azure),
        };
        Self(site, azure, record.hash, record.by)
    }
}

impl From<Packed> for Record {
    fn from(Packed(site, azure, hash, by): Packed) -> Self {
        let azure = match azure {
            InAzure::Touch(touch) => Stamp { touch, ..site },
            InAzure::Whole(stamp) => stamp,
        };
        Self {
            site,
            azure,
            hash,
            by,
        }
    }
}
