//! All that is known of one job: slurmctld's view of it now, its rows in the accounts, and its charges.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::bail;
use azburst_api::money::{Balances, Charge, PriceList, Statement};
use azburst_model::{Job, JobId, JobLabel, Tasks};
use azburst_policy::Config;
use azburst_slurm::{AttemptFilter, AttemptRecord, JobFilter, of_the_latest_job};
use jiff::Timestamp;

use crate::catalog::Catalog;

/// slurmctld tells slurmdbd of a job's end in batches.
const ACCOUNTING_LAG: Duration = Duration::from_secs(6);

pub struct History {
    pub job: JobLabel,
    /// Empty some minutes after the job's end.
    pub listed: Vec<Job>,
    /// `None` if slurmdbd does not answer and the ledger has none either.
    pub records: Option<Vec<AttemptRecord>>,
    charges: HashMap<(JobId, Option<Timestamp>), Charge>,
    /// As they stood with exactly those charges written. `None` if burstd does not answer.
    pub balances: Option<Balances>,
    pub catalog: Catalog,
    pub controller_answers: bool,
    /// A sentence for each of Slurm's sources that is missing.
    pub gaps: Vec<String>,
    /// The same for burstd, which a job at the site does without.
    pub credit_gap: Option<String>,
}

impl History {
    pub fn new(job: JobLabel, catalog: Catalog, statement: Option<Statement>) -> Self {
        let (charges, balances) = statement.map(|s| (s.charges, s.balances)).unzip();
        let keyed = |charge: Charge| ((charge.attempt.id, charge.attempt.submitted), charge);
        Self {
            job,
            listed: Vec::new(),
            records: None,
            charges: charges.into_iter().flatten().map(keyed).collect(),
            balances,
            catalog,
            controller_answers: true,
            gaps: Vec::new(),
            credit_gap: None,
        }
    }

    /// The three sources are asked at once, so this takes as long as the slowest.
    pub fn read(config: &Config, job: JobLabel) -> anyhow::Result<Self> {
        let slurm = crate::slurm(config);
        let accounts = || slurm.attempts(AttemptFilter::Job(job));
        let (mut records, listed, money) = std::thread::scope(|scope| {
            let listed = scope.spawn(|| slurm.jobs(JobFilter::Jobs(&[job])));
            let money = scope.spawn(|| {
                let burstd = crate::burstd(config)?;
                anyhow::Ok((burstd.statement(job.job())?, burstd.prices()?))
            });
            let panicked = "a reader has panicked";
            (
                accounts(),
                listed.join().expect(panicked),
                money.join().expect(panicked),
            )
        });

        let mut gaps = Vec::new();
        let credit_gap = money.as_ref().err();
        let credit_gap = credit_gap.map(|error| format!("Credit is unknown, because {error}"));
        let (statement, prices) = money.ok().unzip();
        let prices: PriceList = prices.unwrap_or_default();
        let mut history = Self::new(job, Catalog::new(config, &prices), statement);
        history.controller_answers = listed.is_ok();
        history.listed = listed.unwrap_or_else(|error| {
            gaps.push(format!("This may be out of date, because {error}"));
            Vec::new()
        });
        let began = Instant::now();
        while records
            .as_ref()
            .is_ok_and(|records| lags(&history.listed, records))
        {
            if began.elapsed() > ACCOUNTING_LAG {
                gaps.push("Slurm's accounts do not have the job's end yet. Ask again soon.".into());
                break;
            }
            std::thread::sleep(Duration::from_millis(200));
            records = accounts();
        }
        history.records = match (records, history.ledgers_records()) {
            (Ok(records), kept) if records.is_empty() => Some(kept),
            (Ok(records), _) => Some(records.into_iter().map(|r| r.filled_in(config)).collect()),
            (Err(error), kept) if kept.is_empty() => {
                gaps.push(format!("Times and charges are unknown, because {error}"));
                None
            }
            (Err(error), kept) => {
                gaps.push(format!(
                    "Only attempts that are charged are shown, because {error}"
                ));
                Some(kept)
            }
        };

        history.records =
            (history.records.take()).map(|all| of_the_latest_job(all, &history.listed));

        if history.listed.is_empty() && history.records().is_empty() {
            match gaps.is_empty() {
                true => bail!("Slurm knows no job {job}. `azjob` lists your recent ones."),
                false => bail!(
                    "Slurm cannot say what became of job {job}.\n{}",
                    gaps.join("\n")
                ),
            }
        }
        Ok(Self {
            gaps,
            credit_gap,
            ..history
        })
    }

