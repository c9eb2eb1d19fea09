//! The report as tables and as CSV.

use std::collections::BTreeMap;

use anyhow::Result;
use azburst_policy::Dollars;
use azburst_text::table;

use super::tally::{Report, Sums};

pub const HEADINGS: [&str; 8] = [
    "",
    "Attempts",
    "Core-minutes",
    "Charged",
    "Machines",
    "Boot",
    "Jobs",
    "Idle",
];

impl Sums {
    fn dollars(&self) -> [Dollars; 5] {
        [
            self.charged_dollars,
            self.machine_dollars,
            self.boot_dollars,
            self.job_dollars,
            self.idle_dollars,
        ]
    }

    /// Under [`HEADINGS`].
    pub fn cells(&self, name: &str) -> [String; 8] {
        let [charged, machines, boot, jobs, idle] = self.dollars().map(|sum| sum.to_string());
        let [attempts, minutes] = [self.attempts, self.core_minutes].map(|count| count.to_string());
        [
            name.into(),
            attempts,
            minutes,
            charged,
            machines,
            boot,
            jobs,
            idle,
        ]
    }
}

impl Report {
    pub fn sections(&self) -> [(&'static str, &BTreeMap<String, Sums>); 3] {
        [
            ("Account", &self.by_account),
            ("User", &self.by_user),
            ("Queue", &self.by_queue),
        ]
    }

    pub fn period(&self) -> String {
        format!("{} to {}, UTC", self.from, self.to)
    }

    pub fn notes(&self) -> Vec<String> {
        let meaning = "Charged is the core-minutes at list price. Machines is what Azure will bill for \
                       them, estimated: boot, jobs and idle time.";
        let left_out = format!("The estimate leaves out: {}.", self.left_out.join(", "));
        [vec![meaning.into(), left_out], self.warnings.clone()].concat()
    }
}

/// One table, so that the columns of all sections line up.
pub fn text(report: &Report) -> String {
    let mut rows = vec![report.total.cells("Total")];
    let sections = report.sections().into_iter();
    for (title, sums) in sections.filter(|(_, sums)| !sums.is_empty()) {
        let mut heading: [String; 8] = Default::default();
        rows.push(heading.clone());
        heading[0] = format!("By {}", title.to_lowercase());
        rows.push(heading);
        for (name, sums) in sums {
            rows.push(sums.cells(&format!("  {name}")));
        }
    }
    let (period, notes) = (report.period(), report.notes().join("\n"));
    format!("{period}\n\n{}\n{notes}\n", table(HEADINGS, rows))
}

/// One row for each account, user and queue, for a spreadsheet to add up.
pub fn csv(report: &Report) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let headings = "from to account user queue attempts core_minutes charged_dollars \
                    machine_dollars boot_dollars job_dollars idle_dollars";
    writer.write_record(headings.split(' '))?;
    for row in &report.rows {
        let days = [report.from, report.to].map(|day| day.to_string());
        let names = [&row.who.account, &row.who.user, &row.who.queue].map(|name| no_formula(name));
        let counts = [row.sums.attempts, row.sums.core_minutes].map(|count| count.to_string());
        let dollars = row.sums.dollars().map(Dollars::exact);
        writer.write_record(days.into_iter().chain(names).chain(counts).chain(dollars))?;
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

#[cfg(test)]
mod tests {
    use super::super::tally::tests::report;
    use super::*;

    #[test]
    fn a_users_name_stays_text_in_every_format() {
        let report = report("=1+1,\"<b>\n", 0..60);
        let row = "lab,\"'=1+1,\"\"<b>\n\",q,1,30,0.150000,0.225000,0.030000,0.150000,0.045000\n";
        assert!(csv(&report).unwrap().contains(row));
        assert!(text(&report).contains("=1+1,\"<b>\\n  "));
        let config = azburst_policy::Config::parse(include_str!("../../../azburst.yaml.example"));
        let page = super::super::page::html(&config.unwrap(), &report);
        assert!(page.contains("&lt;b&gt;") && !page.contains("<b>"));
    }
}
