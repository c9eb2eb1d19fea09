//! Has a job's credit reserved before its first line.

use std::time::Instant;

use azburst_model::{CreditClaim, JobLabel, Ran};
use azburst_slurm::JobFilter;

use super::attempt::Attempt;

/// Fails with the end of a sentence, or with none if the job has gone meanwhile.
///
/// A batch job that is refused waits here until burstd holds and requeues it. Were the gate to do
/// that, the two could overwrite each other's notes, and leave a hold that nobody would lift.
pub fn reserve(attempt: &mut Attempt) -> Result<(), Option<String>> {
    let (gate, began) = (attempt.gate, Instant::now());
    let member = gate.crowd.join();
    loop {
        let why = match ask(attempt) {
            Ok(None) => return Ok(()),
            Ok(Some(why)) if !attempt.can_return() => return Err(Some(format!("{why}."))),
            Ok(Some(why)) => why,
            Err(error) => {
                if attempt.is_over() {
                    return Err(None);
                }
                attempt.count_as(Ran::Not);
                attempt.extend_limit_if_near(1);
                format!("its credit cannot be reserved: {error}")
            }
        };
        if began.elapsed() >= gate.settings.gate_wait {
            return Err(Some(format!("{why}.")));
        }
        std::thread::sleep(member.between_looks());
        if attempt.is_over() {
            return Err(None);
        }
    }
}

fn ask(attempt: &Attempt) -> anyhow::Result<Option<String>> {
    let (gate, job) = (attempt.gate, &attempt.job);
    let whole = Vec::from_iter(job.leader().map(JobLabel::Whole));
    let components = gate.slurm.jobs(JobFilter::Jobs(&whole))?;
    let mut claims = CreditClaim::of_whole(job, &components);
    for claim in &mut claims {
        claim.is_for_step = job.batch && !attempt.is_batch;
    }
    Ok(gate.burstd.reserve(&claims)?)
}
