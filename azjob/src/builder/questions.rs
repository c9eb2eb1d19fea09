//! Fills the form by asking, and asks again where an answer will not do.

use std::io::{BufRead, Write};

use anyhow::{Result, ensure};
use azburst_policy::typed_path::PathReader;
use clap::ValueEnum;

use super::form::{FIELDS, Form, Kind};
use super::job::{JobSpec, defaults, queue_for};
use crate::catalog::Catalog;

/// Questions go to stderr, so that the script alone can be redirected.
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
    let answer = answer.trim_start_matches('\u{feff}').trim();
    Ok(if answer.is_empty() { default } else { answer }.into())
}

fn kind(catalog: &Catalog) -> Result<Kind> {
    let has_gpus = catalog.queues.iter().any(|entry| entry.queue.gpus > 0);
    for (_, name, about) in Kind::choices().filter(|(kind, ..)| has_gpus || *kind != Kind::Gpu) {
        eprintln!("  {name:<11}{about}");
    }
    loop {
        match Kind::from_str(&question("Kind of job", "serial")?, true) {
            Ok(kind) => return Ok(kind),
            Err(_) => eprintln!("Give one of the words above."),
        }
    }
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
    for field in FIELDS.iter().filter(|field| (field.applies)(kind)) {
        let entry = queue_for(&form, catalog).map_err(anyhow::Error::msg)?;
        if field.name == "gpus" && entry.queue.gpus == 0 {
            continue;
        }
        let default = defaults(kind, entry).remove(field.name).unwrap_or_default();
        loop {
            *(field.slot)(&mut form) = Some(question(field.label, &default)?);
            let mut problems = JobSpec::new(&form, catalog).err().unwrap_or_default();
            // A field that is still to come has had no chance to be right.
            problems.retain(|(about, _)| about.is_none_or(|name| name == field.name));
            if problems.is_empty() {
                break;
            }
            problems
                .iter()
                .for_each(|(_, problem)| eprintln!("{problem}"));
        }
    }
    Ok(form)
}
