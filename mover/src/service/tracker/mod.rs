//! The tickets of one user that the mover has taken on, and what each needs next. It does no I/O and has no clock.
//!
//! A push covers a ticket only if the ticket was in the tracker before the push began. That is an
//! order of events in one process, so the clocks of login nodes are never compared.

mod pace;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::time::{Duration, Instant};

use azburst_model::Ticket;
use azburst_policy::RegionName;
use pace::Pace;
use serde::{Deserialize, Serialize};

use crate::work::Answer;

/// slurmctld may still record a job whose `sbatch` gave up on it or was killed.
const LATE_ARRIVAL: Duration = Duration::from_secs(15);

/// What one ticket's job needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub ticket: Ticket,
    pub regions: BTreeSet<RegionName>,
    /// Its working directories, as Slurm has them.
    pub folders: BTreeSet<OsString>,
    /// What it cannot start without.
    pub needs: BTreeSet<OsString>,
    /// Its parents' results are not at the site yet. When they are, it needs another push.
    pub awaits_parents: bool,
    /// Nothing but its files has ever been seen to keep it waiting.
    pub may_start_at_once: bool,
}

/// One push to make.
#[derive(Debug)]
pub struct Batch {
    pub region: RegionName,
    pub folders: BTreeSet<OsString>,
    pub needs: BTreeSet<OsString>,
}

struct Entry {
    claim: Claim,
    /// The regions for which no push has begun since it was needed.
    missing: BTreeSet<RegionName>,
    /// The regions whose pushes under way are for it.
    pushing: BTreeSet<RegionName>,
    due: Instant,
    /// It came in a run of submissions, and is due as soon as that ends.
    in_a_run: bool,
    /// The clients that are still connected. If the push ends while one waits, the job is never held.
    clients: usize,
    job: InSlurm,
    answer: Option<Answer>,
    failing_since: Option<Instant>,
    given_up: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum InSlurm {
    /// The push can end before `sbatch` has submitted the job.
    Expected {
        sbatch_ended: Option<Instant>,
    },
    Listed,
}

impl Entry {
    fn is_covered(&self) -> bool {
        self.missing.is_empty() && self.pushing.is_empty()
    }

    fn renew(&mut self, due: Instant) {
        self.missing.clone_from(&self.claim.regions);
        (self.due, self.answer) = (due, None);
        (self.failing_since, self.given_up) = (None, false);
    }
}

#[derive(Default)]
pub struct TicketTracker {
    entries: BTreeMap<Ticket, Entry>,
    /// Each region has one push at a time, so that one which is slow or down holds up no other.
    pushing: BTreeMap<RegionName, Instant>,
    pace: Pace,
    retry_for: Duration,
}

impl TicketTracker {
    pub fn new(retry_for: Duration) -> Self {
        Self {
            retry_for,
            ..Self::default()
        }
    }

    /// Takes a ticket from its `sbatch`, and says whether that is one of a run. Follow it with
    /// [`Self::client_left`].
    pub fn submit(
        &mut self,
        claim: Claim,
        may_be_put_off: bool,
        now: Instant,
        took: Duration,
    ) -> bool {
        let put_off_until = self.pace.submission(now, took).filter(|_| may_be_put_off);
        let entry = self.merge(claim, InSlurm::Expected { sbatch_ended: None }, now);
        entry.renew(put_off_until.unwrap_or(now));
        entry.in_a_run = put_off_until.is_some();
        entry.clients += 1;
        self.revive(put_off_until.unwrap_or(now));
        put_off_until.is_some()
    }

    pub fn answer(&self, ticket: &Ticket) -> Option<&Answer> {
        self.entries.get(ticket)?.answer.as_ref()
    }

    pub fn client_left(&mut self, ticket: &Ticket, job_is_held: bool, now: Instant) {
        self.pace.client_left(now);
        let Some(entry) = self.entries.get_mut(ticket) else {
            return;
        };
        entry.clients -= 1;
        // The next component of a heterogeneous job may have renewed it already.
        if !job_is_held && entry.clients == 0 && entry.is_covered() && !entry.claim.awaits_parents {
            self.entries.remove(ticket);
        }
    }

    /// The user has done something new, so what was given up on is worth another try.
    pub fn revive(&mut self, due: Instant) {
        for entry in self.entries.values_mut().filter(|entry| entry.given_up) {
            entry.renew(due);
        }
    }

