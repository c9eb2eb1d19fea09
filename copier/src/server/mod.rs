//! `azsync serve`: the end that runs at the file server, as the user, inside their Azure home.

mod attic_and_keep;
mod browse;
mod copy;
mod home;
mod join;
mod projects;
mod recorder;
mod remove;

use std::os::fd::OwnedFd;
use std::time::Duration;

pub use home::Homes;
pub use remove::check_removable;

use crate::protocol::frame::lost;
use crate::protocol::{Message, Transport, Wire, greeting};
use crate::{Error, Result};

/// How long a client may take to say who it is.
const GREETING_TIMEOUT: Duration = Duration::from_secs(60);

/// Serves one session. With `remote`, it compresses and takes further streams.
pub fn serve(input: OwnedFd, output: OwnedFd, homes: Homes, remote: bool) -> Result<()> {
    let transport = Transport::new(0).map_err(lost)?;
    transport.set_timeout(GREETING_TIMEOUT);
    let mut input = transport.end(input).map_err(lost)?.timed();
    let mut output = transport.end(output).map_err(lost)?;
    let greeted = greeting::read(&mut input);
    if let Ok(Some(token)) = greeted {
        return join::hand_over(token, &input, &output);
    }
    // Also to a client of another version, so that it can say which versions there are.
    greeting::write(&mut output, None)?;
    greeted?;
    crate::fs::delays::explain();
    let wire = Wire::new(transport, output, remote);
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
    let timeout = Duration::from_millis(hello.timeout_ms.into());
    // Longer than the client's, and then the lock is free for another login node.
    wire.transport.set_timeout(timeout * 6);
    wire.keep_alive(timeout)?;
    let home = homes.choose(&hello.home)?;
    loop {
        match wire.receive()? {
            Message::Copy(request) => return copy::serve(wire, &home, &request, remote),
            Message::List(path) => browse::list(wire, &home, path)?,
            Message::Read { path, offset } => browse::read(wire, &home, &path, offset)?,
            Message::Has(path) => browse::has(wire, &home, &path)?,
            Message::Status => browse::status(wire, &home)?,
            Message::Disk => wire.send(&Message::PercentFull(home.percent_full()?))?,
            Message::Survey { path, hashes, link } => {
                browse::survey(wire, &home, path, hashes, link)?
            }
            Message::Remove { path, force } => remove::serve(wire, &home, path, force)?,
            Message::Views(views) => projects::store_views(wire, &home, &views)?,
            Message::Attic(path) => attic_and_keep::list_attic(wire, &home, &path)?,
            Message::Empty(shelves) => attic_and_keep::empty_attic(wire, &home, &shelves)?,
            Message::Keep(order) => attic_and_keep::keep(wire, &home, order)?,
            other => return Err(other.out_of_turn()),
        }
    }
}
