//! What a client asks of a running sandbox, as one line of JSON each way.

use std::io::{BufRead, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Options, azure};

/// What can be stopped and started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum, Serialize, Deserialize)]
pub enum Service {
    Burstd,
    Slurmctld,
    /// The backup slurmctld
    Backup,
    Slurmdbd,
    /// On the first login node
    Mover,
    /// On the second
    Mover2,
    /// The network between the site and Azure
    Link,
    /// A guest file server, which is deleted, and built again on its old disk
    Files,
}

/// The first line on a new supervisor's standard input. That input's end takes the sandbox down.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    /// The folder with azburst's programs.
    pub programs: PathBuf,
    pub options: Options,
}

/// The second line, if the sandbox is to outlive whoever started it.
#[derive(Serialize, Deserialize)]
pub struct Detach;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with a [`Place`].
    Locate(String),
    Start(Service),
    Stop(Service),
    Signal(Service, i32),
    Azure(azure::Control),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    /// The id of the host's first process, as the supervisor counts them.
    pub first: i32,
    pub is_guest: bool,
}

pub type Reply<T> = std::result::Result<T, String>;

/// An abstract socket is no file, so not even SIGKILL leaves it behind.
pub fn address(name: &str) -> Result<SocketAddr> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    ensure!(
        (1..=64).contains(&name.len()) && name.chars().all(plain),
        "{name:?} cannot name a sandbox. Use up to 64 letters, digits, dots, dashes and underscores"
    );
    Ok(SocketAddr::from_abstract_name(format!(
        "azburst-sandbox/{name}"
    ))?)
}

/// The process at the other end, unless it is outside this PID namespace. An abstract socket has no
/// permissions, so both ends check.
pub fn root_peer(stream: &UnixStream) -> Result<Option<Pid>> {
    let peer = crate::syscalls::peer(stream)?;
    ensure!(
        peer.uid == 0,
        "the other end of the sandbox's socket is not root"
    );
    Ok(Pid::from_raw(peer.pid))
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    to.write_all(line.as_bytes())?;
    Ok(to.flush()?)
}

pub fn receive<T: DeserializeOwned>(from: impl BufRead) -> Result<T> {
    let line = from.lines().next().context("the sandbox has gone")??;
    Ok(serde_json::from_str(&line)?)
}
