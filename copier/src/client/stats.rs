//! What is kept in the site's home about earlier copies: their rates, and how the last push ended.
//!
//! Both are conveniences, so a copy does not fail when they cannot be saved.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Remote, Site};
use crate::estimate::Rates;
use crate::fs::{Dir, STATE, temporary};
use crate::records::Direction;

pub(super) const FILE: &str = "copies1.json";
const LARGEST_FILE: u64 = 1 << 20;
const MOST_HOMES: usize = 64;

/// About one Azure home.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CopyStats {
    push_rates: Rates,
    pull_rates: Rates,
    pub last_push: Option<LastPush>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastPush {
    pub ended: Timestamp,
    pub folder: String,
    pub automatic: bool,
    pub succeeded: bool,
    pub outcome: String,
}

pub fn last_push(site: &Site, remote: &Remote) -> Option<LastPush> {
    CopyStats::of(site, remote).last_push
}

impl CopyStats {
    pub fn of(site: &Site, remote: &Remote) -> Self {
        let own = read(&site.real_home).and_then(|mut all| all.remove(&remote.to_string()));
        own.unwrap_or_default()
    }

    pub(crate) fn rates(&mut self, direction: Direction) -> &mut Rates {
        match direction {
            Direction::Push => &mut self.push_rates,
            Direction::Pull => &mut self.pull_rates,
        }
    }

    pub(super) fn update(site: &Site, remote: &Remote, change: impl FnOnce(&mut Self)) {
        let mut all = read(&site.real_home).unwrap_or_default();
        let mut own = all.remove(&remote.to_string()).unwrap_or_default();
        change(&mut own);
        while all.len() >= MOST_HOMES {
            all.pop_first();
        }
        all.insert(remote.to_string(), own);
        let _ = write(&site.real_home, &all);
    }
}

fn read(home: &Path) -> Option<BTreeMap<String, CopyStats>> {
    let file = std::fs::File::open(home.join(STATE).join(FILE)).ok()?;
    serde_json::from_reader(io::BufReader::new(file.take(LARGEST_FILE))).ok()
}

fn write(home: &Path, value: &impl Serialize) -> io::Result<()> {
    let state = Dir::open(home)?.make_state()?;
    let (draft, text) = (temporary::new_name(), serde_json::to_vec(value)?);
    let written = state.create_new(&draft)?.write_all(&text);
    written
        .and_then(|()| state.rename(&draft, &state, FILE.as_bytes()))
        .inspect_err(|_| drop(state.remove(&draft)))
}
