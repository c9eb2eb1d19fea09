//! Asks the kernel whether any program has a file open for writing.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;

/// The same on every Linux architecture that Slurm runs on, but absent from the libc crate.
const F_SETSIG: libc::c_int = 10;

/// A read lease is refused with EAGAIN exactly when there is a writer, NFS clients' included. The
/// lease ends as `file` is closed. Only for local file systems: an NFS mount refuses most leases.
pub fn is_open_for_writing(file: File) -> bool {
    let fd = file.as_raw_fd();
    // SAFETY: `fd` is open while `file` lives, and both commands take a plain integer. The first
    // turns the signal for a broken lease from SIGIO, which would kill us, into one that is ignored.
    let refused = unsafe {
        libc::fcntl(fd, F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    refused && std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
}
