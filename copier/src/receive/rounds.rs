//! Shares the incoming frames among the writing threads, and knows when a round of them is complete.

use std::sync::Mutex;

use super::deliver::Receiver;
use crate::parallel::{self, THREADS, lock};
use crate::protocol::frame::Frame;
use crate::protocol::{MOST_ROUNDS, Message, PAGE};
use crate::{Amount, Error, Result};

/// Frames overtake each other between streams and threads, so a round ends by their count.
#[derive(Default)]
struct Rounds {
    handled: u64,
    /// The sender's count, and whether it has more to send.
    announced: Option<(u64, bool)>,
    ended: usize,
}

impl Receiver<'_> {
    /// Carries out the plan. When it returns well, all that it counts is durable.
    pub fn run(&self) -> Result<Amount> {
        let outcome = self.prepare().and_then(|()| self.take_frames());
        let outcome = outcome
            .and_then(|()| self.place_parked())
            .and_then(|()| self.record_linked());
        if let Ok(()) | Err(Error::CannotStore(_)) = outcome {
            // On a full disk, room matters more than a head start.
            self.remove_partials();
        }
        // Also after a failure: the next run will not know which folders were this one's.
        let finished = self.finish_folders();
        outcome.and(finished).and_then(|()| self.flush())?;
        Ok(self.copied.read())
    }

    fn take_frames(&self) -> Result<()> {
        let (running, stop) = crossbeam_channel::bounded(0);
        let (running, outcome) = (Mutex::new(Some(running)), Mutex::new(Ok(())));
        let rounds = Mutex::default();
        parallel::together(THREADS.min(4 + self.plan.tasks()), || {
            while let Some(frame) = self.side.wire.receive_frame(&stop) {
                let finished = frame.and_then(|frame| self.take_frame(frame, &rounds));
                if !matches!(finished, Ok(false)) {
                    // The first to stop has the cause.
                    if lock(&running).take().is_some() {
                        *lock(&outcome) = finished.map(drop);
                    }
                    break;
                }
            }
        });
        lock(&outcome).clone()
    }

    /// Returns whether that was the end of the copy.
    fn take_frame(&self, frame: Frame, rounds: &Mutex<Rounds>) -> Result<bool> {
        let (mut data, mut announced) = (0, None);
        for message in frame.messages()? {
            match message {
                Message::Files { folder, files } => self.write_files(folder, files)?,
                Message::Links { folder, links } => self.write_links(folder, links)?,
                Message::Describe(file, question) => self.describe(file, &question)?,
                Message::Piece(piece) => self.write_piece(piece)?,
                Message::Whole { file, pieces, read } => self.end_file(file, pieces, read)?,
                Message::Round { frames, more } => {
                    announced = Some((frames, more));
                    continue;
                }
                Message::Failure(failure) => return Err(failure.into()),
                other => return Err(other.out_of_turn()),
            }
            data = 1;
        }
        let mut rounds = lock(rounds);
        rounds.handled += data;
        rounds.announced = rounds.announced.or(announced);
        let handled = rounds.handled;
        let Some((frames, more)) = rounds.announced.take_if(|(frames, _)| *frames <= handled)
        else {
            return Ok(false);
        };
        rounds.ended += 1;
        if frames != handled || rounds.ended > MOST_ROUNDS || !lock(&self.assemblies).is_empty() {
            return Err(Error::protocol("what it sent does not add up"));
        }
        let retry = std::mem::take(&mut *lock(&self.retry));
        if !more && retry.is_empty() {
            return Ok(true);
        }
        let mut outbox = self.side.wire.outbox();
        for page in retry.chunks(PAGE) {
            outbox.add(&Message::Retry(page.to_vec()))?;
        }
        outbox.end_with(&Message::Again).map(|()| false)
    }
}