    /// Makes every push due now, because the user is waiting for the outcome.
    pub fn hurry(&mut self, now: Instant) {
        for entry in self.entries.values_mut() {
            if !entry.missing.is_empty() {
                (entry.due, entry.given_up, entry.answer) = (now, false, None);
            }
        }
    }

    /// Drops the ticket of a job that has been released, unless a client still waits on it.
    pub fn forget(&mut self, ticket: &Ticket) {
        if let Some(Entry { clients: 0, .. }) = self.entries.get(ticket) {
            self.entries.remove(ticket);
        }
    }

    /// The regions whose pushes can count as the job's push at the gate, since it waited for nothing else.
    pub fn credited(&self, ticket: &Ticket) -> BTreeSet<RegionName> {
        let entry = self
            .entries
            .get(ticket)
            .filter(|entry| entry.claim.may_start_at_once);
        entry
            .map(|entry| entry.claim.regions.clone())
            .unwrap_or_default()
    }

    pub fn has(&self, ticket: &Ticket) -> bool {
        self.entries.contains_key(ticket)
    }

    /// How long the oldest push under way to one of these regions has taken.
    pub fn pushing_for(&self, regions: &BTreeSet<RegionName>, now: Instant) -> Duration {
        let began = regions.iter().filter_map(|region| self.pushing.get(region));
        began.min().map_or(Duration::ZERO, |began| now - *began)
    }

    pub fn next_push(&self) -> Option<Instant> {
        self.needing_a_push().map(|(due, _)| due).min()
    }

    /// The push that is due, if any. It is for every ticket that needs its region, due or not.
    pub fn begin_push(&mut self, now: Instant) -> Option<Batch> {
        let first = self.needing_a_push().min_by_key(|(due, _)| *due);
        let (_, region) = first.filter(|(due, _)| *due <= now)?;
        let mut batch = Batch {
            region: region.clone(),
            folders: BTreeSet::new(),
            needs: BTreeSet::new(),
        };
        for entry in self.entries.values_mut() {
            if entry.missing.remove(&batch.region) {
                entry.pushing.insert(batch.region.clone());
                batch.folders.extend(entry.claim.folders.iter().cloned());
                batch.needs.extend(entry.claim.needs.iter().cloned());
            }
        }
        self.pushing.insert(batch.region.clone(), now);
        Some(batch)
    }

    pub fn end_push(&mut self, batch: &Batch, answer: &Answer, now: Instant) {
        self.pushing.remove(&batch.region);
        for entry in self.entries.values_mut() {
            if !entry.pushing.remove(&batch.region) {
                continue;
            }
            match answer.for_job(&(&entry.claim.folders | &entry.claim.needs)) {
                Answer::Done { .. } if !entry.is_covered() => {}
                pushed @ Answer::Done { .. } => {
                    (entry.failing_since, entry.given_up) = (None, false);
                    entry.answer = Some(pushed);
                }
                Answer::Failed { why, will_retry } => {
                    let failing_for = now - *entry.failing_since.get_or_insert(now);
                    entry.missing.insert(batch.region.clone());
                    entry.given_up = !will_retry || failing_for >= self.retry_for;
                    (entry.due, entry.in_a_run) = (now + pace::retry_pause(failing_for), false);
                    entry.answer = Some(Answer::Failed {
                        why,
                        will_retry: !entry.given_up,
                    });
                }
            }
        }
    }

