//! Stands in for a mover on the machine, where `sbatch` may leave a job for one to find.

use std::os::unix::net::UnixListener;

use azburst_api::Client;
use azburst_api::errand::Nudge;
use rustix::net::sockopt::socket_peercred;

/// Whoever connects is taken to have said `handoff::LOOK`. One at a time, which limits the rate.
pub fn serve(burstd: &Client, listener: &UnixListener) {
    for client in listener.incoming().flatten() {
        if let Ok(peer) = socket_peercred(&client) {
            // Without it, a mover finds the job some seconds later.
            let _ = burstd.nudge(Nudge::Look(peer.uid.as_raw()));
        }
    }
}
