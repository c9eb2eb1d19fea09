//! The plugin in `srun`.

use crate::boundary::Options;
use crate::{Refusal, job};

pub fn after_options(options: &Options) -> Result<(), Refusal> {
    // With a job id, from `--jobid` or the environment, this is a step of a job that exists.
    match options.is_set(c"jobid") {
        true => Ok(()),
        false => job::interactive(options),
    }
}
