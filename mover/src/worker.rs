//! The process that pushes for a user's jobs on one host, and releases them.
//!
//! Pushing, talking to Slurm and answering `sbatch` each have a thread, so that a dropped link or a
//! stopped controller holds up only its own part.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixListener;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use azburst_copier::Progress;
use azburst_policy::pushes::{Activity, Doing, HEARTBEAT, process_runs};
use azburst_policy::{RegionName, Ticket};
use azburst_slurm::JobLabel;
use jiff::Timestamp;

use super::board::{Batch, Board};
use super::line::{Accepted, Ask, Line, NotHeld, Patience};
use super::release::{Releaser, Sighting};
use super::{Context, round};

/// An idle worker stays at least this long, to recognise a run of submissions.
const LINGER: Duration = Duration::from_secs(1);

/// Time for another login node's worker to deal with a ticket of its own.
const COURTESY: Duration = Duration::from_secs(2);

const LOOK_PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(15));

struct Worker<'a> {
    context: &'a Context,
    /// It serves a socket, and stays for jobs that wait on others.
    detached: bool,
    by_hand: bool,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    board: Board,
    pushes: BTreeMap<RegionName, UnderWay>,
    /// Slurm must be asked before the worker may end.
    must_look: bool,
    /// Slurm is asked often just after this, and seldom long after.
    last_event: Instant,
    ending: bool,
}

impl State {
    /// The regions whose pushes have about a boot's time left, and burstd has not been told.
    fn wanting_machines(&self) -> Vec<RegionName> {
        let pushes = self.pushes.iter();
        let wanting = pushes.filter(|(_, push)| push.nearly_done && !push.machines_asked_for);
        wanting.map(|(region, _)| region.clone()).collect()
    }
}

struct UnderWay {
    began: Instant,
    doing: Doing,
    nearly_done: bool,
    machines_asked_for: bool,
}

pub struct Finished {
    pub released: Vec<JobLabel>,
    pub still_held: usize,
}

impl Finished {
    /// What is held, without doing anything about it.
    pub fn untouched(context: &Context) -> Self {
        Self {
            released: Vec::new(),
            still_held: Sighting::take(context).map_or(0, |seen| seen.claims(context).len()),
        }
    }
}

/// Pushes for the jobs that are held now and releases them, in the foreground.
pub fn finish(context: &Context, by_hand: bool) -> Finished {
    let worker = Worker::new(context, false, by_hand);
    let released = std::thread::scope(|scope| worker.work(scope));
    let still_held = worker.state().board.tickets();
    Finished {
        released,
        still_held,
    }
}

/// Serves the socket on standard input, and ends the process when nothing is left to do.
pub fn serve() -> io::Result<()> {
    detach()?;
    // With one thread lost, the others would keep up the look of a push that is under way.
    std::panic::set_hook(Box::new(|_| std::process::exit(101)));
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    // ssh's master outlives us, and must not keep the name.
    nix::unistd::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let context = Context::load()?;
    let worker = &Worker::new(&context, true, false);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for line in listener.incoming().flatten().filter_map(Line::trusted) {
                scope.spawn(|| worker.answer(line));
            }
        });
        worker.work(scope);
        std::process::exit(0)
    })
}

/// Leaves the terminal's session, and closes what `sbatch` inherited, such as a script's lock.
fn detach() -> io::Result<()> {
    nix::unistd::setsid()?;
    let open = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> = open
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // One of them was the listing's own.
        let _ = nix::unistd::close(descriptor);
    }
    Ok(())
}

