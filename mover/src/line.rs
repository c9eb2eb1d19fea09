//! The socket between each `sbatch` and the worker, which is started by whoever finds none.
//!
//! Its name is abstract, so it needs no writable folder and is gone the moment the worker is.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use azburst_policy::Config;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::board::Claim;

const LONGEST_MESSAGE: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ask {
    /// Answered with [`Accepted`] and, if that says to wait, with the push's outcome or null.
    Push { claim: Claim, patience: Patience },
    /// Take on whatever tickets Slurm has. Answered with [`Accepted`].
    Look,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Patience {
    None,
    For(Duration),
    Endless,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Accepted {
    pub worth_waiting: bool,
    pub in_a_run: bool,
}

/// Sent last, once the plugin has the word that the job needs no hold. Without it the worker looks
/// for the job, so that a caller who gives up at the last moment leaves none held for ever.
#[derive(Serialize, Deserialize)]
pub struct NotHeld;

pub struct Line(BufReader<UnixStream>);

impl Line {
    /// Puts a question to the worker. One that is just leaving drops its last callers, who then
    /// start the next.
    pub fn ask(ask: &Ask, deadline: Option<Instant>) -> io::Result<(Self, Accepted)> {
        let attempt = || {
            let mut line = Self::open()?;
            line.send(ask)?;
            let accepted = line.receive(deadline)?;
            Ok((line, accepted))
        };
        let again = |error: io::Error| match error.kind() {
            io::ErrorKind::WouldBlock => Err(error),
            _ => attempt(),
        };
        attempt().or_else(again).or_else(again)
    }

    /// `None` if the other end is another user.
    pub fn trusted(stream: UnixStream) -> Option<Self> {
        let peer = rustix::net::sockopt::socket_peercred(&stream).ok()?;
        (peer.uid == rustix::process::geteuid()).then(|| Self(BufReader::new(stream)))
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.0.get_mut().write_all(line.as_bytes())
    }

    /// Fails with `WouldBlock` at the deadline.
    pub fn receive<T: DeserializeOwned>(&mut self, deadline: Option<Instant>) -> io::Result<T> {
        let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
        let left = left.map(|left| left.max(Duration::from_millis(1)));
        self.0.get_ref().set_read_timeout(left)?;
        let mut line = Vec::new();
        match (&mut self.0)
            .take(LONGEST_MESSAGE)
            .read_until(b'\n', &mut line)?
        {
            0 => Err(io::Error::other("the push was ended from outside")),
            _ => Ok(serde_json::from_slice(&line)?),
        }
    }

    fn open() -> io::Result<Self> {
        let shared = SocketAddr::from_abstract_name(name())?;
        let listener = match UnixListener::bind_addr(&shared) {
            Ok(listener) => listener,
            Err(_) => match UnixStream::connect_addr(&shared).map(Self::trusted) {
                Ok(Some(line)) => return Ok(line),
                // Anyone can take an abstract name. That costs only the sharing of pushes.
                Ok(None) | Err(_) => {
                    let own = format!("{}-{:x}", name(), fastrand::u64(..));
                    UnixListener::bind_addr(&SocketAddr::from_abstract_name(own)?)?
                }
            },
        };
        let stream = UnixStream::connect_addr(&listener.local_addr()?)?;
        start_worker(listener)?;
        Ok(Self(BufReader::new(stream)))
    }
}

/// One worker serves the callers who would all do the same, and who will live as long.
fn name() -> String {
    let mut setting = DefaultHasher::new();
    let within = ["SLURM_CONF", "SLURMD_NODENAME", "SLURM_JOB_ID"].map(std::env::var_os);
    (env!("CARGO_PKG_VERSION"), Config::path(), within).hash(&mut setting);
    let uid = rustix::process::geteuid().as_raw();
    format!("azsync-auto-{uid}-{:x}", setting.finish())
}

fn start_worker(listener: UnixListener) -> io::Result<()> {
    let config = std::path::absolute(Config::path())?;
    Command::new(std::env::current_exe()?)
        .arg0("azsync")
        .args(["auto", "work"])
        .env("AZBURST_CONFIG", config)
        .envs(
            std::env::var_os("SLURM_CONF")
                .and_then(|path| Some(("SLURM_CONF", std::path::absolute(path).ok()?))),
        )
        .current_dir("/")
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}
