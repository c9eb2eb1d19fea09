//! `burstd join`: what a bundle runs on the host that it is given to.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use azburst_api::Client;
use azburst_api::host::{Host, SUBSCRIPTION_FILE, Subscription};
use azburst_api::machine::Secret;
use azburst_policy::Config;

use super::bundle::{self, BURSTD_TIMEOUT, KNOWN_HOSTS, MANIFEST, Manifest};
use super::changes::{Edit, Steps, apply_all, run as run_program, say, systemctl};
use super::site::Site;
use super::{UNCHANGED, show};
use crate::files;

const HOST_KEY: &str = "/etc/ssh/ssh_host_ed25519_key.pub";
/// On the disk of the homes, which outlives the file server.
const CLUSTER_FILE: &str = "/export/.azburst/cluster";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Role {
    /// A host that has the users' homes, and copies them
    Login,
    /// One of the site's own nodes
    Compute,
    /// The host of a backup slurmctld
    Backup,
    /// A file server in Azure
    Files,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// What this host is
    #[arg(value_enum)]
    role: Role,
    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take azburst out of this host's Slurm files
    #[arg(long)]
    undo: bool,
    #[arg(long, hide = true)]
    from: PathBuf,
}

struct Joining<'a> {
    manifest: Manifest,
    config: Config,
    config_path: &'a Path,
    burstd: Client,
    steps: Steps,
}

pub fn run(config_path: &Path, options: &Options) -> Result<String> {
    super::become_installer()?;
    let manifest: Manifest = serde_json::from_slice(&std::fs::read(options.from.join(MANIFEST))?)?;
    let joining = Joining {
        config: Config::parse(&manifest.config).map_err(anyhow::Error::msg)?,
        burstd: Client::new(manifest.burstd.clone(), BURSTD_TIMEOUT)?,
        steps: Steps {
            dry_run: options.dry_run,
        },
        config_path,
        manifest,
    };
    let next = joining.run(options)?;
    Ok(if options.dry_run { UNCHANGED } else { next }.into())
}

