//! `azsync status`.

use azburst_copier::{
    Amount, LastPush, Place, Printable, RelPath, Result, Usage, attic_path, last_push,
};
use azburst_policy::Size;
use serde_json::json;

use crate::terminal::{local_time, say};
use crate::{Context, Exit};

impl Context {
    /// What the site knows is shown even when the file server cannot be reached.
    pub fn status(&self) -> Result<Exit> {
        let last = last_push(&self.site, &self.remote);
        let shelves = Place::Site.shelves(&self.site, &self.remote, &RelPath::default())?;
        let site_attic: Amount = shelves.iter().map(|shelved| shelved.amount).sum();
        let attic = attic_path();
        if !self.json {
            say(format_args!("File server:       {}", self.remote));
            let last = last.as_ref().map_or("none".into(), described);
            say(format_args!("Last push:         {last}"));
        }
        let usage = azburst_copier::usage(&self.site, &self.remote);
        if self.json {
            let known = usage.as_ref().ok();
            say(json!({
                "azure_home": self.remote.to_string(),
                "last_push": last,
                "under_way": known.and_then(|usage| usage.holder.as_ref()),
                "used": known.map(|usage| usage.home),
                "limit": known.and_then(limit),
                "free": known.and_then(|usage| usage.space).map(|space| space.free),
                "site_never_had": known.map(|usage| usage.originals),
                "attic": known.map(|usage| usage.attic),
                "site_attic": site_attic,
                "error": usage.as_ref().err().map(ToString::to_string),
            }));
            return Ok(Exit::done_if(usage.is_ok()));
        }
        let usage = usage?;
        let holder = Printable(usage.holder.as_deref().unwrap_or("no push").as_bytes());
        let (used, room) = (usage.home, room(&usage));
        say(format_args!("Under way:         {holder}"));
        say(format_args!("Used in Azure:     {used}{room}"));
        say(format_args!("  by its attic:    {}", usage.attic));
        if usage.originals.files > 0 {
            say(format_args!(
                "  only there:      {} that the site never had. The newest:",
                usage.originals
            ));
            for shelved in &usage.newest_originals {
                let (place, amount) = (shelved.place(), shelved.amount);
                say(format_args!("                   {place} ({amount})"));
            }
        }
        say(format_args!(
            "Attic at the site: {site_attic}, in ~/{attic}"
        ));
        Ok(Exit::Done)
    }
}

/// The quota, or else all that the home could grow to on its disk.
fn limit(usage: &Usage) -> Option<u64> {
    let space = usage.space?;
    space
        .quota
        .or(Some(usage.home.bytes.saturating_add(space.free)))
}

fn room(usage: &Usage) -> String {
    let Some((space, most)) = usage.space.zip(limit(usage)) else {
        return String::new();
    };
    let whose = if space.quota.is_some() {
        "your quota"
    } else {
        "the disk that all homes share"
    };
    let [most, free] = [most, space.free].map(Size::from_bytes);
    format!(", of at most {most}; {free} is free, by {whose}")
}

fn described(push: &LastPush) -> String {
    let time = local_time(push.ended, "%F %T %Z");
    let by = if push.automatic {
        "for a job"
    } else {
        "by hand"
    };
    let how = if push.succeeded { "done" } else { "FAILED" };
    format!("{time}, {} {by}, {how}: {}", push.folder, push.outcome)
}
