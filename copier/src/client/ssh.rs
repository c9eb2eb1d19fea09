//! The ssh that starts a server, and the connection that it keeps for the next copy.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use azburst_policy::config::SyncConfig;
use azburst_policy::ssh::{Login, SetUp};
use xxhash_rust::xxh3::xxh3_64;

use super::Remote;

/// A forced command ignores this. Where there is none, the user could reach any folder anyway.
const SERVER: &str = "azsync serve --any-home";
const TIMEOUTS_PER_LOGIN: u32 = 3;

pub struct Ssh<'a> {
    pub login: Login<'a>,
}

impl<'a> Ssh<'a> {
    /// `None` for a mounted home.
    pub fn to(remote: &'a Remote, settings: &'a SyncConfig) -> Option<Self> {
        let (host, set_up) = match remote {
            Remote::Region { server, .. } => (server, SetUp::System),
            Remote::Host { host, .. } => (host, SetUp::User),
            Remote::Mounted(_) => return None,
        };
        let login = Login {
            settings,
            host,
            set_up,
        };
        Some(Self { login })
    }

    /// For a session's first stream, which goes over the kept connection.
    pub fn shared(&self) -> Command {
        match self.socket() {
            Some(socket) => self.login.shared(&socket, SERVER),
            None => self.separate(),
        }
    }

    /// For a further stream, which would gain nothing inside the first one's TCP connection.
    pub fn separate(&self) -> Command {
        self.login.separate(SERVER)
    }

    /// How long the server may take to greet. A login is many round trips and processes that show
    /// nothing here, so it may outlast the timeout. ssh itself ends one whose link is dead.
    pub fn greeting_timeout(&self) -> Duration {
        let is_kept = self.socket().is_some_and(|socket| socket.exists());
        self.login.settings.timeout.duration() * if is_kept { 1 } else { TIMEOUTS_PER_LOGIN }
    }

    /// Keeps the next session off a kept connection that has gone silent.
    pub fn abandon_shared(&self) {
        if let Some(socket) = self.socket() {
            let _ = std::fs::remove_file(socket);
        }
    }

    /// In /tmp, since a socket belongs to one host and the home is shared between them.
    fn socket(&self) -> Option<PathBuf> {
        if self.login.settings.keep_connection.seconds() == 0 {
            return None;
        }
        let uid = rustix::process::geteuid().as_raw();
        let folder = PathBuf::from(format!("/tmp/azsync-{uid}"));
        let _ = DirBuilder::new().mode(0o700).create(&folder);
        // Whoever else could put a socket there would get the user's files.
        let found = folder.symlink_metadata().ok()?;
        let private = found.is_dir() && found.uid() == uid && found.mode() & 0o077 == 0;
        let route = self.login.route();
        private.then(|| folder.join(format!("{:016x}", xxh3_64(route.as_bytes()))))
    }
}
