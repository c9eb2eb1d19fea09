//! Gives a pass to a user who cannot read Slurm's key. The mover does so at the site, and burst-node
//! on a machine.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use jiff::Timestamp;
use rustix::net::sockopt::socket_peercred;

use crate::pass::Pass;
use crate::slurm_key::KeySearch;

const SOCKET: &str = "/run/azburst/vouch.sock";

/// Starts the thread that answers. The caller has made the socket's folder, and is alone in it.
pub fn start(keys: impl Fn() -> KeySearch + Send + 'static) -> io::Result<()> {
    // A service that was killed leaves its socket behind.
    let _ = fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET)?;
    fs::set_permissions(SOCKET, Permissions::from_mode(0o666))?;
    std::thread::spawn(move || {
        for user in listener.incoming().flatten() {
            // A user who has gone needs no answer.
            let _ = answer(user, &keys());
        }
    });
    Ok(())
}

/// Nothing is read, and the answer fits the socket's buffer, so no user can hold up the next.
fn answer(mut user: UnixStream, keys: &KeySearch) -> io::Result<()> {
    let uid = socket_peercred(&user)?.uid.as_raw();
    let pass = match keys.find().map(|file| file.read()) {
        Some(Ok(key)) => Pass::issue(&key, uid, Timestamp::now()),
        Some(Err(error)) => Err(error.to_string()),
        None => Err("the mover does not find Slurm's key. Set slurm.key_dir".into()),
    };
    user.write_all(&serde_json::to_vec(&pass)?)
}

pub(crate) fn ask(timeout: Duration) -> Result<Pass, String> {
    let answer = UnixStream::connect(SOCKET).and_then(|service| {
        service.set_read_timeout(Some(timeout))?;
        Ok(serde_json::from_str(&io::read_to_string(service)?)?)
    });
    answer.map_err(|error| {
        format!(
            "no mover on this host vouches for you ({SOCKET}: {error}). Use a login node on which \
             azburst-mover runs"
        )
    })?
}
