//! The plugin in `slurmstepd`, where it acts only on an Azure machine.

use std::path::{Path, PathBuf};

use azburst_policy::ON_MACHINE_MARKER;

use crate::boundary::Spank;
use crate::places::{HOME_AT_SITE, HOME_IN_AZURE};

pub fn init(spank: &Spank) {
    // A job that was given an option brings it here, and Slurm warns of one that it cannot place.
    spank.offer_options();
    if Path::new(ON_MACHINE_MARKER).exists() {
        respell_folders(spank);
    }
}

pub fn after_options(spank: &Spank) {
    if Path::new(ON_MACHINE_MARKER).exists() {
        crate::gate::before_the_step(spank);
    }
}

/// `sbatch` sets `SLURM_SUBMIT_DIR` after the plugin has run there, to a path without symlinks that
/// the machine may not have. Many scripts start by changing to it.
fn respell_folders(spank: &Spank) -> Option<()> {
    let at_site = spank.job_variable(HOME_AT_SITE)?;
    let in_azure = PathBuf::from(spank.job_variable(HOME_IN_AZURE)?);
    for name in ["SLURM_SUBMIT_DIR", "PWD"] {
        let folder = PathBuf::from(spank.job_variable(name)?);
        if let Ok(rest) = folder.strip_prefix(&at_site) {
            let respelt: PathBuf = in_azure.iter().chain(rest).collect();
            spank.set_job_variable(name, respelt.as_os_str());
        }
    }
    Some(())
}