impl<'a> Worker<'a> {
    fn new(context: &'a Context, detached: bool, by_hand: bool) -> Self {
        let retry_for = if by_hand {
            Duration::ZERO
        } else {
            context.config.submit.retry_for.duration()
        };
        let state = State {
            board: Board::new(retry_for),
            pushes: BTreeMap::new(),
            must_look: !detached,
            last_event: Instant::now(),
            ending: false,
        };
        Self {
            context,
            detached,
            by_hand,
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    fn work<'s>(&'s self, scope: &'s std::thread::Scope<'s, '_>) -> Vec<JobLabel> {
        scope.spawn(|| self.push_when_due(scope));
        let heartbeat = scope.spawn(|| self.show_activity());
        let released = self.watch_slurm();
        // A panic there has cost only `azjob`'s explanation.
        let _ = heartbeat.join();
        released
    }

    fn answer(&self, mut line: Line) -> io::Result<()> {
        let ask = line.receive(Some(Instant::now() + COURTESY))?;
        let now = Instant::now();
        let mut state = self.state();
        if state.ending {
            // The caller starts the next worker when this one's exit cuts the line, and not before.
            drop(state);
            return line.receive(None);
        }
        let Ask::Push { claim, patience } = ask else {
            state.board.revive(now);
            self.event(state, true);
            return line.send(&Accepted::default());
        };
        let (ticket, regions) = (claim.ticket.clone(), claim.regions.clone());
        let took = Duration::try_from(Timestamp::now().duration_since(ticket.issued()));
        let may_be_put_off = patience != Patience::Endless;
        let in_a_run = state
            .board
            .submit(claim, may_be_put_off, now, took.unwrap_or_default());
        let ahead = regions.iter().filter_map(|region| state.pushes.get(region));
        let busy_for = ahead.map(|push| now - push.began).max().unwrap_or_default();
        self.event(state, false);

        let worth_waiting = match patience {
            Patience::None => false,
            Patience::For(wait) => {
                let (log, usual) = (
                    &self.context.log,
                    self.context.config.submit.wait.duration(),
                );
                !in_a_run
                    && busy_for < wait
                    && !round::is_known_to_be_slow(
                        log.records().filter(|push| regions.contains(&push.region)),
                        usual,
                    )
            }
            Patience::Endless => true,
        };
        let mut not_held = line
            .send(&Accepted {
                worth_waiting,
                in_a_run,
            })
            .is_ok()
            && worth_waiting;
        if not_held {
            let deadline = match patience {
                Patience::For(wait) => Some(now + wait),
                _ => None,
            };
            let state = self.wait_until(deadline, |state| state.board.answer(&ticket).is_some());
            let answer = state.board.answer(&ticket).cloned();
            drop(state);
            not_held = line.send(&answer).is_ok() && line.receive::<NotHeld>(None).is_ok();
        }
        let mut state = self.state();
        state.board.caller_left(&ticket, !not_held, Instant::now());
        self.event(state, false);
        Ok(())
    }

    fn push_when_due<'s>(&'s self, scope: &'s std::thread::Scope<'s, '_>) {
        let mut state = self.state();
        while !state.ending {
            let began = Instant::now();
            let Some(batch) = state.board.begin_push(began) else {
                let due = state.board.next_push();
                state = self.pause(state, due);
                continue;
            };
            let push = UnderWay {
                began,
                doing: Doing::Starting,
                nearly_done: false,
                machines_asked_for: false,
            };
            state.pushes.insert(batch.region.clone(), push);
            self.event(state, false);
            scope.spawn(move || self.push(&batch));
            state = self.state();
        }
    }

    fn push(&self, batch: &Batch) {
        let note = |progress| self.note(&batch.region, progress);
        let answer = round::push(&self.context.refreshed(), batch, self.by_hand, &note);
        let mut state = self.state();
        state.pushes.remove(&batch.region);
        state.board.end_push(batch, &answer, Instant::now());
        self.event(state, true);
    }

    fn note(&self, region: &RegionName, progress: Progress) {
        let Progress::Copying { done, total, left } = progress else {
            return;
        };
        let mut state = self.state();
        let Some(push) = state.pushes.get_mut(region) else {
            return;
        };
        let percent = done.bytes.saturating_mul(100).checked_div(total.bytes);
        push.doing = Doing::Copying {
            percent: percent.unwrap_or(100).min(99) as u8,
            seconds_left: left.as_secs() + 1,
        };
        // Until the copy has run for a while, the time left is a guess.
        let is_measured = push.began.elapsed() > COURTESY && done.bytes > 0;
        let boot_time = self.context.config.submit.boot_time.duration();
        if is_measured && left <= boot_time && !push.nearly_done {
            push.nearly_done = true;
            self.event(state, false);
        }
    }

