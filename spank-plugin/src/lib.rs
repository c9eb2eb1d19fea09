//! The SPANK plugin: judges a job for an Azure queue, has the home pushed, and is the gate on a machine.
//!
//! It is loaded by every `sbatch`, `salloc`, `srun` and `slurmstepd` at the site. So it starts no
//! thread, gives every child a deadline, and lets no failure of its own reach another job.

mod account;
mod allocator;
#[allow(unsafe_code)]
mod boundary;
mod deadline;
mod gate;
mod gpus;
mod job;
mod local;
mod needs;
mod orders;
mod overflow;
mod parents;
mod places;
mod push;
mod remote;
mod request;
mod scontrol;
mod spread;
mod target;
mod verdict;
mod waiting;

use std::panic::{AssertUnwindSafe, catch_unwind};

use boundary::{Context, Level, Options, Spank};

/// Why a job is not submitted, a sentence for each reason.
type Refusal = Vec<String>;

/// Runs before the command reads its options.
fn init(spank: &Spank) {
    match boundary::context() {
        Context::Allocator | Context::Local => orders::offer(spank),
        Context::Remote => remote::init(spank),
        Context::Other => {}
    }
}

/// Runs after it has read them, once for each component of a heterogeneous job.
fn after_options(spank: &Spank) {
    let judge = match boundary::context() {
        Context::Allocator => allocator::after_options,
        Context::Local => local::after_options,
        Context::Remote => return remote::after_options(spank),
        Context::Other => return,
    };
    let Some(options) = Options::of_command() else {
        let why = "azburst does not know this release of Slurm, and leaves the job alone";
        return boundary::log(Level::Verbose, why);
    };
    if let Err(refusal) = judge(&options) {
        for reason in refusal {
            boundary::log(Level::Error, &reason);
        }
        // Slurm ignores the failure of an `optional` plugin, and adds noise to a `required` one's.
        std::process::exit(failure_code());
    }
}

/// The exit code with which Slurm's own commands refuse a job.
fn failure_code() -> i32 {
    let chosen = std::env::var("SLURM_EXIT_ERROR").ok();
    let code = chosen.and_then(|code| code.trim().parse().ok());
    code.filter(|&code| code != 0).unwrap_or(1)
}

/// `None` if the work panicked, which is then seen only with `--verbose`.
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Lets a debug build show what a bug at this point would do to a job.
fn panic_if_asked(point: &str) {
    if cfg!(debug_assertions) && std::env::var("AZBURST_PLUGIN_PANIC").is_ok_and(|at| at == point) {
        panic!("asked to panic at {point}");
    }
}
