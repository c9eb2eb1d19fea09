//! Lets jobs that have waited long enough at the site into Azure, as far as credit and machines reach.
//!
//! Such a job is never held for credit, since that would keep it from the site too. It loses the Azure
//! queue instead.

use std::collections::{BTreeMap, HashMap};

use azburst_model::{Job, Mark, Selection};
use azburst_policy::credit::Balance;
use azburst_policy::{Config, QueueName};
use jiff::{SignedDuration, Timestamp};

use crate::action::{Action, SlurmChange};
use crate::availability::availability;
use crate::slurm::SlurmView;
use crate::state::State;

/// A mover calls every two seconds. Without one, no job gets past the gate.
const MOVER_SILENCE: SignedDuration = SignedDuration::from_secs(20);

/// `jobs` are in their turn, and `accounts` have what the jobs for Azure alone have left.
pub(super) fn decide<'a>(
    config: &Config,
    slurm: &SlurmView,
    state: &State,
    now: Timestamp,
    jobs: &[&'a Job],
    accounts: &mut HashMap<&'a str, Balance>,
) -> Vec<Action> {
    let has_mover =
        (state.run.mover_seen).is_some_and(|seen| now.duration_since(seen) < MOVER_SILENCE);
    // No more wait with a queue than it could run at once, so an array goes a few tasks at a time.
    let mut cores_left: HashMap<QueueName, u64> = HashMap::new();
    for (name, queue) in config
        .queues
        .iter()
        .filter(|_| has_mover && !jobs.is_empty())
    {
        if availability(name, queue, Some(slurm.release), state, now)
            .pause()
            .is_none()
        {
            cores_left.insert(
                name.clone(),
                u64::from(queue.machines) * u64::from(queue.cores),
            );
        }
    }
    let mut moves: BTreeMap<Vec<String>, Vec<Selection>> = BTreeMap::new();
    for &job in jobs {
        let (site, count) = (
            job.site_partitions(config),
            job.tasks.as_ref().map_or(1, |it| it.count()),
        );
        let cores = u64::from(job.cores.max(1));
        let marked = job.overflow(config).map_or(Vec::new(), |mark| mark.0);
        let due = marked.iter().filter(|(name, wait)| {
            job.after_waiting(*wait).is_some_and(|time| time <= now)
                && cores_left.get(name).is_some_and(|left| *left >= cores)
                && job.bar_to_overflow(config, name).is_none()
                && Mark::in_comment(&job.comment).is_none()
        });
        let due = Vec::from_iter(due.map(|(name, _)| name));
        let asks = due.iter().filter_map(|name| job.in_queue(name).ask(config));
        let room = due.iter().map(|name| cores_left[*name] / cores).max();
        let balances = state.run.balances.as_deref().unwrap_or_default();
        let going = asks.map(|ask| ask.charge()).max().map_or(0, |each| {
            let balance = accounts.entry(&job.account);
            let balance = balance.or_insert_with(|| Balance::of(&job.account, balances));
            balance.take(&job.user, each, count.min(room.unwrap_or(0)))
        });
        for name in &due {
            cores_left
                .entry((*name).clone())
                .and_modify(|left| *left = left.saturating_sub(going * cores));
        }

        let both = Vec::from_iter(
            site.iter()
                .cloned()
                .chain(due.iter().map(ToString::to_string)),
        );
        let has = |names: &[String]| {
            names.len() == job.partitions.len()
                && names.iter().all(|it| job.partitions.contains(it))
        };
        if going == count && !has(&both) {
            moves.entry(both).or_default().push(job.selection());
        } else if going < count && !has(&site) {
            moves.entry(site).or_default().push(job.selection());
        } else if let (Some(tasks), true) = (&job.tasks, (1..count).contains(&going)) {
            let first = Selection::Tasks(job.array(), tasks.first(going as u32));
            moves.entry(both).or_default().push(first);
        }
    }
    let moves = moves.into_iter();
    moves
        .map(|(partitions, jobs)| SlurmChange::Move { jobs, partitions }.into())
        .collect()
}
