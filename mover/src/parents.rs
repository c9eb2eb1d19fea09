//! Whether a job depends on one at the site, whose results must be pushed before it starts.
//!
//! Slurm does not bring a held job's dependency up to date, so the parents themselves are watched.

use azburst_policy::Config;
use azburst_policy::handoff::Submission;
use azburst_slurm::{JobId, JobLabel, ListedJob, Listing, Slurm, SlurmError};

#[derive(Debug, Default)]
pub struct Dependency {
    /// Each kind, such as `afterok`, with a job.
    terms: Vec<(String, JobLabel)>,
    /// The terms are joined by `?`, so one is enough.
    any_will_do: bool,
    /// For `singleton`: the job's name, and its id, as only earlier jobs count.
    singleton: Option<(String, JobId)>,
    /// A job is named in a way that only Slurm can read, such as by its SLUID.
    has_unread_job: bool,
}

impl Dependency {
    pub fn of_new_job(job: &Submission) -> Self {
        let text = job.dependency.as_deref().unwrap_or_default();
        Self::parse(text, &job.name, JobId(u32::MAX))
    }

    pub fn of(job: &ListedJob) -> Self {
        Self::parse(&job.dependency, &job.name, job.label.job())
    }

    /// Reads it as typed, `afterok:7:8,after:9+5`, or as listed, `afterok:7_*(unfulfilled)`.
    fn parse(text: &str, name: &str, id: JobId) -> Self {
        let mut dependency = Self {
            any_will_do: text.contains('?'),
            ..Self::default()
        };
        for term in text.to_lowercase().split([',', '?']) {
            let term = term.split('(').next().unwrap_or_default();
            if term == "singleton" {
                dependency.singleton = Some((name.into(), id));
                continue;
            }
            let (kind, jobs) = term.split_once(':').unwrap_or(("afterany", term));
            for job in jobs.split(':') {
                // What follows a `+` is a delay in minutes.
                let job = job.split('+').next().unwrap_or_default();
                match job.trim_end_matches("_*").parse() {
                    Ok(label) => dependency.terms.push((kind.into(), label)),
                    Err(_) => dependency.has_unread_job |= !matches!(job, "" | "0"),
                }
            }
        }
        dependency
    }

    /// The jobs that it names.
    pub fn jobs(&self) -> impl Iterator<Item = JobLabel> {
        self.terms.iter().map(|(_, job)| JobLabel::Whole(job.job()))
    }

    /// When in doubt the answer is yes. The worker asks again, of the job as Slurm has recorded it.
    pub fn awaits_site_jobs(&self, config: &Config, slurm: &Slurm) -> bool {
        let ask = || -> Result<bool, SlurmError> {
            let named = slurm.list(Listing::Jobs(&self.jobs().collect::<Vec<_>>()))?;
            let mine = match self.singleton {
                Some(_) => slurm.list(Listing::Mine)?,
                None => Vec::new(),
            };
            Ok(self.awaits(config, &named, &mine))
        };
        self.has_unread_job || ask().unwrap_or(true)
    }

    pub fn awaits(&self, config: &Config, named: &[ListedJob], mine: &[ListedJob]) -> bool {
        !self.awaited(config, named, mine).is_empty()
    }

    /// What has yet to happen at the site, as terms of `--dependency`.
    ///
    /// `named` has the jobs that it names, and `mine` the user's unfinished jobs.
    pub fn awaited(&self, config: &Config, named: &[ListedJob], mine: &[ListedJob]) -> Vec<String> {
        // A waiting job that lists a partition of each kind may yet run at the site.
        let at_site = |job: &ListedJob| {
            let is_azure = |name: &String| config.queues.contains_key(name.as_str());
            !job.partitions.iter().all(is_azure)
        };
        let is_namesake = |job: &&ListedJob| {
            let is_earlier =
                |(name, id): &(String, JobId)| job.name == *name && job.label.job() < *id;
            self.singleton.as_ref().is_some_and(is_earlier) && at_site(job)
        };
        let namesakes = mine.iter().filter(is_namesake);
        let mut awaited = Vec::from_iter(namesakes.map(|job| format!("afterany:{}", job.id)));
        for (kind, parent) in &self.terms {
            let rows: Vec<_> = named
                .iter()
                .filter(|job| is_part_of(job, *parent))
                .collect();
            let is_over = |job: &ListedJob| match kind.as_str() {
                "after" => !job.is_pending(),
                _ => job.has_ended(),
            };
            if rows.iter().any(|job| at_site(job) && !is_over(job)) {
                let event = if kind == "after" { "after" } else { "afterany" };
                awaited.push(format!("{event}:{parent}"));
            }
            let all_good = rows.iter().all(|job| job.state == "COMPLETED");
            let fulfilled = match kind.as_str() {
                "afterok" | "aftercorr" => all_good,
                "afternotok" => !all_good,
                _ => true,
            };
            if self.any_will_do && fulfilled && !rows.is_empty() && rows.into_iter().all(is_over) {
                return Vec::new();
            }
        }
        awaited
    }
}

