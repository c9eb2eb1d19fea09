//! What can be relied on, by the kind of file system.

use std::os::fd::AsFd;

const EXT4: u32 = 0xef53;
const XFS: u32 = 0x5846_5342;
const BTRFS: u32 = 0x9123_683e;
const TMPFS: u32 = 0x0102_1994;
const OVERLAY: u32 = 0x794c_7630;
const ZFS: u32 = 0x2fc1_2fc1;

fn is_one_of(file: impl AsFd, kinds: &[u32]) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|found| kinds.contains(&(found.f_type as u32)))
}

/// Whether syncfs(2) is known to wait for all that was written.
pub fn honours_syncfs(file: impl AsFd) -> bool {
    is_one_of(file, &[EXT4, XFS, BTRFS, TMPFS, OVERLAY])
}

/// Whether this kernel knows every program that has a file open. An NFS mount refuses most leases.
pub fn has_leases(file: impl AsFd) -> bool {
    is_one_of(file, &[EXT4, XFS, BTRFS, TMPFS, OVERLAY, ZFS])
}
