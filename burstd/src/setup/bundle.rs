//! `burstd bundle`: writes the one file with which another host joins.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use azburst_api::host::{Host, Invitation};
use azburst_api::machine::Secret;
use azburst_api::{Client, Endpoint};
use azburst_policy::{Config, Period};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::changes::{Steps, run as run_program};
use super::site::Site;
use super::slurm_files::SlurmFiles;

pub const MANIFEST: &str = "manifest.json";
pub const KNOWN_HOSTS: &str = "/etc/ssh/ssh_known_hosts";
pub const BURSTD_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_VALID: Period = Period::from_minutes(30 * 24 * 60);

/// All that a bundle holds, besides this program and the packages.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// `azburst.yaml`.
    pub config: String,
    pub burstd: Endpoint,
    pub invitation: Invitation,
    /// Each file server's ssh key, as the controller knows it.
    pub file_servers: BTreeMap<String, String>,
    pub slurm_files: SlurmFiles,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For the bundle")]
pub struct Contents {
    /// Where the packages are
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    packages: PathBuf,
    /// Where to write it
    #[arg(long, value_name = "FILE", default_value = "azburst.bundle")]
    bundle: PathBuf,
    /// How long its token lets hosts join
    #[arg(long, value_name = "TIME", default_value = "24h")]
    valid_for: Period,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    contents: Contents,
}

pub fn run(path: &Path, options: &Options) -> Result<String> {
    super::become_installer()?;
    let (config, text) = Config::load_with_text(path).context("run `burstd setup` first")?;
    let Options { dry_run, contents } = options;
    let (site, packages) = (Site::read(&config.slurm.bin_dir)?, contents.packages()?);
    let present = site.slurm.partition_settings()?;
    ensure!(
        config
            .queues
            .keys()
            .all(|it| present.contains_key(it.as_str())),
        "Slurm does not have the queues yet. Finish with `burstd setup --apply`, which makes a bundle too"
    );
    contents.make(
        &config,
        &text,
        &site,
        &packages,
        Steps { dry_run: *dry_run },
    )?;
    Ok(format!("Next, {}", contents.advice(&config)))
}

/// This release's package of that name in the folder, if it is there in that format.
pub fn package(folder: &Path, name: &str, is_deb: bool) -> Option<PathBuf> {
    let version = env!("CARGO_PKG_VERSION");
    let folder = glob::Pattern::escape(&std::path::absolute(folder).ok()?.to_string_lossy());
    let pattern = match is_deb {
        true => format!("{folder}/{name}_{version}_*.deb"),
        false => format!("{folder}/{name}-{version}-*.rpm"),
    };
    crate::plugstack::matching(Path::new(&pattern)).pop()
}

/// Lets this host's users reach the file servers, and has those trust it.
pub fn connect(config: &Config, burstd: &Client, token: &Secret) -> Result<()> {
    let mut tool = Command::new("/usr/sbin/azburst-connect");
    for line in run_program(tool.args(file_servers(config)))?.lines() {
        let (name, key) = line
            .split_once(' ')
            .context("azburst-connect printed no key")?;
        let (name, key) = (name.into(), key.into());
        burstd.enrol(token, Some(Host::Login { name, key }))?;
    }
    Ok(())
}

fn file_servers(config: &Config) -> BTreeSet<&String> {
    config.regions.values().map(|it| &it.home.server).collect()
}

fn known_key(server: &str) -> Result<String> {
    let found = run_program(Command::new("ssh-keygen").args(["-F", server, "-f", KNOWN_HOSTS]))?;
    let key = found
        .lines()
        .find_map(|line| line.split_once(" ssh-ed25519 "));
    let (_, key) = key.with_context(|| format!("{KNOWN_HOSTS} has no Ed25519 key for {server}"))?;
    Ok(format!(
        "ssh-ed25519 {}",
        key.split(' ').next().unwrap_or_default()
    ))
}

impl Contents {
    /// The .deb files are for the file server, whatever the site has.
    pub(super) fn packages(&self) -> Result<Vec<PathBuf>> {
        ensure!(
            (1..=LONGEST_VALID.seconds()).contains(&self.valid_for.seconds()),
            "--valid-for must be from a second to 30 days"
        );
        let mut found = Vec::new();
        for name in [
            "azsync",
            "azburst-login",
            "azburst-controller",
            "azburst-files",
        ] {
            let deb = package(&self.packages, name, true).with_context(|| {
                let (version, folder) = (env!("CARGO_PKG_VERSION"), self.packages.display());
                format!(
                    "the folder {folder} has no .deb of {name} {version}. Give --packages FOLDER"
                )
            })?;
            found.push(deb);
            found.extend(package(&self.packages, name, false));
        }
        Ok(found)
    }

    pub(super) fn make(
        &self,
        config: &Config,
        text: &str,
        site: &Site,
        packages: &[PathBuf],
        steps: Steps,
    ) -> Result<()> {
        let (path, time) = (self.bundle.display(), self.valid_for);
        let step = format!("connect to the file server, and write {path} with a token for {time}");
        steps.take(step, || {
            let client = Client::from_config(config, BURSTD_TIMEOUT)?;
            let invitation = client.invite(Timestamp::now().checked_add(time.duration())?)?;
            // `burstd check` and `burstd selftest` push from here.
            connect(config, &client, &invitation.token)?;
            let key = |server: &String| Ok((server.clone(), known_key(server)?));
            let manifest = Manifest {
                config: text.into(),
                burstd: Endpoint::from_config(config)?,
                invitation,
                file_servers: file_servers(config)
                    .into_iter()
                    .map(key)
                    .collect::<Result<_>>()?,
                slurm_files: site.files(config)?,
            };
            self.write(&manifest, packages)
        })
    }

    fn write(&self, manifest: &Manifest, packages: &[PathBuf]) -> Result<()> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join(MANIFEST), serde_json::to_vec(manifest)?)?;
        std::os::unix::fs::symlink(std::env::current_exe()?, folder.path().join("burstd"))?;
        let mut tar = Command::new("tar");
        tar.args([
            "-ch",
            "--use-compress-program=gzip -1",
            "--owner=0",
            "--group=0",
            "-C",
        ]);
        tar.arg(folder.path()).args([MANIFEST, "burstd"]);
        for package in packages {
            tar.arg("-C")
                .args(package.parent())
                .args(package.file_name());
        }
        let path = std::path::absolute(&self.bundle)?;
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        file.write_all(include_bytes!("bundle.sh"))?;
        run_program(tar.stdout(file.as_file().try_clone()?))?;
        Ok(file.persist(path).map(drop)?)
    }

    pub(super) fn advice(&self, config: &Config) -> String {
        let bundle = self.bundle.to_string_lossy();
        let bundle = shlex::try_quote(&bundle).unwrap_or_default();
        let mut text = String::from("join the other hosts:\n");
        for server in file_servers(config) {
            text += &format!("  ssh azburst-admin@{server} sudo bash -s files <{bundle}\n");
        }
        text + &format!(
            "  ssh root@LOGIN_NODE bash -s login <{bundle}\n\
             Write compute or backup in place of login for a compute node or a backup controller.\n\
             Last, run `burstd check`.\n"
        )
    }
}