fn is_part_of(job: &ListedJob, parent: JobLabel) -> bool {
    match parent {
        // A task that has not started is in the row of its whole array.
        JobLabel::Task(array, _) => job.label == parent || job.label == JobLabel::Whole(array),
        _ => job.id == parent.job() || job.label.job() == parent.job(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(label: &str, state: &str, partitions: &str) -> ListedJob {
        let label: JobLabel = label.parse().unwrap();
        ListedJob {
            tasks: None,
            output: String::new(),
            id: label.job(),
            label,
            uid: 1,
            name: "step".into(),
            state: state.into(),
            reason: String::new(),
            partitions: partitions.split(',').map(String::from).collect(),
            nodes: String::new(),
            account: String::new(),
            submitted: None,
            begins: None,
            working_directory: String::new(),
            dependency: String::new(),
            comment: String::new(),
            admin_comment: String::new(),
        }
    }

    fn awaits(text: &str, jobs: &[ListedJob]) -> bool {
        let config = Config::parse(include_str!("../../azburst.yaml.example")).unwrap();
        Dependency::parse(text, "step", JobId(50)).awaits(&config, jobs, jobs)
    }

    #[test]
    fn a_running_job_at_the_site_is_awaited_however_it_is_named() {
        let jobs = [job("7_2", "RUNNING", "local")];
        for text in [
            "7",
            "AfterOK:6:7",
            "afterany:7_*(unfulfilled)",
            "afterok:7_2",
            "singleton",
        ] {
            assert!(awaits(text, &jobs), "{text}");
        }
        for text in ["", "afterok:8", "afterok:7_1", "after:7+5"] {
            assert!(!awaits(text, &jobs), "{text}");
        }
    }

    #[test]
    fn a_job_in_azure_is_not_awaited_unless_it_may_yet_run_at_the_site() {
        assert!(!awaits("afterok:7", &[job("7", "RUNNING", "eus-test")]));
        assert!(awaits(
            "afterok:7",
            &[job("7", "PENDING", "local,eus-test")]
        ));
    }

    #[test]
    fn a_job_that_is_still_completing_has_not_ended() {
        assert!(awaits("afterok:7", &[job("7", "COMPLETING", "local")]));
        assert!(!awaits("afterok:7", &[job("7", "COMPLETED", "local")]));
    }

    #[test]
    fn one_of_several_alternatives_ends_the_wait_only_if_it_ended_as_required() {
        let with = |state| [job("7", state, "local"), job("8", "RUNNING", "local")];
        assert!(!awaits("afterok:7?afterok:8", &with("COMPLETED")));
        assert!(awaits("afterok:7?afterok:8", &with("FAILED")));
        assert!(awaits("afterok:7,afterok:8", &with("COMPLETED")));
    }

    #[test]
    fn a_dependency_that_cannot_be_read_is_not_taken_for_none() {
        let is_unread = |text| Dependency::parse(text, "step", JobId(50)).has_unread_job;
        assert!(is_unread("afterok:s0QXMAQFZBS700"));
        assert!(
            !["", "0", "singleton", "after:7+5,afterok:8_*"]
                .into_iter()
                .any(is_unread)
        );
    }

    #[test]
    fn a_singleton_does_not_wait_for_later_jobs() {
        assert!(!awaits("singleton", &[job("51", "PENDING", "local")]));
    }
}
