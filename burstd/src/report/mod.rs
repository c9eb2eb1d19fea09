//! `burstd report`: what was charged in a period, beside what the machines cost.

mod boots;
mod days;
mod figures;
mod formats;
mod life;
mod page;
mod sums;
mod tally;
#[cfg(test)]
mod tests;
mod timeline;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use azburst_policy::{Config, parse_day};
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::ledger::{Ledger, day_of};
pub use tally::Report;

#[derive(Debug, Args)]
pub struct Options {
    /// The first day, in UTC, such as 2026-03-01 [default: the first of the last day's month]
    #[arg(long, value_name = "DAY", value_parser = parse_day)]
    from: Option<Date>,
    /// The last day [default: today]
    #[arg(long, value_name = "DAY", value_parser = parse_day)]
    to: Option<Date>,
    /// One whole month, such as 2026-03
    #[arg(long, value_parser = month, conflicts_with_all = ["from", "to"])]
    month: Option<Date>,
    /// [default: by the output's extension, or table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write it to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    /// One page, with a timeline of the machines
    Html,
}

fn month(text: &str) -> Result<Date, &'static str> {
    parse_day(&format!("{}-01", text.trim())).map_err(|_| "write a month like 2026-03")
}

fn midnight(day: Date) -> Result<Timestamp> {
    Ok(day.to_zoned_datetime(TimeZone::UTC)?.timestamp())
}

pub fn run(config: &Config, options: Options) -> Result<String> {
    let now = Timestamp::now();
    let last = (options.month.map(Date::last_of_month).or(options.to)).unwrap_or(day_of(now));
    let first = options.from.unwrap_or(last.first_of_month());
    ensure!(
        first <= last,
        "the period ends on {last}, before it begins on {first}"
    );
    let extension = options
        .output
        .as_ref()
        .and_then(|path| path.extension()?.to_str());
    let format = (options.format.or(options.json.then_some(Format::Json)))
        .or(extension.and_then(|extension| Format::from_str(extension, true).ok()))
        .unwrap_or(Format::Table);

    let period = midnight(first)?..midnight(last.tomorrow()?)?;
    let report = Ledger::open(config)?.read(|ledger| Report::of(config, ledger, period, now))?;
    let text = match format {
        Format::Table => formats::text(&report),
        Format::Csv => formats::csv(&report)?,
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
        Format::Html => page::html(config, &report),
    };
    let Some(path) = options.output else {
        return Ok(text);
    };
    std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(format!("Wrote {}.\n", path.display()))
}
