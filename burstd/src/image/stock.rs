//! The stock images in Azure's Marketplace, and which of them suits the site.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use azburst_policy::SlurmRelease;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Deb,
    Rpm,
}

struct Known {
    /// `ID` and the start of `VERSION_ID` in /etc/os-release.
    system: (&'static str, &'static str),
    /// Its URN, without the version.
    name: &'static str,
    format: Format,
    /// The release that its distribution has, or EPEL does.
    slurm: SlurmRelease,
}

const fn known(
    system: (&'static str, &'static str),
    name: &'static str,
    format: Format,
    (year, month): (u8, u8),
) -> Known {
    let slurm = SlurmRelease::new(year, month);
    Known {
        system,
        name,
        format,
        slurm,
    }
}

#[rustfmt::skip]
const KNOWN: [Known; 6] = [
    known(("ubuntu", "24"), "Canonical:ubuntu-24_04-lts:server", Format::Deb, (23, 11)),
    known(("ubuntu", "22"), "Canonical:0001-com-ubuntu-server-jammy:22_04-lts-gen2", Format::Deb, (21, 8)),
    known(("debian", "13"), "Debian:debian-13:13-gen2", Format::Deb, (24, 11)),
    known(("debian", "12"), "Debian:debian-12:12-gen2", Format::Deb, (22, 5)),
    known(("rhel", "9"), "almalinux:almalinux-x86_64:9-gen2", Format::Rpm, (22, 5)),
    known(("rhel", "8"), "almalinux:almalinux-x86_64:8-gen2", Format::Rpm, (20, 11)),
];

/// Where the machines' Slurm can come from, besides the distribution.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OtherSlurm {
    Nowhere,
    PerhapsTheScript,
    Packages,
}

/// A publisher, an offer, a SKU and a version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stock([String; 4]);

impl FromStr for Stock {
    type Err = String;

    fn from_str(urn: &str) -> Result<Self, String> {
        let is_plain = |part: &String| {
            let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            !part.is_empty() && part.chars().all(plain)
        };
        let parts = <[String; 4]>::try_from(Vec::from_iter(urn.split(':').map(String::from)));
        match parts {
            Ok(parts) if parts.iter().all(is_plain) => Ok(Self(parts)),
            _ => Err(format!("write it like {}:latest", KNOWN[0].name)),
        }
    }
}

impl fmt::Display for Stock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(":"))
    }
}

/// The one that is most like the host with this /etc/os-release.
fn most_like(os_release: &str) -> Option<&'static Known> {
    let field = |key: &str| {
        let value = os_release.lines().find_map(|line| line.strip_prefix(key));
        value.unwrap_or_default().trim_matches('"')
    };
    let id = match field("ID=") {
        "almalinux" | "rocky" | "centos" | "ol" => "rhel",
        id => id,
    };
    let major = field("VERSION_ID=").split('.').next()?;
    KNOWN.iter().find(|known| known.system == (id, major))
}

impl Stock {
    /// The controller's own distribution comes first, since the site's programs were built on that.
    pub fn choose(os_release: &str, slurm: SlurmRelease, other: OtherSlurm) -> Result<Self> {
        let own = most_like(os_release);
        let with_slurm = own.into_iter().chain(&KNOWN).find(|it| it.slurm == slurm);
        let chosen = match other {
            OtherSlurm::Nowhere => with_slurm,
            OtherSlurm::PerhapsTheScript => with_slurm.or(own),
            OtherSlurm::Packages => own,
        };
        match (chosen, other) {
            (Some(known), _) => format!("{}:latest", known.name)
                .parse()
                .map_err(anyhow::Error::msg),
            (None, OtherSlurm::Nowhere) => bail!(
                "no stock image is known to have Slurm {slurm}, which the controller has. Give the \
                 site's own packages with --slurm-packages, or an image that has it with --from"
            ),
            (None, _) => bail!(
                "no stock image is known to be like this host. Give --from one that the site's Slurm runs on"
            ),
        }
    }

    fn known(&self) -> Option<&'static Known> {
        let name = self.0[..3].join(":");
        KNOWN.iter().find(|it| it.name.eq_ignore_ascii_case(&name))
    }

    pub fn format(&self) -> Option<Format> {
        self.known().map(|known| known.format)
    }

    pub fn slurm(&self) -> Option<SlurmRelease> {
        self.known().map(|known| known.slurm)
    }

    pub fn reference(&self) -> Value {
        let [publisher, offer, sku, version] = &self.0;
        json!({ "publisher": publisher, "offer": offer, "sku": sku, "version": version })
    }
}

#[cfg(test)]
mod tests {
    use super::OtherSlurm::*;
    use super::*;

    #[test]
    fn the_controllers_distribution_is_chosen_unless_only_another_has_its_slurm() {
        let rocky = "ID=\"rocky\"\nID_LIKE=\"rhel\"\nVERSION_ID=\"9.4\"\n";
        let offer = |host, slurm: &str, other| {
            let stock = Stock::choose(host, slurm.parse().unwrap(), other);
            stock.ok().map(|stock| stock.0[1].clone())
        };
        for (host, slurm, other, expected) in [
            (rocky, "22.05", Nowhere, Some("almalinux-x86_64")),
            (rocky, "24.11", Nowhere, Some("debian-13")),
            (rocky, "24.11", Packages, Some("almalinux-x86_64")),
            (rocky, "25.05", PerhapsTheScript, Some("almalinux-x86_64")),
            (rocky, "25.05", Nowhere, None),
            ("ID=arch\n", "23.11", Nowhere, Some("ubuntu-24_04-lts")),
            ("ID=arch\n", "23.11", Packages, None),
        ] {
            assert_eq!(
                offer(host, slurm, other).as_deref(),
                expected,
                "{host}{slurm}"
            );
        }
    }
}
