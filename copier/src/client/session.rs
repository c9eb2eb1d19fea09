//! One conversation with a server: the processes that carry it, and what their failures mean.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::ssh::Ssh;
use super::{Remote, Site};
use crate::fs::delays;
use crate::parallel::lock;
use crate::path::Printable;
use crate::protocol::{End, Hello, Message, Transport, Wire, greeting};
use crate::{Error, Result};

/// For ssh to say why the connection ended, once it has.
const LAST_WORDS: Duration = Duration::from_millis(300);
const MOST_STDERR: u64 = 16 << 10;

pub struct Session<'a> {
    pub wire: Wire,
    remote: &'a Remote,
    ssh: Option<Ssh<'a>>,
    children: Mutex<Vec<Child>>,
    /// All that the first child wrote to stderr, once it has closed it.
    stderr: crossbeam_channel::Receiver<Vec<u8>>,
}

impl<'a> Session<'a> {
    /// Sends `first` along with the greeting, which saves a round trip.
    pub fn open(site: &'a Site, remote: &'a Remote, first: &Message) -> Result<Self> {
        let settings = &site.settings;
        let ssh = Ssh::to(remote, settings);
        // A mounted home has no link that could go silent.
        let (mut command, timeout) = match &ssh {
            Some(ssh) => (ssh.shared(), settings.timeout.duration()),
            None => (own_server(), Duration::ZERO),
        };
        let program = command.get_program().display().to_string();
        let not_run = |cause| Error::Local(format!("cannot run {program}: {cause}"));
        let transport = Transport::new(settings.bandwidth.bytes()).map_err(not_run)?;
        transport.set_timeout(ssh.as_ref().map_or(Duration::ZERO, Ssh::greeting_timeout));
        let (mut child, input, mut output) =
            start(command.stderr(Stdio::piped()), &transport).map_err(not_run)?;
        let stderr = collect_stderr(&mut child).map_err(not_run)?;
        let greeted = greeting::write(&mut output, None);
        let session = Self {
            wire: Wire::new(transport, output, ssh.is_some()),
            remote,
            ssh,
            children: Mutex::new(vec![child]),
            stderr,
        };
        let hello = Hello {
            home: remote.choice(),
            timeout_ms: timeout.as_millis() as u32,
        };
        session.talk(|wire| {
            let mut outbox = wire.outbox();
            outbox.add(&Message::Hello(hello))?;
            let sent = greeted.and(outbox.end_with(first));
            // A server of another version says so and hangs up, which fails what was sent.
            let mut input = input.timed();
            greeting::read(&mut input).and(sent)?;
            wire.transport.set_timeout(timeout);
            wire.streams().listen(input)?;
            wire.keep_alive(timeout)
        })?;
        Ok(session)
    }

    /// Runs part of the conversation, and gives a broken connection its cause.
    pub fn talk<T>(&self, part: impl FnOnce(&Wire) -> Result<T>) -> Result<T> {
        part(&self.wire).map_err(|error| match error {
            Error::Unreachable(how) => self.explain(&how),
            other => other,
        })
    }

    fn explain(&self, how: &str) -> Error {
        self.wire.transport.close();
        let said = self.stderr.recv_timeout(LAST_WORDS).unwrap_or_default();
        let said = String::from_utf8_lossy(&said);
        let mut lines = said.lines().map(str::trim).filter(|line| !line.is_empty());
        let last = lines.next_back().unwrap_or(how);
        let why = Printable(last.trim_end_matches('.').as_bytes());
        let Some(ssh) = &self.ssh else {
            return Error::Unreachable(format!(
                "the copy to or from {} broke off: {why}. Run it again",
                self.remote
            ));
        };
        ssh.abandon_shared();
        Error::Unreachable(format!(
            "cannot reach the file server {}: {why}. Try again, and tell your administrator if it lasts",
            ssh.login.host
        ))
    }

    /// Opens the site's other streams in the background. A copy can do without them.
    pub fn widen(&self, token: u128) {
        let Some(ssh) = &self.ssh else { return };
        for _ in 1..ssh.login.settings.streams {
            let started = start(ssh.separate().stderr(Stdio::null()), &self.wire.transport);
            let Ok((child, mut input, mut output)) = started else {
                return;
            };
            lock(&self.children).push(child);
            let streams = self.wire.streams().clone();
            let _ = std::thread::Builder::new().spawn(move || {
                greeting::write(&mut output, Some(token))?;
                greeting::read(&mut input)?;
                streams.add(input, output)
            });
        }
    }
}

/// Puts one question after another to a server, in a session that it opens for the first.
pub struct Asker<'a> {
    pub site: &'a Site,
    remote: &'a Remote,
    session: Option<Session<'a>>,
}

impl<'a> Asker<'a> {
    pub fn new(site: &'a Site, remote: &'a Remote) -> Result<Self> {
        remote.check_apart(site, &site.skip_rules()?.1)?;
        let session = None;
        Ok(Self {
            site,
            remote,
            session,
        })
    }

    pub(super) fn ask(&mut self, question: &Message) -> Result<&Session<'a>> {
        match &mut self.session {
            Some(session) => session.talk(|wire| wire.send(question)).map(|()| &*session),
            none => Ok(none.insert(Session::open(self.site, self.remote, question)?)),
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.wire.hang_up();
        for child in lock(&self.children).iter_mut() {
            // ssh could wait long for a dead link. Our own server tidies up and ends by itself.
            if self.ssh.is_some() {
                let _ = child.kill();
            }
            let _ = child.wait();
        }
    }
}

fn own_server() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap_or("azsync".into()));
    command.args(["serve", "--any-home", "--mounted"]);
    command
}

fn start(command: &mut Command, transport: &Arc<Transport>) -> io::Result<(Child, End, End)> {
    let ((input, theirs_out), (theirs_in, output)) = (io::pipe()?, io::pipe()?);
    let (input, output) = (transport.end(input)?, transport.end(output)?);
    let child = command.stdin(theirs_in).stdout(theirs_out).spawn();
    // The command keeps its copies of the pipes, which would hide the child's end.
    command.stdin(Stdio::null()).stdout(Stdio::null());
    Ok((child?, input, output))
}

fn collect_stderr(child: &mut Child) -> io::Result<crossbeam_channel::Receiver<Vec<u8>>> {
    let (all, collected) = crossbeam_channel::bounded(1);
    let mut stderr = BufReader::new(child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?);
    std::thread::Builder::new().spawn(move || {
        let mut text = Vec::new();
        for line in (&mut stderr)
            .take(MOST_STDERR)
            .split(b'\n')
            .map_while(io::Result::ok)
        {
            match line.starts_with(delays::NOTICE.as_bytes()) {
                true => drop(writeln!(io::stderr(), "{}", Printable(&line))),
                false => text.extend(line.iter().chain(b"\n")),
            }
        }
        let _ = all.send(text);
        io::copy(&mut stderr, &mut io::sink())
    })?;
    Ok(collected)
}
