//! Gets data onto the disk before it has its final name, and the names before a copy is called done.

use std::fs::File;
use std::io::Result;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::{Dir, kinds};
use crate::parallel::lock;

/// Below this, a flush of each file is cheaper than one of all that other users have written too.
const MANY_FILES: usize = 256;

pub enum Durability {
    /// Each file and folder is flushed, from many threads so that the waits overlap.
    EachFile,
    /// One syncfs serves all the threads that are waiting. Not every network file system honours it.
    Together {
        begun: AtomicU64,
        /// The number of the last flush that ended well.
        ended: Mutex<u64>,
    },
}

impl Durability {
    pub fn new(dir: &Dir, files: usize) -> Self {
        if files >= MANY_FILES && kinds::honours_syncfs(dir) {
            Self::Together {
                begun: AtomicU64::new(0),
                ended: Mutex::new(0),
            }
        } else {
            Self::EachFile
        }
    }

    pub fn file_written(&self, file: &File) -> Result<()> {
        match self {
            Self::EachFile => file.sync_all(),
            Self::Together { .. } => Ok(()),
        }
    }

    pub fn names_changed(&self, dir: &Dir) -> Result<()> {
        match self {
            Self::EachFile => dir.sync(),
            Self::Together { .. } => Ok(()),
        }
    }

    /// Returns once all that was reported before the call is on the disk that holds `dir`.
    pub fn wait(&self, dir: &Dir) -> Result<()> {
        let Self::Together { begun, ended } = self else {
            return Ok(());
        };
        let too_early = begun.load(SeqCst);
        let mut ended = lock(ended);
        if *ended <= too_early {
            let number = begun.fetch_add(1, SeqCst) + 1;
            rustix::fs::syncfs(dir)?;
            *ended = number;
        }
        Ok(())
    }
}
