//! Azure jobs, as the tests of submission and of `azjob` handle them.

use serde_json::Value;

use crate::{JobId, Outcome, Sandbox, Shell, wait_for};

/// The two options that send a job to the reference queue.
pub const AZURE: &str = "-p eus-test -A azr_test";

/// With this YAML `sbatch` waits for the push, Slurm and burstd, however busy the test machine is.
pub const LONG_WAIT: &str = "submit: {wait: 60s}";

/// A script goes on with a copy of slurm.conf that has no plugstack.conf beside it, as any user can.
pub const WITHOUT_PLUGIN: &str =
    "mkdir -p bare && cp /etc/slurm/slurm.conf bare/ && export SLURM_CONF=$PWD/bare/slurm.conf";

/// Slurm alone can take 30 s to start a job on a machine that has come up.
pub const COLD_JOB_SECONDS: u64 = 120;

impl Shell<'_> {
    /// Runs `sbatch` for the reference queue, and returns the job with what was said.
    #[track_caller]
    pub fn submit_to_azure(&self, arguments: &str) -> (JobId, String) {
        let Outcome { stdout, stderr, .. } = self.run(&format!("sbatch {AZURE} {arguments}"));
        let job = stdout
            .trim_start_matches("Submitted batch job")
            .trim()
            .parse()
            .unwrap_or_else(|_| panic!("sbatch {arguments}: {stdout}{stderr}"));
        (JobId(job), stderr)
    }

    /// What a command that must fail says on stderr.
    #[track_caller]
    pub fn refused(&self, script: &str) -> String {
        let outcome = self.run(script);
        assert_eq!(
            (outcome.code, outcome.stdout.as_str()),
            (Some(1), ""),
            "{script}: {outcome:#?}"
        );
        outcome.stderr
    }

    #[track_caller]
    pub fn azjob(&self, job: JobId) -> Value {
        serde_json::from_str(&self.ok(&format!("azjob {job} --json"))).unwrap()
    }

    /// Waits until `azjob` says this, and returns all that it says.
    #[track_caller]
    pub fn wait_for_azjob(&self, job: JobId, words: &str) -> String {
        wait_for(&format!("azjob {job} says {words:?}"), 60, || {
            Some(self.ok(&format!("azjob {job}"))).filter(|report| report.contains(words))
        })
    }
}

impl Sandbox {
    /// user1 in their Azure home, where no user can log in.
    pub fn in_azure(&self) -> Shell<'_> {
        self.on("files", "user1")
    }

    #[track_caller]
    pub fn wait_for_success(&self, job: JobId) {
        self.wait_for_state(job, "COMPLETED", COLD_JOB_SECONDS);
    }

    /// Whether it waits for the mover.
    #[track_caller]
    pub fn is_held(&self, job: JobId) -> bool {
        self.job_field(job, "Comment").contains("[azsync")
    }

    #[track_caller]
    pub fn wait_for_release(&self, job: JobId) {
        crate::wait_until(&format!("job {job} is released"), 60, || !self.is_held(job));
    }
}

/// Asserts that a text has each of these in it.
#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is missing from:\n{text}");
    }
}
