//! `azsync status`.

use jiff::tz::TimeZone;
use serde_json::json;

use super::terminal::say;
use super::{Context, Exit};
use crate::client::browse;
use crate::client::memory::{LastPush, Memory};
use crate::entry::Folder;
use crate::fs::{ATTIC, STATE, Tree};
use crate::path::Printable;
use crate::scan::Scan;
use crate::{RelPath, Result};

impl Context {
    /// What the site knows is shown even when the file server cannot be reached.
    pub(super) fn status(&self) -> Result<Exit> {
        let last = Memory::of(&self.site, &self.remote).last_push;
        let attic = RelPath::from_path(format!("{STATE}/{ATTIC}").as_ref()).unwrap_or_default();
        let scan = Scan::of_everything(&Tree::in_place(Some(self.site.open()?), attic.clone()))?;
        let site_attic = Folder::space(&scan.folders);
        if !self.json {
            say(format_args!("File server:       {}", self.remote));
            say(format_args!(
                "Last push:         {}",
                last.as_ref().map_or("none".into(), described)
            ));
        }
        let usage = browse::usage(&self.site, &self.remote);
        if self.json {
            let known = usage.as_ref().ok();
            say(json!({
                "azure_home": self.remote.to_string(),
                "last_push": last,
                "under_way": known.and_then(|usage| usage.holder.as_ref()),
                "used": known.map(|usage| usage.home),
                "attic": known.map(|usage| usage.attic),
                "site_attic": site_attic,
                "error": usage.as_ref().err().map(ToString::to_string),
            }));
            return Ok(if usage.is_ok() {
                Exit::Done
            } else {
                Exit::Incomplete
            });
        }
        let usage = usage?;
        let holder = usage.holder.as_deref().unwrap_or("no push");
        say(format_args!(
            "Under way:         {}",
            Printable(holder.as_bytes())
        ));
        say(format_args!("Used in Azure:     {}", usage.home));
        say(format_args!("  by its attic:    {}", usage.attic));
        say(format_args!(
            "Attic at the site: {site_attic}, in ~/{attic}"
        ));
        Ok(Exit::Done)
    }
}

fn described(push: &LastPush) -> String {
    let time = push
        .ended
        .to_zoned_datetime(TimeZone::system())
        .strftime("%F %T %Z");
    let by = if push.automatic {
        "for a job"
    } else {
        "by hand"
    };
    let how = if push.succeeded { "done" } else { "FAILED" };
    format!("{time}, {} {by}, {how}: {}", push.folder, push.outcome)
}
