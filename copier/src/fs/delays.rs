//! Waits for files that an NFS client has a delegation on, and says so when that takes long.
//!
//! Linux asks the client to give the delegation back. One that lives does so at once. One that has
//! vanished keeps it until its lease ends, and any open, rename or removal of the file waits for that.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};

use crate::parallel::lock;
use crate::path::Printable;

/// Opens the line that a server writes to stderr, and that its client passes on.
pub const NOTICE: &str = "Waiting for the file server to free ";

const WORTH_EXPLAINING: Duration = Duration::from_secs(2);
/// Linux's default lease is 90 s, and a file server may take as long again to notice its end.
const LONGEST_WAIT: Duration = Duration::from_secs(200);

static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static COUNT: AtomicU64 = AtomicU64::new(0);
/// The calls that are under way, oldest first.
static CALLS: Mutex<BTreeMap<u64, (Instant, Vec<u8>)>> = Mutex::new(BTreeMap::new());

/// From now on, the first slow call of this process is explained on stderr.
pub fn explain() {
    IS_WATCHED.store(true, Relaxed);
    // Without this thread, a wait is only silent.
    let _ = std::thread::Builder::new().spawn(|| {
        let name = loop {
            std::thread::sleep(WORTH_EXPLAINING / 2);
            if let Some((_, (began, name))) = lock(&CALLS).first_key_value()
                && began.elapsed() >= WORTH_EXPLAINING
            {
                break name.clone();
            }
        };
        IS_WATCHED.store(false, Relaxed);
        eprintln!(
            "{NOTICE}{}. If a machine vanished while it used that file, this takes up to a minute.",
            Printable(&name)
        );
    });
}

/// Runs a call that a delegation on `name` can hold up.
pub fn on<T>(name: &[u8], call: impl FnOnce() -> T) -> T {
    if !IS_WATCHED.load(Relaxed) {
        return call();
    }
    let number = COUNT.fetch_add(1, Relaxed);
    lock(&CALLS).insert(number, (Instant::now(), name.into()));
    let done = call();
    lock(&CALLS).remove(&number);
    done
}

/// An open that must not block is refused while a delegation is out, and starts its recall.
pub fn open<T>(name: &[u8], mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    match attempt() {
        Err(Errno::AGAIN) => {}
        done => return done,
    }
    let began = Instant::now();
    on(name, || {
        loop {
            let pause =
                (began.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(250));
            std::thread::sleep(pause);
            match attempt() {
                Err(Errno::AGAIN) if began.elapsed() < LONGEST_WAIT => {}
                done => return done,
            }
        }
    })
}
