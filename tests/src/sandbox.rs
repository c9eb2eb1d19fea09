//! One test's sandbox.

use azburst_sandbox::azure::Control;
use azburst_sandbox::{Handle, Lease};

use crate::{Auth, Builder, JobId, Release, Service, Shell, Signal, wait_until};

/// Goes down when dropped, and when the test's process is killed.
pub struct Sandbox {
    pub(crate) handle: Handle,
    pub release: Release,
    pub auth: Auth,
    pub(crate) _lease: Lease,
}

impl Sandbox {
    #[track_caller]
    pub fn up() -> Self {
        Self::builder().up()
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    pub fn name(&self) -> &str {
        self.handle.name()
    }

    /// The network namespace from which the simulator can be reached, for nsenter(1) or setns(2).
    pub fn network(&self) -> std::path::PathBuf {
        self.handle.network()
    }

    /// The cluster's key as a host has it, in Base64.
    #[track_caller]
    pub fn key_on(&self, host: &str) -> String {
        let root = self.on(host, "root");
        root.ok(&format!("base64 -w0 {}", self.auth.key()))
    }

    /// The key's file that burstd reads.
    pub fn burstds_key(&self) -> &'static str {
        match self.auth {
            Auth::Munge => "/etc/azburst/munge.key",
            Auth::Slurm => self.auth.key(),
        }
    }

    /// `user` on login, login2, controller, backup, files, or the node of a running VM.
    pub fn on(&self, host: &str, user: &str) -> Shell<'_> {
        Shell {
            sandbox: &self.handle,
            host: host.into(),
            user: user.into(),
        }
    }

    /// Whether there is a host to run commands on: for a node, whether its VM has booted.
    pub fn has_host(&self, host: &str) -> bool {
        self.handle.command(host, "root").is_ok()
    }

    #[track_caller]
    pub fn wait_for_host(&self, host: &str, seconds: u64) {
        wait_until(&format!("{host} has booted"), seconds, || {
            self.has_host(host)
        });
    }

    pub fn user1(&self) -> Shell<'_> {
        self.on("login", "user1")
    }

    pub fn user2(&self) -> Shell<'_> {
        self.on("login", "user2")
    }

    /// root on the controller.
    pub fn admin(&self) -> Shell<'_> {
        self.on("controller", "root")
    }

    #[track_caller]
    pub fn stop(&self, service: Service) {
        self.handle.stop(service).unwrap();
    }

    #[track_caller]
    pub fn start(&self, service: Service) {
        self.handle.start(service).unwrap();
    }

    #[track_caller]
    pub fn signal(&self, service: Service, signal: Signal) {
        self.handle.signal(service, signal).unwrap();
    }

    /// One field of a job that slurmctld still knows, by its name in `squeue -O`.
    #[track_caller]
    pub fn job_field(&self, job: JobId, field: &str) -> String {
        self.admin()
            .ok(&format!("squeue -h -t all -j {job} -O {field}:4096"))
            .trim()
            .into()
    }

    /// Waits for a state such as RUNNING or COMPLETED.
    #[track_caller]
    pub fn wait_for_state(&self, job: JobId, state: &str, seconds: u64) {
        wait_until(&format!("job {job} is {state}"), seconds, || {
            self.job_field(job, "State") == state
        });
    }

    /// Waits until the ledger has charged one of user1's jobs.
    #[track_caller]
    pub fn wait_for_charge(&self, job: JobId) {
        wait_until(&format!("job {job} is charged"), 90, || {
            self.user1().azjob(job)["attempts"][0]["in_ledger"] == true
        });
    }

    /// The logs whose names begin with `prefix`: burstd, slurmctld, slurmd, sshd, `vm-` and so on.
    pub fn log(&self, prefix: &str) -> String {
        let mut logs = self.handle.logs().unwrap();
        logs.remove(prefix).unwrap_or_else(|| {
            logs.into_iter()
                .filter(|(name, _)| name.starts_with(prefix))
                .map(|(_, text)| text)
                .collect()
        })
    }

    pub fn burstd_log(&self) -> String {
        self.log("burstd")
    }

    /// The end of each log, and what Azure and Slurm have.
    pub fn print_logs(&self) {
        for (name, text) in self.handle.logs().unwrap_or_default() {
            let lines: Vec<_> = text.lines().collect();
            if name != "mariadb" && !lines.is_empty() {
                eprintln!(
                    "==> {name} <==\n{}",
                    lines[lines.len().saturating_sub(60)..].join("\n")
                );
            }
        }
        if let Ok(resources) = self.handle.azure::<serde_json::Value>(Control::List) {
            eprintln!("==> Azure <==\n{resources}");
        }
        if let Ok(mut command) = self.handle.command("controller", "root")
            && let Ok(state) = command
                .args(["sh", "-c", "squeue -t all; sinfo; sinfo -R"])
                .output()
        {
            eprintln!("==> Slurm <==\n{}", String::from_utf8_lossy(&state.stdout));
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
    }
}
