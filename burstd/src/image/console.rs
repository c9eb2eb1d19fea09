//! The admin's terminal: progress goes to it, and signals come from it.

use std::fmt::Display;
use std::io::Write;

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// It does not fail, since the VM must be deleted even when the terminal has gone.
pub fn say(text: impl Display) {
    let time = jiff::ZonedDateTime::now().strftime("%H:%M:%S").to_string();
    let _ = writeln!(std::io::stderr(), "{time} {text}");
}

/// While this lives, a signal ends only the wait in [`Self::unless_stopped`].
pub struct Signals(Vec<Signal>);

impl Signals {
    pub fn catch() -> Result<Self> {
        let kinds = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::quit(),
        ];
        let hangup = (!is_under_nohup()).then(SignalKind::hangup);
        let signals = kinds.into_iter().chain(hangup).map(signal);
        Ok(Self(signals.collect::<Result<_, _>>()?))
    }

    /// A signal that came before this call counts too.
    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let signals = self.0.iter_mut().map(|signal| Box::pin(signal.recv()));
        tokio::select! {
            biased;
            _ = futures_util::future::select_all(signals) => bail!("interrupted"),
            outcome = work => outcome,
        }
    }
}

/// SIGHUP is the lowest bit in the mask of ignored signals.
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & 1 == 1)
}
