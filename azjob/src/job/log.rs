//! Prints what a job's output file gains, whether that file is in Azure or at the site.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use azburst_copier::{RelPath, Remote, Site, Tail};
use azburst_policy::Size;
use azburst_text::Printable;
use jiff::Timestamp;

/// Of one read at the site. The file server gives as much.
const MOST_BYTES: u64 = 1 << 20;

/// How long after its start a job may be yet to open its output.
const OPENING_SECONDS: i64 = 30;

pub enum Source<'a> {
    Site,
    Azure {
        site: &'a Site,
        remote: &'a Remote,
        place: RelPath,
        connection: Option<Box<Tail<'a>>>,
    },
}

pub struct Log<'a> {
    pub path: PathBuf,
    source: Source<'a>,
    output: Box<dyn Write>,
    /// How far into the file it has printed. `None` until there is a file.
    printed: Option<u64>,
}

pub struct Piece {
    offset: u64,
    bytes: Vec<u8>,
    file_size: u64,
    /// In seconds of the epoch.
    modified: i64,
}

impl<'a> Log<'a> {
    pub fn new(path: PathBuf, source: Source<'a>, output: Box<dyn Write>) -> Self {
        Self {
            path,
            source,
            output,
            printed: None,
        }
    }

    pub fn was_found(&self) -> bool {
        self.printed.is_some()
    }

    /// Goes over to the site's copy of a file in Azure, and returns whether there is one.
    pub fn turn_to_site(&mut self) -> bool {
        let Source::Azure { site, place, .. } = &self.source else {
            return false;
        };
        (self.path, self.source) = (site.on_disk(place), Source::Site);
        self.path.is_file()
    }

    /// The file's last part at first, and then what follows. `None` while there is no such file.
    pub fn read(&mut self) -> Result<Option<Piece>> {
        let piece = match &mut self.source {
            Source::Site => read_at_site(&self.path, self.printed).map_err(anyhow::Error::from),
            Source::Azure {
                site,
                remote,
                place,
                connection,
            } => read_in_azure(connection, || Tail::open(site, remote, place.clone())),
        };
        piece.with_context(|| format!("cannot read {}", Printable::path(&self.path)))
    }

    /// As [`Log::read`], while a job runs. Just after its `start`, an older file is still an earlier job's.
    pub fn read_since(&mut self, start: Option<Timestamp>) -> Result<Option<Piece>> {
        let (piece, start) = (self.read()?, start.map_or(0, Timestamp::as_second));
        let is_early = !self.was_found() && Timestamp::now().as_second() < start + OPENING_SECONDS;
        if is_early && piece.as_ref().is_some_and(|it| it.modified < start) {
            if let Source::Azure { connection, .. } = &mut self.source {
                // It would go on from this file's end.
                *connection = None;
            }
            return Ok(None);
        }
        Ok(piece)
    }

    /// Returns whether the file has more.
    pub fn print(&mut self, piece: Piece) -> io::Result<bool> {
        // A file that has shrunk has begun again. A new connection repeats the file's end.
        let printed = self.printed.filter(|printed| *printed <= piece.file_size);
        let printed = printed.unwrap_or(0);
        if piece.offset > printed {
            let (size, path) = (
                Size::from_bytes(piece.offset - printed),
                Printable::path(&self.path),
            );
            eprintln!("{size} of {path} is left out here.");
        }
        let new = piece
            .bytes
            .get(printed.saturating_sub(piece.offset) as usize..);
        self.output.write_all(new.unwrap_or_default())?;
        self.output.flush()?;
        let end = piece.offset + piece.bytes.len() as u64;
        self.printed = Some(end.max(printed));
        Ok(!piece.bytes.is_empty() && end < piece.file_size)
    }
}

/// A connection that fails is dropped, so that the next read makes another.
fn read_in_azure<'a>(
    connection: &mut Option<Box<Tail<'a>>>,
    connect: impl FnOnce() -> azburst_copier::Result<Tail<'a>>,
) -> Result<Option<Piece>> {
    let mut tail = connection
        .take()
        .map_or_else(|| connect().map(Box::new), Ok)?;
    let text = tail.read()?;
    *connection = Some(tail);
    Ok(text.map(|text| Piece {
        offset: text.offset,
        file_size: text.stamp.size,
        modified: text.stamp.seconds,
        bytes: text.bytes.to_vec(),
    }))
}

/// It opens the file each time, since only that makes NFS look for what another host has written.
fn read_at_site(path: &Path, printed: Option<u64>) -> io::Result<Option<Piece>> {
    match path.metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a plain file")),
        _ => {}
    }
    let file = File::open(path)?;
    let (file_size, modified) = file.metadata().map(|it| (it.len(), it.mtime()))?;
    let offset = match printed {
        None => file_size.saturating_sub(MOST_BYTES),
        Some(printed) if printed > file_size => 0,
        Some(printed) => printed,
    };
    let mut bytes = vec![0; (file_size - offset).min(MOST_BYTES) as usize];
    let length = file.read_at(&mut bytes, offset)?;
    bytes.truncate(length);
    Ok(Some(Piece {
        offset,
        bytes,
        file_size,
        modified,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_is_printed_once_and_a_file_that_begins_again_is_printed_again() {
        let folder = tempfile::tempdir().unwrap();
        let [path, screen] = ["log", "screen"].map(|name| folder.path().join(name));
        let output = Box::new(File::create(&screen).unwrap());
        let mut log = Log::new(path.clone(), Source::Site, output);
        assert!(log.read().unwrap().is_none());
        for content in ["one ", "one two ", "new "] {
            std::fs::write(&path, content).unwrap();
            let piece = log.read().unwrap().unwrap();
            assert!(!log.print(piece).unwrap());
        }
        std::fs::write(&path, "new end").unwrap();
        let as_after_a_lost_connection = read_at_site(&path, None).unwrap().unwrap();
        log.print(as_after_a_lost_connection).unwrap();
        assert_eq!(std::fs::read_to_string(screen).unwrap(), "one two new end");
    }

    #[test]
    fn a_file_from_before_a_job_is_held_back_only_while_the_job_may_be_yet_to_open_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let ago = |seconds| Timestamp::now() - std::time::Duration::from_secs(seconds);
        file.as_file().set_modified(std::time::UNIX_EPOCH).unwrap();
        let mut log = Log::new(file.path().into(), Source::Site, Box::new(io::sink()));
        let mut shows = |started| log.read_since(Some(ago(started))).unwrap().is_some();
        assert!(!shows(2) && shows(60));
        std::fs::write(file.path(), "new").unwrap();
        assert!(shows(2));
    }
}
