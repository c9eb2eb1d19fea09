//! A day, as people type it.

use jiff::civil::Date;

/// With the year first, no order of day and month can be mistaken.
pub fn parse_day(text: &str) -> Result<Date, &'static str> {
    let day = Date::strptime("%Y-%m-%d", text.trim().replace('/', "-")).ok();
    let day = day.filter(|day| (1970..9000).contains(&day.year()));
    day.ok_or("write a day that exists, like 2026-03-01")
}
