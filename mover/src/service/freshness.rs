//! Whether a job at the gate needs a push of the whole home. It does no I/O and has no clock.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::time::{Duration, Instant};

use azburst_copier::Amount;
use azburst_model::JobId;
use azburst_policy::RegionName;

/// Slurm gives whole seconds, so a job became eligible up to this long after it says.
const ROUNDING: Duration = Duration::from_secs(1);

/// A home that is pushed sooner than this is simply pushed again.
const MIN_REUSED_PUSH: Duration = Duration::from_secs(5);

/// Between our release and the time that Slurm gives it.
const RELEASE_TAKES: Duration = Duration::from_secs(2);

const JUST_NOW: Duration = Duration::from_secs(10);
const REMEMBERED: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Copy)]
pub struct WholePush {
    pub began: Instant,
    pub took: Duration,
    pub copied: Amount,
}

/// It is kept only in memory, because losing it only costs one more push.
#[derive(Default)]
pub struct Freshness {
    /// Each home's last good one, and how long the one before it took.
    pushes: HashMap<(u32, RegionName), (WholePush, Duration)>,
    releases: HashMap<(JobId, RegionName), Instant>,
    /// What the gate has said that each job needs. A ticket does not tell, and its job would be let go in vain.
    needs: HashMap<JobId, (BTreeSet<OsString>, Instant)>,
    /// When each job or task was let through the gate, for as long as Slurm's times cannot tell.
    recently_passed: Vec<(JobId, Instant)>,
}

impl Freshness {
    pub fn pushed(&mut self, uid: u32, region: &RegionName, push: WholePush) {
        let key = (uid, region.clone());
        let before = self.pushes.get(&key).map(|(last, _)| last.took);
        self.pushes.insert(key, (push, before.unwrap_or_default()));
    }

    /// Our release makes a job eligible anew, but the push that it waited for still counts.
    pub fn released(&mut self, job: JobId, region: RegionName, now: Instant) {
        self.releases.insert((job, region), now);
    }

    pub fn note_needs(&mut self, job: JobId, needs: &BTreeSet<OsString>, now: Instant) {
        self.needs
            .extend((!needs.is_empty()).then(|| (job, (needs.clone(), now))));
    }

    pub fn needs_of(&self, job: JobId) -> impl Iterator<Item = OsString> {
        self.needs
            .get(&job)
            .into_iter()
            .flat_map(|(needs, _)| needs.iter().cloned())
    }

    pub fn passed(&mut self, job: JobId, now: Instant) {
        self.recently_passed.retain(|(_, at)| now - *at < JUST_NOW);
        self.recently_passed.push((job, now));
    }

    pub fn just_passed(&self) -> BTreeSet<JobId> {
        self.recently_passed.iter().map(|(job, _)| *job).collect()
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.needs.retain(|_, (_, at)| now - *at < REMEMBERED);
        self.releases.retain(|_, at| now - *at < REMEMBERED);
        self.recently_passed.retain(|(_, at)| now - *at < JUST_NOW);
    }

    pub fn covers(&self, uid: u32, region: &RegionName, job: JobId, eligible: Instant) -> bool {
        let Some((last, _)) = self.pushes.get(&(uid, region.clone())) else {
            return false;
        };
        let by_us = self
            .releases
            .get(&(job, region.clone()))
            .is_some_and(|at| eligible <= *at + RELEASE_TAKES);
        last.began >= eligible + ROUNDING || (by_us && last.took >= MIN_REUSED_PUSH)
    }

    /// Whether the next push, too, is likely to take longer than `sbatch` waits.
    pub fn is_slow(&self, uid: u32, region: &RegionName, wait: Duration) -> bool {
        self.pushes
            .get(&(uid, region.clone()))
            .is_some_and(|(last, before)| {
                // One slow push with much to copy says nothing about the next.
                let had_little = last.copied.files < 100 && last.copied.bytes < 1 << 20;
                last.took > wait && (had_little || *before > wait)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(began: Instant, seconds: u64, files: u64) -> WholePush {
        let (took, copied) = (Duration::from_secs(seconds), Amount { files, bytes: 0 });
        WholePush {
            began,
            took,
            copied,
        }
    }

    #[test]
    fn a_job_is_covered_by_a_later_push_or_by_the_slow_one_that_it_was_released_for() {
        let (start, region) = (Instant::now(), "eastus".parse::<RegionName>().unwrap());
        let at = |seconds| start + Duration::from_secs(seconds);
        // The push began at 100.
        for (took, released, eligible, covered) in [
            (1, None, 99, true),
            (1, None, 100, false),
            (60, None, 161, false),
            (60, Some(161), 161, true),
            (60, Some(161), 170, false),
            (1, Some(101), 101, false),
        ] {
            let mut freshness = Freshness::default();
            freshness.pushed(1, &region, push(at(100), took, 0));
            released
                .into_iter()
                .for_each(|time| freshness.released(JobId(7), region.clone(), at(time)));
            let covers = |uid| freshness.covers(uid, &region, JobId(7), at(eligible));
            assert_eq!(
                (covers(1), covers(2)),
                (covered, false),
                "{took} {released:?} {eligible}"
            );
        }
    }

    #[test]
    fn a_home_is_slow_if_little_took_long_or_two_pushes_did() {
        let region = "eastus".parse().unwrap();
        for (pushes, slow) in [
            (&[][..], false),
            (&[(9, 0)], true),
            (&[(9, 5000)], false),
            (&[(9, 5000), (9, 5000)], true),
            (&[(9, 0), (0, 0)], false),
        ] {
            let mut freshness = Freshness::default();
            for &(seconds, files) in pushes {
                freshness.pushed(1, &region, push(Instant::now(), seconds, files));
            }
            assert_eq!(
                freshness.is_slow(1, &region, Duration::from_secs(1)),
                slow,
                "{pushes:?}"
            );
        }
    }
}
