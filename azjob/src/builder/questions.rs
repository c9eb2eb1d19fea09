//! Fills the form by asking, and asks again where an answer will not do.

use std::io::{BufRead, Write};

use anyhow::{Result, ensure};
use azburst_policy::typed_path::PathReader;
use clap::ValueEnum;

use super::form::{FIELDS, Field, Form, Kind};
use super::job::defaults;
use super::verdict::Verdict;
use crate::catalog::Catalog;

/// Questions go to stderr, so that the script alone can be redirected. No answer stays empty, since
/// a later one may lead to another queue with other defaults.
fn question(label: &str, default: &str) -> Result<String> {
    match default {
        "" => eprint!("{label}: "),
        default => eprint!("{label} [{default}]: "),
    }
    std::io::stderr().flush()?;
    let mut answer = String::new();
    ensure!(
        std::io::stdin().lock().read_line(&mut answer)? > 0,
        "the answers ended at {label:?}. `azjob new --help` shows how to give them as options"
    );
    Ok(answer.trim_start_matches('\u{feff}').trim().into())
}

fn kind(catalog: &Catalog) -> Result<Kind> {
    for (_, name, about) in Kind::offered(catalog) {
        eprintln!("  {name:<11}{about}");
    }
    loop {
        let answer = question("Kind of job", "serial")?;
        match Kind::from_str(&answer, true) {
            _ if answer.is_empty() => return Ok(Kind::default()),
            Ok(kind) => return Ok(kind),
            Err(_) => eprintln!("Give one of the words above."),
        }
    }
}

/// Paths are asked for until an empty line.
fn answer(field: &Field, default: &str) -> Result<String> {
    let mut lines = vec![question(field.label, default)?];
    while field.name == "needs" && lines.last().is_some_and(|line| !line.is_empty()) {
        lines.push(question("Another, or nothing", "")?);
    }
    Ok(lines.join("\n"))
}

pub fn ask(catalog: &Catalog, reader: Option<PathReader>) -> Result<Form> {
    let kind = kind(catalog)?;
    let mut form = Form {
        kind: Some(kind),
        reader,
        ..Form::default()
    };
    for entry in &catalog.queues {
        eprintln!("  {:<10} {}", entry.name, entry.summary());
    }
    for (at, field) in FIELDS.iter().enumerate() {
        let entry = Verdict::on(&form, catalog).entry;
        let is_empty = |text: &Option<String>| text.as_ref().is_none_or(String::is_empty);
        let is_of_use = match field.name {
            "gpus" if is_empty(&form.resources.queue) => catalog.has_gpus(),
            "gpus" => entry.is_some_and(|entry| entry.queue.gpus > 0),
            "burst-after" => !is_empty(&form.try_first),
            _ => field.is_offered(catalog),
        };
        if !is_of_use || !(field.applies)(kind) {
            continue;
        }
        let mut defaults = defaults(kind, entry);
        defaults.insert("queue", "any that fits".into());
        let default = defaults.remove(field.name).unwrap_or_default();
        loop {
            *(field.slot)(&mut form) = Some(answer(field, &default)?);
            let mut problems = Verdict::on(&form, catalog).remarks.problems;
            // A field that is still to come has had no chance to be right.
            problems.retain(|it| FIELDS[..=at].iter().any(|asked| asked.name == it.field));
            if problems.is_empty() {
                break;
            }
            (problems.iter()).for_each(|problem| eprintln!("{}", problem.by_label()));
        }
    }
    Ok(form)
}
