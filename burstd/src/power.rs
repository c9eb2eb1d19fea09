//! The three power-save programs: they wake burstd, and pass other nodes to the site's own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use azburst_api::Client;
use azburst_policy::Config;
use azburst_slurm::{Slurm, expand_hostlist};

/// The feature that marks our nodes in Slurm's own configuration.
pub const FEATURE: &str = "azburst";

#[derive(Clone, Copy, Debug)]
pub enum Program {
    Resume,
    Suspend,
    ResumeFail,
}

impl Program {
    pub const ALL: [Self; 3] = [Self::Resume, Self::Suspend, Self::ResumeFail];

    fn command(self) -> &'static str {
        match self {
            Self::Resume => "resume",
            Self::Suspend => "suspend",
            Self::ResumeFail => "resume-fail",
        }
    }

    pub fn slurm_key(self) -> &'static str {
        match self {
            Self::Resume => "ResumeProgram",
            Self::Suspend => "SuspendProgram",
            Self::ResumeFail => "ResumeFailProgram",
        }
    }

    pub fn path(self, config: &Config) -> PathBuf {
        config.programs.power_save_dir.join(self.command())
    }

    /// The wrapper that slurm.conf names, since before 26.05 it can give a program no arguments.
    /// The site's program is written into it, so that it runs whatever becomes of azburst.
    pub fn script(self, config: &Config, config_path: &Path) -> Result<String> {
        let quote = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
        let site = &config.slurm.site_programs;
        let site_program = match self {
            Self::Resume => &site.resume,
            Self::Suspend => &site.suspend,
            Self::ResumeFail => &site.resume_fail,
        };
        let burstd = quote(&config.programs.bin_dir.join("burstd"))?;
        let mut call = format!(
            "{burstd} {} --config {}",
            self.command(),
            quote(config_path)?
        );
        let mut script = format!(
            "#!/bin/sh\n# Slurm's {}, written by `burstd init`.\n",
            self.slurm_key()
        );
        if let Some(program) = site_program {
            let (program, bin_dir) = (quote(program)?, quote(&config.slurm.bin_dir)?);
            script += &format!("{burstd} --version >/dev/null 2>&1 || exec {program} \"$@\"\n");
            call += &format!(" --site-program {program} --slurm-bin-dir {bin_dir}");
        }
        Ok(format!("{script}exec {call} -- \"$@\"\n"))
    }
}

/// Changes whenever `burstd init` would write other programs, wherever a host keeps azburst.yaml.
pub fn fingerprint(config: &Config) -> Result<String> {
    let mut all = config.programs.power_save_dir.display().to_string();
    for program in Program::ALL {
        all += &program.script(config, Path::new(""))?;
    }
    Ok(azburst_api::machine::fingerprint(all.as_bytes()))
}

/// Where burstd keeps the [`fingerprint`] of another controller's programs. Slurm takes a host's
/// name with its domain or without.
pub fn record_of(config: &Config, host: &str) -> PathBuf {
    let short = host.split(['.', '/']).next().unwrap_or_default();
    let name = format!("programs-on-{}", short.to_lowercase());
    config.burstd.state_dir.join(name)
}

#[derive(Debug, clap::Args)]
pub struct PowerSaveArgs {
    /// The nodes, as Slurm passes them
    hostlist: Option<String>,
    /// What else Slurm passes, such as the features that a rebooted node should have
    more: Vec<String>,
    /// The site's own program, which gets the nodes that are not azburst's
    #[arg(long, value_name = "PROGRAM")]
    site_program: Option<PathBuf>,
    /// Where sinfo is, to tell whose a node is when the configuration is broken
    #[arg(long, value_name = "DIR", default_value = "/usr/bin")]
    slurm_bin_dir: PathBuf,
}

impl PowerSaveArgs {
    /// burstd reads what it needs from Slurm, so a lost call costs one round and nothing else.
    pub fn run(&self, config_path: &Path) -> Result<()> {
        let config = Config::load_from(config_path);
        let mut site_run = None;
        if let (Some(program), Some(hostlist)) = (&self.site_program, &self.hostlist)
            && let Some(nodes) = self.not_ours(hostlist, config.as_ref().ok())
        {
            let child = Command::new(program).arg(nodes).args(&self.more).spawn();
            site_run = Some(child.with_context(|| format!("cannot run {}", program.display())));
        }
        let woken = config
            .map_err(anyhow::Error::from)
            .and_then(|config| Ok(Client::from_config(&config, Duration::from_secs(5))?.wake()?));
        if let Some(child) = site_run {
            let status = child?.wait()?;
            ensure!(
                status.success(),
                "the site's own program ended with {status}"
            );
        }
        woken
    }

    /// When in doubt a node is the site's: a call too many harms less than a node left off.
    fn not_ours(&self, hostlist: &str, config: Option<&Config>) -> Option<String> {
        let Ok(named) = expand_hostlist(hostlist) else {
            return Some(hostlist.into());
        };
        let mut others: Vec<&str> = named.iter().map(String::as_str).collect();
        others.retain(|node| config.is_none_or(|config| config.queue_of(node).is_none()));
        if !others.is_empty() {
            let nodes = Slurm::new(&self.slurm_bin_dir).nodes().unwrap_or_default();
            let marked: BTreeSet<&str> = nodes
                .iter()
                .filter(|(_, node)| node.features.iter().any(|feature| feature == FEATURE))
                .map(|(name, _)| name.as_str())
                .collect();
            others.retain(|node| !marked.contains(node));
        }
        match others.len() {
            0 => None,
            all if all == named.len() => Some(hostlist.into()),
            _ => Some(others.join(",")),
        }
    }
}
