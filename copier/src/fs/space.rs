//! How much more a user may store on a file system.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd};

use serde::{Deserialize, Serialize};

use super::Dir;

/// The unit of a quota's limits.
const QUOTA_BLOCK: u64 = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Space {
    /// The user's own limit in bytes, if they have one.
    pub quota: Option<u64>,
    /// What is left under that limit, or on the disk if that is less.
    pub free: u64,
}

impl Space {
    pub fn of(dir: &Dir) -> std::io::Result<Self> {
        let disk = rustix::fs::fstatvfs(dir)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        Ok(Self::within(free, quota(dir)))
    }

    /// A soft limit turns hard after some days, so the lower of the two is the one to keep to.
    fn within(free: u64, quota: Option<libc::dqblk>) -> Self {
        let limits = quota
            .iter()
            .flat_map(|q| [q.dqb_bsoftlimit, q.dqb_bhardlimit]);
        let limit = limits.filter(|&blocks| blocks > 0).min();
        let limit = limit.map(|blocks| blocks.saturating_mul(QUOTA_BLOCK));
        let left = limit
            .zip(quota)
            .map(|(most, q)| most.saturating_sub(q.dqb_curspace));
        Self {
            quota: limit,
            free: left.map_or(free, |left| left.min(free)),
        }
    }
}

/// `None` where the file system keeps no quota, or the kernel is older than 5.14.
fn quota(dir: &Dir) -> Option<libc::dqblk> {
    let command = libc::QCMD(libc::Q_GETQUOTA, libc::USRQUOTA);
    let (fd, uid) = (dir.as_fd().as_raw_fd(), rustix::process::geteuid().as_raw());
    // SAFETY: `dqblk` is all integers, so zeros are a valid one, and this command writes exactly one.
    unsafe {
        let mut quota: libc::dqblk = std::mem::zeroed();
        let found = libc::syscall(libc::SYS_quotactl_fd, fd, command, uid, &raw mut quota);
        (found == 0).then_some(quota)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_is_the_one_that_is_shown() {
        let space = |free, soft, hard| {
            let quota = libc::dqblk {
                dqb_bhardlimit: hard,
                dqb_bsoftlimit: soft,
                dqb_curspace: 1024,
                dqb_ihardlimit: 0,
                dqb_isoftlimit: 0,
                dqb_curinodes: 0,
                dqb_btime: 0,
                dqb_itime: 0,
                dqb_valid: 0,
            };
            let space = Space::within(free, Some(quota));
            (space.quota, space.free)
        };
        assert_eq!(space(9000, 0, 0), (None, 9000));
        assert_eq!(space(9000, 3, 5), (Some(3072), 2048));
        assert_eq!(space(100, 0, 5), (Some(5120), 100));
    }
}
