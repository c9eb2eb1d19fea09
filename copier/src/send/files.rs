//! The state of a sender, and how it sends small files and links by the batch, with none torn.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::{Offer, Outgoing, Place};
use crate::delta::Signature;
use crate::entry::Hash;
use crate::fs::content::{PIECE, Source};
use crate::parallel::lock;
use crate::protocol::{FileId, MOST_UNDER_WAY, Message, SMALL, SmallFile};
use crate::receive::Side;
use crate::report::{Meter, NoteKind};
use crate::{Error, Result};

/// How often a file is read before it is reported as still changing.
const TRIES: u8 = 3;

pub struct Sender<'a> {
    pub(super) side: Side<'a>,
    pub(super) offer: &'a Offer,
    pub(super) frames: AtomicU64,
    pub(super) stopped: AtomicBool,
    /// Files that changed while they were read, for the next round.
    pub(super) again: Mutex<Vec<Outgoing>>,
    /// Who waits for which signature. `None` once no more will come.
    pub(super) waiting: Mutex<Option<HashMap<FileId, crossbeam_channel::Sender<Signature>>>>,
    /// Holds an item for each large file under way. The receiving end is dropped when the copy stops.
    pub(super) under_way: crossbeam_channel::Sender<()>,
    pub(super) closed: Mutex<Option<crossbeam_channel::Receiver<()>>>,
    pub progress: Meter,
}

impl<'a> Sender<'a> {
    pub fn new(side: Side<'a>, offer: &'a Offer) -> Self {
        let progress = Meter::default();
        progress.add(offer.without_data.len() as u64, 0);
        let (under_way, closed) = crossbeam_channel::bounded(MOST_UNDER_WAY);
        Self {
            under_way,
            closed: Mutex::new(Some(closed)),
            side,
            offer,
            frames: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            again: Mutex::default(),
            waiting: Mutex::new(Some(HashMap::new())),
            progress,
        }
    }

    pub(super) fn send(&self, message: Message, size: u64) -> Result<()> {
        if self.stopped.load(Relaxed) {
            return Err(stopped());
        }
        self.frames.fetch_add(1, Relaxed);
        self.side.wire.send_data(message, size as usize)
    }

    /// The jobs are of one folder.
    pub(super) fn send_small(&self, jobs: &[Outgoing]) -> Result<()> {
        let folder = jobs[0].file.folder;
        let dir = self.side.tree.open(self.offer.find(jobs[0].file).0);
        let (mut files, mut bytes) = (Vec::with_capacity(jobs.len()), 0);
        for job in jobs {
            let name = &self.offer.find(job.file).1.name;
            let read = |dir| self.read_small(*job, Source::settled(dir, name)?);
            match dir.as_ref().map(read) {
                Ok(Ok(Some(file))) => {
                    bytes += file.stamp.size;
                    files.push(file);
                }
                Ok(Ok(None)) => {}
                Ok(Err(ref cause)) | Err(&ref cause) => self.not_read(job, cause),
            }
            // Files may have grown since they were put in one batch.
            if bytes > PIECE || job.file == jobs[jobs.len() - 1].file {
                let (files, bytes) = (std::mem::take(&mut files), std::mem::take(&mut bytes));
                let count = files.len() as u64;
                self.send(Message::Files { folder, files }, bytes)?;
                self.progress.add(count, bytes);
            }
        }
        Ok(())
    }

    fn read_small(&self, job: Outgoing, source: Source) -> io::Result<Option<SmallFile>> {
        let stamp = source.stamp();
        if stamp.size <= SMALL {
            let bytes = source.piece(0)?;
            if source.was_read_whole()? && bytes.len() as u64 == stamp.size {
                let (entry, sparse) = (job.file.entry, source.is_sparse());
                return Ok(Some(SmallFile {
                    entry,
                    stamp,
                    sparse,
                    bytes,
                }));
            }
        }
        self.try_again(job, stamp.size);
        Ok(None)
    }

    /// The hash of each file that has further names, read once however many they are.
    pub(super) fn hashes_of(&self, links: &[(FileId, Place)]) -> HashMap<Place, Option<Hash>> {
        let mut firsts: Vec<_> = links.iter().map(|&(_, first)| first).collect();
        firsts.sort_unstable();
        firsts.dedup();
        let files = firsts.iter().map(|&first| self.offer.at(first));
        let files: Vec<_> = files.map(|(path, entry)| (path, &entry.name[..])).collect();
        firsts
            .into_iter()
            .zip(self.side.tree.hashes(&files))
            .collect()
    }

    /// The links are of one folder.
    pub(super) fn send_links(
        &self,
        links: &[(FileId, Place)],
        hashes: &HashMap<Place, Option<Hash>>,
    ) -> Result<()> {
        let folder = links[0].0.folder;
        let named = |&(file, first): &(FileId, Place)| {
            let (path, entry) = self.offer.at(first);
            // A hash that matches nothing has the data asked for, and so the trouble reported.
            let hash = hashes[&first].unwrap_or([u8::MAX; 16]);
            (file.entry, path.join(&entry.name), hash)
        };
        self.progress.add(links.len() as u64, 0);
        let links = links.iter().map(named).collect();
        self.send(Message::Links { folder, links }, 0)
    }

    pub(super) fn try_again(&self, job: Outgoing, size: u64) {
        let tries = job.tries + 1;
        if tries < TRIES {
            lock(&self.again).push(Outgoing {
                size,
                delta: true,
                tries,
                ..job
            });
        } else {
            let (folder, entry) = self.offer.find(job.file);
            let detail = "it changed each time it was read; copy again once it is finished";
            self.side
                .notes
                .add(NoteKind::Changing, folder.join(&entry.name), detail);
        }
    }

    pub(super) fn not_read(&self, job: &Outgoing, cause: &io::Error) {
        let (folder, entry) = self.offer.find(job.file);
        self.side.notes.not_read(folder.join(&entry.name), cause);
    }
}

/// Never shown: the thread that listens to the receiver has the cause.
pub(super) fn stopped() -> Error {
    Error::Unreachable("the copy was stopped".into())
}
