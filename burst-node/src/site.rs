//! Keeps the machine's users, groups, homes, time zone and `azburst.yaml` equal to the site's.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use azburst_api::Endpoint;
use azburst_api::site::Site;
use azburst_policy::Config;

use crate::homes::Homes;
use crate::{files, time_zone};

const PASSWD: &str = "/etc/passwd";
const GROUP: &str = "/etc/group";

pub struct SiteFiles {
    /// As the image had them.
    passwd: String,
    group: String,
    certificate: String,
    homes: Arc<Homes>,
    pub version: String,
}

impl SiteFiles {
    pub fn new(burstd: &Endpoint, homes: Arc<Homes>) -> Result<Self> {
        Ok(Self {
            passwd: std::fs::read_to_string(PASSWD)?,
            group: std::fs::read_to_string(GROUP)?,
            certificate: burstd.certificate.clone(),
            homes,
            version: String::new(),
        })
    }

    pub fn apply(&mut self, site: &Site) -> Result<()> {
        files::replace(GROUP, merge(&site.group, &self.group), 0o644)?;
        files::replace(PASSWD, merge(&site.passwd, &self.passwd), 0o644)?;
        self.homes.learn(&site.homes);
        site.time_zone.iter().try_for_each(time_zone::set)?;
        files::replace(Config::path(), &site.config, 0o644)?;
        // Only azjob needs it, and an image that is older than burstd may not know every key.
        if let Ok(config) = Config::parse(&site.config) {
            files::replace(&config.burstd.certificate, &self.certificate, 0o644)?;
        }
        self.version.clone_from(&site.version);
        Ok(())
    }
}

/// The site's lines go first, so that they win an id too.
fn merge(site: &[String], image: &str) -> String {
    fn name(line: &str) -> &str {
        line.split(':').next().unwrap_or_default()
    }
    let names: HashSet<&str> = site.iter().map(|line| name(line)).collect();
    let kept = image.lines().filter(|line| !names.contains(name(line)));
    site.iter()
        .map(String::as_str)
        .chain(kept)
        .flat_map(|line| [line, "\n"])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sites_users_win_both_a_name_and_an_id() {
        let site = [
            "slurm:*:401:401::/:".to_owned(),
            "u:*:1000:1000::/home/u:".to_owned(),
        ];
        let image = "root:x:0:0::/root:\nslurm:x:64030:64030::/:\nadmin:x:1000:1000::/:\n";
        let merged = merge(&site, image);
        let names: Vec<_> = merged
            .lines()
            .map(|line| line.split(':').next().unwrap())
            .collect();
        assert_eq!(names, ["slurm", "u", "root", "admin"]);
        assert!(!merged.contains("64030"));
    }
}
