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
use crate::line::{Accepted, Ask, Line, NotHeld, Patience, Retried};

/// Each has a thread. A workflow manager makes a few dozen at once.
const CALLS_FOR_A_USER: usize = 256;

/// Above Slurm's usual MaxJobCount.
const TICKETS_FOR_A_USER: usize = 100_000;

const TO_SPEAK: Duration = Duration::from_secs(5);

/// `azsync push` does not need Slurm, so it does not wait long for it.
const FOR_SLURM: Duration = Duration::from_secs(8);
const FOR_A_RETRY: Duration = Duration::from_secs(30);

pub fn listen() -> io::Result<UnixListener> {
    let path = Path::new(MOVER_SOCKET);
    if UnixStream::connect(path).is_ok() {
        return Err(io::Error::other("a mover is running on this host already"));
    }
    let folder = path.parent().expect("it is absolute");
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    // A mover that was killed has left it.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

impl Mover {
    pub fn serve_callers(&'static self, listener: &UnixListener) {
        for stream in listener.incoming().flatten() {
            let Ok(peer) = rustix::net::sockopt::socket_peercred(&stream) else {
                continue;
            };
            let uid = peer.uid.as_raw();
            let admitted = self.with_user(uid, |user| {
                let has_room =
                    user.callers < CALLS_FOR_A_USER && user.board.tickets() < TICKETS_FOR_A_USER;
                user.callers += usize::from(has_room);
                has_room
            });
            // The job of a caller who is turned away gets a ticket, and is found by that.
            if admitted && stream.set_write_timeout(Some(TO_SPEAK)).is_ok() {
                std::thread::spawn(move || {
                    // A caller who has gone needs no answer.
                    let _ = self.answer(uid, Line::new(stream));
                    self.with_user(uid, |user| user.callers -= 1);
                });
            }
        }
    }

    fn answer(&self, uid: u32, mut line: Line) -> io::Result<()> {
        match line.receive(Some(Instant::now() + TO_SPEAK))? {
            Ask::Push { claim, patience } => self.push_for(uid, line, claim, patience),
            Ask::Look => {
                self.with_user(uid, |user| user.expect_news(Instant::now()));
                Ok(())
            }
            Ask::Retry => line.send(&self.retry(uid)),
        }
    }

    fn push_for(
        &self,
        uid: u32,
        mut line: Line,
        mut claim: Claim,
        patience: Patience,
    ) -> io::Result<()> {
        let (settings, now) = (self.settings(), Instant::now());
        claim
            .regions
            .retain(|region| settings.config.regions.contains_key(region));
        let usual_wait = settings.config.submit.wait.duration();
        let is_slow = |region| {
            self.transfers
                .lock()
                .freshness
                .is_slow(uid, region, usual_wait)
        };
        let is_slow = claim.regions.iter().any(is_slow);
        let ticket = claim.ticket.clone();
        let took = Duration::try_from(Timestamp::now().duration_since(ticket.issued()));
        let (in_a_run, busy_for) = self.with_user(uid, |user| {
            user.note_event(now);
            let busy_for = user.board.pushing_for(&claim.regions, now);
            let may_be_put_off = patience != Patience::Endless;
            (
                user.board
                    .submit(claim, may_be_put_off, now, took.unwrap_or_default()),
                busy_for,
            )
        });
        let (worth_waiting, deadline) = match patience {
            Patience::None => (false, None),
            Patience::For(wait) => (
                !in_a_run && !is_slow && busy_for < wait,
                now.checked_add(wait),
            ),
            Patience::Endless => (true, None),
        };
        let mut not_held = line
            .send(&Accepted {
                worth_waiting,
                in_a_run,
            })
            .is_ok()
            && worth_waiting;
        if not_held {
            self.wait_for(uid, deadline, |user| user.board.answer(&ticket).is_some());
            let answer = self.with_user(uid, |user| user.board.answer(&ticket).cloned());
            let last_word = Some(Instant::now() + TO_SPEAK);
            not_held = line.send(&answer).is_ok() && line.receive::<NotHeld>(last_word).is_ok();
        }
        self.with_user(uid, |user| {
            user.board.caller_left(&ticket, !not_held, Instant::now());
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
            user.board.hurry(now);
            user.fetches
                .retain(|_, fetch| !matches!(fetch, super::user::Fetch::Failed(_)));
            user.look_now(now);
        });
        self.wait_for(uid, Some(now + FOR_SLURM), |user| user.looked >= Some(now));
        // The look may have found tickets that another host's mover was given time for.
        let has_tickets = self.with_user(uid, |user| {
            user.board.hurry(Instant::now());
            user.looked >= Some(now) && user.board.tickets() > 0
        });
        if has_tickets {
            self.wait_for(uid, Some(now + FOR_A_RETRY), |user| {
                user.has_settled_since(now)
            });
        }
        self.with_user(uid, |user| Retried {
            released: std::mem::take(&mut user.released)
                .iter()
                .map(ToString::to_string)
                .collect(),
            still_waiting: user.board.waiting_for_a_push(),
        })
    }
}
