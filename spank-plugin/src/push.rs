//! Runs `azsync auto` for a job and shows what it says, for no longer than the job's wait.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use azburst_plugin_protocol::handoff::{Reply, Submission, Wait};

use crate::Refusal;
use crate::boundary::{self, Level};
use crate::deadline::Until;

/// azsync keeps to the wait by itself. This much later, it is taken to be stuck.
const GRACE: Duration = Duration::from_millis(60);

/// Time to check the job's paths, however short the wait.
const MIN_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Files {
    /// They were pushed, or no push was wanted.
    AsAsked,
    NotYet,
}

pub fn run(bin_dir: &Path, submission: &Submission) -> Result<Files, Refusal> {
    let program = bin_dir.join("azsync");
    let heard = boundary::with_default_signals(|| read_replies(&program, submission));
    let held = match submission.wait {
        Wait::ToTheEnd => "",
        _ => " The job waits, at no cost, until your home has been pushed.",
    };
    match heard {
        Ok(Some(answer)) => return answer,
        _ if matches!(submission.wait, Wait::NoPush(_)) => return Ok(Files::AsAsked),
        Ok(None) => boundary::log(
            Level::Info,
            "Your home is slow to answer. The job waits until it has been pushed to Azure.",
        ),
        Err(error) => boundary::log(
            Level::Notice,
            &format!("{} failed: {error}.{held}", program.display()),
        ),
    }
    Ok(Files::NotYet)
}

/// `None` if time ran out. azsync is then left to finish, and the mover finds the job by its ticket.
fn read_replies(
    program: &Path,
    submission: &Submission,
) -> io::Result<Option<Result<Files, Refusal>>> {
    let timeout = match submission.wait {
        Wait::AtMost(wait) | Wait::NoPush(wait) => Some(wait.max(MIN_TIMEOUT)),
        Wait::AlreadyHeld => Some(MIN_TIMEOUT),
        Wait::ToTheEnd => None,
    };
    let deadline = timeout.map(|timeout| Instant::now() + timeout + GRACE);

    // Written while both ends are ours, so that it can raise no SIGPIPE in sbatch.
    let (mut ours, theirs) = UnixStream::pair()?;
    ours.set_write_timeout(Some(GRACE))?;
    ours.write_all(&[serde_json::to_vec(submission)?, vec![b'\n']].concat())?;
    // It gets none of sbatch's streams: `$(sbatch ...)` would wait for whatever kept one open.
    let mut child = Command::new(program)
        .args(["auto", "submit"])
        .stdin(OwnedFd::from(theirs.try_clone()?))
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .spawn()?;

    let mut replies = BufReader::new(Until(&ours, deadline));
    let mut timed_out = false;
    let mut line = Vec::new();
    let answer = loop {
        match replies.read_until(b'\n', &mut line) {
            Ok(0) if timed_out => return Ok(None),
            Ok(0) => return Err(io::Error::other("it ended without an answer")),
            Ok(_) => {}
            Err(error) if timed_out => return Err(error),
            Err(_) => {
                // From here azsync's writes fail, and what it wrote before can still be read. So the
                // two agree on whether a last-moment `Go` was heard.
                ours.shutdown(Shutdown::Read)?;
                (timed_out, replies.get_mut().1) = (true, None);
                continue;
            }
        }
        match serde_json::from_slice(&std::mem::take(&mut line))? {
            Reply::Say(text) => boundary::log(Level::Info, &text),
            Reply::Insist(text) => boundary::log(Level::Notice, &text),
            Reply::Refuse(refusal) => break Err(refusal),
            Reply::Go => break Ok(Files::AsAsked),
            Reply::Hold => break Ok(Files::NotYet),
        }
    };
    // If it has yet to exit, it is collected when sbatch does.
    let _ = child.try_wait();
    Ok(Some(answer))
}
