//! What goes into the image. It is all read and checked before Azure is asked for anything.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use axum::body::Bytes;
use azburst_api::machine::{ADMIN_USER, fingerprint};
use azburst_policy::{Config, SlurmRelease};
use azburst_slurm::Slurm;
use azburst_text::{counted, printable};
use serde_json::json;

use super::Options;
use super::stock::{Format, OtherSlurm, Stock};

const PACKAGES: [&str; 3] = ["azsync", "azburst-login", "azburst-node"];
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A folder of Slurm's packages usually has these too, and no machine should.
const NOT_FOR_MACHINES: [&str; 6] = [
    "slurmctld",
    "slurmdbd",
    "slurmrestd",
    "sackd",
    "dbgsym",
    "debug",
];

pub struct Inputs {
    pub stock: Stock,
    /// By their paths in the VM's working folder. They are held, so that what is sent is what was hashed.
    pub files: BTreeMap<String, Bytes>,
    /// For prepare.sh.
    pub arguments: [String; 3],
    /// It changes with anything here that would change the image.
    pub fingerprint: String,
    /// What the VM is given, in words.
    pub summary: String,
}

impl Format {
    fn extension(self) -> &'static str {
        match self {
            Self::Deb => ".deb",
            Self::Rpm => ".rpm",
        }
    }

    /// How the file of one of azburst's packages begins.
    fn stem(self, package: &str) -> String {
        match self {
            Self::Deb => format!("{package}_{VERSION}_"),
            Self::Rpm => format!("{package}-{VERSION}-"),
        }
    }

    fn read(self, path: &Path) -> Result<Bytes> {
        let magic: &[u8] = match self {
            Self::Deb => b"!<arch>\n",
            Self::Rpm => b"\xed\xab\xee\xdb",
        };
        let content = read(path)?;
        ensure!(
            content.starts_with(magic),
            "{} is not a package. Copy it again",
            path.display()
        );
        Ok(content)
    }

    /// The folder's packages, by their files' names.
    fn list(self, folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
        let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
        let named = entries
            .iter()
            .map(|it| (it.file_name().to_string_lossy().into_owned(), it.path()));
        let is_one = |name: &str| name.ends_with(self.extension()) && !name.ends_with(".src.rpm");
        Ok(named
            .filter(|(name, _)| is_one(name) && !name.starts_with('.'))
            .collect())
    }
}

fn read(path: &Path) -> Result<Bytes> {
    let content = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(content.into())
}

fn our_packages(folder: &Path, format: Format) -> Result<Vec<(String, Bytes)>> {
    let (all, place) = (format.list(folder)?, std::path::absolute(folder)?);
    let find = |package: &&str| {
        let (stem, place) = (format.stem(package), place.display());
        let pattern = format!("{stem}*{}", format.extension());
        match Vec::from_iter(all.iter().filter(|(name, _)| name.starts_with(&stem)))[..] {
            [(name, path)] => Ok((format!("packages/{name}"), format.read(path)?)),
            [] => bail!(
                "{place} has no {pattern}. Give --packages the folder that has azburst's packages"
            ),
            _ => bail!("{place} has more than one {pattern}. Keep only the one for the machines"),
        }
    };
    PACKAGES.iter().map(find).collect()
}

/// The release in a name such as slurm-smd-slurmd_24.11.5-1_amd64.deb.
fn release_in(name: &str) -> Option<SlurmRelease> {
    name.split(['-', '_']).find_map(|part| part.parse().ok())
}

fn slurm_packages(
    folder: &Path,
    format: Format,
    slurm: SlurmRelease,
) -> Result<Vec<(String, Bytes)>> {
    let (mut all, place) = (format.list(folder)?, folder.display());
    all.retain(|name, _| !NOT_FOR_MACHINES.iter().any(|word| name.contains(word)));
    let mut daemons = all.keys().filter(|name| name.contains("slurmd")).peekable();
    ensure!(
        daemons.peek().is_some(),
        "{place} has no {} package of slurmd. Give --slurm-packages the folder that has",
        format.extension()
    );
    if let Some(other) = daemons.find(|name| release_in(name).is_some_and(|it| it != slurm)) {
        bail!(
            "{place} has {}, and the controller has Slurm {slurm}. Keep only that release there",
            printable(other)
        );
    }
    let named =
        |(name, path): (String, PathBuf)| Ok((format!("slurm/{name}"), format.read(&path)?));
    all.into_iter().map(named).collect()
}

