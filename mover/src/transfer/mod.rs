//! One batch of copies, made as the files' owner.

mod fitness;
mod parents;
pub(crate) mod place;
mod projects;
mod push;
mod results;
mod rights;

use std::io::{self, BufRead};
use std::time::Instant;

use crate::pushes::{Activity, Doing, HEARTBEAT};
use azburst_copier::{Error, OnProgress, Progress};
use azburst_policy::{Config, host_name};
use jiff::Timestamp;
use parking_lot::Mutex;
pub use projects::view_of;
pub(crate) use rights::denial;

use crate::Context;
use crate::socket::{read_message, write_message};
use crate::work::{Answer, Batch, Update, Work};

pub fn run() -> io::Result<()> {
    let began = Instant::now();
    let batch: Batch = read_message(&mut io::stdin().lock(), u64::MAX)?;
    std::thread::spawn(|| {
        // The input ends when the mover stops. This process then ends too, or it would block the next mover's.
        let _ = io::stdin().lock().fill_buf();
        std::process::exit(1)
    });
    let context = &Context::new(Config::parse(&batch.config).map_err(io::Error::other)?)?;
    let reporter = Reporter::default();
    let progress = &|progress| reporter.note(progress);
    let (finished, wait) = std::sync::mpsc::channel::<()>();
    let answers = std::thread::scope(|scope| {
        let reporter = &reporter;
        scope.spawn(move || {
            // Most transfers end within this first pause, and so write no activity file.
            let mut pause = HEARTBEAT.unsigned_abs() / 8;
            while wait.recv_timeout(pause) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                reporter.show(context);
                pause = HEARTBEAT.unsigned_abs();
            }
            // If the activity file cannot be removed, `azjob` only reports less exactly.
            let _ = context.log.withdraw(&host_name(), std::process::id());
        });
        let _finished = finished;
        match batch.works.first() {
            Some(Work::Push(_)) => vec![push::run(context, &batch, progress)],
            _ => results::run(context, &batch, began, progress),
        }
    });
    write_message(io::stdout(), &Update::Answers(answers))
}

/// Tells the mover whenever bytes have moved, and `azjob` how far they are.
#[derive(Default)]
struct Reporter(Mutex<Option<(u64, Doing)>>);

impl Reporter {
    fn note(&self, progress: Progress) {
        let Progress::Copying { done, total, left } = progress else {
            return;
        };
        let percent = done.bytes.saturating_mul(100).checked_div(total.bytes);
        let doing = Doing::Copying {
            percent: percent.unwrap_or(100).min(99) as u8,
            seconds_left: left.as_secs() + 1,
        };
        let moved = done.bytes + done.files;
        let before = self.0.lock().replace((moved, doing.clone()));
        if moved > 0 && before.is_none_or(|(before, _)| before != moved) {
            // If the mover has gone, this process is about to.
            let _ = write_message(io::stdout(), &Update::Progress(doing));
        }
    }

    fn show(&self, context: &Context) {
        let latest = self.0.lock().clone();
        let doing = latest.map_or(Doing::Starting, |(_, doing)| doing);
        let (host, pid, at) = (host_name(), std::process::id(), Timestamp::now());
        let _ = context.log.show(&Activity {
            host,
            pid,
            at,
            doing,
        });
    }
}

fn failure(why: String, error: &Error) -> Answer {
    Answer::Failed {
        why: format!("{}.", why.trim_end_matches('.')),
        will_retry: matches!(error, Error::Unreachable(_)),
    }
}
