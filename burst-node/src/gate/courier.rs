//! Sees one errand through, across restarts of burstd and of movers.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use azburst_api::errand::{Errand, Standing, Task};
use azburst_model::Job;

use super::Gate;

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// How an errand stands that is not done.
pub struct Wait {
    pub so_far: Duration,
    /// Since a transfer last got anywhere.
    pub stalled_for: Duration,
    /// A sentence on why no mover is at work on it.
    pub trouble: Option<String>,
    /// No further try can help.
    pub is_hopeless: bool,
}

impl Gate {
    /// `go_on` is asked about once a second, and must break off a wait that is hopeless.
    pub(super) fn see_through<Stop>(
        &self,
        job: &Job,
        task: impl Fn() -> Task,
        mut go_on: impl FnMut(Wait) -> ControlFlow<Stop>,
    ) -> Result<(), Stop> {
        let began = Instant::now();
        let (mut id, mut headway, mut last_failure) = (fastrand::u64(..), (None, began), None);
        loop {
            let (uid, region, asked) = (job.uid, self.duties.region.clone(), Instant::now());
            let errand = Errand {
                id,
                job: job.id,
                whole: job.label.job(),
                uid,
                region,
                task: task(),
            };
            let (trouble, is_hopeless) = match self.burstd.errand(&errand) {
                Ok(Standing::Done) => return Ok(()),
                Ok(Standing::Working(count)) => {
                    if headway
                        .0
                        .replace(count)
                        .is_some_and(|before| before != count)
                    {
                        (headway.1, last_failure) = (Instant::now(), None);
                    }
                    (last_failure.clone(), false)
                }
                Ok(Standing::Unclaimed) => {
                    let nobody = || "no mover at the site has taken it up.".into();
                    (Some(last_failure.clone().unwrap_or_else(nobody)), false)
                }
                Ok(Standing::Failed { why, will_retry }) => {
                    id = fastrand::u64(..);
                    (Some(last_failure.insert(why).clone()), !will_retry)
                }
                Err(error) => (Some(format!("{error}.")), false),
            };
            let (so_far, stalled_for) = (began.elapsed(), headway.1.elapsed());
            if let ControlFlow::Break(stop) = go_on(Wait {
                so_far,
                stalled_for,
                trouble,
                is_hopeless,
            }) {
                return Err(stop);
            }
            std::thread::sleep(RETRY_AFTER.saturating_sub(asked.elapsed()));
        }
    }
}
