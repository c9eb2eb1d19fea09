//! The plugin in `sbatch` and `salloc`.

use crate::boundary::Options;
use crate::{Refusal, job};

pub fn after_options(options: &Options) -> Result<(), Refusal> {
    match options.is_sbatch() {
        true => job::batch(options),
        false => job::interactive(options),
    }
}
