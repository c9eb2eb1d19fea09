//! Questions to the admin. With no terminal, each has its default answer.

use std::io::{IsTerminal, stdin};
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};

fn answer(question: &str) -> Result<Option<String>> {
    if !stdin().is_terminal() {
        return Ok(None);
    }
    eprint!("{question} ");
    let mut line = String::new();
    ensure!(stdin().read_line(&mut line)? > 0, "there was no answer");
    Ok(Some(line.trim().into()).filter(|it: &String| !it.is_empty()))
}

pub fn agrees(question: &str) -> Result<bool> {
    let answer = answer(&format!("{question} [y/N]"))?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.to_lowercase().as_str()))
}

/// The flag's value if it was given, and otherwise the admin's answer.
pub fn unless_given<T: FromStr<Err: std::fmt::Display> + Clone>(
    given: &Option<T>,
    question: &str,
    default: &str,
) -> Result<T> {
    if let Some(value) = given {
        return Ok(value.clone());
    }
    loop {
        let Some(typed) = answer(&format!("{question} [{default}]"))? else {
            return default.parse().map_err(|why| anyhow!("{question} {why}"));
        };
        match typed.parse() {
            Ok(value) => return Ok(value),
            Err(why) => eprintln!("{why}"),
        }
    }
}