fn script(path: &Path) -> Result<Bytes> {
    let content = read(path)?;
    let first = content.split(|byte| *byte == b'\n').next();
    ensure!(
        first.is_some_and(|line| line.starts_with(b"#!") && !line.ends_with(b"\r")),
        "{} must begin with a line such as #!/bin/bash, and have Unix line ends",
        path.display()
    );
    Ok(content)
}

fn stock(options: &Options, slurm: SlurmRelease) -> Result<Stock> {
    let other = match (&options.slurm_packages, &options.script) {
        (Some(_), _) => OtherSlurm::Packages,
        (None, Some(_)) => OtherSlurm::PerhapsTheScript,
        (None, None) => OtherSlurm::Nowhere,
    };
    let Some(stock) = &options.from else {
        let host = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
        return Stock::choose(&host, slurm, other);
    };
    match stock.slurm() {
        Some(has) if has != slurm && other == OtherSlurm::Nowhere => bail!(
            "{stock} has Slurm {has}, and the controller has {slurm}. Give the site's own packages with --slurm-packages"
        ),
        _ => Ok(stock.clone()),
    }
}

impl Inputs {
    pub fn gather(config: &Config, options: &Options) -> Result<Self> {
        let gigabytes = options
            .disk_size
            .map(|size| size.megabytes().div_ceil(1024));
        ensure!(
            gigabytes.is_none_or(|size| (30..=1023).contains(&size)),
            "--disk-size must be from 30G to 1023G"
        );
        let installed = || Slurm::new(&config.slurm.bin_dir).release();
        let slurm = options.slurm.map_or_else(installed, Ok);
        let slurm = slurm.context("cannot tell Slurm's release. Give it, like --slurm 24.11")?;
        let stock = stock(options, slurm)?;

        let in_format = |format| {
            let mut packages = our_packages(&options.packages, format)?;
            if let Some(folder) = &options.slurm_packages {
                packages.extend(slurm_packages(folder, format, slurm)?);
            }
            anyhow::Ok(packages)
        };
        let packages = match stock.format() {
            Some(format) => {
                in_format(format).with_context(|| format!("the stock image is {stock}"))?
            }
            // The VM takes the kind that it can install.
            None => match (in_format(Format::Deb), in_format(Format::Rpm)) {
                (Ok(debs), Ok(rpms)) => [debs, rpms].concat(),
                (Ok(packages), Err(_)) | (Err(_), Ok(packages)) => packages,
                (Err(deb), Err(rpm)) => bail!("{deb:#}. As for .rpm: {rpm:#}"),
            },
        };
        let mut files = BTreeMap::from_iter(packages);
        let of_slurm = files
            .keys()
            .filter(|path| path.starts_with("slurm/"))
            .count();
        let mut summary = match (of_slurm, stock.slurm()) {
            (0, Some(has)) if has != slurm => {
                format!("Slurm {slurm}, which the script must install")
            }
            (0, _) => format!("the distribution's Slurm {slurm}"),
            _ => format!(
                "Slurm {slurm} in {} of the site's",
                counted(of_slurm as u64, "package")
            ),
        };
        if let Some(path) = &options.script {
            files.insert("script".into(), script(path)?);
            summary += &format!(", and run {}", path.display());
        }
        files.insert("prepare.sh".into(), include_str!("prepare.sh").into());

        let bin_dir = config.slurm.bin_dir.to_string_lossy().into_owned();
        let arguments = [slurm.to_string(), bin_dir, ADMIN_USER.into()];
        let hashes = Vec::from_iter(
            files
                .iter()
                .map(|(path, content)| (path, fingerprint(content))),
        );
        let all = json!([stock.to_string(), gigabytes, arguments, hashes]);
        Ok(Self {
            fingerprint: fingerprint(all.to_string().as_bytes()),
            summary: format!("azburst {VERSION} and {summary}"),
            stock,
            files,
            arguments,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packages_name_gives_its_release() {
        for name in [
            "slurm-smd-slurmd_24.11.5-1_amd64.deb",
            "slurmd_24.11.5-4+deb13u1_amd64.deb",
            "slurm-slurmd-ohpc-24.11.5-320.ohpc.3.1.x86_64.rpm",
        ] {
            assert_eq!(release_in(name), Some(SlurmRelease::new(24, 11)), "{name}");
        }
        assert_eq!(release_in("slurmd.deb"), None);
    }
}
