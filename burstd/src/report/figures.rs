//! The report's lines and notes as people read them, on a terminal or on the page.

use std::collections::BTreeMap;

use azburst_policy::Dollars;
use azburst_text::counted;

use super::days::{Day, Spending};
use super::sums::Sums;
use super::tally::{Report, STANDING};

pub const HEADINGS: [&str; 9] = [
    "",
    "Attempts",
    "Core-minutes",
    "Charged",
    "Machines",
    "Boot",
    "Jobs",
    "Idle",
    "Idle share",
];

pub const DAY_HEADINGS: [&str; 5] = [
    "Day",
    "Machines",
    "Of daily ceiling",
    "Month so far",
    "Of monthly ceiling",
];

const DOLLAR: Dollars = Dollars::from_millionths(1_000_000);

impl Sums {
    pub fn dollars(&self) -> [Dollars; 5] {
        [
            self.charged_dollars,
            self.machine_dollars,
            self.boot_dollars,
            self.job_dollars,
            self.idle_dollars,
        ]
    }
}

impl Report {
    /// Every amount has the same places, so that the decimals line up. A short job costs under a cent.
    pub fn amount(&self, dollars: Dollars) -> String {
        let is_small = self.total.dollars().iter().all(|sum| *sum < DOLLAR);
        let places = if is_small { 4 } else { 2 };
        format!("${:.places$}", dollars.as_f64())
    }

    /// Under [`HEADINGS`].
    pub fn cells(&self, name: &str, sums: &Sums) -> [String; 9] {
        let [charged, machines, boot, jobs, idle] = sums.dollars().map(|sum| self.amount(sum));
        [
            name.into(),
            sums.attempts.to_string(),
            sums.core_minutes.to_string(),
            charged,
            machines,
            boot,
            jobs,
            idle,
            percent(sums.idle_dollars, Some(sums.machine_dollars)),
        ]
    }

    /// Under [`DAY_HEADINGS`].
    pub fn day_cells(&self, spending: &Spending, day: &Day) -> [String; 5] {
        [
            day.day.to_string(),
            self.amount(day.machine_dollars),
            percent(day.machine_dollars, spending.daily_ceiling),
            self.amount(day.month_dollars),
            percent(day.month_dollars, spending.monthly_ceiling),
        ]
    }

    /// Those that have a line, each with its highest spending first.
    pub fn sections(&self) -> impl Iterator<Item = (&'static str, Vec<(&String, &Sums)>)> {
        fn ranked(lines: &BTreeMap<String, Sums>) -> Vec<(&String, &Sums)> {
            let mut lines = Vec::from_iter(lines);
            lines.sort_by_key(|(_, sums)| sums.rank());
            lines
        }
        let all = [
            ("By account", ranked(&self.by_account)),
            ("By user", ranked(&self.by_user)),
            ("By queue", ranked(&self.by_queue)),
        ];
        all.into_iter().filter(|(_, lines)| !lines.is_empty())
    }

    pub fn period(&self) -> String {
        format!("{} to {}, UTC", self.from, self.to)
    }

    pub fn notes(&self) -> Vec<String> {
        let meaning = "Charged is the core-minutes at list price. Machines is what Azure will bill for \
                       them, estimated: boot, jobs and idle time.";
        let standing = self.by_user.contains_key(STANDING).then(|| {
            format!("{STANDING} is the site's own cost of machines that it kept up with no job.")
        });
        let left_out = format!("The estimate leaves out: {}.", self.left_out.join(", "));
        let notes = [Some(meaning.into()), standing, Some(left_out)].into_iter();
        notes.flatten().chain(self.warnings.clone()).collect()
    }

    /// How the spending stands to its ceilings.
    pub fn verdict(&self, spending: &Spending) -> String {
        let days = || spending.days.iter();
        let daily = spending.daily_ceiling.map(|most| {
            let reached = days().filter(|day| spending.reaches_ceiling(day)).count();
            match reached {
                0 => format!("No day reached the daily ceiling of {most}."),
                _ => {
                    let days = counted(reached as u64, "day");
                    format!("{days} reached the daily ceiling of {most}.")
                }
            }
        });
        let highest = days().max_by_key(|day| day.month_dollars);
        let monthly = spending.monthly_ceiling.zip(highest).map(|(most, day)| {
            format!(
                "By the end of {}, that month had cost {}, or {} of the monthly ceiling of {most}.",
                day.day,
                self.amount(day.month_dollars),
                percent(day.month_dollars, Some(most))
            )
        });
        match Vec::from_iter(daily.into_iter().chain(monthly)).as_slice() {
            [] => "No ceiling is set for all queues together.".into(),
            sentences => sentences.join(" "),
        }
    }
}

pub fn percent(part: Dollars, whole: Option<Dollars>) -> String {
    match whole.filter(|whole| whole.millionths() > 0) {
        Some(whole) => format!("{:.0}%", part.as_f64() / whole.as_f64() * 100.0),
        None => "-".into(),
    }
}