    /// The ledger outlives Slurm's purging.
    fn ledgers_records(&self) -> Vec<AttemptRecord> {
        let label = self.job.to_string();
        let attempts = self.charges.values().map(|charge| &charge.attempt);
        let asked_for = |attempt: &&AttemptRecord| {
            matches!(self.job, JobLabel::Whole(_)) || attempt.job == label
        };
        let mut kept: Vec<_> = attempts.filter(asked_for).cloned().collect();
        kept.sort_by_key(|attempt| (attempt.submitted, attempt.id));
        kept
    }

    pub fn records(&self) -> &[AttemptRecord] {
        self.records.as_deref().unwrap_or_default()
    }

    /// Whether the builder's clean-up script is what it runs. The accounts keep no comment, so for
    /// a job that slurmctld has forgotten, only the script's usual name tells.
    pub fn is_clean_up(&self) -> bool {
        match self.listed.first() {
            Some(job) => job.is_clean_up(),
            None => self.records().iter().any(|r| r.name == "clean-up"),
        }
    }

    pub fn charge_of(&self, record: &AttemptRecord) -> Option<&Charge> {
        self.charges.get(&(record.id, record.submitted))
    }

    /// By their labels: the state of each task or component, and how many tasks share that row.
    /// slurmctld's word is the fresher.
    pub fn states(&self) -> BTreeMap<String, (&str, u64)> {
        let count = |tasks: Option<&Tasks>| tasks.map_or(1, Tasks::count);
        let components = self.listed.iter().filter(|job| job.leader().is_some());
        let components = Vec::from_iter(components.map(|job| job.id));
        let recorded = self.records().iter().filter_map(|record| {
            let range = record
                .job
                .split_once('[')
                .map(|(_, rest)| rest.trim_end_matches(']'));
            // The row of an array's waiting tasks outlives them.
            let is_stale = range.is_some() && record.ended.is_none();
            // Until it starts, the accounts can have a component under its bare id.
            let is_stale = is_stale || components.contains(&record.id);
            let tasks = count(range.and_then(|range| range.parse().ok()).as_ref());
            let label = range.map_or(record.job.clone(), |_| record.whole().to_string());
            (!is_stale).then_some((label, (record.state.as_str(), tasks)))
        });
        // Asked for one component of a waiting job, squeue lists them all.
        let is_component = matches!(self.job, JobLabel::Component(..));
        let asked_for = (self.listed.iter()).filter(|job| !is_component || job.label == self.job);
        let listed = asked_for.map(|job| {
            (
                job.label.to_string(),
                (job.state.as_str(), count(job.tasks.as_ref())),
            )
        });
        recorded.chain(listed).collect()
    }
}

/// Whether slurmctld has seen a job end that the accounts still show as under way.
fn lags(listed: &[Job], records: &[AttemptRecord]) -> bool {
    let latest: BTreeMap<&str, &AttemptRecord> = records
        .iter()
        .map(|record| (record.job.as_str(), record))
        .collect();
    let ran_and_ended = listed
        .iter()
        .filter(|job| job.has_ended() && !job.nodes.is_empty());
    ran_and_ended.into_iter().any(|job| {
        let record = latest.get(job.label.to_string().as_str());
        record.is_none_or(|r| r.ended.is_none() || r.state != job.state.as_str() || r.is_sketchy())
    })
}
