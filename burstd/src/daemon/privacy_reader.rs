//! Keeps up with what Slurm hides from users and what it lets them see, so that no request waits for slurmdbd.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::privacy::Privacy;
use crate::shared::Shared;
use crate::slurm_rules;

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
            let privacy = Arc::new(privacy);
            *shared.privacy.write() = privacy.clone();
            let rules = slurm_rules::read(&settings.config, &privacy);
            let rules = shared.track("reading Slurm's rules for the script builder", rules);
            *shared.slurm_rules.write() = rules.unwrap_or_default();
        }
        while Instant::now() < next && Arc::ptr_eq(&settings, &shared.settings()) {
            std::thread::sleep(LOOK_EVERY);
        }
    }
}
