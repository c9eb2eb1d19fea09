//! Answers `sbatch` and `azsync push` on this host.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use azburst_plugin_protocol::handoff::MOVER_SOCKET;
use jiff::Timestamp;

use super::{Claim, Mover};
use crate::socket::{Accepted, Ask, Connection, NotHeld, Retried, WaitLimit};

/// Each client has a thread. A workflow manager opens a few dozen at once.
const MAX_CLIENTS_PER_USER: usize = 256;

/// Above Slurm's usual MaxJobCount.
const MAX_TICKETS_PER_USER: usize = 100_000;

const MESSAGE_TIMEOUT: Duration = Duration::from_secs(5);

/// `azsync push` does not need Slurm, so it does not wait long for it.
const SLURM_TIMEOUT: Duration = Duration::from_secs(8);
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn listen() -> io::Result<UnixListener> {
    let path = Path::new(MOVER_SOCKET);
    if UnixStream::connect(path).is_ok() {
        return Err(io::Error::other("a mover is running on this host already"));
    }
    let folder = path.parent().expect("it is absolute");
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    // A mover that was killed leaves its socket behind.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

impl Mover {
    pub fn serve_clients(&'static self, listener: &UnixListener) {
        for stream in listener.incoming().flatten() {
            let Ok(peer) = rustix::net::sockopt::socket_peercred(&stream) else {
                continue;
            };
            let uid = peer.uid.as_raw();
            let admitted = self.with_user(uid, |user| {
                let has_room = user.clients < MAX_CLIENTS_PER_USER
                    && user.tracker.tickets() < MAX_TICKETS_PER_USER;
                user.clients += usize::from(has_room);
                has_room
            });
            // The job of a client who is turned away gets a ticket, and is found by that.
            if admitted && stream.set_write_timeout(Some(MESSAGE_TIMEOUT)).is_ok() {
                std::thread::spawn(move || {
                    // A client who has gone needs no answer.
                    let _ = self.answer(uid, Connection::new(stream));
                    self.with_user(uid, |user| user.clients -= 1);
                });
            }
        }
    }

    fn answer(&self, uid: u32, mut connection: Connection) -> io::Result<()> {
        match connection.receive(Some(Instant::now() + MESSAGE_TIMEOUT))? {
            Ask::Push { claim, wait_limit } => self.push_for(uid, connection, claim, wait_limit),
            Ask::Look => {
                self.with_user(uid, |user| user.expect_job(Instant::now()));
                Ok(())
            }
            Ask::Retry => connection.send(&self.retry(uid)),
        }
    }

    fn push_for(
        &self,
        uid: u32,
        mut connection: Connection,
        mut claim: Claim,
        wait_limit: WaitLimit,
    ) -> io::Result<()> {
        let (settings, now) = (self.settings(), Instant::now());
        claim
            .regions
            .retain(|region| settings.config.regions.contains_key(region));
        let usual_wait = settings.config.submit.wait.duration();
        let is_slow = claim.regions.iter().any(|region| {
            let freshness = &self.transfers.lock().freshness;
            freshness.is_slow(uid, region, usual_wait)
        });
        let ticket = claim.ticket.clone();
        let took = Duration::try_from(Timestamp::now().duration_since(ticket.issued()));
        let (took, may_be_put_off) = (took.unwrap_or_default(), wait_limit != WaitLimit::Endless);
        let (in_a_run, busy_for) = self.with_user(uid, |user| {
            user.note_event(now);
            let busy_for = user.tracker.pushing_for(&claim.regions, now);
            let in_a_run = user.tracker.submit(claim, may_be_put_off, now, took);
            (in_a_run, busy_for)
        });
        let (worth_waiting, deadline) = match wait_limit {
            WaitLimit::None => (false, None),
            WaitLimit::For(wait) => (
                !in_a_run && !is_slow && busy_for < wait,
                now.checked_add(wait),
            ),
            WaitLimit::Endless => (true, None),
        };
        let accepted = Accepted {
            worth_waiting,
            in_a_run,
        };
        let mut not_held = connection.send(&accepted).is_ok() && worth_waiting;
        if not_held {
            self.wait_for(uid, deadline, |user| user.tracker.answer(&ticket).is_some());
            let answer = self.with_user(uid, |user| user.tracker.answer(&ticket).cloned());
            let deadline = Some(Instant::now() + MESSAGE_TIMEOUT);
            not_held =
                connection.send(&answer).is_ok() && connection.receive::<NotHeld>(deadline).is_ok();
        }
        self.with_user(uid, |user| {
            user.tracker.client_left(&ticket, !not_held, Instant::now());
            user.note_event(Instant::now());
        });
        Ok(())
    }

    /// Which tickets the user's own push covered could be told only by comparing the clocks of login
    /// nodes. So another follows, which has little or nothing to copy.
    fn retry(&self, uid: u32) -> Retried {
        let now = Instant::now();
        let by_hand = self.settings().config.submit.first_push_by_hand;
        self.with_user(uid, |user| {
            user.has_pushed_by_hand = by_hand;
            user.released.clear();
            user.tracker.hurry(now);
            user.fetches
                .retain(|_, fetch| !matches!(fetch, super::user::Fetch::Failed(_)));
            user.look_now(now);
        });
        self.wait_for(uid, Some(now + SLURM_TIMEOUT), |user| {
            user.looked >= Some(now)
        });
        // The look may have found tickets that another host's mover was given time for.
        let has_tickets = self.with_user(uid, |user| {
            user.tracker.hurry(Instant::now());
            user.looked >= Some(now) && user.tracker.tickets() > 0
        });
        if has_tickets {
            self.wait_for(uid, Some(now + RETRY_TIMEOUT), |user| {
                user.has_settled_since(now)
            });
        }
        self.with_user(uid, |user| Retried {
            released: std::mem::take(&mut user.released)
                .iter()
                .map(ToString::to_string)
                .collect(),
            still_waiting: user.tracker.waiting_for_a_push(),
        })
    }
}
