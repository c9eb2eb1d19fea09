//! Whether anything copies files for jobs, and whether machines wait for that.

use std::time::Duration;

use azburst_policy::Config;

use super::findings::Findings;
use super::host;

/// A mover calls a burstd that has just started within this time.
const RECONNECTION: Duration = Duration::from_secs(2);

/// A burstd that does not answer is the host's finding.
pub fn check(config: &Config, found: &mut Findings) {
    let mut asked = host::status(config);
    if asked.as_ref().is_ok_and(|status| status.movers.is_empty()) {
        std::thread::sleep(RECONNECTION);
        asked = host::status(config);
    }
    let Ok(status) = asked else { return };
    if status.movers.is_empty() {
        found.error(
            "no mover has called burstd, so no Azure job can start",
            "Run `systemctl enable --now azburst-mover` on a login node, and see its journal.",
        );
    }
    for queue in &status.gateless {
        found.error(
            format!("the last machine of {queue} had no gate"),
            "Build its image again with this release's azburst-node.",
        );
    }
}
