//! Which Azure home a command is about, and how it is reached.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use azburst_policy::Config;
use azburst_policy::skip::SkipRules;
use azburst_policy::user_home::resolve;
use serde_bytes::ByteBuf;

use super::Site;
use crate::path::Printable;
use crate::protocol::HomeChoice;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum Remote {
    Region {
        name: String,
        server: String,
    },
    /// A folder on a host that the user can log in to.
    Host {
        host: String,
        folder: PathBuf,
    },
    Mounted(PathBuf),
}

impl Remote {
    pub fn of_region(config: &Config, name: &str) -> Result<Self> {
        let mut regions = config.regions.iter();
        match regions.find(|(known, _)| known.as_str().eq_ignore_ascii_case(name)) {
            Some((name, region)) => Ok(Self::Region {
                name: name.to_string(),
                server: region.home.server.clone(),
            }),
            None => Err(Error::Usage(format!(
                "there is no region {}. Use {}",
                Printable(name.as_bytes()),
                choices(config)
            ))),
        }
    }

    /// The one Azure home of a configuration, which several regions may share.
    pub fn only(config: &Config) -> Result<Self> {
        let mut regions = config.regions.iter();
        let place = |home: &azburst_policy::config::Home| (home.server.clone(), home.path.clone());
        match regions.next() {
            Some((name, first))
                if regions.all(|(_, other)| place(&other.home) == place(&first.home)) =>
            {
                Self::of_region(config, name.as_str())
            }
            _ => Err(Error::Usage(format!(
                "you have an Azure home in each region. Choose one with {}",
                choices(config)
            ))),
        }
    }

    /// `[HOST:]DIR`. As with scp, a colon after a slash is part of a name.
    pub fn named(text: &OsStr) -> Result<Self> {
        let bytes = text.as_bytes();
        let malformed = || Error::Usage("--azure-home takes DIR or HOST:DIR".into());
        let first_mark = bytes.iter().position(|byte| b":/".contains(byte));
        let Some(colon) = first_mark.filter(|&at| bytes[at] == b':') else {
            let folder = std::path::absolute(text).map_err(|_| malformed())?;
            return Ok(Self::Mounted(resolve(&folder)));
        };
        let (host, folder) = (str::from_utf8(&bytes[..colon]), &bytes[colon + 1..]);
        match host {
            Ok(host) if !host.is_empty() && !host.starts_with('-') && !folder.is_empty() => {
                Ok(Self::Host {
                    host: host.into(),
                    folder: OsStr::from_bytes(folder).into(),
                })
            }
            _ => Err(malformed()),
        }
    }

    pub(super) fn choice(&self) -> HomeChoice {
        match self {
            Self::Region { name, .. } => HomeChoice::Region(name.clone()),
            Self::Host { folder, .. } | Self::Mounted(folder) => {
                HomeChoice::Named(ByteBuf::from(folder.as_os_str().as_bytes()))
            }
        }
    }

    /// One home inside the other would be copied into itself, and would pass `verify` as its own copy.
    pub(super) fn check_apart(&self, site: &Site, rules: &SkipRules) -> Result<()> {
        let Self::Mounted(folder) = self else {
            return Ok(());
        };
        let copied = |inside: &Path| rules.why(&site.real_home, inside, true).is_none();
        if site.real_home.starts_with(folder)
            || folder.strip_prefix(&site.real_home).is_ok_and(copied)
        {
            return Err(Error::Usage(format!(
                "{self} and your home overlap. Give --azure-home a folder outside your home"
            )));
        }
        Ok(())
    }
}

fn choices(config: &Config) -> String {
    let options = config.regions.keys().map(|name| format!("--region {name}"));
    options.collect::<Vec<_>>().join(" or ")
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Region { name, server } => write!(f, "{server} ({name})"),
            Self::Host { host, folder } => write!(
                f,
                "{}:{}",
                Printable(host.as_bytes()),
                Printable::path(folder)
            ),
            Self::Mounted(folder) => Printable::path(folder).fmt(f),
        }
    }
}
