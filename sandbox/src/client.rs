//! Starting a sandbox and driving it from outside.

use std::collections::BTreeMap;
use std::fs;
use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde::de::DeserializeOwned;

use crate::process::{PATH, enter_as};
use crate::protocol::{Detach, Launch, Place, Reply, Request, address, receive, root_peer, send};
use crate::root::{WORK, ensure_guests, ensure_root, require_root_user};
use crate::{Auth, Release};
use crate::{Options, Service, azure};

/// Keeps a sandbox up. It goes down when this is dropped, or when this process dies in any way.
pub struct Lease(Child);

impl Lease {
    /// Starts a sandbox from the programs in the folder `programs`, and waits until it is ready.
    pub fn up(name: &str, programs: &Path, mut options: Options) -> Result<Self> {
        address(name)?;
        if options.auth == Auth::Slurm
            && (options.slurm == Release::V22_05 || options.guests.is_some())
        {
            bail!("--auth slurm needs Slurm 24.11 or later, and cannot be used with --guests");
        }
        ensure_root(options.slurm)?;
        if let Some(packages) = &mut options.guests {
            *packages = std::path::absolute(&packages)?;
            ensure_guests(options.slurm)?;
        }
        let child = Command::new("setsid")
            .env_clear()
            .env("PATH", PATH)
            .args([
                "unshare",
                "--pid",
                "--kill-child",
                "--mount-proc",
                "--uts",
                "--ipc",
            ])
            .arg(programs.join("azburst-sandbox"))
            .arg("supervise")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run setsid. Install util-linux")?;
        let mut lease = Self(child);
        let launch = Launch {
            name: name.into(),
            programs: programs.into(),
            options,
        };
        let stdout = lease.0.stdout.take().context("no pipe")?;
        let stderr = lease.0.stderr.take().context("no pipe")?;
        let reply = lease
            .tell(&launch)
            .and_then(|()| receive::<Reply<()>>(BufReader::new(stdout)));
        match reply {
            Ok(Ok(())) => Ok(lease),
            Ok(Err(reason)) => bail!("sandbox {name} did not start: {reason}"),
            Err(_) => bail!(
                "sandbox {name} did not start: {}",
                std::io::read_to_string(stderr)?
            ),
        }
    }

    /// Leaves the sandbox up until [`Handle::down`].
    pub fn detach(mut self) -> Result<()> {
        self.tell(&Detach)?;
        std::mem::forget(self);
        Ok(())
    }

    fn tell(&mut self, message: &impl serde::Serialize) -> Result<()> {
        send(self.0.stdin.as_mut().context("no pipe")?, message)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // `wait` first closes the supervisor's input, which is its signal to end.
        let _ = self.0.wait();
    }
}

/// A sandbox that is up.
pub struct Handle {
    name: String,
    supervisor: Pid,
}

impl Handle {
    pub fn open(name: &str) -> Result<Self> {
        require_root_user()?;
        let supervisor = root_peer(&connect(name)?)?
            .context("the sandbox was started outside this PID namespace")?;
        Ok(Self {
            name: name.into(),
            supervisor,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A command to which the caller adds a program and its arguments. `host` may name a VM's node.
    pub fn command(&self, host: &str, user: &str) -> Result<Command> {
        let Place { first, is_guest } = self.ask(&Request::Locate(host.into()))?;
        Ok(enter_as(
            &format!("/proc/{}/root/proc/{first}", self.supervisor),
            is_guest,
            user,
        ))
    }

    pub fn start(&self, service: Service) -> Result<()> {
        self.ask(&Request::Start(service))
    }

    /// Stops it abruptly: with SIGKILL, or by dropping packets.
    pub fn stop(&self, service: Service) -> Result<()> {
        self.ask(&Request::Stop(service))
    }

    pub fn signal(&self, service: Service, signal: Signal) -> Result<()> {
        self.ask(&Request::Signal(service, signal.as_raw()))
    }

    pub fn azure<T: DeserializeOwned>(&self, control: azure::Control) -> Result<T> {
        self.ask(&Request::Azure(control))
    }

    /// The network namespace from which the simulator can be reached, for nsenter(1) or setns(2).
    pub fn network(&self) -> PathBuf {
        format!("/proc/{}/ns/net", self.supervisor).into()
    }

    /// Every log, by name: each daemon's, and `vm-NAME` for what a VM's customData printed.
    pub fn logs(&self) -> Result<BTreeMap<String, String>> {
        read_logs(format!("/proc/{}/root{WORK}/logs", self.supervisor))
    }

    /// Ends the supervisor, upon which the kernel removes every process, mount and network in it.
    pub fn down(&self) -> Result<()> {
        kill_process(self.supervisor, Signal::KILL)?;
        let deadline = Instant::now() + Duration::from_secs(30);
        while test_kill_process(self.supervisor).is_ok() {
            ensure!(
                Instant::now() < deadline,
                "sandbox {} is still ending. Look for a suspended `exec` into it",
                self.name
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let stream = connect(&self.name)?;
        send(&stream, request)?;
        receive::<Reply<T>>(BufReader::new(stream))?.map_err(|reason| anyhow!(reason))
    }
}

fn connect(name: &str) -> Result<UnixStream> {
    UnixStream::connect_addr(&address(name)?).map_err(|_| {
        anyhow!("no sandbox named {name} is up. Start it with `azburst-sandbox up {name}`")
    })
}

fn read_logs(folder: impl AsRef<Path>) -> Result<BTreeMap<String, String>> {
    let mut logs = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let text = String::from_utf8_lossy(&fs::read(entry.path())?).into_owned();
        logs.insert(entry.file_name().to_string_lossy().into_owned(), text);
    }
    Ok(logs)
}
