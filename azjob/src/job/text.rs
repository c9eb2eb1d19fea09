//! The report as a person reads it, and pastes it into a support ticket.

use azburst_policy::Period;
use azburst_policy::credit::Credit;
use azburst_text::printable;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::attempts::Attempt;
use super::overflow::Prospect;
use super::report::Report;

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
    let some = |value: Option<String>| Vec::from_iter(value);

    add("State", vec![state(report)]);
    add("Waiting", some(report.waiting.clone()));
    add(
        "Overflow",
        report.overflow.iter().map(Prospect::sentence).collect(),
    );
    add("Trouble", some(report.machine_trouble.clone()));
    add("Queue", vec![queue(report)]);
    add("Machine", some(machine(report)));
    add("Submitted", some(report.submitted.map(local_time)));
    add("Waited", some(report.waiting_seconds.map(length)));
    add("Elapsed", some(report.elapsed_seconds.map(length)));
    add("Charge", some(charge(report)));
    add("Credit", some(report.credit_left.map(credit)));
    add("Attempts", attempts(report));
    add("Files", files(report));
    let place = if report.in_azure { " (in Azure)" } else { "" };
    match &report.output {
        Some(file) => add("Output", vec![format!("{}{place}", file.display())]),
        None => add(
            "Folder",
            vec![format!("{}{place}", report.working_directory)],
        ),
    }
    add("Clean-up", some(clean_up(report)));
    let pulls = report.pull.iter().chain(&report.pull_output);
    add("Results", pulls.map(ToString::to_string).collect());
    add("Note", report.warnings.clone());
    lines.iter().map(|line| printable(line) + "\n").collect()
}

pub fn local_time(time: Timestamp) -> String {
    let local = time.to_zoned_datetime(TimeZone::system());
    local.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn state(report: &Report) -> String {
    let mut text = report.state.clone();
    if let Some(code) = &report.exit_code {
        text += &format!(" (exit code {code})");
    }
    let parts = report.parts.iter().map(|(state, n)| format!("{n} {state}"));
    if !report.parts.is_empty() {
        text += &format!("; its parts: {}", Vec::from_iter(parts).join(", "));
    }
    text
}

fn queue(report: &Report) -> String {
    let mut text = report.queue.clone();
    if !report.in_azure && report.overflow.is_empty() {
        text += " (at the site, so azburst charges nothing)";
    }
    if !report.account.is_empty() {
        text += &format!(", account {}", report.account);
    }
    text
}

fn machine(report: &Report) -> Option<String> {
    let market = if report.spot { "Spot" } else { "on demand" };
    let size = report
        .size
        .as_ref()
        .map(|size| format!(" ({size}, {market})"));
    Some(report.machine.clone()? + &size.unwrap_or_default())
}

fn charge(report: &Report) -> Option<String> {
    let charge = report.core_minutes?;
    let so_far = if report.is_over { "" } else { " so far" };
    match (charge.count(), report.dollars) {
        (0, _) if !report.in_azure => None,
        (0, _) | (_, None) => Some(format!("{charge}{so_far}")),
        (_, Some(dollars)) => Some(format!("{charge}{so_far}, about {dollars} at list price")),
    }
}

fn credit(left: Credit) -> String {
    match left {
        Credit::Unlimited => left.to_string(),
        Credit::Limited(_) => format!("{left} left"),
    }
}

/// One attempt says no more than the lines above it, unless it was evicted.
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
        let evicted = if attempt.evicted { " (evicted)" } else { "" };
        let Attempt {
            job,
            state,
            machine,
            ..
        } = attempt;
        format!("{job} {state}{evicted} on {machine}: {ran}")
    };
    let mut lines: Vec<String> = attempts.iter().take(MOST_ATTEMPTS).map(line).collect();
    match attempts.len() {
        1 if !attempts[0].evicted => lines.clear(),
        all if all > MOST_ATTEMPTS => lines.push(format!("and {} more", all - MOST_ATTEMPTS)),
        _ => {}
    }
    lines
}

fn clean_up(report: &Report) -> Option<String> {
    let outcome = match report.state.as_str() {
        _ if !(report.is_clean_up && report.in_azure) => return None,
        "COMPLETED" => "It removed what it names. ",
        "FAILED" => "What it names was missing, or not all removed: `azsync ls` shows which. ",
        _ => "",
    };
    Some(format!(
        "{outcome}It leaves output only if Azure has its working directory, and room."
    ))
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

pub fn length(seconds: u64) -> String {
    Period::from_seconds(seconds).to_string()
}
