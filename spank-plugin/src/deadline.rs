//! Reads that cannot keep `sbatch` waiting.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::time::Instant;

/// A socket whose reads fail once a deadline, if there is one, has passed.
pub struct Until<'a>(pub &'a UnixStream, pub Option<Instant>);

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        // A timeout of zero is an error, which is the answer that is wanted then.
        let left = self
            .1
            .map(|end| end.saturating_duration_since(Instant::now()));
        self.0.set_read_timeout(left)?;
        self.0.read(buffer)
    }
}
