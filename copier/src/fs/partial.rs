//! The file in which a large file's new version is put together.

use std::fs::File;
use std::io::Result;
use std::num::NonZeroU64;
use std::sync::Mutex;

use rustix::fs::Advice;

use super::content::{PIECE, Source, write_at};
use crate::parallel::lock;

pub struct Partial {
    pub file: File,
    /// The kernel lets one thread write to a file at a time, and has the others spin. Here they sleep.
    turn: Mutex<()>,
}

impl Partial {
    pub fn new(file: File) -> Self {
        let turn = Mutex::default();
        Self { file, turn }
    }

    /// With `holes`, blocks of zeros are not written, so the caller must set the length.
    pub fn write(&self, number: u64, piece: &[u8], holes: bool) -> Result<()> {
        let (offset, length) = (number * PIECE, NonZeroU64::new(piece.len() as u64));
        let turn = lock(&self.turn);
        write_at(&self.file, piece, offset, holes)?;
        drop(turn);
        // Starts the write to disk now, so that the flush at the end has little left to do.
        let _ = rustix::fs::fadvise(&self.file, offset, length, Advice::DontNeed);
        Ok(())
    }

    /// Makes this empty file a clone of `old`, which shares its blocks until either is written to, and
    /// cuts it to `longest`. It stays empty, and the answer is false, if the file system cannot do that.
    pub fn clone_of(&self, old: &Source, longest: u64) -> Result<bool> {
        let is_cloned = rustix::fs::ioctl_ficlone(&self.file, &old.file).is_ok();
        // A clone that fails can have been made in part.
        let length = if is_cloned { old.stamp().size } else { 0 };
        self.file.set_len(length.min(longest))?;
        Ok(is_cloned)
    }
}
