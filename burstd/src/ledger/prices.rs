//! Azure's list prices, one for each day on which burstd read them.

use anyhow::Result;
use azburst_api::money::Price;
use azburst_policy::{Dollars, Queue};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rusqlite::params;

use super::Ledger;
use crate::azure::prices::MachineType;

/// Days are UTC's, like those of Azure's bill.
pub fn day_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

impl Ledger {
    pub fn note_price(
        &self,
        of: &MachineType,
        spot: bool,
        day: Date,
        price: Dollars,
    ) -> Result<()> {
        let (region, size) = (of.region.as_str(), of.size.as_str());
        self.run(
            "INSERT OR REPLACE INTO prices VALUES (lower(?1), lower(?2), ?3, ?4, ?5)",
            params![region, size, spot, day.to_string(), price.millionths()],
        )
        .map(drop)
    }

    /// The configuration's price is for the queue's own size, and a last resort for another.
    pub fn price(&self, queue: &Queue, size: &str, spot: bool, day: Date) -> Result<Option<Price>> {
        let configured = Price::configured(queue, spot);
        if configured.is_some() && size.eq_ignore_ascii_case(queue.size.as_str()) {
            return Ok(configured);
        }
        let listed = self.listed_price(queue.region.as_str(), size, spot, day)?;
        Ok(listed.or(configured))
    }

    /// The last one by that day, or else the first one after it.
    pub fn listed_price(
        &self,
        region: &str,
        size: &str,
        spot: bool,
        day: Date,
    ) -> Result<Option<Price>> {
        for nearest in ["day <= ?4 ORDER BY day DESC", "day > ?4 ORDER BY day"] {
            let sql = format!(
                "SELECT price, day FROM prices
                 WHERE region = lower(?1) AND size = lower(?2) AND spot = ?3 AND {nearest} LIMIT 1"
            );
            let mut found =
                self.rows(&sql, params![region, size, spot, day.to_string()], |row| {
                    Ok(Price {
                        per_hour: Dollars::from_millionths(row.get(0)?),
                        date: row.get::<_, String>(1)?.parse().ok(),
                    })
                })?;
            if !found.is_empty() {
                return Ok(found.pop());
            }
        }
        Ok(None)
    }
}
