//! Reads files and sends them: small ones by the batch, large ones by the piece, and none torn.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::{Offer, Outgoing, Place};
use crate::delta::{Basis, MOST_PIECES, Question, Signature, THREADS_FOR_A_FILE, samples_of};
use crate::entry::Hash;
use crate::fs::content::{self, PIECE, Source, Sum};
use crate::parallel::{self, lock};
use crate::protocol::{FileId, MOST_UNDER_WAY, Message, Piece, SMALL, SmallFile, largest_growth};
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
    under_way: crossbeam_channel::Sender<()>,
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

    fn send(&self, message: Message, size: u64) -> Result<()> {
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

    pub(super) fn send_large(&self, job: &Outgoing) -> Result<()> {
        let (folder, entry) = self.offer.find(job.file);
        self.under_way.send(()).map_err(|_| stopped())?;
        // Before the file is opened, so that the wait does not count as time in which it can change.
        let basis = match job.delta {
            true => {
                let dir = self.side.tree.open(folder);
                let source = dir.and_then(|dir| Source::open(&dir, &entry.name));
                let samples = source.map(|it| samples_of(&it)).unwrap_or_default();
                self.ask_for_basis(job.file, Question::First(samples))?
            }
            false => Basis::default(),
        };
        let (pieces, sum) = (AtomicU64::new(0), Sum::default());
        let dir = self.side.tree.open(folder);
        let opened = dir.and_then(|dir| Source::settled(&dir, &entry.name));
        let read = match opened {
            Ok(source) if source.stamp().size > largest_growth(&entry.stamp) => {
                Ok((source.stamp(), false))
            }
            Ok(source) => self
                .send_pieces(job.file, &source, &basis, &pieces, &sum)?
                .map(|still| (source.stamp(), still)),
            Err(cause) => Err(cause),
        };
        match &read {
            Ok((_, true)) => self.progress.add(1, 0),
            Ok((stamp, false)) => self.try_again(*job, stamp.size),
            Err(cause) => self.not_read(job, cause),
        }
        let read = read
            .ok()
            .and_then(|(stamp, still)| still.then(|| (stamp, sum.hash())));
        let (file, pieces) = (job.file, pieces.into_inner());
        self.send(Message::Whole { file, pieces, read }, 0)
    }

    /// The inner result says whether the file could be read, and held still.
    fn send_pieces(
        &self,
        file: FileId,
        source: &Source,
        basis: &Basis,
        sent: &AtomicU64,
        sum: &Sum,
    ) -> Result<io::Result<bool>> {
        let size = source.stamp().size;
        // A hole is sent only where the receiver's partial file has something else.
        let mut numbers = source.pieces();
        let count = size.div_ceil(PIECE);
        numbers.extend(basis.partial.keys().filter(|&&number| number < count));
        numbers.sort_unstable();
        numbers.dedup();
        let length = |number: u64| (size - number * PIECE).min(PIECE);
        let read = |number| {
            let read = source.piece(number);
            match read.and_then(|bytes| Ok((bytes, source.held_still()?))) {
                Ok((bytes, true)) if bytes.len() as u64 == length(number) => Ok(bytes),
                other => Err(Ok(other.map(|_| false))),
            }
        };
        let send = |basis: &Basis, number, bytes, hash| {
            if let Some(recipe) = basis.recipe(number, bytes, hash) {
                let (sparse, literal) = (source.is_sparse(), recipe.literal_bytes());
                sent.fetch_add(1, Relaxed);
                let piece = Piece {
                    file,
                    number,
                    sparse,
                    recipe,
                };
                self.send(Message::Piece(piece), literal).map_err(Err)?;
            }
            self.progress.add(0, length(number));
            Ok(())
        };
        let differing = Mutex::new(Vec::new());
        let ended = parallel::try_each(&numbers, THREADS_FOR_A_FILE, |&number| {
            let bytes = read(number)?;
            let hash = sum.add(number, &bytes);
            if basis.is_seeded && basis.partial.get(&number) != Some(&hash) {
                lock(&differing).push((number, hash));
                return Ok(());
            }
            send(basis, number, bytes, hash)
        });
        let mut differing = std::mem::take(&mut *lock(&differing));
        differing.sort_unstable();
        let ended = ended.and_then(|()| {
            if differing.is_empty() {
                return Ok(());
            }
            let numbers = differing
                .iter()
                .map(|(number, _)| *number)
                .take(MOST_PIECES);
            let basis = self.ask_for_basis(file, Question::Chunks(numbers.collect()));
            let basis = basis.map_err(Err)?;
            parallel::try_each(
                &differing,
                THREADS_FOR_A_FILE,
                |&(number, hash)| match read(number)? {
                    bytes if content::hash(&bytes) == hash => send(&basis, number, bytes, hash),
                    _ => Err(Ok(Ok(false))),
                },
            )
        });
        ended.map_or_else(|early| early, |()| Ok(source.was_read_whole()))
    }

    fn ask_for_basis(&self, file: FileId, question: Question) -> Result<Basis> {
        let (reply, answer) = crossbeam_channel::bounded(1);
        lock(&self.waiting)
            .as_mut()
            .ok_or_else(stopped)?
            .insert(file, reply);
        self.send(Message::Describe(file, question), 0)?;
        answer.recv().map(Basis::from).map_err(|_| stopped())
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

    fn try_again(&self, job: Outgoing, size: u64) {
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

    fn not_read(&self, job: &Outgoing, cause: &io::Error) {
        let (folder, entry) = self.offer.find(job.file);
        self.side.notes.not_read(folder.join(&entry.name), cause);
    }
}

/// Never shown: the thread that listens to the receiver has the cause.
fn stopped() -> Error {
    Error::Unreachable("the copy was stopped".into())
}