    /// Takes in the tickets that Slurm has, and returns those whose jobs may start.
    ///
    /// `asked` is from before Slurm was asked, and `sbatch_ran` says whether a ticket's `sbatch` was
    /// running then. `first_push_of` is when to push for a ticket that is new to the tracker.
    pub fn observe(
        &mut self,
        listed: Vec<Claim>,
        asked: Instant,
        sbatch_ran: impl Fn(&Ticket) -> bool,
        first_push_of: impl Fn(&Ticket) -> Instant,
    ) -> BTreeSet<Ticket> {
        let tickets: BTreeSet<Ticket> = listed.iter().map(|claim| claim.ticket.clone()).collect();
        for claim in listed {
            let (awaits_parents, due) = (claim.awaits_parents, first_push_of(&claim.ticket));
            let (regions, folders) = (claim.regions.clone(), claim.folders.clone());
            let entry = self.merge(claim, InSlurm::Listed, due);
            // Its owner may have given it another partition, or another working directory.
            if entry.job == InSlurm::Listed && entry.given_up && entry.claim.folders != folders {
                entry.renew(asked);
            }
            entry.missing.retain(|region| regions.contains(region));
            entry.pushing.retain(|region| regions.contains(region));
            (entry.claim.regions, entry.claim.folders) = (regions, folders);
            entry.job = InSlurm::Listed;
            if entry.claim.awaits_parents && !awaits_parents {
                entry.renew(asked);
            }
            entry.claim.awaits_parents = awaits_parents;
        }
        self.entries.retain(|ticket, entry| match &mut entry.job {
            _ if entry.clients > 0 || tickets.contains(ticket) => true,
            // It was cancelled, or has been released.
            InSlurm::Listed => false,
            InSlurm::Expected { .. } if sbatch_ran(ticket) => true,
            InSlurm::Expected { sbatch_ended } => {
                asked - *sbatch_ended.get_or_insert(asked) < LATE_ARRIVAL
            }
        });
        let may_start = |ticket: &Ticket| {
            let entry = &self.entries[ticket];
            entry.is_covered() && !entry.claim.awaits_parents
        };
        tickets.into_iter().filter(may_start).collect()
    }

    /// Whether a look at Slurm could change what happens next.
    pub fn awaits_slurm(&self) -> bool {
        let mut held = self.entries.values().filter(|entry| entry.clients == 0);
        held.any(|entry| {
            let is_retrying = entry.failing_since.is_some() && !entry.given_up;
            entry.is_covered() || is_retrying || (entry.claim.awaits_parents && !entry.given_up)
        })
    }

    /// Whether the push under way to this region is all that this ticket's job waits for.
    pub fn is_last_push_for(&self, ticket: &Ticket, region: &RegionName) -> bool {
        let entry = self.entries.get(ticket);
        entry.is_some_and(|e| {
            e.pushing.iter().eq([region]) && e.missing.is_empty() && !e.claim.awaits_parents
        })
    }

    /// Whether a job that only needs a push has yet to be released, or to hear that one failed.
    pub fn is_busy(&self) -> bool {
        self.awaiting_a_push()
            .any(|entry| !matches!(entry.answer, Some(Answer::Failed { .. })))
    }

    pub fn waiting_for_a_push(&self) -> usize {
        self.awaiting_a_push().count()
    }

    fn awaiting_a_push(&self) -> impl Iterator<Item = &Entry> {
        let entries = self.entries.values();
        entries.filter(|entry| entry.job == InSlurm::Listed && !entry.claim.awaits_parents)
    }

    pub fn tickets(&self) -> usize {
        self.entries.len()
    }

    /// For each ticket that could use a push now, when it is due and to where.
    fn needing_a_push(&self) -> impl Iterator<Item = (Instant, &RegionName)> {
        let entries = self.entries.values().filter(|entry| !entry.given_up);
        entries.filter_map(|entry| {
            let end_of_run = self.pace.end_of_run().filter(|_| entry.in_a_run);
            let due = end_of_run.map_or(entry.due, |end| entry.due.min(end));
            let is_free = |region: &&RegionName| !self.pushing.contains_key(*region);
            Some((due, entry.missing.iter().find(is_free)?))
        })
    }

    /// The components of a heterogeneous job share a ticket.
    fn merge(&mut self, claim: Claim, job: InSlurm, due: Instant) -> &mut Entry {
        let entry = self
            .entries
            .entry(claim.ticket.clone())
            .or_insert_with(|| Entry {
                missing: claim.regions.clone(),
                claim: claim.clone(),
                pushing: BTreeSet::new(),
                due,
                in_a_run: false,
                clients: 0,
                job,
                answer: None,
                failing_since: None,
                given_up: false,
            });
        for region in claim.regions {
            if entry.claim.regions.insert(region.clone()) {
                entry.missing.insert(region);
            }
        }
        entry.claim.folders.extend(claim.folders);
        entry.claim.needs.extend(claim.needs);
        entry.claim.awaits_parents |= claim.awaits_parents;
        entry.claim.may_start_at_once &= claim.may_start_at_once;
        entry
    }
}
