//! The names that files have on their way in or out, by which a later run knows what a killed one left.

use xxhash_rust::xxh3::xxh3_64;

use crate::path::Name;

const NEW: &str = ".azsync-new.";
const PARTIAL: &str = ".azsync-part.";
const HELD: &str = ".azsync-old.";
const HELD_UNNAMED: &str = ".azsync-old-long.";

#[derive(Debug, PartialEq, Eq)]
pub enum Leftover {
    /// A small file or a link that never got its name.
    New,
    /// The start of a large file, which a later copy can go on from.
    Partial,
    /// A whole file, caught in the middle of being replaced. It is never deleted.
    Held(Option<Name>),
}

fn numbered(prefix: &str, number: u64) -> Vec<u8> {
    format!("{prefix}{number:016x}").into_bytes()
}

pub fn new_name() -> Vec<u8> {
    numbered(NEW, fastrand::u64(..))
}

/// How the name of every run's partial file for `name` begins.
pub fn partial_prefix(name: &[u8]) -> Vec<u8> {
    numbered(PARTIAL, xxh3_64(name))
}

/// Each run has its own, so that it can never give another run's fragment the final name.
pub fn partial_name(name: &[u8], run: u64) -> Vec<u8> {
    [partial_prefix(name), numbered("", run)].concat()
}

pub fn held_name(name: &[u8]) -> Vec<u8> {
    if HELD.len() + name.len() <= 255 {
        [HELD.as_bytes(), name].concat()
    } else {
        numbered(HELD_UNNAMED, xxh3_64(name))
    }
}

pub fn recognise(name: &[u8]) -> Option<Leftover> {
    let is = |prefix: &str, digits| {
        name.strip_prefix(prefix.as_bytes())
            .is_some_and(|rest| rest.len() == digits && rest.iter().all(u8::is_ascii_hexdigit))
    };
    if !name.starts_with(b".azsync-") {
        None
    } else if is(NEW, 16) {
        Some(Leftover::New)
    } else if is(PARTIAL, 32) {
        Some(Leftover::Partial)
    } else if is(HELD_UNNAMED, 16) {
        Some(Leftover::Held(None))
    } else {
        let original = name.strip_prefix(HELD.as_bytes())?;
        Some(Leftover::Held(Name::new(original)))
    }
}
