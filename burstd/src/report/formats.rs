//! The report as tables and as CSV.

use anyhow::Result;
use azburst_policy::Dollars;
use azburst_text::table;

use super::boots::{self, UsualBoot};
use super::figures::{DAY_HEADINGS, HEADINGS};
use super::tally::Report;

/// The sums are one table, so that the columns of all sections line up.
pub fn text(report: &Report) -> String {
    let mut rows = vec![report.cells("Total", &report.total)];
    for (title, lines) in report.sections() {
        let mut heading: [String; 9] = Default::default();
        rows.push(heading.clone());
        heading[0] = title.into();
        rows.push(heading);
        for (name, sums) in lines {
            rows.push(report.cells(&format!("  {name}"), sums));
        }
    }
    let mut parts = vec![report.period() + "\n", aligned(HEADINGS, rows)];
    for spending in report.spending.iter().filter(|it| !it.days.is_empty()) {
        let rows = (spending.days.iter()).map(|day| report.day_cells(spending, day));
        let (title, verdict) = (spending.title(), report.verdict(spending));
        let days = aligned(DAY_HEADINGS, rows.collect());
        parts.push(format!("{title}\n{days}{verdict}\n"));
    }
    if !report.boots.is_empty() {
        let rows = aligned(
            boots::HEADINGS,
            report.boots.iter().map(UsualBoot::cells).collect(),
        );
        parts.push(format!("{}\n{rows}{}\n", boots::TITLE, boots::TERMS));
    }
    parts.push(report.notes().join("\n") + "\n");
    parts.join("\n")
}

/// A table whose columns are set to the right, but for the first.
fn aligned<const N: usize>(headings: [&str; N], mut rows: Vec<[String; N]>) -> String {
    let mut headings = headings.map(String::from);
    for column in 1..N {
        let cells = rows.iter_mut().chain([&mut headings]);
        let cells = Vec::from_iter(cells.map(|row| &mut row[column]));
        let width = cells.iter().map(|cell| cell.len()).max().unwrap_or(0);
        for cell in cells {
            *cell = format!("{cell:>width$}");
        }
    }
    table(headings.each_ref().map(String::as_str), rows)
}

/// One row for each account, user and queue, for a spreadsheet to add up.
pub fn csv(report: &Report) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let headings = "from to account user queue attempts core_minutes charged_dollars \
                    machine_dollars boot_dollars job_dollars idle_dollars idle_share";
    writer.write_record(headings.split(' '))?;
    for row in &report.rows {
        let days = [report.from, report.to].map(|day| day.to_string());
        let names = [&row.who.account, &row.who.user, &row.who.queue].map(|name| no_formula(name));
        let counts = [row.sums.attempts, row.sums.core_minutes].map(|count| count.to_string());
        let dollars = row.sums.dollars().map(Dollars::exact);
        let share = row.sums.idle_share().map(|share| format!("{share:.4}"));
        let cells = days.into_iter().chain(names).chain(counts).chain(dollars);
        writer.write_record(cells.chain([share.unwrap_or_default()]))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A spreadsheet runs a cell that starts like a formula, quoted or not.
fn no_formula(name: &str) -> String {
    match name.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{name}"),
        false => name.into(),
    }
}
