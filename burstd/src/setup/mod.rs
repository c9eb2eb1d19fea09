//! `burstd setup`: makes this controller ready, from the deployment to the bundle with which other hosts join.

mod accounts;
pub mod ask;
mod azure_files;
pub mod bundle;
mod changes;
mod draft;
pub mod join;
mod marks;
mod site;
mod slurm_files;

use std::os::unix::fs::chown;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use azburst_api::Client;
use azburst_policy::Config;
use azburst_policy::passwd::{User, effective_uid};
use azburst_slurm::JobFilter;
use azburst_text::counted;
use rustix::fs::Mode;

use crate::commands::init;
use crate::files;
use changes::{Edit, Steps, apply_all, say, systemctl};
use draft::Draft;
use site::Site;

const DROP_IN: &str = "/etc/systemd/system/burstd.service.d/user.conf";
const MUNGE_KEY: &str = "/etc/munge/munge.key";
const UNCHANGED: &str = "Nothing was changed.\n";

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Change Slurm's files and restart slurmctld without being asked
    #[arg(long)]
    apply: bool,
    /// Show all that would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take azburst out of Slurm's files, and stop burstd
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    answers: draft::Answers,
    #[command(flatten)]
    members: accounts::Members,
    #[command(flatten)]
    bundle: bundle::Contents,
}

/// With a strict umask, users could not read what is written for them.
fn become_installer() -> Result<()> {
    ensure!(effective_uid() == 0, "run this as root");
    rustix::process::umask(Mode::from_bits_truncate(0o022));
    Ok(())
}

pub fn run(path: &Path, options: &Options) -> Result<String> {
    become_installer()?;
    if options.undo {
        return undo(&Config::load_from(path)?, options);
    }
    let is_first = !path.try_exists()?;
    let (site, draft) = if is_first {
        let site = Site::on_path()?;
        let draft = options.answers.draft(path, &site.settings, &site.bin_dir)?;
        (site, draft)
    } else {
        let draft = options.answers.compare(path)?;
        (Site::read(&draft.config.slurm.bin_dir)?, draft)
    };
    let config = &draft.config;
    site.is_of(config)?;
    site.would_be_safe(config)?;
    is_whole(config)?;
    let slurm_files = site.files(config)?;
    ensure!(
        slurm_files.slurm_conf.exists(),
        "run this on the host of slurmctld"
    );
    let edits = slurm_files.edits(true)?;
    let packages = options.bundle.packages()?;

    let yaml = Edit::of(path, |_| draft.text.clone().into())?;
    [&yaml].into_iter().chain(&edits).for_each(show);
    let finish = |steps: Steps| {
        options.members.add(config, steps)?;
        steps.take("start burstd, or have it read azburst.yaml again", || {
            start_burstd(config)
        })?;
        if !edits.is_empty() || !site.is_current(&slurm_files) {
            let step = "change Slurm's files as above, and restart slurmctld";
            steps.take(step, || site.restart_with(&edits))?;
        }
        options
            .bundle
            .make(config, &draft.text, &site, &packages, steps)
    };
    finish(Steps { dry_run: true })?;
    if options.dry_run {
        return Ok(UNCHANGED.into());
    }
    write_own_files(&draft, &yaml)?;
    if !(options.apply || ask::agrees("Go on? Running jobs survive the restart.")?) {
        return Ok(format!(
            "Slurm is as it was. Next, edit {} if you wish, and run this again with --apply.\n",
            path.display()
        ));
    }
    finish(Steps { dry_run: false })?;
    let image = "Next, unless the machines have an image, make it:\n  burstd image\nThen ";
    Ok(image.to_owned() + &options.bundle.advice(config))
}

fn show(edit: &Edit) {
    if edit.is_needed() {
        say(edit.diff());
    }
}

/// `burstd init` would replace the half that is left, and no host that has joined could call burstd.
fn is_whole(config: &Config) -> Result<()> {
    let (key, certificate) = (files::tls_key(config), &config.burstd.certificate);
    ensure!(
        key.exists() || !certificate.exists(),
        "this host has {} but not its key, {}. Run setup where burstd is, restore the key, or delete \
         the certificate and have every host join again",
        certificate.display(),
        key.display()
    );
    Ok(())
}

fn write_own_files(draft: &Draft, yaml: &Edit) -> Result<()> {
    let Draft { config, secret, .. } = draft;
    let name = &config.slurm.user;
    let owner = User::from_name(name)?.with_context(|| format!("there is no user {name}"))?;
    if yaml.is_needed() {
        yaml.apply()?;
    }
    let keep = |file: &Path, secret: &[u8]| {
        files::replace(file, secret, 0o600)?;
        anyhow::Ok(chown(file, Some(owner.uid), Some(owner.gid))?)
    };
    if let (Some(secret), Some(file)) = (secret, &config.azure.credential.secret_file) {
        keep(file, secret.as_bytes())?;
    }
    if let Some(copy) = config.burstd.munge_key.as_ref().filter(|it| !it.exists()) {
        let key = std::fs::read(MUNGE_KEY).with_context(|| format!("cannot read {MUNGE_KEY}"))?;
        keep(copy, &key)?;
    }
    init::run(config, &yaml.path, &init::Options::default()).map(drop)
}

fn start_burstd(config: &Config) -> Result<()> {
    let name = &config.slurm.user;
    if name != "slurm" {
        let lines = format!("[Service]\nUser={name}\n");
        apply_all(&[Edit::of(Path::new(DROP_IN), |_| lines.into())?])?;
        systemctl(&["daemon-reload"])?;
    }
    systemctl(&["enable", "burstd"])?;
    systemctl(&["reload-or-restart", "burstd"]).context("see `journalctl -u burstd`")
}

fn undo(config: &Config, options: &Options) -> Result<String> {
    let site = Site::read(&config.slurm.bin_dir)?;
    site.is_of(config)?;
    let edits = site.files(config)?.undoing(true)?;
    let present = site.slurm.partition_settings()?;
    let queues = config.queues.keys().map(|name| name.as_str());
    let queues = Vec::from_iter(queues.filter(|name| present.contains_key(*name)));
    let jobs = site.slurm.jobs(JobFilter::All)?;
    let in_queues = jobs.iter().filter(|job| {
        job.partitions
            .iter()
            .any(|it| queues.contains(&it.as_str()))
    });
    let count = in_queues.count() as u64;
    ensure!(
        count == 0,
        "the Azure queues have {}, which Slurm would lose. Wait, or cancel them",
        counted(count, "job")
    );
    // If burstd does not answer, the timer in Azure deletes what it has left.
    let status = Client::from_config(config, Duration::from_secs(15)).and_then(|it| it.status());
    ensure!(
        status.map_or(0, |it| it.into_machines().count()) == 0,
        "burstd has machines. Run `burstd purge QUEUE`, and wait until `burstd status` shows none"
    );
    edits.iter().for_each(show);
    let finish = |steps: Steps| {
        if !edits.is_empty() || !queues.is_empty() {
            let step = "change Slurm's files as above, and restart slurmctld";
            steps.take(step, || site.restart_with(&edits))?;
        }
        steps.take("stop burstd", || systemctl(&["disable", "--now", "burstd"]))
    };
    finish(Steps { dry_run: true })?;
    if options.dry_run || !(options.apply || ask::agrees("Go on?")?) {
        return Ok(format!(
            "{UNCHANGED}Next, run this with --apply and without --dry-run.\n"
        ));
    }
    finish(Steps { dry_run: false })?;
    Ok("Next, run the bundle with --undo on each other host of the cluster.\n".into())
}
