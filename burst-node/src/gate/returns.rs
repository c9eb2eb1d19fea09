//! Which folders are pushed for a job, and what comes back from it.

use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use azburst_api::errand::Results;
use azburst_model::{Job, Overflow};
use azburst_plugin_protocol::gate::{Orders, Pull};

/// What Snakemake, submitit and Nextflow write in every script of theirs. Each looks for its job's
/// files as soon as the job ends.
const MANAGERS: [&[&str]; 3] = [
    &["snakemake", "--target-jobs"],
    &["submitit.core._submit"],
    &["nxf_main", ".exitcode"],
];

const MOST_READ: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The working directory first.
    pub folders: Vec<String>,
    pub pushes: bool,
    /// Its age is filled in at the end.
    pub results: Option<Results>,
    pub follows_logs: bool,
}

/// The script is slurmd's copy, in a folder where its owner might have put a link or a pipe.
pub fn beginning_of(script: &Path) -> String {
    let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
    let file = std::fs::File::options()
        .read(true)
        .custom_flags(flags.bits().cast_signed())
        .open(script);
    let mut bytes = Vec::new();
    // A script that cannot be read is no manager's.
    let _ = file.and_then(|file| file.take(MOST_READ).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Plan {
    pub fn of(
        job: &Job,
        logs: &[PathBuf],
        orders: &Orders,
        queue_pulls: bool,
        script: &str,
    ) -> Self {
        let is_managed = MANAGERS
            .iter()
            .any(|signs| signs.iter().all(|sign| script.contains(sign)));
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let working = Path::new(&job.working_directory);
        let mut folders = vec![text(working)];
        // submitit keeps a job's input and its answer beside its logs.
        let beside_logs = logs
            .iter()
            .filter_map(|log| log.parent())
            .filter(|_| is_managed);
        folders.extend(beside_logs.filter(|folder| *folder != working).map(text));
        folders.dedup();

        let (mut returned, is_named) = match &orders.pull {
            Pull::Never => (Vec::new(), false),
            _ if is_managed => (folders.clone(), true),
            Pull::Folder(folder) => (vec![text(&working.join(folder))], true),
            // Its owner did not choose the side.
            Pull::Unsaid if Overflow::in_comment(&job.comment).is_some() => (folders.clone(), true),
            Pull::Unsaid if queue_pulls || orders.awaited => (folders.clone(), queue_pulls),
            Pull::Unsaid => (Vec::new(), false),
        };
        let is_all = !returned.is_empty()
            && (is_managed || !matches!(&orders.pull, Pull::Folder(it) if !it.is_empty()));
        // With no push it has no view.
        returned.extend(
            orders
                .needs
                .iter()
                .filter(|_| is_all && orders.no_push)
                .cloned(),
        );
        let results = (!returned.is_empty()).then(|| Results {
            folders: returned,
            logs: logs.iter().map(|log| text(log)).collect(),
            age: Duration::ZERO,
            since: jiff::Timestamp::MAX,
            restarted: job.has_restarted.then_some(job.id),
            removals: is_managed,
            keep_replaced: !is_named,
            view_of: (is_all && !orders.no_push).then_some(job.id),
            umask: None,
        });
        Self {
            folders,
            pushes: !orders.no_push,
            results,
            follows_logs: is_named && !logs.is_empty(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SNAKEMAKE: &str = "python -m snakemake --snakefile S --target-jobs 'a:'";

    #[test]
    fn nextflow_is_recognised_by_its_old_header_and_its_new_one() {
        for header in ["# NEXTFLOW TASK: a", "### ---\n### name: 'a'\n### ..."] {
            let script = format!("{header}\nNXF_ENTRY=${{1:-nxf_main}}\nprintf 0 >/h/.exitcode");
            let (job, orders) = (Job::default(), Orders::default());
            let plan = Plan::of(&job, &[], &orders, false, &script);
            assert!(plan.results.is_some(), "{header}");
        }
    }

    #[test]
    fn what_comes_back_is_as_the_manual_says() {
        let job = Job {
            working_directory: "/h/run".into(),
            ..Job::default()
        };
        let out = || Pull::Folder("out".into());
        let (run, both) = (&["/h/run"][..], &["/h/run", "/h/logs"][..]);
        // The folders, and whether logs are followed, removals come and what is replaced is kept.
        for (pull, awaited, queue, script, expected) in [
            (Pull::Unsaid, false, false, "", None),
            (Pull::Unsaid, false, false, "snakemake --cores 4", None),
            (Pull::Never, true, true, SNAKEMAKE, None),
            (
                out(),
                true,
                false,
                "",
                Some((&["/h/run/out"][..], true, false, false)),
            ),
            (
                Pull::Unsaid,
                false,
                true,
                "",
                Some((run, true, false, false)),
            ),
            (
                Pull::Unsaid,
                true,
                false,
                "",
                Some((run, false, false, true)),
            ),
            (
                Pull::Unsaid,
                false,
                false,
                SNAKEMAKE,
                Some((both, true, true, false)),
            ),
            (
                out(),
                false,
                false,
                "srun python -m submitit.core._submit x",
                Some((both, true, true, false)),
            ),
        ] {
            let orders = Orders {
                pull,
                awaited,
                ..Orders::default()
            };
            let plan = Plan::of(&job, &["/h/logs/1.out".into()], &orders, queue, script);
            let found = plan.results.as_ref().map(|results| {
                let folders = Vec::from_iter(results.folders.iter().map(String::as_str));
                (
                    folders,
                    plan.follows_logs,
                    results.removals,
                    results.keep_replaced,
                )
            });
            let expected = expected.map(|(folders, a, b, c)| (folders.to_vec(), a, b, c));
            assert_eq!(found, expected, "{orders:?} {queue} {script}");
        }
    }
}
