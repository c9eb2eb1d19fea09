//! The plugin in `srun`.

use crate::boundary::Options;
use crate::target::Target;
use crate::{Refusal, verdict};

pub fn after_options(options: &Options) -> Result<(), Refusal> {
    // With a job id, from `--jobid` or the environment, this is a step of a job that exists.
    if options.is_set(c"jobid") {
        return Ok(());
    }
    match Target::of(options)? {
        Some(target) => verdict::on(options, &target, true),
        None => Ok(()),
    }
}
