//! burstd and its machines, as the tests of a machine's life handle them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{Azure, COLD_JOB_SECONDS, JobId, Sandbox, wait_for, wait_until};

/// Notes each start in `ID.starts`, and runs until the file `go` appears in the Azure home.
const LONG_JOB: &str =
    "--wrap 'hostname >>$SLURM_JOB_ID.starts; until [ -e go ]; do sleep 0.3; done; srun hostname'";

/// The YAML that has burstd append each alert, as one line, to a file that [`Sandbox::alerts`] reads.
pub const WITH_ALERTS: &str = "burstd: {alert_command: /tmp/alert}";

impl Sandbox {
    /// Submits a job to `eus-test`, or to the queue in `options`, that runs until [`Self::end_jobs`].
    #[track_caller]
    pub fn long_job(&self, options: &str) -> JobId {
        self.on("files", "root")
            .ok("install -d -m700 -o user1 -g user1 /export/home/user1");
        self.user1()
            .submit_to_azure(&format!("--no-push {options} {LONG_JOB}"))
            .0
    }

    #[track_caller]
    pub fn end_jobs(&self) {
        self.in_azure().ok("touch go");
    }

    /// The node of each start of a long job's script.
    #[track_caller]
    pub fn starts(&self, job: JobId) -> Vec<String> {
        let starts = self.in_azure().run(&format!("cat {job}.starts")).stdout;
        starts.lines().map(String::from).collect()
    }

    /// Waits until a long job's script has started this often, and returns the node.
    #[track_caller]
    pub fn wait_for_start(&self, job: JobId, times: usize) -> String {
        let what = format!("start {times} of job {job}");
        wait_for(&what, COLD_JOB_SECONDS, || {
            self.starts(job).into_iter().nth(times - 1)
        })
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str, seconds: u64) {
        wait_until(&format!("burstd logs {words:?}"), seconds, || {
            self.burstd_log().contains(words)
        });
    }

    /// What `sinfo -R` gives as the reasons, in full.
    #[track_caller]
    pub fn reasons(&self) -> String {
        self.admin().ok("sinfo -R -h -o '%N %E'")
    }

    /// Waits until `sinfo -R` says this, and returns all that it says.
    #[track_caller]
    pub fn wait_for_reason(&self, words: &str, seconds: u64) -> String {
        wait_for(&format!("sinfo -R says {words:?}"), seconds, || {
            Some(self.reasons()).filter(|reasons| reasons.contains(words))
        })
    }

    #[track_caller]
    pub fn burstd_status(&self) -> Value {
        serde_json::from_str(&self.admin().ok("burstd status --json")).unwrap()
    }

    /// Installs the command that [`WITH_ALERTS`] names.
    #[track_caller]
    pub fn collect_alerts(&self) {
        let admin = self.admin();
        admin.write("/tmp/alert", "#!/bin/sh\necho \"$1: $2\" >>/tmp/alerts\n");
        admin.ok("chmod 755 /tmp/alert && install -o slurm /dev/null /tmp/alerts");
    }

    #[track_caller]
    pub fn alerts(&self) -> Vec<String> {
        let alerts = self.admin().read("/tmp/alerts");
        alerts.lines().map(String::from).collect()
    }
}

impl Azure<'_> {
    /// The name of every VM that has been asked for.
    pub fn names_created(&self) -> BTreeSet<String> {
        let name = |path: &str| path.rsplit('/').next().unwrap().to_owned();
        self.creates().iter().map(|put| name(&put.path)).collect()
    }

    /// Every DELETE so far, accepted or not.
    pub fn deletes(&self) -> Vec<crate::Received> {
        let mut requests = self.requests();
        requests.retain(|request| request.method == "DELETE");
        requests
    }

    #[track_caller]
    pub fn wait_for_machines(&self, count: usize) -> Vec<crate::Machine> {
        wait_for(&format!("Azure has {count} VMs"), 60, || {
            Some(self.machines()).filter(|machines| machines.len() == count)
        })
    }
}
