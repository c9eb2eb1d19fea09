//! Reads and writes the bytes of files: never torn, and with their holes.

use std::fs::File;
use std::io::{ErrorKind, Read, Result};
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{SeekFrom, Stat};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::Dir;
use crate::entry::{Hash, Kind, Stamp};

/// A large file travels in pieces of this size, each on its own.
pub const PIECE: u64 = 2 << 20;
const BLOCK: usize = 4096;
/// The coarsest step of the clock that Linux stamps files with.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A regular file that is open for reading, and its state when it was opened.
pub struct Source {
    pub file: File,
    before: Stat,
}

impl Source {
    pub fn open(dir: &Dir, name: &[u8]) -> Result<Self> {
        let file = dir.read(name)?;
        let before = rustix::fs::fstat(&file)?;
        if Stamp::of(&before).kind != Kind::File {
            return Err(std::io::Error::other("not a regular file"));
        }
        outlast_tick(&before);
        Ok(Self { file, before })
    }

    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.before)
    }

    pub fn is_sparse(&self) -> bool {
        has_holes(&self.before)
    }

    /// Whether all that was read since the opening belongs to one version.
    pub fn held_still(&self) -> Result<bool> {
        let state = |stat: &Stat| (Stamp::of(stat), stat.st_ctime, stat.st_ctime_nsec);
        Ok(state(&rustix::fs::fstat(&self.file)?) == state(&self.before))
    }

    /// Fewer bytes than asked for mean that the file has shrunk.
    pub fn piece(&self, number: u64) -> Result<Vec<u8>> {
        let offset = number * PIECE;
        let length = self.stamp().size.saturating_sub(offset).min(PIECE) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let at = offset + bytes.len() as u64;
            let room = rustix::buffer::spare_capacity(&mut bytes);
            if rustix::io::pread(&self.file, room, at)? == 0 {
                break;
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }

    /// The numbers of the pieces that are not wholly a hole.
    pub fn pieces(&self) -> Vec<u64> {
        let count = self.stamp().size.div_ceil(PIECE);
        let next_with_data = |number: u64| {
            if !self.is_sparse() {
                return Some(number);
            }
            match rustix::fs::seek(&self.file, SeekFrom::Data(number * PIECE)) {
                Ok(offset) => Some(number.max(offset / PIECE)),
                Err(rustix::io::Errno::NXIO) => None,
                Err(_) => Some(number),
            }
        };
        std::iter::successors(next_with_data(0), |number| next_with_data(number + 1))
            .take_while(|&number| number < count)
            .collect()
    }
}

/// A second write in the same tick of the clock would leave the stamp as it is, and be missed by
/// this copy and every later one. So a file that young is read only once its tick is over.
fn outlast_tick(stat: &Stat) {
    let (Ok(seconds), nanos) = (u64::try_from(stat.st_ctime), stat.st_ctime_nsec as u32) else {
        return;
    };
    let whole_seconds = Duration::from_secs(u64::from(nanos == 0));
    let tick = CLOCK_TICK + whole_seconds;
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    let age = now
        .ok()
        .and_then(|now| now.checked_sub(Duration::new(seconds, nanos)));
    if let Some(left) = age.and_then(|age| tick.checked_sub(age)) {
        std::thread::sleep(left);
    }
}

pub fn has_holes(stat: &Stat) -> bool {
    allocated(stat).saturating_add(BLOCK as u64) <= stat.st_size as u64
}

pub fn allocated(stat: &Stat) -> u64 {
    (stat.st_blocks as u64).saturating_mul(512)
}

/// With `holes`, blocks of zeros are not written, so the caller must set the length.
pub fn write_at(file: &File, bytes: &[u8], offset: u64, holes: bool) -> Result<()> {
    if !holes {
        return file.write_all_at(bytes, offset);
    }
    let blank = |block: &[u8]| block == &[0; BLOCK][..block.len()];
    let blocks: Vec<bool> = bytes.chunks(BLOCK).map(blank).collect();
    let mut start = 0;
    for run in blocks.chunk_by(|a, b| a == b) {
        let end = bytes.len().min(start + run.len() * BLOCK);
        if !run[0] {
            file.write_all_at(&bytes[start..end], offset + start as u64)?;
        }
        start = end;
    }
    Ok(())
}

pub fn hash(bytes: &[u8]) -> Hash {
    xxh3_128(bytes).to_le_bytes()
}

pub fn hash_file(dir: &Dir, name: &[u8]) -> Result<Hash> {
    let source = Source::open(dir, name)?;
    let mut hasher = Xxh3::new();
    let mut buffer = vec![0; source.stamp().size.clamp(1, 256 << 10) as usize];
    let mut reader = (&source.file).take(source.stamp().size);
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => break,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            read => hasher.update(&buffer[..read?]),
        }
    }
    if !source.held_still()? {
        return Err(std::io::Error::other("it changed while it was read"));
    }
    Ok(hasher.digest128().to_le_bytes())
}
