//! `burstd init`: makes what burstd needs on the controller. It can be run again at any time.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use azburst_api::Client;
use azburst_policy::Config;
use azburst_policy::passwd::User;

use crate::files;
use crate::power::{self, Program};
use crate::store::Store;
use azburst_planner::State;

#[derive(Debug, Default, clap::Args)]
pub struct Options {
    /// On a controller that does not run burstd: write only the power-save programs
    #[arg(long)]
    pub backup: bool,
}

pub fn run(config: &Config, config_path: &Path, options: &Options) -> Result<String> {
    if options.backup {
        return Ok(write_programs(config, config_path)? + &tell_burstd(config)?);
    }
    let name = &config.slurm.user;
    let Some(owner) = User::from_name(name)? else {
        bail!("this host has no user {name}. Set slurm.user to SlurmUser");
    };
    let give = |path: &Path| {
        chown(path, Some(owner.uid), Some(owner.gid))
            .with_context(|| format!("cannot give {} to {name}. Run this as root", path.display()))
    };
    let state_dir = &config.burstd.state_dir;
    make_folder(state_dir)?;
    fs::set_permissions(state_dir, Permissions::from_mode(0o700))?;
    give(state_dir)?;

    crate::ledger::Ledger::create(config)?;

    let (key, certificate) = (files::tls_key(config), &config.burstd.certificate);
    let mut report = String::new();
    // Only a first installation can be sure that Azure holds nothing of ours.
    if !key.exists() && !certificate.exists() && !files::state(config).exists() {
        Store::write(&files::state(config), &State::new(config))?;
        give(&files::state(config))?;
    }
    if key.exists() && certificate.exists() {
        report += &format!("Kept the certificate {}.\n", certificate.display());
    } else {
        // A handshake with rcgen's default, P-384, costs both ends many times as much.
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        // It does not expire: it is pinned, and a renewal that is missed would stop every boot.
        let names = [config.burstd.address.host.clone()];
        let made = rcgen::CertificateParams::new(names)?.self_signed(&pair)?;
        files::replace(&key, pair.serialize_pem().as_bytes(), 0o600)?;
        give(&key)?;
        certificate.parent().map(make_folder).transpose()?;
        files::replace(certificate, made.pem().as_bytes(), 0o644)?;
        let path = certificate.display();
        report += &format!(
            "Made the certificate {path}. Each login node needs it, and a bundle brings it.\n"
        );
    }

    report += &write_programs(config, config_path)?;
    Ok(report + "Next, `burstd config` prints the lines for slurm.conf.\n")
}

fn write_programs(config: &Config, config_path: &Path) -> Result<String> {
    let mut report = String::new();
    make_folder(&config.programs.power_save_dir)?;
    for program in Program::ALL {
        let script = program.script(config, &std::path::absolute(config_path)?)?;
        let path = program.path(config);
        files::replace(&path, script.as_bytes(), 0o755)?;
        report += &format!("Wrote {}.\n", path.display());
    }
    Ok(report)
}

/// The programs work without this, so a burstd that is away is no error.
fn tell_burstd(config: &Config) -> Result<String> {
    let (host, programs) = (azburst_policy::host_name(), power::fingerprint(config)?);
    let told = Client::from_config(config, Duration::from_secs(10))
        .and_then(|burstd| burstd.backup_is_ready(&host, &programs));
    Ok(match told {
        Ok(()) => "Next, restart slurmctld here, if it has not read azburst's lines.\n".into(),
        Err(error) => format!(
            "`burstd check` will go on warning of this host, because {error}. Run this again when \
             that is fixed.\n"
        ),
    })
}

fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path)
        .with_context(|| format!("cannot make {}. Run this as root", path.display()))
}
