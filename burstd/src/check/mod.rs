//! `burstd check`: compares the site and Azure with the configuration, and changes nothing.

mod accounts;
mod azure;
mod copies;
mod file_server;
mod findings;
mod host;
mod slurm;

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use azburst_policy::Config;
use clap::ValueEnum;

use findings::{Findings, Severity};
pub use slurm::nodes_at_risk;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Area {
    /// Secrets, the power-save programs, and the running burstd
    Host,
    /// slurmctld's running configuration, and the plugin
    Slurm,
    /// The queues' accounts, their users and their credit
    Accounts,
    /// Sign-in, rights, the timer, subnets, images, sizes and quotas
    Azure,
    /// The mover, the machines' gate, and ssh and azsync on the file servers
    Files,
}

/// Prints each area's findings as they come, since Azure and ssh can be slow. None means all.
pub fn run(config: &Config, config_path: &Path, areas: &[Area]) -> Result<String> {
    let areas = if areas.is_empty() {
        Area::value_variants()
    } else {
        areas
    };
    let (mut errors, mut warnings) = (0, 0);
    for area in areas {
        let mut found = Findings::default();
        let outcome = match area {
            Area::Host => host::check(config, config_path, &mut found),
            Area::Slurm => slurm::check(config, &mut found),
            Area::Accounts => accounts::check(config, &mut found),
            Area::Azure => azure::check(config, &mut found),
            Area::Files => {
                copies::check(config, &mut found);
                file_server::check(config, config_path, &mut found)
            }
        };
        if let Err(error) = outcome {
            found.error(
                format!("{error:#}"),
                "The rest of this part cannot be checked until that is fixed.",
            );
        }
        // The exit code still tells, if nobody reads this.
        let _ = write!(
            std::io::stdout(),
            "{}: {found}",
            format!("{area:?}").to_lowercase()
        );
        errors += found.count(Severity::Error);
        warnings += found.count(Severity::Warning);
    }
    ensure!(
        errors == 0,
        "errors: {errors}, warnings: {warnings}. Nothing was changed"
    );
    Ok(format!("errors: 0, warnings: {warnings}\n"))
}
