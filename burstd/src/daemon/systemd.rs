//! What burstd tells systemd. Outside a unit these do nothing, and a failure only costs a restart.

use sd_notify::{NotifyState, notify};

/// The listener is bound and the state is open.
pub fn ready() {
    let _ = notify(&[NotifyState::Ready]);
}

/// Only the end of a round says so: a burstd that answers requests but plans nothing deletes nothing.
pub fn alive() {
    let _ = notify(&[NotifyState::Watchdog]);
}
