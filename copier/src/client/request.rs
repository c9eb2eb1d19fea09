//! What every copy tells the server about the home at the site.

use azburst_policy::skip::{SkipLists, SkipRules};

use super::{Site, identity};
use crate::fs::space::Space;
use crate::protocol::Request;
use crate::records::Direction;
use crate::{Error, RelPath, Result};

impl Site {
    /// The skip lists, and the rules that both ends will make of them.
    pub fn skip_rules(&self) -> Result<(SkipLists, SkipRules)> {
        let lists = SkipLists::read(&self.real_home, &self.settings);
        let both = lists.and_then(|lists| SkipRules::new(&lists).map(|rules| (lists, rules)));
        both.map_err(|error| Error::Local(format!("~/{error}")))
    }

    /// What the user may still store in the home, in bytes, as far as its file system tells.
    pub fn free_space(&self) -> Option<u64> {
        Some(Space::of(&self.open().ok()?).ok()?.free)
    }

    /// A plain request.
    pub(crate) fn request(
        &self,
        direction: Direction,
        target: RelPath,
        lists: SkipLists,
        dry_run: bool,
    ) -> Result<Request> {
        Ok(Request {
            direction,
            target,
            placing: Default::default(),
            results: None,
            force: false,
            automatic: false,
            dry_run,
            salt: fastrand::u64(..),
            home: identity::of(self, !dry_run)?,
            lists,
            attic_expiry: self.settings.attic_expiry.duration(),
            watch: Vec::new(),
            host: azburst_policy::host_name(),
        })
    }
}
