//! Finishes the push for a job that another job has submitted and left held.
//!
//! Slurm ends every process of a job with the job, the worker too. So a small job at the site, in
//! the same partition and account, runs `azsync auto finish` afterwards. If other parents are still
//! running then, it leaves another such job to wait for the first of them.

use std::error::Error;

use azburst_slurm::Listing;

use super::Context;
use super::release::Sighting;

/// Any one of them brings the next follow-up, which sees the rest.
const MOST_PARENTS: usize = 100;

/// For `sbatch` in a job.
pub fn after_this_job(context: &Context) -> Result<(), Box<dyn Error>> {
    let this_job = std::env::var("SLURM_JOB_ID")?;
    arrange(context, &format!("afterany:{this_job}"))
}

/// For a follow-up that has done what it could.
pub fn after_parents(context: &Context) -> Result<(), Box<dyn Error>> {
    let parents = Sighting::take(context)?.awaited(context);
    match Vec::from_iter(parents.into_iter().take(MOST_PARENTS)).join("?") {
        none if none.is_empty() => Ok(()),
        any => arrange(context, &any),
    }
}

fn arrange(context: &Context, dependency: &str) -> Result<(), Box<dyn Error>> {
    let name = format!("azsync-after-{}", std::env::var("SLURM_JOB_ID")?);
    let mine = context.slurm.list(Listing::Mine)?;
    if mine.iter().any(|job| job.name == name) {
        return Ok(());
    }
    let program = context.config.programs.bin_dir.join("azsync");
    let program = program.to_str().ok_or("azsync's path is not text")?;
    let mut arguments = vec![
        format!("--job-name={name}"),
        format!("--dependency={dependency}"),
        // Should Slurm take a parent for over before we do, the chain must not spin.
        "--begin=now+3".into(),
        format!("--partition={}", std::env::var("SLURM_JOB_PARTITION")?),
        "--ntasks=1".into(),
        "--chdir=/".into(),
        "--output=/dev/null".into(),
        format!("--wrap=exec {} auto finish", shlex::try_quote(program)?),
    ];
    let account = std::env::var("SLURM_JOB_ACCOUNT").ok();
    arguments.extend(account.map(|account| format!("--account={account}")));
    Ok(context.slurm.submit(&arguments)?)
}
