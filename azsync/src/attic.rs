//! `azsync attic`.

use std::path::PathBuf;

use azburst_copier::{
    Amount, Error, NoteKind, Place, Printable, PullOptions, RelPath, Result, Shelved,
};
use azburst_policy::Period;
use azburst_text::table;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::args::How;
use crate::terminal::{say, warn};
use crate::{Context, Exit};

type Found = (Place, Shelved);

impl Context {
    /// Oldest first.
    fn shelves(&self, only: Option<Place>, path: &RelPath) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        for place in [Place::Site, Place::Azure] {
            if only.is_none_or(|only| only == place) {
                let shelves = place.shelves(&self.site, &self.remote, path)?;
                found.extend(shelves.into_iter().map(|shelved| (place, shelved)));
            }
        }
        found.sort_by(|a, b| a.1.shelf.cmp(&b.1.shelf));
        Ok(found)
    }

    pub fn list_attic(&self, only: Option<Place>, path: RelPath) -> Result<Exit> {
        let found = self.shelves(only, &path)?;
        if self.json {
            say(json!({ "shelves": shelves_json(&found) }));
        } else if found.is_empty() {
            say(format_args!("No attic has anything of {}.", path.in_home()));
        } else {
            say(shelves_table(&found).trim_end());
        }
        Ok(Exit::Done)
    }

    pub fn restore(
        &self,
        only: Option<Place>,
        path: RelPath,
        (from, to): (Option<&str>, Option<PathBuf>),
        how: How,
    ) -> Result<Exit> {
        // Also as the report and the errors give it: `.azsync/attic/SHELF/PATH`.
        let inside = path
            .below(&azburst_copier::attic_path())
            .filter(|rest| !rest.is_top());
        let shelf = inside.as_ref().map(|rest| rest.truncated(1));
        let path = inside
            .zip(shelf.as_ref())
            .and_then(|(rest, shelf)| rest.below(shelf))
            .unwrap_or(path);
        let from = from
            .map(str::as_bytes)
            .or(shelf.as_ref().map(RelPath::as_bytes));
        let mut found = self.shelves(only, &path)?;
        found.retain(|(_, shelved)| from.is_none_or(|name| shelved.shelf.0[..] == *name));
        let Some(is_folder) = found.last().map(|(_, newest)| newest.is_folder) else {
            let why = format!(
                "no such shelf has {}. `azsync attic` lists them all",
                path.in_home()
            );
            return Err(Error::Usage(why));
        };
        if found.len() > 1 {
            warn(format_args!(
                "Restoring the newest of {} versions. `azsync attic list PATH` shows them, and --from chooses.",
                found.len()
            ));
        }
        let own_place = match path.split() {
            Some((parent, _)) if !is_folder => parent,
            _ => path.clone(),
        };
        // A folder's files may have gone at different times. The older shelves fill in the gaps.
        found.retain(|(_, shelved)| shelved.is_folder == is_folder);
        let mut exit = Exit::Done;
        for (at, (place, shelved)) in found.iter().rev().enumerate() {
            let options = PullOptions {
                folder: shelved.shelf.path().extend(&path),
                to: to
                    .clone()
                    .or_else(|| Some(self.site.real_home.join(own_place.as_path()))),
                fill: at > 0,
                ..PullOptions::default()
            };
            let pulled = self.pulled(options, how, |options, progress| {
                place.restore(&self.site, &self.remote, options, progress)
            })?;
            match pulled {
                Some((report, Exit::Done)) if report.of(NoteKind::Kept).count() == 0 => {}
                Some(_) => exit = Exit::Incomplete,
                None => return Ok(Exit::NotConfirmed),
            }
            if !is_folder {
                break;
            }
        }
        Ok(exit)
    }

    pub fn empty_attic(
        &self,
        only: Option<Place>,
        older_than: Period,
        force: bool,
        yes: bool,
    ) -> Result<Exit> {
        let mut found = self.shelves(only, &RelPath::default())?;
        found.retain(|(_, shelved)| shelved.shelf.is_older_than(older_than.duration()));
        let (staying, going): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|found| !force && is_original(found));
        let question = format!(
            "{}This deletes {} for good.",
            shelves_table(&going),
            total(&going)
        );
        if !going.is_empty() && !self.agreed(yes, &question) {
            return Ok(Exit::NotConfirmed);
        }
        for place in [Place::Site, Place::Azure] {
            let own = going.iter().filter(|(at, _)| *at == place);
            let own: Vec<_> = own.map(|(_, shelved)| shelved.shelf.clone()).collect();
            place.empty(&self.site, &self.remote, &own)?;
        }
        if self.json {
            say(json!({"removed": shelves_json(&going), "left": shelves_json(&staying)}));
        } else {
            say(format_args!("Deleted {} from the attic.", total(&going)));
            if !staying.is_empty() {
                say(format_args!(
                    "{}Left {} that the site never had. `azsync attic restore` fetches them, and --force deletes them.",
                    shelves_table(&staying),
                    total(&staying)
                ));
            }
        }
        Ok(Exit::Done)
    }
}

fn is_original((place, shelved): &Found) -> bool {
    place.has_originals(&shelved.shelf) && shelved.amount.files > 0
}

fn total(found: &[Found]) -> Amount {
    let mut total = Amount::default();
    found
        .iter()
        .for_each(|(_, shelved)| total += shelved.amount);
    total
}

fn shelves_table(found: &[Found]) -> String {
    let row = |found @ (place, shelved): &Found| {
        let time = shelved
            .shelf
            .time()
            .map(|time| time.to_zoned_datetime(TimeZone::system()));
        let remark = if is_original(found) {
            " (the site never had this)"
        } else {
            ""
        };
        [
            time.map(|time| time.strftime("%F %R").to_string())
                .unwrap_or_default(),
            format!("{place:?}"),
            shelved.amount.to_string(),
            Printable(&shelved.shelf.0).to_string(),
            shelved.common.in_home() + remark,
        ]
    };
    table(
        ["DATE", "ATTIC", "SIZE", "SHELF", "FROM"],
        found.iter().map(row),
    )
}

fn shelves_json(found: &[Found]) -> Value {
    let object = |found @ (place, shelved): &Found| {
        json!({
            "attic": place,
            "shelf": Printable(&shelved.shelf.0).to_string(),
            "time": shelved.shelf.time(),
            "files": shelved.amount.files,
            "bytes": shelved.amount.bytes,
            "folder": shelved.common.in_home(),
            "site_never_had": is_original(found),
        })
    };
    found.iter().map(object).collect()
}
