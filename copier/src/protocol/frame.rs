//! The unit on the wire: some whole messages, compressed on their own so that any thread and any
//! stream can carry them.

use std::cell::RefCell;
use std::io::{self, Read};

use zstd::bulk::{Compressor, Decompressor};

use super::Message;
use crate::{Error, Result};

/// Before and after compression. The largest signature takes about 15 MB.
pub const LARGEST_FRAME: usize = 16 << 20;
/// A message takes far more memory than its shortest encoding.
pub const MOST_MESSAGES: usize = 4096;
/// Higher levels cost more time than they save on a fast link.
const LEVEL: i32 = 1;
const HEADER: usize = 8;
/// A frame with nothing in it, which says only that its sender is alive.
pub const HEARTBEAT: [u8; HEADER] = [0; HEADER];

thread_local! {
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = RefCell::new(Compressor::new(LEVEL).ok());
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub struct Frame {
    body: Vec<u8>,
    /// Zero if the body is not compressed.
    full_length: usize,
}

/// Adds a message to the plain body of a frame.
pub fn append(plain: &mut Vec<u8>, message: &Message) {
    postcard::to_io(message, plain).expect("every message can be encoded");
}

impl Frame {
    pub fn pack(plain: Vec<u8>, compress: bool) -> Self {
        let squeeze = |z: &mut Option<Compressor>| z.as_mut()?.compress(&plain).ok();
        let squeezed = (compress && plain.len() > 128).then(|| COMPRESSOR.with_borrow_mut(squeeze));
        match squeezed.flatten().filter(|body| body.len() < plain.len()) {
            Some(body) => Self {
                body,
                full_length: plain.len(),
            },
            None => Self {
                body: plain,
                full_length: 0,
            },
        }
    }

    pub fn write(&self, output: &mut impl io::Write) -> io::Result<()> {
        let header = [self.body.len(), self.full_length].map(|n| (n as u32).to_le_bytes());
        // A short frame goes in one write, so that it is not split over two packets.
        if self.body.len() < 32 << 10 {
            return output.write_all(&[header.as_flattened(), &self.body].concat());
        }
        output.write_all(header.as_flattened())?;
        output.write_all(&self.body)
    }

    /// The next frame that is not a heartbeat.
    pub fn read(input: &mut impl Read) -> Result<Self> {
        let mut header = [[0; 4]; 2];
        while header.as_flattened() == HEARTBEAT {
            input.read_exact(header.as_flattened_mut()).map_err(lost)?;
        }
        let [length, full_length] = header.map(|n| u32::from_le_bytes(n) as usize);
        if length.max(full_length) > LARGEST_FRAME {
            return Err(Error::protocol("a frame is larger than 16 MB"));
        }
        let mut body = vec![0; length];
        input.read_exact(&mut body).map_err(lost)?;
        Ok(Self { body, full_length })
    }

    pub fn messages(self) -> Result<Vec<Message>> {
        let plain = match self.full_length {
            0 => self.body,
            length => DECOMPRESSOR
                .with_borrow_mut(|z| z.decompress(&self.body, length))
                .map_err(Error::protocol)?,
        };
        let (mut rest, mut messages) = (&plain[..], Vec::new());
        while !rest.is_empty() {
            let message;
            (message, rest) = postcard::take_from_bytes(rest)
                .map_err(|_| Error::protocol("a message is malformed or has an unsafe path"))?;
            messages.push(message);
            if messages.len() > MOST_MESSAGES {
                return Err(Error::protocol("a frame has too many messages"));
            }
        }
        Ok(messages)
    }
}

pub fn lost(cause: io::Error) -> Error {
    Error::Unreachable(match cause.kind() {
        io::ErrorKind::TimedOut => "it did not answer in time".into(),
        _ => "the connection closed".into(),
    })
}
