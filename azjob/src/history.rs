//! All that Slurm knows of one job: slurmctld's view of it now, and its rows in the accounts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::bail;
use azburst_policy::Config;
use azburst_slurm::{AttemptFilter, AttemptRecord, JobLabel, ListedJob, Listing, Slurm};

/// Either source is enough for a report, so one that is down is not waited out.
const PATIENCE: Duration = Duration::from_secs(5);

/// slurmctld tells slurmdbd of a job's end in batches.
const ACCOUNTING_LAG: Duration = Duration::from_secs(6);

pub struct History {
    pub job: JobLabel,
    /// Empty some minutes after the job's end.
    pub listed: Vec<ListedJob>,
    /// `None` if slurmdbd does not answer.
    pub records: Option<Vec<AttemptRecord>>,
    /// A sentence for each source that is missing.
    pub gaps: Vec<String>,
}

impl History {
    pub fn read(config: &Config, job: JobLabel) -> anyhow::Result<Self> {
        let slurm = Slurm::new(&config.slurm.bin_dir).with_deadline(PATIENCE);
        let mut gaps = Vec::new();
        let listed = slurm.list(Listing::Jobs(&[job])).unwrap_or_else(|error| {
            gaps.push(format!("This may be out of date, because {error}"));
            Vec::new()
        });

        let began = Instant::now();
        let mut records = slurm.attempts(AttemptFilter::Job(job));
        while records.as_ref().is_ok_and(|records| lags(&listed, records)) {
            if began.elapsed() > ACCOUNTING_LAG {
                gaps.push("Slurm's accounts do not have the job's end yet. Ask again soon.".into());
                break;
            }
            std::thread::sleep(Duration::from_millis(200));
            records = slurm.attempts(AttemptFilter::Job(job));
        }
        let records = records
            .inspect_err(|error| {
                gaps.push(format!("Times and charges are unknown, because {error}"))
            })
            .ok();

        if listed.is_empty() && records.as_ref().is_none_or(Vec::is_empty) {
            match gaps.is_empty() {
                true => bail!("Slurm knows no job {job}. `squeue --me` and `sacct` list yours."),
                false => bail!(
                    "Slurm cannot say what became of job {job}.\n{}",
                    gaps.join("\n")
                ),
            }
        }
        Ok(Self {
            job,
            listed,
            records,
            gaps,
        })
    }

    pub fn records(&self) -> &[AttemptRecord] {
        self.records.as_deref().unwrap_or_default()
    }

    /// The state of each task or component, by its label. slurmctld's word is the fresher.
    pub fn states(&self) -> BTreeMap<String, &str> {
        let is_stale = |record: &&AttemptRecord| {
            // The row of an array's waiting tasks outlives them.
            record.job.contains('[') && record.ended.is_none()
        };
        let recorded = self.records().iter().filter(|record| !is_stale(record));
        let recorded = recorded.map(|record| (record.job.clone(), record.state.as_str()));
        let listed = self.listed.iter();
        let listed = listed.map(|job| (job.label.to_string(), job.state.as_str()));
        recorded.chain(listed).collect()
    }
}

/// Whether slurmctld has seen a job end that the accounts still show as under way.
fn lags(listed: &[ListedJob], records: &[AttemptRecord]) -> bool {
    let latest: BTreeMap<&str, &AttemptRecord> = records
        .iter()
        .map(|record| (record.job.as_str(), record))
        .collect();
    let ran_and_ended = listed
        .iter()
        .filter(|job| job.has_ended() && !job.nodes.is_empty());
    ran_and_ended.into_iter().any(|job| {
        let record = latest.get(job.label.to_string().as_str());
        record.is_none_or(|record| record.ended.is_none() || record.state != job.state)
    })
}
