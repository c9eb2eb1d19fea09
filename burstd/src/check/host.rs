//! The controller's own files, and the burstd that runs on it.

use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use azburst_api::slurm_key::KeySearch;
use azburst_api::status::Status;
use azburst_api::{ApiError, Client};
use azburst_policy::Config;
use azburst_policy::config::CredentialKind;
use azburst_policy::passwd::User;

use super::Findings;
use crate::files;
use crate::power::Program;

const INIT: &str = "Run `burstd init` as root.";

pub fn check(config: &Config, config_path: &Path, found: &mut Findings) -> Result<()> {
    let name = &config.slurm.user;
    let owner = User::from_name(name)?
        .with_context(|| format!("this host has no user {name}. Set slurm.user to SlurmUser"))?;
    let credential = &config.azure.credential;
    if let (CredentialKind::ClientSecret, Some(path)) = (credential.kind, &credential.secret_file) {
        let if_missing = "Put the application's client secret there.";
        secret(path, &owner, if_missing, found);
    }
    if let Some(file) = KeySearch::at_site(config).find() {
        secret(&file.path, &owner, "Put the cluster's key there.", found);
    } else if let Some(path) = &config.burstd.munge_key {
        secret(path, &owner, "Put a copy of the munge key there.", found);
    }
    secret(&files::tls_key(config), &owner, INIT, found);
    for path in [config_path, &config.burstd.certificate] {
        public(path, found);
    }
    programs(config, config_path, found)?;
    for (key, address) in [
        ("slurm.controller", &config.slurm.controller),
        ("burstd.address", &config.burstd.address),
    ] {
        let is_loopback = address
            .host
            .parse()
            .is_ok_and(|ip: Ipv4Addr| ip.is_loopback());
        if address.host == "localhost" || is_loopback {
            found.error(
                format!("{key} is {address}, which on a machine means that machine"),
                "Give a name or an address that works from Azure.",
            );
        }
    }
    daemon(config, found);
    Ok(())
}

fn secret(path: &Path, owner: &User, if_missing: &str, found: &mut Findings) {
    let (shown, name) = (path.display(), &owner.name);
    let file = match fs::metadata(path) {
        Ok(file) => file,
        Err(error) => return found.error(format!("{shown}: {error}"), if_missing),
    };
    let fix = format!("Run `chown {name} {shown}` and `chmod 600 {shown}`.");
    // root's file that SlurmUser's own group can read is as closed as SlurmUser's.
    let by_group = file.uid() == 0 && file.gid() == owner.gid && file.mode() & 0o070 == 0o040;
    if file.mode() & if by_group { 0o007 } else { 0o077 } != 0 {
        found.error(
            format!(
                "others can read or change the secret {shown} (mode {:o})",
                file.mode() & 0o777
            ),
            fix + " If anybody else has had a login here, replace the secret.",
        );
    } else if file.uid() != owner.uid && !by_group {
        found.error(
            format!("burstd runs as {name}, who cannot read {shown}"),
            fix,
        );
    }
}

fn public(path: &Path, found: &mut Findings) {
    let shown = path.display();
    let fix = format!("Run `chmod 644 {shown}`.");
    match fs::metadata(path).map(|file| file.mode()) {
        Err(error) => found.error(format!("{shown}: {error}"), INIT),
        Ok(mode) if mode & 0o002 != 0 => found.error(format!("anybody can change {shown}"), fix),
        Ok(mode) if mode & 0o004 == 0 => found.error(
            format!("users cannot read {shown}, and sbatch and azjob need it"),
            fix,
        ),
        Ok(_) => {}
    }
}

fn programs(config: &Config, config_path: &Path, found: &mut Findings) -> Result<()> {
    let runs = |path: &Path| {
        fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
    };
    for program in Program::ALL {
        let path = program.path(config);
        let script = program.script(config, &std::path::absolute(config_path)?)?;
        let shown = path.display();
        if !runs(&path) {
            found.error(
                format!("{shown} cannot be run, and Slurm then turns power saving off"),
                INIT,
            );
        } else if fs::read_to_string(&path).is_ok_and(|text| text != script) {
            found.warning(
                format!("{shown} was not written from this configuration"),
                INIT,
            );
        }
    }
    let site = &config.slurm.site_programs;
    let burstd = Some(config.programs.bin_dir.join("burstd"));
    for (key, path) in [
        ("programs.bin_dir", &burstd),
        ("burstd.alert_command", &config.burstd.alert_command),
        ("slurm.site_programs.resume", &site.resume),
        ("slurm.site_programs.suspend", &site.suspend),
        ("slurm.site_programs.resume_fail", &site.resume_fail),
    ] {
        if let Some(path) = path.as_ref().filter(|path| !runs(path)) {
            found.error(
                format!("{} is not a program", path.display()),
                format!("Install it, or correct {key}."),
            );
        }
    }
    Ok(())
}

pub fn status(config: &Config) -> Result<Status, ApiError> {
    Client::from_config(config, Duration::from_secs(10))?.status()
}

fn daemon(config: &Config, found: &mut Findings) {
    let status = match status(config) {
        Ok(status) => status,
        Err(error) => {
            return found.error(
                error.to_string(),
                "Run `systemctl enable --now burstd`, and see `journalctl -u burstd`. If burstd.address \
                 has a new host, remove the certificate and run `burstd init`.",
            );
        }
    };
    for alert in &status.alerts {
        found.warning(alert, "operations.md gives the fix for each alert.");
    }
    for (name, queue) in &config.queues {
        match status.queue(name) {
            Some(known) if known.max_machines == queue.machines => {
                if let Some(pause) = &known.pause {
                    let fix = format!("When its cause is gone, run `burstd unpause {name}`.");
                    found.warning(format!("{name} is paused: {}", pause.reason), fix);
                }
            }
            _ => found.error(
                format!("the running burstd has an older configuration of {name}"),
                "Run `systemctl reload burstd`.",
            ),
        }
    }
}
