//! Reads and writes the bytes of files: never torn, and with their holes.

use std::fs::File;
use std::io::Result;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, SeekFrom, Stat, StatxFlags};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::{Dir, lease};
use crate::entry::{Hash, Kind, Stamp};
use crate::parallel::lock;

/// A large file travels in pieces of this size, each on its own.
pub const PIECE: u64 = 2 << 20;
const BLOCK: usize = 4096;
/// The coarsest step of the clock that Linux stamps files with.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// How long a file that a program has open for writing must have been left alone.
const WRITERS_PAUSE: Duration = Duration::from_millis(250);
/// A small file that has not changed for this long is taken to be finished.
const YOUNG: Duration = Duration::from_secs(5);

/// A regular file that is open for reading, and its state when it was opened.
pub struct Source {
    pub file: File,
    before: Stat,
    /// The hash of each piece that was read, if a program has the file open for writing.
    seen: Option<Mutex<Vec<(u64, Hash)>>>,
}

impl Source {
    pub fn open(dir: &Dir, name: &[u8]) -> Result<Self> {
        let file = dir.read(name)?;
        let before = rustix::fs::fstat(&file)?;
        if Stamp::of(&before).kind != Kind::File {
            return Err(std::io::Error::other("not a regular file"));
        }
        Ok(Self {
            file,
            before,
            seen: None,
        })
    }

    /// Opens a file so that [`Source::was_read_whole`] can tell whether it changed.
    pub fn settled(dir: &Dir, name: &[u8]) -> Result<Self> {
        let mut source = Self::open(dir, name)?;
        let (file, age) = (&source.file, age(&source.before));
        let in_use = source.may_be_in_use() && lease::is_open_for_writing(file);
        // A second write in the same tick of the clock would leave the stamp as it is, and be
        // missed by this copy and every later one. So a young file is read once its tick is over.
        let whole_seconds = Duration::from_secs(u64::from(source.before.st_ctime_nsec == 0));
        let pause = whole_seconds + if in_use { WRITERS_PAUSE } else { CLOCK_TICK };
        std::thread::sleep(pause.saturating_sub(age));
        if source.may_be_in_use() {
            // A write stamps the file as it begins. This call waits for the inode's lock, and so for its end.
            let _ = rustix::fs::seek(file, SeekFrom::Data(0));
        }
        source.seen = in_use.then(Mutex::default);
        Ok(source)
    }

    /// Small old files are most of a home, and are spared the calls that the others need.
    fn may_be_in_use(&self) -> bool {
        age(&self.before) < YOUNG || self.stamp().size > PIECE / 2
    }

    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.before)
    }

    /// Whether [`Source::settled`] found that a program has it open for writing.
    pub fn is_in_use(&self) -> bool {
        self.seen.is_some()
    }

    pub fn is_sparse(&self) -> bool {
        has_holes(&self.before)
    }

    /// Whether all that was read belongs to one version. A write through a memory map need not
    /// touch the stamp, so a file that is in use is read a second time.
    pub fn was_read_whole(&self) -> Result<bool> {
        let seen = self
            .seen
            .as_ref()
            .map(|seen| std::mem::take(&mut *lock(seen)));
        for (number, first) in seen.unwrap_or_default() {
            if hash(&self.piece(number)?) != first {
                return Ok(false);
            }
        }
        if self.may_be_in_use() {
            // Makes a network file system ask its server, which knows of other hosts' writes.
            let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
            let _ = rustix::fs::statx(&self.file, "", flags, StatxFlags::BASIC_STATS);
        }
        self.held_still()
    }

    /// Whether its stamp is as it was at the opening.
    pub fn held_still(&self) -> Result<bool> {
        Ok(Stamp::of(&rustix::fs::fstat(&self.file)?) == self.stamp())
    }

    /// Fewer bytes than asked for mean that the file has shrunk.
    pub fn piece(&self, number: u64) -> Result<Vec<u8>> {
        let offset = number * PIECE;
        let length = self.stamp().size.saturating_sub(offset).min(PIECE) as usize;
        let mut bytes = Vec::new();
        append_at(&self.file, offset, length, &mut bytes)?;
        if let Some(seen) = &self.seen {
            let sum = hash(&bytes);
            lock(seen).push((number, sum));
        }
        Ok(bytes)
    }

    pub fn hash(&self) -> Result<Hash> {
        let sum = Sum::default();
        for number in self.pieces() {
            sum.add(number, PieceHash::of(&self.piece(number)?));
        }
        Ok(sum.hash())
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

/// How long ago the file last changed. A file server's clock may be ahead, which counts as just now.
fn age(stat: &Stat) -> Duration {
    let changed = Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32);
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    match now.checked_sub(changed) {
        Some(age) => age,
        None if changed - now < YOUNG => Duration::ZERO,
        None => Duration::MAX,
    }
}

/// Appends `length` bytes of the file, or as many as it has, without clearing the memory first.
pub fn append_at(file: &File, offset: u64, length: usize, bytes: &mut Vec<u8>) -> Result<()> {
    let start = bytes.len();
    bytes.reserve_exact(length);
    while bytes.len() < start + length {
        let at = offset.saturating_add((bytes.len() - start) as u64);
        if rustix::io::pread(file, rustix::buffer::spare_capacity(bytes), at)? == 0 {
            break;
        }
    }
    bytes.truncate(start + length);
    Ok(())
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
    let blocks: Vec<bool> = bytes.chunks(BLOCK).map(is_blank).collect();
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

#[derive(Clone, Copy)]
pub struct PieceHash {
    pub own: Hash,
    is_blank: bool,
}

impl PieceHash {
    pub fn of(piece: &[u8]) -> Self {
        Self {
            own: hash(piece),
            is_blank: piece.chunks(BLOCK).all(is_blank),
        }
    }
}

/// The hash of a file, as a sum over its pieces, so that they can be read in any order. A piece of
/// zeros adds nothing, and so a hole need not be read. It means nothing without the file's size.
#[derive(Default)]
pub struct Sum(Mutex<u128>);

impl Sum {
    pub fn add(&self, number: u64, piece: PieceHash) {
        if !piece.is_blank {
            let mut sum = lock(&self.0);
            *sum = sum.wrapping_add(xxh3_128_with_seed(&piece.own, number));
        }
    }

    pub fn hash(&self) -> Hash {
        lock(&self.0).to_le_bytes()
    }

    pub fn of_one_piece(piece: &[u8]) -> Hash {
        let sum = Self::default();
        sum.add(0, PieceHash::of(piece));
        sum.hash()
    }
}

pub fn hash_file(dir: &Dir, name: &[u8]) -> Result<Hash> {
    let source = Source::settled(dir, name)?;
    let hash = source.hash()?;
    match source.was_read_whole()? {
        true => Ok(hash),
        false => Err(std::io::Error::other("it changed while it was read")),
    }
}

fn is_blank(block: &[u8]) -> bool {
    block == &[0; BLOCK][..block.len()]
}