    /// Returns the jobs that it released, when there is nothing left to do.
    fn watch_slurm(&self) -> Vec<JobLabel> {
        let mut releaser = Releaser::new(self.context);
        let mut looked = None::<Instant>;
        let mut state = self.state();
        loop {
            let now = Instant::now();
            let wanted = state.board.awaits_slurm()
                || !releaser.is_settled()
                || !state.wanting_machines().is_empty();
            // In a run, events never cease, and each look lists the run's every job.
            let shortest = LOOK_PAUSES.0 + Duration::from_millis(state.board.tickets() as u64);
            let pause = ((now - state.last_event) / 8)
                .min(LOOK_PAUSES.1)
                .max(shortest);
            let next_look = looked.map_or(now, |looked| looked + pause);
            let is_busy = state.board.is_busy(self.detached)
                || !state.pushes.is_empty()
                || !releaser.is_settled();
            let linger = if self.detached {
                LINGER
            } else {
                Duration::ZERO
            };
            let leave_at = (state.last_event + linger)
                .max(state.board.end_of_run().unwrap_or(state.last_event));

            if state.must_look || (wanted && next_look <= now) {
                state.must_look = false;
                drop(state);
                let answered = self.look(&mut releaser);
                (state, looked) = (self.state(), Some(Instant::now()));
                state.ending = !answered && self.by_hand;
            } else if !is_busy && leave_at <= now {
                state.ending = true;
            } else {
                let wake = [wanted.then_some(next_look), (!is_busy).then_some(leave_at)];
                state = self.pause(state, wake.into_iter().flatten().min());
            }
            if state.ending {
                self.changed.notify_all();
                return releaser.released.into_iter().collect();
            }
        }
    }

    /// False if Slurm did not answer.
    fn look(&self, releaser: &mut Releaser) -> bool {
        let asked = Instant::now();
        let context = &self.context.refreshed();
        let Ok(sighting) = Sighting::take(context) else {
            return false;
        };
        let claims = sighting.claims(context);
        let here = Ticket::host_label(&self.context.host);
        let first_push_of = |ticket: &Ticket| match self.detached && ticket.host() != here {
            true => asked + COURTESY,
            false => asked,
        };
        let mut state = self.state();
        let sbatch_runs = |ticket: &Ticket| process_runs(ticket.pid());
        let ready = state
            .board
            .observe(claims, asked, sbatch_runs, first_push_of);
        let wanting_machines = state.wanting_machines();
        drop(state);
        self.changed.notify_all();

        releaser.release(context, &sighting, &ready);
        for region in wanting_machines {
            let is_next = |ticket: &Ticket| self.state().board.is_last_push_for(ticket, &region);
            if sighting.prepare_machines(context, is_next)
                && let Some(push) = self.state().pushes.get_mut(&region)
            {
                push.machines_asked_for = push.nearly_done;
            }
        }
        true
    }

    /// Keeps a note in the home of what this worker is doing, for as long as it has tickets.
    fn show_activity(&self) {
        let doing = |state: &State| match (
            state.pushes.values().next().map(|push| &push.doing),
            state.board.retrying(),
        ) {
            _ if !state.board.is_busy(true) => None,
            (Some(copying @ Doing::Copying { .. }), _) => Some(copying.clone()),
            (_, Some(why)) => Some(Doing::Retrying(why.into())),
            (Some(_), None) => Some(Doing::Starting),
            (None, None) => Some(Doing::Waiting),
        };
        let kind = |doing: &Option<Doing>| doing.as_ref().map(std::mem::discriminant);
        let (host, pid, log) = (&self.context.host, std::process::id(), &self.context.log);
        let mut shown = None;
        loop {
            let next_beat = Instant::now() + HEARTBEAT.unsigned_abs();
            let state = self.wait_until(Some(next_beat), |state| {
                state.ending || kind(&doing(state)) != kind(&shown)
            });
            let ending = state.ending;
            shown = doing(&state).filter(|_| !ending);
            drop(state);
            // Without the note, `azjob` says less.
            let _ = match shown.clone() {
                Some(doing) => log.show(&Activity {
                    host: host.clone(),
                    pid,
                    at: Timestamp::now(),
                    doing,
                }),
                None => log.withdraw(host, pid),
            };
            if ending {
                return;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn event(&self, mut state: MutexGuard<State>, look_now: bool) {
        state.last_event = Instant::now();
        state.must_look |= look_now;
        self.changed.notify_all();
    }

    /// Sleeps until something changes, or until the given time.
    fn pause<'s>(
        &self,
        state: MutexGuard<'s, State>,
        until: Option<Instant>,
    ) -> MutexGuard<'s, State> {
        let left = until.map_or(Duration::MAX, |until| {
            until.saturating_duration_since(Instant::now())
        });
        self.changed
            .wait_timeout(state, left)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    fn wait_until(
        &self,
        deadline: Option<Instant>,
        holds: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let mut state = self.state();
        while !holds(&state) && deadline.is_none_or(|end| Instant::now() < end) {
            state = self.pause(state, deadline);
        }
        state
    }
}
