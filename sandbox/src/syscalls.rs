//! The two system calls for which rustix has no safe form that the sandbox can use.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use rustix::thread::{UnshareFlags, unshare_unsafe};

/// Moves this thread, and those that it starts later, to a new network namespace.
pub fn leave_network() -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsafe.
    Ok(unsafe { unshare_unsafe(UnshareFlags::NEWNET) }?)
}

/// A peer outside this PID namespace has the pid 0, which rustix's type cannot hold.
pub fn peer(stream: &UnixStream) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: u32::MAX,
        gid: u32::MAX,
    };
    let (socket, place) = (stream.as_raw_fd(), (&raw mut peer).cast());
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes, and any bytes are a valid `ucred`.
    match unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            place,
            &mut size,
        )
    } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}
