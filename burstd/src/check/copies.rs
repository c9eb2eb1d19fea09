//! Whether anything copies files for jobs, and whether machines wait for that.

use std::time::Duration;

use azburst_api::Client;
use azburst_api::status::Status;
use azburst_policy::Config;

use super::findings::Findings;

/// A mover calls a burstd that has just started within this time.
const RECONNECTION: Duration = Duration::from_secs(2);

/// A burstd that does not answer is the host's finding.
pub fn check(config: &Config, found: &mut Findings) {
    let ask = || {
        Client::from_config(config, Duration::from_secs(10))
            .ok()?
            .status()
            .ok()
    };
    let again_if_alone = |status: Status| match status.movers.is_empty() {
        true => {
            std::thread::sleep(RECONNECTION);
            ask()
        }
        false => Some(status),
    };
    let Some(status) = ask().and_then(again_if_alone) else {
        return;
    };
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
