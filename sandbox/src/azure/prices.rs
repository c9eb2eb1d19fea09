//! The Retail Prices API: no sign-in, an OData filter, and pages of rows in no order.

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::http::{Answer, Call, Reply};
use super::names::endpoint;
use super::sizes::Size;

pub const PATH: &str = "/api/retail/prices";

/// Each field that a filter may name, and the key that it has in a row.
const FILTERED: [(&str, &str); 8] = [
    ("armRegionName", "armRegionName"),
    ("armSkuName", "armSkuName"),
    ("meterName", "meterName"),
    ("priceType", "type"),
    ("productName", "productName"),
    ("serviceFamily", "serviceFamily"),
    ("serviceName", "serviceName"),
    ("skuName", "skuName"),
];

/// The keys and values of `a eq 'x' and b eq 'y'`.
fn conditions(filter: &str) -> Option<Vec<(&'static str, &str)>> {
    let conditions = filter.split(" and ").map(|condition| {
        let (field, value) = condition.trim().split_once(" eq ")?;
        let (_, key) = FILTERED
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(field))?;
        Some((*key, value.strip_prefix('\'')?.strip_suffix('\'')?))
    });
    conditions.collect()
}

/// The prices are made up, but for the D series' on demand: so much for a core, by its series.
fn rows(size: &Size, region: &str, conflicting: bool) -> Vec<Value> {
    let short = &size.name["Standard_".len()..];
    let per_core = match short.to_uppercase().chars().next() {
        Some('N') => 0.1315,
        Some('E' | 'L' | 'M') => 0.063,
        _ => 0.048,
    };
    let hourly = per_core * f64::from(size.cores);
    let row = |product: &str, offer: &str, kind: &str, factor: f64| {
        let price = (hourly * factor * 1e6).round() / 1e6;
        json!({
            "currencyCode": "USD",
            "tierMinimumUnits": 0.0,
            "retailPrice": price,
            "unitPrice": price,
            "armRegionName": region,
            "effectiveStartDate": "2021-11-01T00:00:00Z",
            "meterName": format!("{}{offer}", short.replace('_', " ")),
            "productName": format!("Virtual Machines {} Series{product}", &size.family[8..size.family.len() - 6]),
            "skuName": format!("{}{offer}", size.name),
            "serviceName": "Virtual Machines",
            "serviceFamily": "Compute",
            "unitOfMeasure": "1 Hour",
            "type": kind,
            "isPrimaryMeterRegion": true,
            "armSkuName": size.name,
        })
    };
    let mut rows = vec![row(" CloudServices", "", "Consumption", 1.9)];
    for (offer, factor) in [("", 1.0), (" Spot", 0.25), (" Low Priority", 0.2)] {
        rows.push(row("", offer, "Consumption", factor));
        rows.push(row(" Windows", offer, "Consumption", factor * 1.96));
        rows.push(row(" Windows", offer, "DevTestConsumption", factor));
    }
    // A reservation's price is for its whole term, though its unit is an hour.
    for (term, hours) in [("1 Year", 5400.0), ("3 Years", 10_400.0)] {
        let mut reserved = row("", "", "Reservation", hours);
        reserved["reservationTerm"] = term.into();
        rows.push(reserved);
    }
    rows.extend(conflicting.then(|| row("", " Spot", "Consumption", 0.5)));
    rows
}

impl Cloud {
    pub fn prices(&self, call: &Call) -> Answer {
        let invalid = |message| {
            Reply::json(
                400,
                json!({"Error": {"Code": "BadRequest", "Message": message}}),
            )
        };
        let filter = call.parameter("$filter").unwrap_or_default();
        let conditions =
            conditions(filter).ok_or_else(|| invalid("Invalid OData parameters supplied"))?;
        let named = |wanted| {
            conditions
                .iter()
                .find(|(key, _)| *key == wanted)
                .map(|(_, value)| *value)
        };
        let (size, region) =
            (named("armSkuName").zip(named("armRegionName"))).ok_or_else(|| {
                invalid("The simulator lists only one armSkuName in one armRegionName")
            })?;
        let conflicting = self.settings.conflicting_prices;
        let mut rows =
            Size::parse(size).map_or(Vec::new(), |size| rows(&size, region, conflicting));
        // From api-version 2023-01-01-preview on, a filter's values keep their case.
        let matches = |have: &str, want: &str| match call.api_version() < "2023" {
            true => have.eq_ignore_ascii_case(want),
            false => have == want,
        };
        rows.retain(|row| {
            (conditions.iter())
                .all(|(key, want)| matches(row[key].as_str().unwrap_or_default(), want))
        });
        // One order for all pages, and another in each sandbox.
        fastrand::Rng::with_seed(self.ca.bytes().map(u64::from).sum()).shuffle(&mut rows);

        let skip: usize = call
            .parameter("$skip")
            .map_or(Ok(0), str::parse)
            .map_err(|_| invalid("Invalid $skip"))?;
        let end = skip.saturating_add(self.settings.price_page_size.get());
        let next = (end < rows.len()).then(|| {
            let mut query = call.query.clone();
            query.insert("$skip".into(), end.to_string());
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(query)
                .finish();
            format!("{}:443{PATH}?{query}", endpoint())
        });
        let items: Vec<Value> = rows.into_iter().take(end).skip(skip).collect();
        Ok(Reply::json(
            200,
            json!({
                "BillingCurrency": "USD",
                "CustomerEntityId": "Default",
                "CustomerEntityType": "Retail",
                "Count": items.len(),
                "Items": items,
                "NextPageLink": next,
            }),
        ))
    }
}
