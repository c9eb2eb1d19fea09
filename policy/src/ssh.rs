//! How ssh is run, by azsync for a copy and by `burstd check` to try the same login.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::config::SyncConfig;

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";
const SYSTEM_CONFIG: &str = "/etc/ssh/ssh_config";

/// It chose `sync.ssh`, so a script that is named there may want to read the same file.
const KEPT_VARIABLE: &str = "AZBURST_CONFIG";

/// ssh finds `~/.ssh` by the password file, so neither `-F` nor the environment keeps it out of these.
const NO_USER_FILES: [&str; 4] = [
    "IdentityFile=none",
    "UserKnownHostsFile=/dev/null",
    "UpdateHostKeys=no",
    // With nowhere to remember a new key, a laxer setting would accept any key every time.
    "StrictHostKeyChecking=yes",
];

/// The letters of ssh's options that take a value, which may follow in the same word.
const TAKE_A_VALUE: &str = "BDEFIJLOPQRSWbceilmopw";

/// Whose ssh program, configuration, keys and environment a login uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetUp {
    /// For the site's file server, which every user must reach in the same way.
    System,
    /// For a host that the user logs in to themselves.
    User,
}

#[derive(Clone, Copy)]
pub struct Login<'a> {
    pub settings: &'a SyncConfig,
    pub host: &'a str,
    pub set_up: SetUp,
}

impl Login<'_> {
    /// Runs `remote` on the host, over a connection that nothing else uses.
    pub fn separate(&self, remote: &str) -> Command {
        self.command(&["ControlPath=none".into()], remote)
    }

    /// Runs `remote` over the connection that is kept at `socket`, which it opens if need be.
    pub fn shared(&self, socket: &Path, remote: &str) -> Command {
        let sharing = [
            "ControlMaster=auto".into(),
            format!("ControlPath={}", socket.display()),
            format!("ControlPersist={}", self.settings.keep_connection.seconds()),
        ];
        self.command(&sharing, remote)
    }

    /// Equal for two logins only if one's connection will do for the other.
    pub fn route(&self) -> String {
        format!("{:?} {:?} {}", self.set_up, self.settings.ssh, self.host)
    }

    fn command(&self, sharing: &[String], remote: &str) -> Command {
        let (program, sites) = (&self.settings.ssh[0], &self.settings.ssh[1..]);
        // ssh takes the first value of an option, so the site's arguments overrule ours.
        let mut command = match self.set_up {
            SetUp::System => without_the_users_set_up(program, sites),
            SetUp::User => {
                let mut command = Command::new(program);
                command.args(sites);
                command
            }
        };
        let timeout = self.settings.timeout.seconds();
        let options = [
            "BatchMode=yes".into(),
            "ClearAllForwardings=yes".into(),
            "Compression=no".into(),
            format!("ConnectTimeout={timeout}"),
            format!("ServerAliveInterval={timeout}"),
        ];
        command.args(["-T", "-a", "-x"]);
        for option in options.iter().chain(sharing) {
            command.args(["-o", option]);
        }
        command.args(["--", self.host, remote]);
        command
    }
}

fn without_the_users_set_up(program: &str, sites: &[String]) -> Command {
    let mut command = Command::new(in_system_folders(program));
    command.env_clear().env("PATH", SYSTEM_PATH).args(sites);
    command.envs(std::env::var_os(KEPT_VARIABLE).map(|value| (KEPT_VARIABLE, value)));
    // Of -F ssh takes the last, and it stops if that file is missing.
    if !sites.iter().any(|word| names_a_config(word)) {
        let exists = Path::new(SYSTEM_CONFIG).exists();
        command.args(["-F", if exists { SYSTEM_CONFIG } else { "/dev/null" }]);
    }
    for option in NO_USER_FILES {
        command.args(["-o", option]);
    }
    command
}

/// A name that is in none of them is given the usual one, and fails there.
fn in_system_folders(program: &str) -> PathBuf {
    if program.contains('/') {
        return program.into();
    }
    let mut places = std::env::split_paths(SYSTEM_PATH).map(|folder| folder.join(program));
    let found = places.find(|place| place.is_file());
    found.unwrap_or_else(|| Path::new("/usr/bin").join(program))
}

/// `-F`, `-Ffile` or `-4F`, but not `-oForwardAgent=no`.
fn names_a_config(word: &str) -> bool {
    let letters = word.strip_prefix('-').unwrap_or_default();
    letters.chars().find(|c| TAKE_A_VALUE.contains(*c)) == Some('F')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(ssh: &[&str], set_up: SetUp) -> Command {
        let settings = &SyncConfig {
            ssh: ssh.iter().map(|word| word.to_string()).collect(),
            ..SyncConfig::default()
        };
        let host = "files.invalid";
        Login {
            settings,
            host,
            set_up,
        }
        .separate("true")
    }

    #[test]
    fn the_systems_configuration_is_named_unless_the_site_names_another() {
        let adds_ours = |sites: &[&str]| {
            let command = command(&[&["ssh"], sites].concat(), SetUp::System);
            command
                .get_args()
                .skip(sites.len())
                .any(|word| word == "-F")
        };
        for sites in [&["-F", "/etc/x"][..], &["-F/etc/x"], &["-4F", "/etc/x"]] {
            assert!(!adds_ours(sites), "{sites:?}");
        }
        for sites in [&[][..], &["-oForwardAgent=no"], &["-l", "Fred"]] {
            assert!(adds_ours(sites), "{sites:?}");
        }
    }

    #[test]
    fn only_a_bare_name_for_the_file_server_is_looked_up_in_the_systems_folders() {
        let program = |name, set_up| PathBuf::from(command(&[name], set_up).get_program());
        let shell = program("sh", SetUp::System);
        assert!(shell.is_absolute() && shell.is_file(), "{shell:?}");
        assert!(program("no-such-ssh", SetUp::System).is_absolute());
        assert_eq!(program("/opt/ssh", SetUp::System), Path::new("/opt/ssh"));
        assert_eq!(program("sh", SetUp::User), Path::new("sh"));
    }
}
