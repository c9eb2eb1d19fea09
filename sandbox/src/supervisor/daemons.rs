//! The site's daemons that can be stopped and started.

use std::collections::HashMap;
use std::process::Child;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use super::config::{BURSTD_PORT, SLURMCTLD_PORT};
use super::host::{Host, await_daemon};
use crate::Service;

/// Without `i`, 26.05 will not start again if it was killed before it first saved usage, which it
/// does every five minutes.
const SLURMCTLD: [&str; 2] = ["/usr/sbin/slurmctld", "-Di"];

pub struct Daemons {
    controller: Arc<Host>,
    backup: Option<Arc<Host>>,
    logins: Vec<Arc<Host>>,
    running: Mutex<HashMap<Service, Child>>,
}

impl Daemons {
    pub fn new(controller: Arc<Host>, backup: Option<Arc<Host>>, logins: Vec<Arc<Host>>) -> Self {
        Self {
            controller,
            backup,
            logins,
            running: Mutex::default(),
        }
    }

    /// Starts it unless it is running, and waits until it listens.
    pub fn start(&self, service: Service) -> Result<()> {
        if let Some(done) = self.through_systemd(service, &["start"]) {
            return done;
        }
        let (command, port) = match service {
            Service::Burstd => (["burstd", "run"], BURSTD_PORT),
            Service::Slurmctld => (SLURMCTLD, SLURMCTLD_PORT),
            Service::Backup => return self.start_backup(),
            Service::Slurmdbd => (["/usr/sbin/slurmdbd", "-D"], 6819),
            Service::Mover => return self.start_mover(service, 0, "mover"),
            Service::Mover2 => return self.start_mover(service, 1, "mover2"),
            Service::Link | Service::Files => bail!("{service:?} is not a daemon"),
        };
        let name = command[0].trim_start_matches("/usr/sbin/");
        let spawn = || self.controller.spawn(name, "slurm", &command);
        self.keep(service, name, spawn, || self.controller.listens(port))
    }

    /// `None` unless the service is a unit in a guest.
    fn through_systemd(&self, service: Service, verb: &[&str]) -> Option<Result<()>> {
        let login = self.logins.first().filter(|login| login.guest.is_some())?;
        let unit = match service {
            Service::Burstd => "burstd",
            Service::Mover => "azburst-mover",
            _ => return None,
        };
        Some(
            login
                .run(&[&["systemctl"], verb, &[unit]].concat())
                .map(drop),
        )
    }

    fn start_backup(&self) -> Result<()> {
        let host = self.backup.as_ref();
        let host = host.context("this sandbox has no backup controller")?;
        let spawn = || host.spawn("backup", "slurm", &SLURMCTLD);
        self.keep(Service::Backup, "backup", spawn, || {
            host.listens(SLURMCTLD_PORT)
        })
    }

    fn start_mover(&self, service: Service, login: usize, name: &str) -> Result<()> {
        let host = self
            .logins
            .get(login)
            .context("this sandbox has one login node")?;
        let spawn = || host.spawn(name, "root", &["azsync", "mover"]);
        let listens = || {
            host.run(&["grep", "-q", "azburst/mover.sock", "/proc/net/unix"])
                .is_ok()
        };
        self.keep(service, name, spawn, listens)
    }

    fn keep(
        &self,
        service: Service,
        name: &str,
        spawn: impl FnOnce() -> Result<Child>,
        ready: impl Fn() -> bool,
    ) -> Result<()> {
        let mut running = self.running.lock().unwrap();
        if running.get(&service).and_then(process_of).is_some() {
            return Ok(());
        }
        let mut daemon = spawn()?;
        let outcome = await_daemon(name, &mut daemon, ready);
        if let Some(mut ended) = running.insert(service, daemon) {
            ended.wait()?;
        }
        outcome
    }

    pub fn stop(&self, service: Service) -> Result<()> {
        if let Some(done) = self.through_systemd(service, &["stop"]) {
            return done;
        }
        let mut running = self.running.lock().unwrap();
        if let Some(mut daemon) = running.remove(&service) {
            if let Some(process) = process_of(&daemon) {
                kill_process(process, Signal::KILL)?;
            }
            daemon.wait()?;
        }
        Ok(())
    }

    pub fn signal(&self, service: Service, signal: Signal) -> Result<()> {
        let number = signal.as_raw().to_string();
        let kill_it = ["kill", "--kill-whom=main", "--signal", &number];
        if let Some(done) = self.through_systemd(service, &kill_it) {
            return done;
        }
        let process = self
            .running
            .lock()
            .unwrap()
            .get(&service)
            .and_then(process_of);
        Ok(kill_process(
            process.with_context(|| format!("{service:?} is not running"))?,
            signal,
        )?)
    }
}

/// The daemon itself, under the nsenter that started it.
fn process_of(nsenter: &Child) -> Option<Pid> {
    let children =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", nsenter.id())).ok()?;
    children.trim().parse().ok().and_then(Pid::from_raw)
}
