//! Which jobs a job waits to see the end of.

use std::collections::BTreeSet;

use azburst_policy::Config;

use crate::{Job, JobId, JobLabel};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Dependency {
    /// An array stands for its tasks. `after`, which waits only for a start, names none.
    pub ends_of: BTreeSet<JobId>,
    /// It also waits for its owner's earlier jobs of the same name.
    pub singleton: bool,
}

impl Dependency {
    /// Reads it as typed, `afterok:7:8,after:9+5`, or as listed, `afterok:7_*(unfulfilled)`.
    pub fn parse(text: &str) -> Self {
        let mut dependency = Self::default();
        for term in text.to_lowercase().split([',', '?']) {
            let term = term.split('(').next().unwrap_or_default();
            dependency.singleton |= term == "singleton";
            let (kind, jobs) = term.split_once(':').unwrap_or(("afterany", term));
            let jobs = jobs.split(':').filter(|_| kind != "after");
            let ids = jobs.filter_map(|job| job.split(['+', '_']).next()?.parse::<JobId>().ok());
            dependency.ends_of.extend(ids.filter(|id| *id != JobId(0)));
        }
        dependency
    }

    pub fn is_empty(&self) -> bool {
        self.ends_of.is_empty() && !self.singleton
    }

    pub fn labels(&self) -> Vec<JobLabel> {
        self.ends_of.iter().copied().map(JobLabel::Whole).collect()
    }

    /// Those among its owner's jobs whose results are not in every home that it may run in.
    pub fn parents_elsewhere<'a>(
        &self,
        config: &Config,
        (name, partitions): (&str, &[String]),
        earlier: impl IntoIterator<Item = &'a Job>,
    ) -> BTreeSet<u32> {
        let parents = earlier.into_iter().filter(|job| {
            let is_named = [job.id, job.label.job()]
                .iter()
                .any(|id| self.ends_of.contains(id));
            (is_named || (self.singleton && job.name == name))
                && config.results_must_move(&job.partitions, partitions)
        });
        parents.map(|job| job.label.job().0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_jobs_whose_end_it_waits_for() {
        for (text, ids, singleton) in [
            ("", &[][..], false),
            ("7", &[7], false),
            ("afterok:7:8,after:9+5", &[7, 8], false),
            ("AfterNotOK:7_3?afterany:8+1", &[7, 8], false),
            (
                "aftercorr:7_*(unfulfilled),singleton(unfulfilled)",
                &[7],
                true,
            ),
            ("afterok:0", &[], false),
        ] {
            let ends_of = ids.iter().copied().map(JobId).collect();
            assert_eq!(
                Dependency::parse(text),
                Dependency { ends_of, singleton },
                "{text}"
            );
        }
    }
}
