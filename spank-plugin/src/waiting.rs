//! Makes a new job wait in the queue until the mover lets it go.

use std::io::Write;
use std::os::unix::net::UnixStream;

use azburst_model::{Mark, Parents, Ticket, WaitMethod};
use azburst_plugin_protocol::handoff;
use jiff::Timestamp;

use crate::boundary::Options;

/// How the job can be kept waiting, if it can.
pub fn mark(options: &Options, ticket: &Ticket, parents: &Parents) -> Option<Mark> {
    let begin = match options.is_set(c"begin") {
        true => options
            .text(c"begin")
            .and_then(|text| time(&text))
            .map(Some),
        false => Some(None),
    };
    let way = match begin.filter(|_| !options.is_set(c"deadline")) {
        Some(begin) => WaitMethod::Deferred { begin },
        // Its release would lift its owner's hold.
        None if options.is_set(c"hold") => return None,
        None => WaitMethod::Held,
    };
    let mark = Mark {
        ticket: ticket.clone(),
        way,
        parents: parents.clone(),
    };
    marked_comment(options, &mark).map(|_| mark)
}

/// False if the comment has no room.
pub fn apply(options: &Options, mark: &Mark) -> bool {
    let Some(comment) = marked_comment(options, mark) else {
        return false;
    };
    options.set(c"comment", comment);
    match mark.way {
        WaitMethod::Deferred { .. } => options.set(c"begin", WaitMethod::FAR_OFF),
        WaitMethod::Held => options.set(c"hold", ""),
    }
    true
}

/// Without it, a mover finds the job some seconds later.
pub fn announce() {
    let _ = UnixStream::connect(handoff::MOVER_SOCKET)
        .and_then(|mut mover| mover.write_all(handoff::LOOK));
}

/// `None` if the comment could not be given back as it was, or has no room.
fn marked_comment(options: &Options, mark: &Mark) -> Option<String> {
    let comment = options
        .value(c"comment")
        .unwrap_or_default()
        .into_string()
        .ok()?;
    // An earlier component of a heterogeneous job may have left ours.
    let own = Mark::taken_from(&comment).filter(|(present, _)| present.ticket == mark.ticket);
    mark.added_to(&own.map_or(comment, |(_, own)| own))
}

/// As Slurm prints a time by default, or with `SLURM_TIME_FORMAT=%s`.
fn time(text: &str) -> Option<Timestamp> {
    let local = text.parse::<jiff::civil::DateTime>().ok();
    let local = local.and_then(|time| jiff::tz::TimeZone::system().to_timestamp(time).ok());
    local.or_else(|| Timestamp::from_second(text.parse().ok()?).ok())
}
