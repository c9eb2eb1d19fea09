//! Whether the Azure queues would go on working if another slurmctld took over.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;
use azburst_policy::Config;
use azburst_slurm::{Settings, Slurm};

use crate::check::Findings;
use crate::power::{fingerprint, record_of};

/// Under auth/slurm, a command gets its credential from a daemon on its host. These are sackd's or
/// slurmd's, and slurmdbd's.
const OUTLIVE_SLURMCTLD: [&str; 2] = ["/run/slurm/sack.socket", "/run/slurmdbd/sack.socket"];

pub fn check(
    config: &Config,
    slurm: &Slurm,
    settings: &Settings,
    found: &mut Findings,
) -> Result<()> {
    if settings.controllers().count() < 2 {
        return Ok(());
    }
    for name in slurm.silent_controllers()? {
        found.warning(
            format!("the slurmctld on {name} does not answer, so it cannot take over"),
            "Start it.",
        );
    }
    // A host with no state folder is not burstd's, and has no records.
    if !config.burstd.state_dir.exists() {
        return Ok(());
    }
    let own = record_of(config, &azburst_policy::host_name());
    let wanted = fingerprint(config)?;
    for name in settings.controllers().map(|controller| controller.name) {
        let record = record_of(config, name);
        let problem = match std::fs::read_to_string(&record) {
            _ if record == own => continue,
            Ok(programs) if programs == wanted => continue,
            Ok(_) => format!(
                "the power-save programs on {name} were not written from this configuration"
            ),
            Err(error) if error.kind() == ErrorKind::NotFound => format!(
                "{name} is not known to have the power-save programs, and without them its slurmctld turns power saving off for the whole site"
            ),
            Err(error) => format!("{name} cannot be checked: {}: {error}", record.display()),
        };
        found.warning(
            problem,
            format!("Run a new bundle on {name} as `backup`, or give it this azburst.yaml and run `burstd init --backup` there."),
        );
    }
    if settings.text("AuthType") == "auth/slurm"
        && !OUTLIVE_SLURMCTLD.iter().any(|it| Path::new(it).exists())
    {
        found.warning(
            "only slurmctld gives Slurm's commands their credentials on this host, so burstd cannot reach a backup once it is dead",
            "Run sackd here.",
        );
    }
    Ok(())
}
