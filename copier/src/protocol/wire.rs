//! Messages over one or more streams. The first stream carries all that must keep its order.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, select, unbounded};

use super::frame::{self, Frame, HEARTBEAT, MOST_MESSAGES, lost};
use super::{End, MOST_NAMES, Message, PAGE, Transport};
use crate::parallel::lock;
use crate::report::Notes;
use crate::{Error, Result};

/// Frames that are read ahead of the threads that work on them.
const READ_AHEAD: usize = 8;

type Outlet = Arc<Mutex<End>>;

pub struct Wire {
    pub transport: Arc<Transport>,
    first: Outlet,
    streams: Streams,
    idle: Receiver<Outlet>,
    inbox: Receiver<Result<Frame>>,
    unread: Mutex<VecDeque<Message>>,
    compress: bool,
}

/// The part of a [`Wire`] that another thread needs to add a stream to it.
#[derive(Clone)]
pub struct Streams {
    pub transport: Arc<Transport>,
    idle: Sender<Outlet>,
    inbox: Sender<Result<Frame>>,
}

impl Streams {
    /// The streams fail together: frames are lost with any one of them.
    pub fn add(&self, input: End, output: End) -> Result<()> {
        self.listen(input)?;
        let _ = self.idle.send(Arc::new(Mutex::new(output)));
        Ok(())
    }

    pub fn listen(&self, mut input: End) -> Result<()> {
        let (inbox, transport) = (self.inbox.clone(), self.transport.clone());
        spawn(move || {
            let error = loop {
                match Frame::read(&mut input).map(|frame| inbox.send(Ok(frame))) {
                    Ok(Ok(())) => {}
                    Ok(Err(_)) => return,
                    Err(error) => break error,
                }
            };
            drop(input);
            // Threads may be stuck in a write to a peer that has gone silent.
            transport.fail(error.clone());
            // Whoever reads next gets the same answer, rather than waiting for ever.
            while inbox.send(Err(transport.failure(error.clone()))).is_ok() {}
        })
    }
}

/// For threads that end with the transport, and so need no joining.
fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().spawn(work);
    started
        .map(drop)
        .map_err(|cause| Error::Local(format!("cannot start a thread: {cause}")))
}

impl Wire {
    /// Nothing is read until [`Streams::listen`] is given the other direction.
    pub fn new(transport: Arc<Transport>, output: End, compress: bool) -> Self {
        let first = Arc::new(Mutex::new(output));
        let (to_idle, idle) = unbounded();
        let (to_inbox, inbox) = bounded(READ_AHEAD);
        let _ = to_idle.send(first.clone());
        Self {
            streams: Streams {
                transport: transport.clone(),
                idle: to_idle,
                inbox: to_inbox,
            },
            transport,
            first,
            idle,
            inbox,
            unread: Mutex::default(),
            compress,
        }
    }

    pub fn streams(&self) -> &Streams {
        &self.streams
    }

    /// Ends the session, so that the other end reads the end of its input.
    pub fn hang_up(&self) {
        self.transport.close();
        lock(&self.first).shut();
    }

    /// Lets an end with this timeout tell a long scan from a dead link. Zero means no timeout.
    pub fn keep_alive(&self, timeout: Duration) -> Result<()> {
        if timeout.is_zero() {
            return Ok(());
        }
        let every = (timeout / 5).max(Duration::from_millis(100));
        let (transport, first) = (self.transport.clone(), self.first.clone());
        spawn(move || while transport.pause(every) && lock(&first).write_all(&HEARTBEAT).is_ok() {})
    }

    pub fn send(&self, message: &Message) -> Result<()> {
        self.outbox().end_with(message)
    }

    /// Sends an answer of any length, and then `End`.
    pub fn send_pages<T: Clone>(&self, items: &[T], page: fn(Vec<T>) -> Message) -> Result<()> {
        let mut outbox = self.outbox();
        for items in items.chunks(PAGE / 4) {
            outbox.add(&page(items.to_vec()))?;
        }
        outbox.end_with(&Message::End)
    }

    pub fn outbox(&self) -> Outbox<'_> {
        Outbox {
            wire: self,
            plain: Vec::new(),
            count: 0,
        }
    }

    /// Sends one frame of about `size` bytes on whichever stream is free.
    pub fn send_data(&self, message: Message, size: usize) -> Result<()> {
        let mut plain = Vec::with_capacity(size + 4096);
        frame::append(&mut plain, &message);
        drop(message);
        let frame = Frame::pack(plain, self.compress);
        let outlet = self.idle.recv().map_err(Error::protocol)?;
        let written = frame.write(&mut *lock(&outlet));
        let _ = self.streams.idle.send(outlet);
        written.map_err(|cause| self.transport.failure(lost(cause)))
    }

    /// The next message. The other end's failure becomes an error here.
    pub fn receive(&self) -> Result<Message> {
        let mut unread = lock(&self.unread);
        loop {
            match unread.pop_front() {
                Some(Message::Failure(failure)) => return Err(failure.into()),
                Some(message) => return Ok(message),
                None => unread.extend(self.inbox.recv().map_err(Error::protocol)??.messages()?),
            }
        }
    }

    /// The next frame, for many threads to share, or `None` once `stop` is disconnected.
    pub fn receive_frame(&self, stop: &Receiver<()>) -> Option<Result<Frame>> {
        select! {
            recv(stop) -> _ => None,
            recv(self.inbox) -> frame => frame.ok(),
        }
    }

    /// The next message other than notes, which go to `all`.
    pub fn receive_noting(&self, all: &Notes) -> Result<Message> {
        loop {
            match self.receive()? {
                Message::Notes { notes, skipped } => {
                    if all.merge(notes, skipped) > MOST_NAMES {
                        return Err(Error::protocol("there are too many notes"));
                    }
                }
                message => return Ok(message),
            }
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.transport.close();
    }
}

/// Gathers ordered messages into frames that are large enough to compress well.
pub struct Outbox<'a> {
    wire: &'a Wire,
    plain: Vec<u8>,
    count: usize,
}

impl Outbox<'_> {
    pub fn add(&mut self, message: &Message) -> Result<()> {
        frame::append(&mut self.plain, message);
        self.count += 1;
        if self.plain.len() >= 256 << 10 || self.count == MOST_MESSAGES {
            self.flush()?;
        }
        Ok(())
    }

    /// Hands over the notes so far.
    pub fn add_notes(&mut self, notes: &Notes) -> Result<()> {
        let (all, skipped) = notes.take();
        let page = |notes, skipped| Message::Notes { notes, skipped };
        // A note can hold two long paths.
        for notes in all.chunks(PAGE / 4) {
            self.add(&page(notes.to_vec(), 0))?;
        }
        self.add(&page(Vec::new(), skipped))
    }

    /// Adds a last message and sends.
    pub fn end_with(mut self, message: &Message) -> Result<()> {
        self.add(message)?;
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.count) == 0 {
            return Ok(());
        }
        let frame = Frame::pack(std::mem::take(&mut self.plain), self.wire.compress);
        let written = frame.write(&mut *lock(&self.wire.first));
        written.map_err(|cause| self.wire.transport.failure(lost(cause)))
    }
}
