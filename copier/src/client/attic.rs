//! The two attics, from the site: what they hold, bringing it back, and emptying them.

use std::path::PathBuf;

use azburst_policy::skip::SkipLists;
use serde::Serialize;

use super::pull::{PullOptions, pull_by};
use super::session::Session;
use super::transfer::OnProgress;
use super::{Remote, Site};
use crate::fs::attic::Shelf;
use crate::protocol::{Message, PAGE, Shelved};
use crate::{RelPath, Report, Result, shelves};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Site,
    Azure,
}

impl Place {
    /// Whether a shelf here may hold what the site never had.
    pub fn has_originals(self, shelf: &Shelf) -> bool {
        self == Self::Azure && !shelf.has_only_copies()
    }

    /// The shelves that have `path`, oldest first.
    pub fn shelves(self, site: &Site, remote: &Remote, path: &RelPath) -> Result<Vec<Shelved>> {
        if self == Self::Site {
            return shelves::holding(&site.open()?, path, |_| true);
        }
        Session::open(site, remote, &Message::Attic(path.clone()))?.pages(|message| match message {
            Message::Shelves(page) => Some(page),
            _ => None,
        })
    }

    pub fn empty(self, site: &Site, remote: &Remote, chosen: &[Shelf]) -> Result<()> {
        if self == Self::Site {
            return shelves::empty(&site.open()?, chosen);
        }
        chosen.chunks(PAGE * 8).try_for_each(|page| {
            let session = Session::open(site, remote, &Message::Empty(page.to_vec()))?;
            session.pages::<()>(|_| None).map(drop)
        })
    }

    /// A pull of a path in this attic. No ignore file hides any of it, since that may be why it is there.
    pub fn restore(
        self,
        site: &Site,
        remote: &Remote,
        options: &PullOptions,
        progress: OnProgress,
    ) -> Result<(Report, Option<PathBuf>)> {
        let own_home = Remote::Mounted(site.real_home.clone());
        let from = if self == Self::Site {
            &own_home
        } else {
            remote
        };
        pull_by(site, from, options, SkipLists::default(), progress)
    }
}
