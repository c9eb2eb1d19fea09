//! Repeats a call to Azure that failed for a passing reason, so that a hiccup does not cost a build.

use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use azburst_planner::{Fault, Source};

use super::console::say;

const PAUSE: Duration = Duration::from_secs(3);
/// After a failed create, Azure holds on to the NIC for three minutes.
const LONGEST: Duration = Duration::from_secs(240);

/// `what` completes "cannot".
pub fn failure(what: &str, fault: &Fault) -> Error {
    match &*fault.code {
        "" => anyhow!("cannot {what}: {}", fault.message),
        code => anyhow!("cannot {what}: {code}: {}", fault.message),
    }
}

pub async fn patiently<T, F>(what: &str, call: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T, Fault>>,
{
    let (began, mut is_first) = (Instant::now(), true);
    loop {
        let fault = match call().await {
            Ok(reply) => return Ok(reply),
            Err(fault) => fault,
        };
        let may_pass = match fault.source {
            Source::Network | Source::Http(408 | 429 | 500..) => true,
            // The next call has a new token.
            Source::Http(401) => is_first,
            _ => fault.code == "NicReservedForAnotherVm",
        };
        if !may_pass || began.elapsed() > LONGEST {
            return Err(failure(what, &fault));
        }
        if std::mem::take(&mut is_first) {
            say(format_args!("Trying again: {}", failure(what, &fault)));
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// The pause before the next look at something that has been under way since then.
pub async fn pause(began: Instant) {
    let time = (began.elapsed() / 4).clamp(Duration::from_secs(1), Duration::from_secs(15));
    tokio::time::sleep(time).await;
}
