//! Gives the machine the site's time zone.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use azburst_api::site::TimeZone;

use crate::files;

const LOCAL_TIME: &str = "/etc/localtime";

/// The site's rules replace the image's, which may be older or absent.
pub fn set(zone: &TimeZone) -> Result<()> {
    let rules = zone.rules.to_bytes()?;
    let Some(name) = &zone.name else {
        return files::replace(LOCAL_TIME, &rules, 0o644);
    };
    let file = Path::new("/usr/share/zoneinfo").join(name);
    files::replace(&file, &rules, 0o644)?;
    files::replace("/etc/timezone", format!("{name}\n"), 0o644)?;
    let new = "/etc/localtime.azburst";
    symlink(&file, new)?;
    Ok(fs::rename(new, LOCAL_TIME)?)
}
