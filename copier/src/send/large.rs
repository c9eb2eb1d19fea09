//! Sends a large file by the piece, and only what the receiver lacks of it.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_channel::Receiver;

use super::files::stopped;
use super::head_start::HeadStart;
use super::{Outgoing, Sender};
use crate::Result;
use crate::delta::{Basis, MOST_PIECES, Question, Signature, THREADS_FOR_A_FILE, samples_of};
use crate::fs::content::{self, PIECE, PieceHash, Source, Sum};
use crate::parallel::{self, lock};
use crate::protocol::{FileId, Message, Piece, largest_growth};

impl Sender<'_> {
    pub(super) fn send_large(&self, job: &Outgoing) -> Result<()> {
        let (folder, entry) = self.offer.find(job.file);
        self.under_way.send(()).map_err(|_| stopped())?;
        let open = || Source::settled(&self.side.tree.open(folder)?, &entry.name);
        let (basis, head_start) = match job.delta {
            true => self.compare(job.file, open().ok())?,
            false => Default::default(),
        };
        let (pieces, sum) = (AtomicU64::new(0), Sum::default());
        // It is opened again, so that a change during the wait does not count as one during the reading.
        let read = match open() {
            Ok(source) if source.stamp().size > largest_growth(&entry.stamp) => {
                Ok((source.stamp(), false))
            }
            Ok(source) => {
                let mut known = head_start.if_still_true_of(&source);
                let basis = self.with_pieces(job.file, basis, &source, &mut known)?;
                self.send_pieces(job.file, &source, (&basis, &known), &pieces, &sum)?
                    .map(|still| (source.stamp(), still))
            }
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

    /// Asks what the receiver has, and reads the new version while the receiver reads the old one.
    fn compare(&self, file: FileId, source: Option<Source>) -> Result<(Basis, HeadStart)> {
        let samples = source.as_ref().map(samples_of).unwrap_or_default();
        let is_worth_it = !samples.is_empty();
        let answer = self.ask(file, Question::First(samples))?;
        let is_over = || !answer.is_empty() || self.stopped.load(Relaxed);
        let source = source.filter(|_| is_worth_it);
        let head_start = source.map(|source| HeadStart::take(&source, is_over));
        Ok((basis_in(&answer)?, head_start.unwrap_or_default()))
    }

    /// Finds the pieces of a partial file that the receiver has not read. If the file has only grown,
    /// they are this end's own.
    fn with_pieces(
        &self,
        file: FileId,
        mut basis: Basis,
        source: &Source,
        known: &mut HeadStart,
    ) -> Result<Basis> {
        if let Some((size, hash)) = basis.unread {
            match known.pieces_of_beginning(source, size, hash) {
                Some(pieces) => basis.partial = pieces,
                None => basis = basis_in(&self.ask(file, Question::Pieces)?)?,
            }
        }
        Ok(basis)
    }

    /// The inner result says whether the file could be read, and held still.
    fn send_pieces(
        &self,
        file: FileId,
        source: &Source,
        (basis, known): (&Basis, &HeadStart),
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
            let is_there = |hash: &PieceHash| basis.partial.get(&number) == Some(&hash.own);
            if let Some(hash) = known.piece(number).filter(is_there) {
                sum.add(number, hash);
                self.progress.add(0, length(number));
                return Ok(());
            }
            let bytes = read(number)?;
            let hash = PieceHash::of(&bytes);
            sum.add(number, hash);
            if basis.is_seeded && !is_there(&hash) {
                lock(&differing).push((number, hash.own));
                return Ok(());
            }
            send(basis, number, bytes, hash.own)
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
            let answer = self.ask(file, Question::Chunks(numbers.collect()));
            let basis = answer.and_then(|it| basis_in(&it)).map_err(Err)?;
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

    fn ask(&self, file: FileId, question: Question) -> Result<Receiver<Signature>> {
        let (reply, answer) = crossbeam_channel::bounded(1);
        lock(&self.waiting)
            .as_mut()
            .ok_or_else(stopped)?
            .insert(file, reply);
        self.send(Message::Describe(file, question), 0)?;
        Ok(answer)
    }
}

fn basis_in(answer: &Receiver<Signature>) -> Result<Basis> {
    answer.recv().map(Basis::from).map_err(|_| stopped())
}
