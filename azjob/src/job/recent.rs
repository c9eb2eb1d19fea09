//! `azjob` with no id: the user's latest Azure jobs.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use azburst_model::{Job, JobId, JobLabel};
use azburst_policy::passwd::own_uid;
use azburst_policy::{Config, CoreMinutes, Dollars, Period};
use azburst_slurm::{AttemptFilter, AttemptRecord, JobFilter, of_the_latest_job};
use azburst_text::{printable, table};
use jiff::Timestamp;
use serde::Serialize;

use super::history::History;
use super::report::Report;
use super::text::{length, local_time};
use crate::catalog::Catalog;

const WEEK: Period = Period::from_minutes(7 * 24 * 60);
const MOST_JOBS: usize = 20;
const LONGEST_NAME: usize = 30;

#[derive(Serialize)]
pub struct Recent {
    version: u32,
    /// Oldest first.
    jobs: Vec<Row>,
    earlier_jobs: usize,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    job: String,
    name: String,
    queue: String,
    state: String,
    submitted: Option<Timestamp>,
    elapsed_seconds: Option<u64>,
    core_minutes: Option<CoreMinutes>,
    dollars: Option<Dollars>,
}

impl Recent {
    pub fn read(config: &Config) -> Result<Self> {
        let slurm = crate::slurm(config);
        let partitions: Vec<&str> = config.queues.keys().map(|name| name.as_str()).collect();
        let records = slurm.attempts(AttemptFilter::Recent {
            partitions: &partitions,
            uid: own_uid(),
            within: WEEK,
        });
        let listed = slurm.jobs(JobFilter::Mine);
        let warnings = match (&records, &listed) {
            (Err(one), Err(other)) => bail!("Slurm cannot list your jobs.\n{one}\n{other}"),
            (Err(error), _) => vec![format!(
                "Jobs that have ended are left out, because {error}"
            )],
            (_, Err(error)) => vec![format!("This may be out of date, because {error}")],
            _ => Vec::new(),
        };
        let has_accounts = records.is_ok();
        let mut jobs: BTreeMap<JobId, (Vec<Job>, Vec<AttemptRecord>)> = BTreeMap::new();
        for record in records.unwrap_or_default() {
            jobs.entry(record.whole()).or_default().1.push(record);
        }
        for job in listed.unwrap_or_default() {
            if job
                .partitions
                .iter()
                .any(|p| partitions.contains(&p.as_str()))
            {
                jobs.entry(job.label.job()).or_default().0.push(job);
            }
        }

        let jobs = jobs.into_iter().map(|(id, (listed, records))| {
            let records = of_the_latest_job(records, &listed);
            (id, (listed, records))
        });
        // Ids start again from the lowest, so they do not give the order.
        let mut jobs = Vec::from_iter(jobs);
        jobs.sort_by_key(|(_, (listed, records))| {
            let recorded = records.iter().map(|record| record.submitted);
            recorded.chain(listed.iter().map(|job| job.submitted)).min()
        });

        let burstd = crate::burstd(config).ok();
        let prices = burstd.as_ref().and_then(|burstd| burstd.prices().ok());
        let burstd = burstd.filter(|_| prices.is_some());
        let prices = prices.unwrap_or_default();
        let earlier_jobs = jobs.len().saturating_sub(MOST_JOBS);
        let lines = jobs
            .into_iter()
            .skip(earlier_jobs)
            .map(|(id, (listed, records))| {
                let statement = burstd.as_ref().and_then(|burstd| burstd.statement(id).ok());
                let catalog = Catalog::new(config, &prices);
                let mut history = History::new(JobLabel::Whole(id), catalog, statement);
                (history.listed, history.records) = (listed, has_accounts.then_some(records));
                Row::from(Report::summary(&history))
            });
        Ok(Self {
            version: 1,
            jobs: lines.collect(),
            earlier_jobs,
            warnings,
        })
    }

    pub fn render(&self) -> String {
        let rows = self.jobs.iter().map(|job| {
            let or_dash = |text: Option<String>| text.unwrap_or("-".into());
            [
                job.job.clone(),
                job.name.chars().take(LONGEST_NAME).collect(),
                job.queue.clone(),
                job.state.to_string(),
                or_dash(job.submitted.map(local_time)),
                or_dash(job.elapsed_seconds.map(length)),
                or_dash(job.core_minutes.map(|charge| charge.count().to_string())),
                or_dash(job.dollars.map(|dollars| dollars.to_string())),
            ]
        });
        let headings = [
            "JOB",
            "NAME",
            "QUEUE",
            "STATE",
            "SUBMITTED",
            "ELAPSED",
            "CORE-MINUTES",
            "ABOUT",
        ];
        let mut text = match self.jobs.is_empty() {
            true => {
                "You have no Azure job from the last week. `azjob new` writes a script for one.\n"
                    .into()
            }
            false => table(headings, rows),
        };
        if self.earlier_jobs > 0 {
            text += &format!("`sacct` lists the {} before these.\n", self.earlier_jobs);
        }
        text.extend(self.warnings.iter().map(|note| printable(note) + "\n"));
        text
    }
}

impl From<Report> for Row {
    fn from(report: Report) -> Self {
        Self {
            job: report.job,
            name: report.name,
            queue: report.queue,
            state: report.state,
            submitted: report.submitted,
            elapsed_seconds: report.elapsed_seconds,
            core_minutes: report.core_minutes,
            dollars: report.dollars,
        }
    }
}
