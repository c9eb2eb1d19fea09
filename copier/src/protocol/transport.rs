//! Reads and writes on the streams of one session, which can time out, be paced and be cut short.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::Error;
use crate::parallel::lock;

/// The timeout can change during a wait, so a wait is made of steps of this length.
const STEP: Duration = Duration::from_millis(250);

/// What all the streams of a session share.
pub struct Transport {
    /// Becomes readable, and so ends every wait, when its other end is dropped.
    closed: PipeReader,
    open: Mutex<Option<PipeWriter>>,
    /// Zero for no cap.
    bytes_per_second: u64,
    /// When the bytes so far would have been sent at the capped rate.
    paid_until: Mutex<Instant>,
    bytes: AtomicU64,
    timeout_ms: AtomicU64,
    failure: OnceLock<Error>,
}

impl Transport {
    pub fn new(bytes_per_second: u64) -> io::Result<Arc<Self>> {
        let (closed, open) = io::pipe()?;
        Ok(Arc::new(Self {
            closed,
            open: Mutex::new(Some(open)),
            bytes_per_second,
            paid_until: Mutex::new(Instant::now()),
            bytes: AtomicU64::new(0),
            timeout_ms: AtomicU64::new(0),
            failure: OnceLock::new(),
        }))
    }

    pub fn end(self: &Arc<Self>, fd: impl Into<OwnedFd>) -> io::Result<End> {
        let fd = fd.into();
        rustix::io::ioctl_fionbio(&fd, true)?;
        // Fewer wake-ups where it is a pipe, and nothing lost where it is not.
        let _ = rustix::pipe::fcntl_setpipe_size(&fd, 1 << 20);
        Ok(End {
            fd,
            transport: self.clone(),
            timed: false,
        })
    }

    pub fn close(&self) {
        lock(&self.open).take();
    }

    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.close();
    }

    /// The first failure on any stream, of which `later` may be only a consequence.
    pub fn failure(&self, later: Error) -> Error {
        self.failure.get().cloned().unwrap_or(later)
    }

    /// How long a read of a timed end may wait. Zero is for ever.
    pub fn set_timeout(&self, timeout: Duration) {
        self.timeout_ms.store(timeout.as_millis() as u64, Relaxed);
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Returns false if the transport was closed meanwhile.
    pub fn pause(&self, time: Duration) -> bool {
        let mut closed = [PollFd::new(&self.closed, PollFlags::IN)];
        !poll(&mut closed, Timespec::try_from(time).ok().as_ref()).is_ok_and(|ready| ready > 0)
    }

    /// Under a cap, a twentieth of a second's worth, so that the flow is even.
    fn ration(&self, wish: usize) -> usize {
        match self.bytes_per_second {
            0 => wish,
            rate => wish.min((rate / 20).max(64) as usize),
        }
    }

    fn count(&self, bytes: usize) {
        self.bytes.fetch_add(bytes as u64, Relaxed);
        if self.bytes_per_second > 0 {
            let cost = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
            let now = Instant::now();
            let mut paid_until = lock(&self.paid_until);
            // A little credit makes up for sleeps that overrun.
            *paid_until = (*paid_until).max(now - Duration::from_millis(20)) + cost;
            let wait = paid_until.saturating_duration_since(now);
            drop(paid_until);
            self.pause(wait);
        }
    }
}

/// One direction of one stream.
pub struct End {
    fd: OwnedFd,
    transport: Arc<Transport>,
    timed: bool,
}

impl End {
    /// Makes silence an error, for as long as the transport has a timeout.
    pub fn timed(self) -> Self {
        let timed = true;
        Self { timed, ..self }
    }

    /// Closes the stream, though other threads still hold this end. Their writes then fail.
    pub fn shut(&mut self) {
        if let Ok(unwritable) = self.transport.closed.try_clone() {
            self.fd = unwritable.into();
        }
    }

    pub fn fd(&self) -> &OwnedFd {
        &self.fd
    }

    fn when_ready(
        &self,
        event: PollFlags,
        mut attempt: impl FnMut() -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        let mut silence = Duration::ZERO;
        loop {
            match attempt() {
                Err(Errno::AGAIN | Errno::INTR) => {}
                done => return Ok(done.inspect(|&bytes| self.transport.count(bytes))?),
            }
            let timeout = Duration::from_millis(self.transport.timeout_ms.load(Relaxed));
            if self.timed && !timeout.is_zero() && silence >= timeout {
                return Err(ErrorKind::TimedOut.into());
            }
            let mut waits = [
                PollFd::new(&self.fd, event),
                PollFd::new(&self.transport.closed, PollFlags::IN),
            ];
            let (step, began) = (Timespec::try_from(STEP).ok(), Instant::now());
            match poll(&mut waits, step.filter(|_| self.timed).as_ref()) {
                Ok(_) if !waits[1].revents().is_empty() => return Err(ErrorKind::BrokenPipe.into()),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            // A step overruns if this process was stopped or its host stalled. Then ssh could not run
            // either, so that time says nothing of the other end.
            silence += began.elapsed().min(STEP);
        }
    }
}

impl Read for End {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.transport.ration(buffer.len());
        self.when_ready(PollFlags::IN, || {
            rustix::io::read(&self.fd, &mut buffer[..length])
        })
    }
}

impl Write for End {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.transport.ration(bytes.len());
        self.when_ready(PollFlags::OUT, || {
            rustix::io::write(&self.fd, &bytes[..length])
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
