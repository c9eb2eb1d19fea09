//! The socket between a user's commands and the mover on their host.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use azburst_plugin_protocol::handoff::MOVER_SOCKET;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::service::Claim;

const LONGEST_MESSAGE: u64 = 1 << 20;

/// A client's request. It applies to the user whom the kernel reports as the socket's peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ask {
    /// Answered with [`Accepted`] and, if that says to wait, with the push's outcome or null.
    Push {
        claim: Claim,
        #[serde(rename = "patience")]
        wait_limit: WaitLimit,
    },
    /// The plugin's `handoff::LOOK`.
    Look,
    /// The user has pushed the whole home by hand. Answered with [`Retried`].
    Retry,
}

/// How long the client will wait for the push.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitLimit {
    None,
    For(Duration),
    Endless,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Accepted {
    pub worth_waiting: bool,
    pub in_a_run: bool,
}

/// Sent last, once the plugin has been told that the job needs no ticket. Without it the mover looks
/// for the job, so that a client who gives up at the last moment leaves none waiting.
#[derive(Serialize, Deserialize)]
pub struct NotHeld;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Retried {
    pub released: Vec<String>,
    pub still_waiting: usize,
}

pub struct Connection(BufReader<UnixStream>);

impl Connection {
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    /// `None` if no mover runs on this host.
    pub fn ask(ask: &Ask) -> Option<Self> {
        let mut connection = Self::new(UnixStream::connect(MOVER_SOCKET).ok()?);
        connection.send(ask).ok().map(|()| connection)
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        write_message(self.0.get_mut(), message)
    }

    /// Fails with `WouldBlock` at the deadline.
    pub fn receive<T: DeserializeOwned>(&mut self, deadline: Option<Instant>) -> io::Result<T> {
        let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
        let left = left.map(|left| left.max(Duration::from_millis(1)));
        self.0.get_ref().set_read_timeout(left)?;
        read_message(&mut self.0, LONGEST_MESSAGE)
    }
}

pub fn write_message(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

pub fn read_message<T: DeserializeOwned>(from: &mut impl BufRead, longest: u64) -> io::Result<T> {
    let mut line = Vec::new();
    match from.take(longest).read_until(b'\n', &mut line)? {
        0 => Err(io::Error::other("it was ended from outside")),
        _ => Ok(serde_json::from_slice(&line)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugins_message_is_understood() {
        let ask = read_message(&mut { azburst_plugin_protocol::handoff::LOOK }, 100);
        assert!(matches!(ask, Ok(Ask::Look)));
    }
}
