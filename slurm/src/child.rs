//! Runs a program with a deadline, and with neither a fork nor a thread.
//!
//! The crates for this use one or the other. A fork stalls every thread of a machine that has hundreds
//! of jobs, and the plugin may start no thread in `sbatch`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::process::{ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;

/// Fails with [`ErrorKind::TimedOut`] if it had to kill the program.
pub(crate) fn output(command: &mut Command, deadline: Duration) -> io::Result<Output> {
    // A file never fills up, so only one stream needs watching.
    let mut errors = File::from(memfd_create("stderr", MemfdFlags::CLOEXEC)?);
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.stderr(errors.try_clone()?).spawn()?;
    let pipe = child.stdout.take().ok_or(ErrorKind::BrokenPipe)?;
    // It is ours and not yet waited for, so the kill cannot reach another process.
    let stdout = read_by(pipe, Instant::now() + deadline).inspect_err(|_| drop(child.kill()));
    let (status, mut stderr) = (child.wait(), Vec::new());
    errors.rewind()?;
    errors.read_to_end(&mut stderr)?;
    Ok(Output {
        stdout: stdout?,
        status: status?,
        stderr,
    })
}

fn read_by(mut pipe: ChildStdout, end: Instant) -> io::Result<Vec<u8>> {
    let (mut all, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    loop {
        let left = Timespec::try_from(end.saturating_duration_since(Instant::now())).ok();
        match poll(&mut [PollFd::new(&pipe, PollFlags::IN)], left.as_ref()) {
            Ok(0) => return Err(ErrorKind::TimedOut.into()),
            Ok(_) => match pipe.read(&mut buffer)? {
                0 => return Ok(all),
                length => all.extend_from_slice(&buffer[..length]),
            },
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, seconds: f64) -> io::Result<Output> {
        let deadline = Duration::from_secs_f64(seconds);
        output(Command::new("sh").args(["-c", script]), deadline)
    }

    #[test]
    fn both_streams_come_whole_however_long_they_are() {
        let script = "head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero; exit 3";
        let ran = run(script, 60.0).unwrap();
        assert_eq!((ran.stdout.len(), ran.stderr.len()), (200_000, 300_000));
        assert_eq!(ran.status.code(), Some(3));
    }

    #[test]
    fn a_program_that_hangs_is_killed() {
        let error = run("echo some; exec sleep 1000", 0.1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
}
