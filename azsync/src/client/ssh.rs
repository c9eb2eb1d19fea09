//! The command line of the system's ssh, and the connection that it keeps for the next copy.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::process::Command;

use azburst_policy::config::SyncConfig;
use xxhash_rust::xxh3::xxh3_64;

/// A forced command ignores this. Where there is none, the user could reach any folder anyway.
const SERVER: &str = "azsync serve --any-home";

pub struct Ssh<'a> {
    pub settings: &'a SyncConfig,
    pub host: &'a str,
}

impl Ssh<'_> {
    /// For a session's first stream, which goes over the kept connection.
    pub fn shared(&self) -> Command {
        let Some(socket) = self.socket() else {
            return self.separate();
        };
        self.command(&[
            "ControlMaster=auto".into(),
            format!("ControlPath={}", socket.display()),
            format!("ControlPersist={}", self.settings.keep_connection.seconds()),
        ])
    }

    /// For a further stream, which would gain nothing inside the first one's TCP connection.
    pub fn separate(&self) -> Command {
        self.command(&["ControlPath=none".into()])
    }

    /// Keeps the next session off a kept connection that has gone silent.
    pub fn abandon_shared(&self) {
        if let Some(socket) = self.socket() {
            let _ = std::fs::remove_file(socket);
        }
    }

    fn command(&self, sharing: &[String]) -> Command {
        let timeout = self.settings.timeout.seconds();
        let options = [
            "BatchMode=yes".into(),
            "ClearAllForwardings=yes".into(),
            "Compression=no".into(),
            format!("ConnectTimeout={timeout}"),
            format!("ServerAliveInterval={timeout}"),
        ];
        let mut command = Command::new(&self.settings.ssh[0]);
        // ssh takes the first value of an option, so the site's arguments overrule ours.
        command
            .args(&self.settings.ssh[1..])
            .args(["-T", "-a", "-x"]);
        for option in options.iter().chain(sharing) {
            command.args(["-o", option]);
        }
        command.args(["--", self.host, SERVER]);
        command
    }

    /// In /tmp, since a socket belongs to one host and the home is shared between them.
    fn socket(&self) -> Option<PathBuf> {
        if self.settings.keep_connection.seconds() == 0 {
            return None;
        }
        let uid = rustix::process::geteuid().as_raw();
        let folder = PathBuf::from(format!("/tmp/azsync-{uid}"));
        let _ = DirBuilder::new().mode(0o700).create(&folder);
        // Whoever else could put a socket there would get the user's files.
        let found = folder.symlink_metadata().ok()?;
        let private = found.is_dir() && found.uid() == uid && found.mode() & 0o077 == 0;
        let route = format!("{:?} {}", self.settings.ssh, self.host);
        private.then(|| folder.join(format!("{:016x}", xxh3_64(route.as_bytes()))))
    }
}
