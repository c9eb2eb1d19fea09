//! The plugin in `sbatch` and `salloc`.

use crate::boundary::{self, Options, Spank};
use crate::{Refusal, job};

/// How Slurm passes `--no-push` to the job, where an `sbatch` would take it for its own.
const INHERITED_NO_PUSH: &str = "SLURM_SPANK__SLURM_SPANK_OPTION_azburst_no_push";

pub fn init(spank: &Spank) {
    spank.offer_no_push();
    boundary::set_environment(INHERITED_NO_PUSH, None);
}

pub fn after_options(options: &Options) -> Result<(), Refusal> {
    // Only sbatch has this option.
    match options.text(c"array").as_deref() {
        Some("invalid-context") => job::interactive(options),
        _ => job::batch(options),
    }
}
