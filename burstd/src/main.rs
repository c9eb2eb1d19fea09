//! burstd: the daemon, its power-save programs and its admin commands.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    let printed = azburst_manual::parse::<burstd::Cli>()
        .run()
        .and_then(|text| match std::io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        });
    match printed {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("burstd: error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
