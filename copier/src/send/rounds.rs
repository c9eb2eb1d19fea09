//! Sends in rounds: the data, then what changed or was refused, then the hard links to it all.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::{Outgoing, Sender};
use crate::parallel::{self, THREADS, lock};
use crate::protocol::{MOST_ROUNDS, Message, SMALL};
use crate::records::Change;
use crate::{Amount, Error, Result};

/// A batch is written by one thread, so this is also how far one folder's files are spread.
const BATCH_FILES: usize = 128;
const BATCH_BYTES: u64 = 1 << 20;
const LARGE_FILES_AT_ONCE: usize = 4;

impl Sender<'_> {
    /// Returns what the receiver says it has durably copied. In a pull, `stored` gets its records.
    pub fn run(&self, stored: &mut dyn FnMut(Change) -> Result<()>) -> Result<Amount> {
        let (next_round, rounds) = crossbeam_channel::unbounded();
        thread::scope(|scope| {
            let feed = move || {
                if self.feed(&rounds).is_err() && !self.stopped.load(Relaxed) {
                    self.side.wire.line.close();
                }
            };
            thread::Builder::new()
                .spawn_scoped(scope, feed)
                .map_err(|cause| Error::Local(format!("cannot start a thread: {cause}")))?;
            let outcome = self.listen(next_round, stored);
            self.stopped.store(true, Relaxed);
            lock(&self.waiting).take();
            lock(&self.closed).take();
            outcome
        })
    }

    fn listen(
        &self,
        next_round: crossbeam_channel::Sender<Vec<Outgoing>>,
        stored: &mut dyn FnMut(Change) -> Result<()>,
    ) -> Result<Amount> {
        let (mut retry, mut rounds) = (Vec::new(), 0);
        let most_retries = self.offer.jobs.len() + self.offer.links.len();
        loop {
            match self.side.wire.receive_noting(self.side.notes)? {
                Message::Basis(file, signature) => {
                    let waiter = lock(&self.waiting)
                        .as_mut()
                        .and_then(|all| all.remove(&file));
                    let waiter =
                        waiter.ok_or_else(|| Error::protocol("it describes a file unasked"))?;
                    let _ = waiter.send(signature);
                }
                Message::Closed => _ = lock(&self.closed).as_ref().map(|closed| closed.try_recv()),
                Message::Retry(files) if retry.len() + files.len() <= most_retries => {
                    for file in files {
                        retry.push(self.offer.job(file, false)?);
                    }
                }
                Message::Again if rounds < MOST_ROUNDS => {
                    rounds += 1;
                    let _ = next_round.send(std::mem::take(&mut retry));
                }
                Message::Stored(change) => stored(change)?,
                Message::Done(copied) => return Ok(copied),
                other => return Err(other.out_of_turn()),
            }
        }
    }

    fn feed(&self, rounds: &crossbeam_channel::Receiver<Vec<Outgoing>>) -> Result<()> {
        let (mut jobs, mut links) = (self.offer.jobs.clone(), &self.offer.links[..]);
        loop {
            if jobs.is_empty() {
                let hashes = self.hashes_of(links);
                let batches = batches(std::mem::take(&mut links), |(file, _)| (file.folder, 0));
                batches
                    .into_iter()
                    .try_for_each(|batch| self.send_links(batch, &hashes))?;
            } else {
                self.send_jobs(jobs)?;
            }
            jobs = std::mem::take(&mut lock(&self.again));
            let (frames, more) = (self.frames.load(Relaxed), jobs.len() + links.len() > 0);
            self.side.wire.send(&Message::Round { frames, more })?;
            let Ok(refused) = rounds.recv() else {
                return Ok(());
            };
            jobs.extend(refused);
            jobs.sort_unstable_by_key(|job| job.file);
        }
    }

    fn send_jobs(&self, mut small: Vec<Outgoing>) -> Result<()> {
        let mut large: Vec<_> = small.extract_if(.., |job| job.size > SMALL).collect();
        // The longest first, so that it does not end up running alone.
        large.sort_by_key(|job| std::cmp::Reverse(job.size));
        let small = batches(&small, |job| (job.file.folder, job.size));
        parallel::try_each(&[true, false], 2, |&is_large| match is_large {
            true => parallel::try_each(&large, LARGE_FILES_AT_ONCE, |job| self.send_large(job)),
            false => parallel::try_each(&small, THREADS, |batch| self.send_small(batch)),
        })
    }
}

/// Cuts items, sorted by folder, into batches of one folder each, given each one's folder and size.
///
/// Creates in one folder take turns in the kernel. So a large folder's batches are spread evenly
/// over the whole copy, rather than left to hold up all the writing threads at once.
fn batches<T>(items: &[T], about: impl Fn(&T) -> (u32, u64)) -> Vec<&[T]> {
    let mut spread = Vec::new();
    for folder in items.chunk_by(|a, b| about(a).0 == about(b).0) {
        let mut rest = folder;
        while !rest.is_empty() {
            let mut bytes = 0;
            let fits = |item: &&T| {
                bytes += about(item).1;
                bytes <= BATCH_BYTES
            };
            let count = rest
                .iter()
                .take(BATCH_FILES)
                .take_while(fits)
                .count()
                .max(1);
            let share = (folder.len() - rest.len()) as f64 + count as f64 * fastrand::f64();
            spread.push((share / folder.len() as f64, &rest[..count]));
            rest = &rest[count..];
        }
    }
    spread.sort_by(|a, b| a.0.total_cmp(&b.0));
    spread.into_iter().map(|(_, batch)| batch).collect()
}
