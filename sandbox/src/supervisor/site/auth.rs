//! Gives the site's hosts the cluster's key, for munge or for `auth/slurm`.

use std::io::Read;

use anyhow::Result;
use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::Site;
use crate::Auth;
use crate::root::WORK;

/// Returns a layer that takes the library out of those below it. munged cannot start without it.
pub fn hide_libmunge() -> Result<String> {
    let layer = format!("{WORK}/without-munge");
    let folder = format!("{layer}/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    std::fs::create_dir_all(&folder)?;
    // To an overlay, the device 0:0 is a file that has been removed.
    let library = format!("{folder}/libmunge.so.2");
    mknodat(CWD, library, FileType::CharacterDevice, Mode::empty(), 0)?;
    Ok(layer)
}

fn new_key() -> Result<[u8; 128]> {
    let mut key = [0; 128];
    std::fs::File::open("/dev/urandom")?.read_exact(&mut key)?;
    Ok(key)
}

impl Site {
    pub(super) fn start_munge(&self) -> Result<()> {
        let key = new_key()?;
        for (_, host) in self.slurm_hosts() {
            host.write_private(Auth::Munge.key(), "munge", key)?;
            if host.guest.is_some() {
                host.run(&["systemctl", "start", "munge"])?;
                continue;
            }
            host.run(&[
                "setpriv",
                "--reuid=munge",
                "--regid=munge",
                "--init-groups",
                "munged",
            ])?;
        }
        Ok(())
    }

    pub(super) fn install_slurm_key(&self) -> Result<()> {
        let key = new_key()?;
        for (_, host) in self.slurm_hosts() {
            host.write_private(Auth::Slurm.key(), "slurm", key)?;
            // The daemons' units would make these, for the sockets that give commands their credentials.
            host.run(&[
                "install",
                "-d",
                "-o",
                "slurm",
                "/run/slurmctld",
                "/run/slurmdbd",
            ])?;
        }
        Ok(())
    }
}
