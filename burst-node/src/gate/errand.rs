//! Repeats one errand until it is done, so that it survives restarts of burstd and of movers.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use azburst_api::errand::{Errand, ErrandStatus, Task};
use azburst_model::Job;

use super::Gate;
use super::news::{Follower, RETRY_AFTER};

/// News comes about once a second, and a look that is nearly due must not wait for the next.
const EARLY: Duration = Duration::from_millis(100);

/// The state of an errand that is not done yet.
pub struct Wait {
    pub so_far: Duration,
    /// The time since a transfer last made progress.
    pub stalled_for: Duration,
    /// A sentence on why no mover is at work on it.
    pub trouble: Option<String>,
    /// No further try can help.
    pub is_permanent: bool,
}

impl Gate {
    /// `go_on` is asked once a second, or less often in a crowd, and must break off a wait whose failure
    /// is permanent.
    pub(super) fn run_errand<Stop>(
        &self,
        job: &Job,
        task: impl Fn() -> Task,
        mut go_on: impl FnMut(Wait) -> ControlFlow<Stop>,
    ) -> Result<(), Stop> {
        let began = Instant::now();
        let (mut id, mut progress, mut last_failure) = (fastrand::u64(..), (None, began), None);
        let (member, mut looked) = (self.crowd.join(), None::<Instant>);
        let (mut follower, mut may_hand_in) = (None, began);
        loop {
            let news = follower.as_ref().map_or(Ok(None), Follower::news);
            let status = news.transpose().unwrap_or_else(|| {
                drop(follower.take());
                std::thread::sleep(may_hand_in.saturating_duration_since(Instant::now()));
                may_hand_in = Instant::now() + RETRY_AFTER;
                let status = self.burstd.errand(&Errand {
                    id,
                    job: job.id,
                    whole: job.label.job(),
                    uid: job.uid,
                    region: self.settings.region.clone(),
                    task: task(),
                });
                // Even one whose call failed may have arrived.
                let goes_on = !status.as_ref().is_ok_and(ErrandStatus::is_final);
                follower = goes_on.then(|| self.followed.follow(id));
                status.map_err(|error| error.to_string())
            });
            let (trouble, is_permanent) = match status {
                Ok(ErrandStatus::Done) => return Ok(()),
                Ok(ErrandStatus::Working(count)) => {
                    if progress
                        .0
                        .replace(count)
                        .is_some_and(|before| before != count)
                    {
                        (progress.1, last_failure) = (Instant::now(), None);
                    }
                    (last_failure.clone(), false)
                }
                Ok(ErrandStatus::Unclaimed) => {
                    let nobody = || "no mover at the site has taken it up.".into();
                    (Some(last_failure.clone().unwrap_or_else(nobody)), false)
                }
                Ok(ErrandStatus::Failed { why, will_retry }) => {
                    (id, follower) = (fastrand::u64(..), None);
                    (Some(last_failure.insert(why).clone()), !will_retry)
                }
                Err(error) => (Some(format!("{error}.")), false),
            };
            let is_due = looked.is_none_or(|last| last.elapsed() >= member.between_looks() - EARLY);
            if is_due || is_permanent {
                looked = Some(Instant::now());
                let (so_far, stalled_for) = (began.elapsed(), progress.1.elapsed());
                if let ControlFlow::Break(stop) = go_on(Wait {
                    so_far,
                    stalled_for,
                    trouble,
                    is_permanent,
                }) {
                    return Err(stop);
                }
            }
        }
    }
}
