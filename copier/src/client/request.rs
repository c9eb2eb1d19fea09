//! What every copy tells the server about the home at the site.

use azburst_policy::skip::{Rule, SkipLists, SkipRules};

use super::{Site, identity};
use crate::fs::Dir;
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

    /// What the user may still store at a place, in bytes, as far as its file system tells.
    pub fn free_space(&self, place: &RelPath) -> Option<u64> {
        let folder = Dir::open(&self.on_disk(&self.base_of(place).ok()?));
        Some(Space::of(&folder.ok()?).ok()?.free)
    }

    /// The rules in force beside a place, unless one leaves it out.
    pub fn rules_at(
        &self,
        rules: &SkipRules,
        place: &RelPath,
        is_dir: bool,
    ) -> std::result::Result<SkipRules, Rule> {
        let (home, path) = (&self.real_home, place.as_path());
        match self.top_of(place) {
            Some(top) => (rules.without_files()).down_to(home, top.as_path(), path, is_dir),
            None => rules.down_to(home, "".as_ref(), path, is_dir),
        }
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
            base: self.base_of(&target)?,
            picked: Vec::new(),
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