impl Joining<'_> {
    /// Everything that can be refused comes before the first change.
    fn run(
        &self,
        Options {
            role, undo, from, ..
        }: &Options,
    ) -> Result<&'static str> {
        let (config, slurm_files) = (&self.config, &self.manifest.slurm_files);
        self.is_of_this_cluster(*role)?;
        ensure!(
            !files::tls_key(config).exists(),
            "this is burstd's own host, which `burstd setup` sets up"
        );
        if *undo {
            ensure!(*role != Role::Files, "a file server has no Slurm files");
            self.change_slurm(*role, &slurm_files.undoing(*role == Role::Backup)?)?;
            return Ok("Next, you can remove azburst's packages from this host.\n");
        }
        let server = (*role == Role::Files)
            .then(|| self.own_name())
            .transpose()?;
        let edits = match role {
            Role::Files => Vec::new(),
            _ => slurm_files.edits(*role == Role::Backup)?,
        };
        let mut installer = installer(*role, from)?;
        self.burstd.enrol(self.token(), None)?;

        self.steps
            .take("write azburst.yaml and burstd's certificate", || {
                let certificate = &self.manifest.burstd.certificate;
                apply_all(&[
                    Edit::of(self.config_path, |_| self.manifest.config.clone().into())?,
                    Edit::of(&config.burstd.certificate, |_| certificate.clone().into())?,
                ])
            })?;
        let install = || run_program(&mut installer).map(drop);
        self.steps.take("install the packages", install)?;
        if let Some(name) = server {
            let step = "give users `azsync serve` alone, and keep them as burstd has them";
            self.steps.take(step, || self.serve_files(name))?;
            return Ok("Next, join the login nodes, and run `burstd check` on the controller.\n");
        }
        if *role == Role::Login {
            let step = "connect to the file server, and start the mover";
            self.steps.take(step, || self.connect())?;
        }
        if *role == Role::Backup {
            let mut init = Command::new(config.programs.bin_dir.join("burstd"));
            let init = || run_program(init.args(["init", "--backup"])).map(drop);
            self.steps.take("write the power-save programs", init)?;
        }
        self.change_slurm(*role, &edits)?;
        Ok("Next, join any other hosts, and run `burstd check` on the controller.\n")
    }

    fn token(&self) -> &Secret {
        &self.manifest.invitation.token
    }

    fn is_of_this_cluster(&self, role: Role) -> Result<()> {
        let wanted = self.config.cluster.as_str();
        let configured = Config::load_from(self.config_path).map(|it| it.cluster.to_string());
        let mut claims = Vec::from_iter(configured.ok());
        if role == Role::Files {
            claims.extend(std::fs::read_to_string(CLUSTER_FILE).ok());
        } else if claims.iter().all(|it| it == wanted) {
            let site = Site::read(&self.config.slurm.bin_dir)?;
            claims.push(site.settings.text("ClusterName").into());
        }
        match claims.iter().map(|it| it.trim()).find(|it| *it != wanted) {
            Some(here) => anyhow::bail!(
                "this bundle is from the cluster {wanted}, and this host belongs to {here}"
            ),
            None => Ok(()),
        }
    }

    /// The controller took the key from the network. This is where it is compared with the real one.
    fn own_name(&self) -> Result<&str> {
        let own =
            std::fs::read_to_string(HOST_KEY).with_context(|| format!("cannot read {HOST_KEY}"))?;
        let own = Vec::from_iter(own.split_whitespace().take(2)).join(" ");
        let mut servers = self.manifest.file_servers.iter();
        let (name, _) = servers.find(|(_, key)| **key == own).with_context(|| {
            format!(
                "this host's ssh key is not that of a file server of the cluster {}. If this is the \
                 right host, run `ssh-keygen -R SERVER -f {KNOWN_HOSTS}` and `burstd bundle` on the controller",
                self.config.cluster
            )
        })?;
        Ok(name)
    }

    fn serve_files(&self, name: &str) -> Result<()> {
        let homes = self.config.regions.values().map(|it| &it.home);
        for home in homes.filter(|home| home.server == name) {
            run_program(
                Command::new("/usr/sbin/azburst-files")
                    .arg("setup")
                    .arg(&home.path),
            )?;
        }
        files::replace(
            Path::new(CLUSTER_FILE),
            self.config.cluster.as_str().as_bytes(),
            0o600,
        )?;
        let (burstd, key) = (self.manifest.burstd.clone(), Secret::random());
        let (name, fingerprint) = (name.into(), key.fingerprint());
        let subscription = serde_json::to_vec(&Subscription { burstd, key })?;
        (self.burstd).enrol(self.token(), Some(Host::FileServer { name, fingerprint }))?;
        files::replace(Path::new(SUBSCRIPTION_FILE), &subscription, 0o600)?;
        systemctl(&["stop", "azburst-files-accounts"])?;
        let mut azsync = Command::new(self.config.programs.bin_dir.join("azsync"));
        let first = run_program(azsync.args(["accounts", "--once"]));
        systemctl(&["start", "azburst-files-accounts"])?;
        first.map(|added| say(added.trim()))
    }

    fn connect(&self) -> Result<()> {
        for (server, key) in &self.manifest.file_servers {
            let line = format!("{server} {key}\n");
            let known = Edit::of(Path::new(KNOWN_HOSTS), |text| {
                let lines = text.split_inclusive(|byte| *byte == b'\n');
                let others = lines.filter(|it| !it.starts_with(format!("{server} ").as_bytes()));
                [line.as_bytes()]
                    .into_iter()
                    .chain(others)
                    .flatten()
                    .copied()
                    .collect()
            });
            known?.apply()?;
        }
        bundle::connect(&self.config, &self.burstd, self.token())?;
        // It may have been running with an older azburst.yaml.
        systemctl(&["try-restart", "azburst-mover"])
    }

    /// A daemon learns of new nodes only when it starts, even if its files are shared or fetched.
    fn change_slurm(&self, role: Role, edits: &[Edit]) -> Result<()> {
        edits.iter().for_each(show);
        if !edits.is_empty() {
            self.steps
                .take("change Slurm's files as above", || apply_all(edits))?;
        }
        let daemon = if role == Role::Backup {
            "slurmctld"
        } else {
            "slurmd"
        };
        if systemctl(&["is-active", daemon]).is_err() {
            return Ok(());
        }
        let step = format!("restart {daemon}, which running jobs survive");
        self.steps.take(step, || systemctl(&["restart", daemon]))
    }
}

fn installer(role: Role, folder: &Path) -> Result<Command> {
    let names: &[&str] = match role {
        Role::Login | Role::Compute => &["azsync", "azburst-login"],
        Role::Backup => &["azsync", "azburst-login", "azburst-controller"],
        Role::Files => &["azsync", "azburst-files"],
    };
    let is_deb = Path::new("/usr/bin/apt-get").exists();
    let mut installer = Command::new(if is_deb { "apt-get" } else { "dnf" });
    installer
        .args(["install", "-y"])
        .env("DEBIAN_FRONTEND", "noninteractive");
    for name in names {
        installer.arg(bundle::package(folder, name, is_deb).with_context(|| {
            format!("this bundle has no .rpm of {name}. Put that beside the .deb files, and run `burstd bundle`")
        })?);
    }
    Ok(installer)
}
