//! The plugin in `slurmstepd`, where it acts only on an Azure machine.

use std::path::Path;

use azburst_policy::ON_MACHINE_MARKER;

use crate::boundary::Spank;

pub fn init(spank: &Spank) {
    // A job that was given an option brings it here, and Slurm warns of one that it cannot place.
    spank.offer_options();
}

pub fn after_options(spank: &Spank) {
    if Path::new(ON_MACHINE_MARKER).exists() {
        crate::gate::before_the_step(spank);
    }
}
