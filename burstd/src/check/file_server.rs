//! Whether users can reach `azsync serve` on each file server, and nothing else there.

use std::path::Path;

use anyhow::{Context, Result};
use azburst_policy::passwd::{User, effective_uid};
use azburst_policy::{Config, RegionName, ssh};
use azburst_slurm::Slurm;

use super::Findings;
use super::findings::some_of;
use crate::run_as::RunAs;

/// They are tried at once, and sshd drops connections past its MaxStartups, 10 by default.
const AT_ONCE: usize = 8;
const MOST_USERS: usize = 200;
const SHELL_MARK: &str = "azburst-has-a-shell";

enum Login {
    /// With ssh's words.
    Refused(String),
    Shell,
    Forced,
}

pub fn check(config: &Config, config_path: &Path, found: &mut Findings) -> Result<()> {
    if effective_uid() != 0 {
        found.warning(
            "the file server was not checked, since that is done as its users",
            "Run this as root.",
        );
        return Ok(());
    }
    for region in config.regions.keys() {
        let queues = config.queues.values().filter(|it| it.region == *region);
        let accounts = Vec::from_iter(queues.flat_map(|it| &it.accounts).map(String::as_str));
        if accounts.is_empty() {
            continue;
        }
        let names = Slurm::new(&config.slurm.bin_dir)
            .users_of(config.cluster.as_str(), &accounts)
            .context("cannot list the accounts' users")?;
        let users = names
            .into_iter()
            .filter_map(|name| User::from_name(&name).ok()?);
        let users = users.filter(|user| user.uid != 0).take(MOST_USERS);
        let users: Vec<RunAs> = users
            .map(|user| RunAs::new(user, config, config_path))
            .collect::<Result<_>>()?;
        server(config, region, &users, found)?;
    }
    Ok(())
}

fn server(
    config: &Config,
    region: &RegionName,
    users: &[RunAs],
    found: &mut Findings,
) -> Result<()> {
    let server = &config.regions[region].home.server;
    let (mut admitted, mut refused, mut with_shell) = (Vec::new(), Vec::new(), Vec::new());
    for some in users.chunks(AT_ONCE) {
        let logins = std::thread::scope(|scope| {
            let start = |user| scope.spawn(move || log_in(config, server, user));
            let tries = Vec::from_iter(some.iter().map(start)).into_iter();
            let logins = tries.map(|one| one.join().expect("a login does not panic"));
            logins.collect::<Result<Vec<_>>>()
        })?;
        for (user, login) in some.iter().zip(logins) {
            match login {
                Login::Refused(words) => refused.push((&user.user.name, words)),
                Login::Shell => with_shell.push(&user.user.name),
                Login::Forced => admitted.push(user),
            }
        }
        if admitted.is_empty() && with_shell.is_empty() {
            break;
        }
    }
    if let Some(names) = some_of(&with_shell) {
        found.warning(
            format!("{server} gives a shell to {names}, and not only `azsync serve`"),
            format!("Unless they are its admins, run `azburst-files setup` on {server}."),
        );
    }
    match (refused.first(), some_of(refused.iter().map(|(name, _)| name))) {
        (Some((_, words)), _) if admitted.is_empty() && with_shell.is_empty() => found.error(
            format!("no user can reach {server}: {words}"),
            known_cause(server, words).unwrap_or(format!(
                "It needs port 22 open, and a new bundle from `burstd bundle` run on {server} and on each login node."
            )),
        ),
        (Some((_, words)), Some(names)) => found.error(
            format!("{server} refuses {names}: {words}"),
            (refused.iter().find_map(|(_, words)| known_cause(server, words))).unwrap_or(format!(
                "See `journalctl -u azburst-files-accounts` on {server}. If it has run no bundle, give \
                 what `burstd users` prints to `azburst-files users` there."
            )),
        ),
        _ if users.is_empty() => found.warning(
            format!("{server} was not checked, since its queues' accounts have no user"),
            "Add one, and check again.",
        ),
        _ => {}
    }
    if let Some(user) = admitted.first() {
        let file = "azburst-check/empty";
        user.write(file, "")?;
        if let Err(error) = user.azsync(region, &["push", "--dry-run", "azburst-check"]) {
            found.error(
                format!("a push to {server} would fail: {error:#}"),
                format!("Run a new bundle from `burstd bundle` on {server}, for its packages and this azburst.yaml."),
            );
        }
    }
    Ok(())
}

/// What to do, where ssh's words show more than that the login was refused.
fn known_cause(server: &str, words: &str) -> Option<String> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let connect = format!("`azburst-connect {server}` here and on each login node");
    Some(if says(&["HAS CHANGED"]) {
        format!(
            "If {server} was rebuilt, remove its old key from /etc/ssh/ssh_known_hosts, and run {connect}."
        )
    } else if says(&["Host key verification failed"]) {
        format!(
            "ssh does not find the server's key, as when FreeIPA's settings come before azburst's. Run {connect}."
        )
    } else if says(&["keysign", "could not open any host key"]) {
        format!(
            "ssh-keysign cannot sign for this host. Some systems have it in the package openssh-keysign. Install that, and run {connect}."
        )
    } else if says(&[
        "kex_exchange_identification",
        "Connection reset",
        "Connection closed",
    ]) {
        format!(
            "sshd drops this host's connections, as it does for a time after refused logins. Run \
             `azburst-files trust` on {server}, which turns those penalties off, and `azburst-files users`."
        )
    } else {
        return None;
    })
}

/// On a connection of its own, since one that azsync has kept would hide a refusal.
fn log_in(config: &Config, server: &str, user: &RunAs) -> Result<Login> {
    let login = ssh::Login {
        settings: &config.sync,
        host: server,
        set_up: ssh::SetUp::System,
    };
    let output = user.output_of(&mut login.separate(&format!("echo {SHELL_MARK}")))?;
    Ok(if output.status.code() == Some(255) {
        Login::Refused(String::from_utf8_lossy(&output.stderr).trim().into())
    } else if String::from_utf8_lossy(&output.stdout).contains(SHELL_MARK) {
        Login::Shell
    } else {
        Login::Forced
    })
}
