//! The paths that `azsync keep` has made Azure's own, so that they stay when the site's copies go.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Write};

use serde_bytes::ByteBuf;

use super::store::take_lock;
use crate::fs::Dir;
use crate::path::RelPath;

const FILE: &[u8] = b"kept";
const REWRITTEN: &[u8] = b"kept.new";
/// After it comes each path, with a NUL at its end.
const HEADER: &[u8] = b"azsync-kept 1\n";
pub const MOST_PATHS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kept(pub BTreeSet<RelPath>);

impl Kept {
    /// A list that cannot be read is an error, since a push would take what it names for removed.
    pub fn load(state: &Dir) -> io::Result<Self> {
        let mut bytes = Vec::new();
        match state.read(FILE) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            opened => opened?.read_to_end(&mut bytes)?,
        };
        let path = |ended: &[u8]| ByteBuf::from(ended.strip_suffix(&[0])?).try_into().ok();
        let paths = bytes.strip_prefix(HEADER);
        let paths =
            paths.and_then(|all| all.split_inclusive(|&byte| byte == 0).map(path).collect());
        let why = "the file `kept` is damaged, or a newer azsync wrote it";
        paths.map(Self).ok_or_else(|| io::Error::other(why))
    }

    pub fn covers(&self, path: &RelPath) -> bool {
        !self.0.is_empty() && path.ancestors().any(|above| self.0.contains(&above))
    }

    /// Changes the list durably, and returns it as it is then.
    pub fn update(state: &Dir, change: impl FnOnce(&mut Self)) -> io::Result<Self> {
        let _guard = take_lock(state)?;
        let before = Self::load(state)?;
        let mut kept = before.clone();
        change(&mut kept);
        if kept.0.len() > MOST_PATHS {
            return Err(io::Error::other("100,000 paths are kept already"));
        }
        if kept != before {
            let paths = kept.0.iter().flat_map(|path| [path.as_bytes(), &[0]]);
            let mut file = state.open_or_create(REWRITTEN)?;
            file.set_len(0)?;
            file.write_all(&[HEADER, &Vec::from_iter(paths).concat()].concat())?;
            file.sync_all()?;
            state.rename(REWRITTEN, state, FILE)?;
            state.sync()?;
        }
        Ok(kept)
    }
}
