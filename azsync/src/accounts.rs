//! `azsync accounts`: keeps a file server's users and trusted hosts as burstd has them.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::{Seek, Write};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use azburst_api::Client;
use azburst_api::host::{Directory, SUBSCRIPTION_FILE, Subscription};

use crate::terminal::warn;

const TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A line that was refused, as for a uid that is taken, is tried again this often.
const RETRY_LINES_AFTER: Duration = Duration::from_secs(600);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub fn run(once: bool) -> ExitCode {
    match follow(once) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            warn(format_args!("azsync: error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn follow(once: bool) -> Result<()> {
    let text = std::fs::read(SUBSCRIPTION_FILE).map_err(|error| {
        format!("{SUBSCRIPTION_FILE}: {error}. Only root on a file server that has joined has it")
    })?;
    let Subscription { burstd, key } = serde_json::from_slice(&text)?;
    let client = Client::new(burstd, TIMEOUT)?;
    let (mut known, mut complaint) = (Directory::default(), String::new());
    let mut failed_at: Option<Instant> = None;
    loop {
        if failed_at.is_some_and(|at| at.elapsed() > RETRY_LINES_AFTER) {
            (known, failed_at) = (Directory::default(), None);
        }
        match client.directory(&key, &known.version) {
            Ok(None) => {}
            Ok(Some(directory)) => {
                let is_whole = apply(&known, &directory)?;
                if once {
                    return Ok(is_whole.then_some(()).ok_or("the rest were added")?);
                }
                failed_at = failed_at.or((!is_whole).then(Instant::now));
                known = directory;
            }
            Err(error) if once => return Err(error.into()),
            Err(error) => {
                if std::mem::replace(&mut complaint, error.to_string()) != complaint {
                    warn(&complaint);
                }
                std::thread::sleep(RETRY_AFTER);
            }
        }
    }
}

/// Hands on only what is new, since each line costs several programs. Returns whether all was accepted.
fn apply(old: &Directory, new: &Directory) -> Result<bool> {
    let (mut trusted, mut distrusted) = (Vec::new(), Vec::new());
    for (name, key) in &new.hosts {
        match key {
            _ if old.hosts.get(name) == Some(key) => {}
            Some(key) => trusted.push(format!("{name} {key}")),
            None => distrusted.push(name.clone()),
        }
    }
    let had = BTreeSet::from_iter(&old.users);
    let users = new.users.iter().filter(|line| !had.contains(line));
    Ok(feed("distrust", distrusted)?
        & feed("trust", trusted)?
        & feed("users", users.cloned().collect())?)
}

fn feed(command: &str, lines: Vec<String>) -> Result<bool> {
    if lines.is_empty() {
        return Ok(true);
    }
    let mut input = tempfile::tempfile()?;
    writeln!(input, "{}", lines.join("\n"))?;
    input.rewind()?;
    let mut tool = Command::new("/usr/sbin/azburst-files");
    Ok(tool.arg(command).stdin(input).status()?.success())
}
