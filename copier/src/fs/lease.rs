//! Asks the kernel whether any program has a file open for writing.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;

use super::kinds::has_leases;

/// The same on every Linux architecture that Slurm runs on, but absent from the libc crate.
const F_SETSIG: libc::c_int = 10;

/// A read lease is refused with EAGAIN exactly when there is a writer, NFS clients' included.
/// False where that cannot be told: on a network file system, or for another user's file.
pub fn is_open_for_writing(file: &File) -> bool {
    let set = |command, value: libc::c_int| {
        // SAFETY: the descriptor is open while `file` lives, and each command takes a plain integer.
        unsafe { libc::fcntl(file.as_raw_fd(), command, value) == 0 }
    };
    // The signal for a broken lease is SIGIO, which would kill us. SIGURG is ignored.
    if !has_leases(file) || !set(F_SETSIG, libc::SIGURG) {
        return false;
    }
    if set(libc::F_SETLEASE, libc::F_RDLCK) {
        // A writer's open would wait for as long as the lease is held.
        set(libc::F_SETLEASE, libc::F_UNLCK);
        return false;
    }
    std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
}
