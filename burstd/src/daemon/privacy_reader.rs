//! Keeps up with what Slurm hides from users, so that no request waits for slurmdbd.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::privacy::Privacy;
use crate::shared::Shared;

const GOOD_FOR: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// A reload of the configuration has it read at once.
pub fn keep_current(shared: &Shared) {
    loop {
        let settings = shared.settings();
        let read = shared.track(
            "reading Slurm's PrivateData",
            Privacy::read(&settings.config),
        );
        let next = Instant::now() + read.as_ref().map_or(RETRY_AFTER, |_| GOOD_FOR);
        if let Some(privacy) = read {
            *shared.privacy.write() = Arc::new(privacy);
        }
        while Instant::now() < next && Arc::ptr_eq(&settings, &shared.settings()) {
            std::thread::sleep(LOOK_EVERY);
        }
    }
}
