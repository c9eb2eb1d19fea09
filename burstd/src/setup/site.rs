//! The running Slurm, as setup reads and restarts it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use azburst_policy::Config;
use azburst_slurm::{Settings, Slurm};

use super::changes::{Edit, apply_all, revert_all, run, systemctl};
use super::slurm_files::SlurmFiles;
use crate::power::{FEATURE, Program};

/// A large site's slurmctld takes a while to read its jobs back.
const RESTART_TIME: Duration = Duration::from_secs(120);

pub struct Site {
    pub bin_dir: PathBuf,
    pub slurm: Slurm,
    pub settings: Settings,
}

impl Site {
    pub fn read(bin_dir: &Path) -> Result<Self> {
        let slurm = Slurm::new(bin_dir);
        let settings = slurm.cluster_settings();
        Ok(Self {
            settings: settings
                .context("cannot read slurmctld's configuration. Slurm must be running")?,
            bin_dir: bin_dir.into(),
            slurm,
        })
    }

    pub fn on_path() -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let found = std::env::split_paths(&path).find(|folder| folder.join("scontrol").exists());
        Self::read(&found.context("scontrol is not on PATH. Add the folder of Slurm's commands")?)
    }

    pub fn is_of(&self, config: &Config) -> Result<()> {
        let (here, wanted) = (self.settings.text("ClusterName"), &config.cluster);
        ensure!(
            here == wanted.as_str(),
            "this host is in the cluster {here}, and the configuration is for {wanted}"
        );
        Ok(())
    }

    pub fn files(&self, config: &Config) -> Result<SlurmFiles> {
        let nodes = self.slurm.node_settings()?.into_iter();
        let own = nodes.filter(|(_, node)| !node.lists("AvailableFeatures", FEATURE));
        let names = Vec::from_iter(own.map(|(name, _)| name)).join("\n");
        // A long list is too much for an argument.
        let list = tempfile::NamedTempFile::new()?;
        std::fs::write(&list, &names)?;
        let mut scontrol = Command::new(self.bin_dir.join("scontrol"));
        let ranges = match names.is_empty() {
            true => "\"\"".into(),
            false => run(scontrol.args(["show", "hostlistsorted"]).arg(list.path()))?,
        };
        SlurmFiles::of(config, &self.settings, ranges.trim().into())
    }

    /// Refuses what would take the site's own nodes from it.
    pub fn would_be_safe(&self, config: &Config) -> Result<()> {
        let release = self.slurm.release()?;
        ensure!(release.is_known(), "azburst does not know Slurm {release}");
        let site = &config.slurm.site_programs;
        let kept = [&site.resume, &site.suspend, &site.resume_fail];
        for (program, kept) in Program::ALL.into_iter().zip(kept) {
            let key = program.slurm_key();
            let now = Path::new(self.settings.text(key));
            ensure!(
                now == Path::new("") || now == program.path(config) || Some(now) == kept.as_deref(),
                "the site has its own {key}, {}. Name it under slurm.site_programs, and azburst's will call it",
                now.display()
            );
        }
        if let Some(nodes) = crate::check::nodes_at_risk(config)? {
            bail!(
                "with azburst's programs, the site's SuspendTime would let Slurm power down its own \
                 nodes {nodes}. Take SuspendTime out of slurm.conf first"
            );
        }
        Ok(())
    }

    /// Whether slurmctld has started since Slurm's files last changed, which an interrupted setup leaves undone.
    pub fn is_current(&self, files: &SlurmFiles) -> bool {
        let started = self.settings.number("BOOT_TIME").unwrap_or_default();
        files.changed_at().is_some_and(|changed| changed <= started)
    }

    /// If slurmctld will not start with the edits, it is started without them.
    pub fn restart_with(&self, edits: &[Edit]) -> Result<()> {
        apply_all(edits)?;
        let Err(error) = self.restart() else {
            return Ok(());
        };
        revert_all(edits)?;
        self.restart()
            .context("SLURMCTLD IS DOWN, though its files are as they were")?;
        Err(error
            .context("slurmctld did not start, so its files are as they were, and it runs again"))
    }

    fn restart(&self) -> Result<()> {
        systemctl(&["restart", "slurmctld"])?;
        let began = Instant::now();
        loop {
            let answer = self.slurm.cluster_settings();
            // With a backup, an answer alone proves nothing.
            systemctl(&["is-active", "slurmctld"]).context("see `journalctl -u slurmctld`")?;
            match answer {
                Err(_) if began.elapsed() < RESTART_TIME => {
                    std::thread::sleep(Duration::from_secs(1))
                }
                answer => return Ok(answer.map(drop)?),
            }
        }
    }
}
