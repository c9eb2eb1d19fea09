//! Finishes the push for a job that another job has submitted and left held.
//!
//! Slurm ends every process of a job with the job, the worker too. So a small job at the site, in
//! the same partition and account, runs `azsync auto finish` afterwards.

use std::error::Error;

use azburst_slurm::Listing;

use super::Context;
use super::parents::Dependency;

pub fn arrange(context: &Context, dependency: &Dependency) -> Result<(), Box<dyn Error>> {
    let this_job = std::env::var("SLURM_JOB_ID")?;
    let parents = dependency.jobs().map(|job| job.to_string());
    let mut after: Vec<String> = parents.filter(|job| *job != this_job).collect();
    // One in Azure may itself be held for this push.
    let listed = context
        .slurm
        .list(Listing::Jobs(&dependency.jobs().collect::<Vec<_>>()))?;
    after.retain(|id| {
        let mut rows = listed
            .iter()
            .filter(|job| job.label.job().to_string() == *id);
        rows.any(|job| {
            !job.partitions
                .iter()
                .all(|p| context.config.queues.contains_key(p.as_str()))
        })
    });
    after.insert(0, this_job);

    let name = format!(
        "azsync-after-{}",
        after.iter().take(20).cloned().collect::<Vec<_>>().join("-")
    );
    if context
        .slurm
        .list(Listing::Mine)?
        .iter()
        .any(|job| job.name == name)
    {
        return Ok(());
    }
    let program = context.config.programs.bin_dir.join("azsync");
    let program = program.to_str().ok_or("azsync's path is not text")?;
    let mut arguments = vec![
        format!("--job-name={name}"),
        format!("--dependency=afterany:{}", after.join(":")),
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
