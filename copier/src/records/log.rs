//! A file of changes that only grows: a header, and then blocks of a length, a checksum and a change.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::sync::Mutex;

use xxhash_rust::xxh3::xxh3_64;

use super::{Change, v1};
use crate::fs::Dir;
use crate::parallel::lock;

const HEADER: &[u8; 17] = b"azsync-records 2\n";
const BUFFER: usize = 1 << 18;
const BLOCK_HEAD: u64 = 16;

/// Open for appending. Its caller sees to it that no other process appends.
pub struct Log {
    /// With its length, to which a write that fails is cut back.
    file: Mutex<(File, u64)>,
}

impl Log {
    /// Makes the file if need be, and cuts off what a killed writer left half written.
    pub fn open(state: &Dir, name: &[u8]) -> io::Result<Self> {
        let mut file = state.append(name)?;
        let mut length = blocks(state, name, |_, _| {})?;
        file.set_len(length)?;
        if length == 0 {
            file.write_all(HEADER)?;
            length = HEADER.len() as u64;
        }
        let file = Mutex::new((file, length));
        Ok(Self { file })
    }

    pub fn append<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> io::Result<()> {
        let (file, length) = &mut *lock(&self.file);
        match write_blocks(file, changes) {
            Ok(written) => *length += written,
            Err(cause) => return file.set_len(*length).and(Err(cause)),
        }
        Ok(())
    }

    pub fn size(&self) -> u64 {
        lock(&self.file).1
    }

    pub fn sync(&self) -> io::Result<()> {
        lock(&self.file).0.sync_all()
    }

    /// The changes up to the first damaged block, in either version. None if there is no such file.
    pub fn read(state: &Dir, name: &[u8]) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        blocks(state, name, |is_v1, body| {
            changes.extend(match is_v1 {
                true => v1::change(body),
                false => postcard::from_bytes(body).ok(),
            });
        })?;
        Ok(changes)
    }

    pub fn remove(state: &Dir, name: &[u8]) -> io::Result<()> {
        match state.remove(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

fn write_blocks<'a>(file: &File, changes: impl IntoIterator<Item = &'a Change>) -> io::Result<u64> {
    let (mut output, mut written) = (BufWriter::with_capacity(BUFFER / 4, file), 0);
    for change in changes.into_iter().filter(|change| !change.is_empty()) {
        let body = postcard::to_stdvec(change).expect("records can always be encoded");
        let head = [body.len() as u64, xxh3_64(&body)].map(u64::to_le_bytes);
        output.write_all(head.as_flattened())?;
        output.write_all(&body)?;
        written += BLOCK_HEAD + body.len() as u64;
    }
    output.flush().map(|()| written)
}

/// Gives each sound block to `take`, with whether it is of version 1. Returns where they end.
fn blocks(state: &Dir, name: &[u8], mut take: impl FnMut(bool, &[u8])) -> io::Result<u64> {
    let mut input = match state.read(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
        opened => BufReader::with_capacity(BUFFER, opened?),
    };
    let mut read = |length: u64, bytes: &mut Vec<u8>| {
        bytes.clear();
        let count = (&mut input).take(length).read_to_end(bytes)?;
        Ok::<_, io::Error>(count as u64 == length)
    };
    let (mut bytes, mut end) = (Vec::new(), HEADER.len() as u64);
    let is_whole = read(end, &mut bytes)?;
    let is_v1 = bytes == v1::HEADER;
    if !is_v1 && bytes != HEADER {
        return match is_whole && bytes.starts_with(b"azsync-records ") {
            true => Err(io::Error::other("a newer azsync wrote them")),
            false => Ok(0),
        };
    }
    while read(BLOCK_HEAD, &mut bytes)? {
        let head = bytes.as_chunks().0;
        let [length, sum] = [head[0], head[1]].map(u64::from_le_bytes);
        if !read(length, &mut bytes)? || xxh3_64(&bytes) != sum {
            break;
        }
        take(is_v1, &bytes);
        end += BLOCK_HEAD + length;
    }
    Ok(end)
}
