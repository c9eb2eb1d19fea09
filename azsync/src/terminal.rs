//! Lines, questions and the progress bar.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use azburst_copier::{Printable, Progress};
use azburst_policy::{Period, Size};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::{Timestamp, tz::TimeZone};

/// A closed pipe, as after `| head`, must neither stop a copy nor change its exit code.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

pub fn warn(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn local_time(time: Timestamp, format: &str) -> String {
    let local = time.to_zoned_datetime(TimeZone::system());
    local.strftime(format).to_string()
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn agrees(question: impl Display) -> bool {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    let _ = io::stdin().read_line(&mut answer);
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

/// Draws only on a terminal, and leaves nothing behind.
pub struct Bar(ProgressBar);

impl Bar {
    const STEPS: u64 = 1000;

    pub fn new() -> Self {
        let bar = ProgressBar::new(Self::STEPS).with_style(style("{spinner} {wide_msg}"));
        bar.set_message("Connecting");
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self(bar)
    }

    pub fn show(&self, progress: Progress) {
        match progress {
            Progress::Waiting { holder } => {
                let holder = Printable(holder.as_bytes());
                self.0
                    .suspend(|| warn(format_args!("Waiting for {holder}.")));
                self.0.set_message("Waiting");
            }
            Progress::Scanning => self.0.set_message("Comparing the two homes"),
            Progress::Copying { done, total, left } => {
                self.0.set_style(style("[{bar:20}] {wide_msg}"));
                self.0
                    .set_position((done.share_of(total) * Self::STEPS as f64) as u64);
                self.0.set_message(format!(
                    "{} of {} files, {} of {}, {} left",
                    done.files,
                    total.files,
                    Size::from_bytes(done.bytes),
                    Size::from_bytes(total.bytes),
                    Period::from_seconds(left.as_secs() + 1)
                ));
            }
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    style.progress_chars("=> ").tick_chars("-\\|/ ")
}
