//! What the end-to-end tests share: a sandbox that goes down with its test, and ways to drive it.
//!
//! Everything here panics when it fails, and a test that panics prints its sandbox's logs.

mod arm;
mod azure;
mod browser;
mod builder;
mod jobs;
mod machines;
mod money;
mod projects;
mod sandbox;
mod shell;
mod timing;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use arm::{Arm, ArmReply};
pub use azburst_sandbox::azure::{Kind, Machine, Received, Resource};
pub use azburst_sandbox::{Auth, Release, Service};
pub use azure::Azure;
pub use browser::Browser;
pub use builder::Builder;
pub use jobs::{AZURE, COLD_JOB_SECONDS, LONG_WAIT, WITHOUT_PLUGIN, assert_says};
pub use machines::WITH_ALERTS;
pub use projects::WITH_PROJECTS;
pub use rustix::process::Signal;
pub use sandbox::Sandbox;
pub use shell::{JobId, Outcome, Shell, feed};
pub use timing::{Sample, in_turn};

/// The folder with the built programs: the one above the running test's, unless AZBURST_PROGRAMS is set.
pub fn programs() -> PathBuf {
    std::env::var_os("AZBURST_PROGRAMS")
        .map(PathBuf::from)
        .unwrap_or_else(|| {
            let test = std::env::current_exe().unwrap();
            test.ancestors().nth(2).unwrap().into()
        })
}

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("..")
        .join(path)
}

/// Asks until `probe` gives something, for at most `seconds`.
#[track_caller]
pub fn wait_for<T>(what: &str, seconds: u64, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(
            began.elapsed().as_secs() < seconds,
            "waited {seconds} s in vain for: {what}"
        );
        // A probe costs processes, and dozens of tests wait at once.
        let pause = (began.elapsed() / 6).clamp(Duration::from_millis(250), Duration::from_secs(2));
        std::thread::sleep(pause);
    }
}

/// Asks until `holds` is true, for at most `seconds`.
#[track_caller]
pub fn wait_until(what: &str, seconds: u64, mut holds: impl FnMut() -> bool) {
    wait_for(what, seconds, || holds().then_some(()));
}
