//! The report as a person reads it, and pastes it into a support ticket.

use azburst_policy::Period;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::report::{Attempt, Report};

/// An array may have thousands. `--json` has them all.
const MOST_ATTEMPTS: usize = 20;

pub fn render(report: &Report) -> String {
    let mut lines = vec![format!("Job {} ({})", report.job, report.name)];
    let mut add = |label: &str, values: Vec<String>| {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        lines.extend(
            labels
                .zip(values)
                .map(|(label, value)| format!("  {label:<11}{value}")),
        );
    };
    let some = |value: &Option<String>| value.iter().cloned().collect();

    add("State", vec![state(report)]);
    add("Waiting", some(&report.waiting));
    add("Trouble", some(&report.machine_trouble));
    add("Queue", vec![queue(report)]);
    add("Machine", some(&report.machine));
    add("Elapsed", some(&report.elapsed_seconds.map(length)));
    if report.in_azure || report.core_minutes.is_some_and(|charge| charge.count() > 0) {
        add(
            "Charge",
            some(&report.core_minutes.map(|charge| charge.to_string())),
        );
    }
    add("Attempts", attempts(report));
    add("Files", files(report));
    add("Folder", vec![report.working_directory.clone()]);
    add("Results", some(&report.pull));
    add("Note", report.warnings.clone());
    lines.iter().map(|line| printable(line) + "\n").collect()
}

pub fn local_time(time: Timestamp) -> String {
    let local = time.to_zoned_datetime(TimeZone::system());
    local.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn state(report: &Report) -> String {
    let mut text = report.state.clone();
    if let Some(code) = &report.exit_code {
        text += &format!(" (exit code {code})");
    }
    let parts: Vec<String> = report
        .parts
        .iter()
        .map(|(state, n)| format!("{n} {state}"))
        .collect();
    if !parts.is_empty() {
        text += &format!("; its parts: {}", parts.join(", "));
    }
    text
}

fn queue(report: &Report) -> String {
    let mut text = report.queue.clone();
    if !report.in_azure {
        text += " (at the site, so azburst charges nothing)";
    }
    if !report.account.is_empty() {
        text += &format!(", account {}", report.account);
    }
    text
}

/// One attempt says no more than the lines above it.
fn attempts(report: &Report) -> Vec<String> {
    let attempts = report.attempts.as_slice();
    let line = |attempt: &Attempt| {
        let ran = match attempt.started {
            Some(started) => format!(
                "from {} for {}, {}",
                local_time(started),
                length(attempt.elapsed_seconds),
                attempt.core_minutes
            ),
            None => "did not run, free".into(),
        };
        format!(
            "{} {} on {}: {ran}",
            attempt.job, attempt.state, attempt.machine
        )
    };
    let mut lines: Vec<String> = attempts.iter().take(MOST_ATTEMPTS).map(line).collect();
    match attempts.len() {
        1 => lines.clear(),
        all if all > MOST_ATTEMPTS => lines.push(format!("and {} more", all - MOST_ATTEMPTS)),
        _ => {}
    }
    lines
}

fn files(report: &Report) -> Vec<String> {
    let Some(push) = &report.push else {
        return Vec::new();
    };
    let mut lines = vec![format!("pushed at {}", local_time(push.ended))];
    if !push.differences.is_empty() {
        lines[0] += ", but for these:";
    }
    lines.extend(push.differences.iter().cloned());
    if push.more_differences > 0 {
        lines.push(format!("and {} more", push.more_differences));
    }
    lines
}

fn length(seconds: u64) -> String {
    Period::from_seconds(seconds).to_string()
}

/// Another user's job name must not be able to steer the terminal or add a line.
fn printable(line: &str) -> String {
    let shown = |c: char| match c.is_control() {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    line.chars().map(shown).collect()
}
