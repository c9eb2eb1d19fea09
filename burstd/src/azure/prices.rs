//! Azure's Retail Prices API, and the one Linux price among the many rows that it has for a size.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use azburst_api::root_cause;
use azburst_policy::config::{AzureConfig, VmSize};
use azburst_policy::{Dollars, Queue, RegionName};
use jiff::Timestamp;
use reqwest::Url;
use serde::Deserialize;

/// A size has a few dozen rows, and a page holds a thousand.
const MOST_PAGES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MachineType {
    pub region: RegionName,
    pub size: VmSize,
}

impl MachineType {
    /// The queue's size, then its fallback sizes.
    pub fn all_of(queue: &Queue) -> impl Iterator<Item = Self> {
        let sizes = std::iter::once(&queue.size).chain(&queue.fallback_sizes);
        sizes.map(|size| Self {
            region: queue.region.clone(),
            size: size.clone(),
        })
    }
}

impl fmt::Display for MachineType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.size, self.region)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    items: Vec<Row>,
    next_page_link: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Row {
    currency_code: String,
    retail_price: f64,
    unit_of_measure: String,
    #[serde(rename = "type")]
    kind: String,
    product_name: String,
    sku_name: String,
    is_primary_meter_region: bool,
    effective_start_date: Option<Timestamp>,
    effective_end_date: Option<Timestamp>,
}

/// The API needs no sign-in. With no api-version, its filter ignores case, as ARM does.
pub fn fetch(config: &AzureConfig, of: &MachineType) -> Result<Vec<Row>> {
    let mut http = reqwest::blocking::Client::builder().timeout(Duration::from_secs(30));
    if let Some(path) = &config.ca_file {
        http = http.tls_certs_only(reqwest::Certificate::from_pem_bundle(&std::fs::read(
            path,
        )?)?);
    }
    let http = http.redirect(reqwest::redirect::Policy::none()).build()?;
    let filter = format!(
        "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' \
         and armRegionName eq '{}' and armSkuName eq '{}'",
        of.region, of.size
    );
    let first = Url::parse_with_params(&config.prices_url, [("$filter", filter)])
        .context("azure.prices_url is not a URL")?;
    let (mut rows, mut url) = (Vec::new(), first.clone());
    for _ in 0..MOST_PAGES {
        let page: Page = (http.get(url).send())
            .and_then(|reply| reply.error_for_status()?.json())
            .map_err(|error| {
                let cause = root_cause(&error.without_url());
                anyhow!("{} cannot be read: {cause}", config.prices_url)
            })?;
        rows.extend(page.items);
        let Some(next) = page.next_page_link.filter(|link| !link.is_empty()) else {
            return Ok(rows);
        };
        url = first.join(&next)?;
        ensure!(
            url.origin() == first.origin(),
            "the price list goes on at another host"
        );
    }
    bail!("the price list has over {MOST_PAGES} pages for one size")
}

impl Row {
    fn is_linux_by_the_hour(&self) -> bool {
        let product = self.product_name.to_lowercase().replace(' ', "");
        self.kind == "Consumption"
            && self.currency_code == "USD"
            && self.unit_of_measure == "1 Hour"
            && !product.contains("windows")
            && !product.contains("cloudservices")
            && !self.sku_name.contains("Low Priority")
    }

    fn holds_at(&self, now: Timestamp) -> bool {
        self.effective_start_date.is_none_or(|start| start <= now)
            && self.effective_end_date.is_none_or(|end| end >= now)
    }
}

/// Where rows that could each be meant disagree, it refuses rather than guesses.
pub fn choose(rows: &[Row], spot: bool, now: Timestamp) -> Result<Dollars> {
    let kind = if spot { "Spot" } else { "on-demand" };
    let mut rows: Vec<&Row> = (rows.iter())
        .filter(|row| row.is_linux_by_the_hour() && row.holds_at(now) && row.retail_price > 0.0)
        .filter(|row| row.sku_name.ends_with(" Spot") == spot)
        .collect();
    // Azure bills by the primary meter, at its latest price.
    let rank = |row: &Row| (row.is_primary_meter_region, row.effective_start_date);
    let best = rows.iter().map(|row| rank(row)).max();
    rows.retain(|row| Some(rank(row)) == best);
    let prices = rows.iter().map(|row| Dollars::from_f64(row.retail_price));
    match Vec::from_iter(BTreeSet::from_iter(prices.flatten())).as_slice() {
        [price] => Ok(*price),
        [] => bail!("Azure lists no {kind} price for Linux"),
        [low, .., high] => {
            bail!("Azure lists several {kind} prices for Linux, from {low} to {high}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(product: &str, sku: &str, price: f64) -> Row {
        Row {
            currency_code: "USD".into(),
            retail_price: price,
            unit_of_measure: "1 Hour".into(),
            kind: "Consumption".into(),
            product_name: format!("Virtual Machines Dsv5 Series{product}"),
            sku_name: format!("Standard_D2s_v5{sku}"),
            ..Row::default()
        }
    }

    #[test]
    fn one_linux_price_of_each_kind_is_found_in_any_order() {
        let now = Timestamp::now();
        let changed = |change: &dyn Fn(&mut Row)| {
            let mut row = row("", "", 7.0);
            change(&mut row);
            row
        };
        let mut rows = vec![
            row("", "", 0.096),
            row("", "", 0.096),
            row("", " Spot", 0.0203),
            row("", " Low Priority", 0.0192),
            row(" Windows", "", 0.188),
            row(" Windows", " Spot", 0.04),
            row(" CloudServices", "", 0.2),
            changed(&|row| row.kind = "Reservation".into()),
            changed(&|row| row.effective_start_date = Some(Timestamp::MAX)),
            changed(&|row| row.effective_end_date = Some(Timestamp::UNIX_EPOCH)),
        ];
        for seed in 0..20 {
            fastrand::Rng::with_seed(seed).shuffle(&mut rows);
            let chosen = [false, true].map(|spot| choose(&rows, spot, now).unwrap().millionths());
            assert_eq!(chosen, [96_000, 20_300]);
        }
    }

    #[test]
    fn no_price_and_two_prices_are_each_a_refusal_that_says_why() {
        let rows = [row("", "", 0.096), row("", "", 0.1)];
        let why = |spot| {
            choose(&rows, spot, Timestamp::now())
                .unwrap_err()
                .to_string()
        };
        assert!(why(false).ends_with("several on-demand prices for Linux, from $0.096 to $0.10"));
        assert_eq!(why(true), "Azure lists no Spot price for Linux");
    }
}
