//! `azsync serve`: the end that runs at the file server, as the user, inside their Azure home.

mod book;
mod browse;
mod copy;
mod home;
mod join;
mod orders;
mod remove;

use std::os::fd::OwnedFd;
use std::time::Duration;

pub use home::Homes;
pub use remove::check_removable;

use crate::protocol::frame::lost;
use crate::protocol::{Line, Message, Wire, greeting};
use crate::{Error, Result};

/// How long a client may take to say who it is.
const FIRST_PATIENCE: Duration = Duration::from_secs(60);

/// Serves one session. With `remote`, it compresses and takes further streams.
pub fn serve(input: OwnedFd, output: OwnedFd, homes: Homes, remote: bool) -> Result<()> {
    let line = Line::new(0).map_err(lost)?;
    line.set_patience(FIRST_PATIENCE);
    let mut input = line.end(input).map_err(lost)?.timed();
    let mut output = line.end(output).map_err(lost)?;
    let greeted = greeting::read(&mut input);
    if let Ok(Some(token)) = greeted {
        return join::hand_over(token, &input, &output);
    }
    // Also to a client of another version, so that it can say which versions there are.
    greeting::write(&mut output, None)?;
    greeted?;
    crate::fs::delays::explain();
    let wire = Wire::new(line, output, remote);
    wire.streams().listen(input)?;
    match answer(&wire, homes, remote) {
        // A client hangs up when it has what it needs, as after a dry run.
        Ok(()) | Err(Error::Unreachable(_)) => Ok(()),
        Err(error) => {
            wire.send(&Message::Failure((&error).into()))?;
            // Closing now would fail the client's next write, before it had read the reason.
            let never = crossbeam_channel::never();
            while let Some(Ok(_)) = wire.receive_frame(&never) {}
            Err(error)
        }
    }
}

fn answer(wire: &Wire, homes: Homes, remote: bool) -> Result<()> {
    let hello = match wire.receive()? {
        Message::Hello(hello) => hello,
        other => return Err(other.out_of_turn()),
    };
    let patience = Duration::from_millis(hello.patience_ms.into());
    // Longer than the client's, and then the lock is free for another login node.
    wire.line.set_patience(patience * 6);
    wire.keep_alive(patience)?;
    let home = homes.choose(&hello.home)?;
    loop {
        match wire.receive()? {
            Message::Copy(request) => return copy::serve(wire, &home, &request, remote),
            Message::List(path) => browse::list(wire, &home, path)?,
            Message::Read { path, offset } => browse::read(wire, &home, &path, offset)?,
            Message::Has(path) => browse::has(wire, &home, &path)?,
            Message::Status => browse::status(wire, &home)?,
            Message::Survey { path, hashes, link } => {
                browse::survey(wire, &home, path, hashes, link)?
            }
            Message::Remove { path, force } => remove::serve(wire, &home, path, force)?,
            Message::Attic(path) => orders::list_attic(wire, &home, &path)?,
            Message::Empty(shelves) => orders::empty_attic(wire, &home, &shelves)?,
            Message::Keep(order) => orders::keep(wire, &home, order)?,
            other => return Err(other.out_of_turn()),
        }
    }
}
