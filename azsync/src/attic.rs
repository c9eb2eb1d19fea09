//! `azsync attic`.

use azburst_copier::{
    Amount, Error, NoteKind, Place, Printable, PullOptions, RelPath, Result, Shelved,
};
use azburst_text::table;
use serde_json::{Value, json};

use crate::args::{EmptyArgs, RestoreArgs};
use crate::terminal::{local_time, say, warn};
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

    pub fn restore(&self, only: Option<Place>, args: &RestoreArgs) -> Result<Exit> {
        let to = args.to.as_deref().map(|to| self.site.absolute(to));
        let (to, mut path) = (to.transpose()?, self.site.locate(&args.path)?);
        let mut from = args.from.clone().map(String::into_bytes);
        // Also as the report and the errors give it: `.azsync/attic/SHELF/PATH`.
        if let Some(inside) = path.below(&azburst_copier::attic_path())
            && !inside.is_top()
        {
            let shelf = inside.truncated(1);
            path = inside.below(&shelf).unwrap_or(path);
            from.get_or_insert(shelf.as_bytes().into());
        }
        let mut found = self.shelves(only, &path)?;
        found.retain(|(_, shelved)| {
            from.as_ref()
                .is_none_or(|name| shelved.shelf.0[..] == **name)
        });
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
        let to = to.unwrap_or_else(|| self.site.on_disk(&own_place));
        // A folder's files may have gone at different times. The older shelves fill in the gaps.
        found.retain(|(_, shelved)| shelved.is_folder == is_folder);
        let mut exit = Exit::Done;
        for (at, (place, shelved)) in found.iter().rev().enumerate() {
            let options = PullOptions {
                folder: shelved.shelf.path().extend(&path),
                to: Some(to.clone()),
                fill: at > 0,
                ..PullOptions::default()
            };
            let pulled = self.pulled(options, args.how, |options, progress| {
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

    pub fn empty_attic(&self, only: Option<Place>, args: &EmptyArgs) -> Result<Exit> {
        let older_than = args.older_than.unwrap_or_default();
        let mut found = self.shelves(only, &RelPath::default())?;
        found.retain(|(_, shelved)| shelved.shelf.is_older_than(older_than.duration()));
        let (staying, going): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|found| !args.force && is_original(found));
        let (shelves, amount) = (shelves_table(&going), total(&going));
        let question = format!("{shelves}This deletes {amount} for good.");
        if !going.is_empty() && !self.agreed(args.yes, &question) {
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
            say(format_args!("Deleted {amount} from the attic."));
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
    found.iter().map(|(_, shelved)| shelved.amount).sum()
}

fn shelves_table(found: &[Found]) -> String {
    let row = |found @ (place, shelved): &Found| {
        let time = shelved.shelf.time().map(|time| local_time(time, "%F %R"));
        let remark = if is_original(found) {
            " (the site never had this)"
        } else {
            ""
        };
        [
            time.unwrap_or_default(),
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
