//! The queues with their limits and prices, for `azjob queues`, `azjob prices` and the web pages.

mod market;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use azburst_api::money::{Price, PriceList, SizePrices};
use azburst_api::rules::SlurmRules;
use azburst_api::{ApiError, Client};
use azburst_policy::{Config, CoreMinutes, Period, Queue, QueueName};
use azburst_text::{counted, printable, table};
use serde::Serialize;

pub use market::Market;

const BURSTD_TIMEOUT: Duration = Duration::from_secs(2);

pub const CORE_MINUTES: &str =
    "A core-minute is one core for one minute. Your account's credit is counted in them.";

pub const PRICE_TERMS: &str =
    "US dollars an hour for one machine, at list price. Spot prices change.";

#[derive(Serialize)]
pub struct Catalog {
    pub queues: Vec<Entry>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub rules: SlurmRules,
    #[serde(skip)]
    pub project_dirs: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct Entry {
    pub name: QueueName,
    pub region: String,
    accounts: Vec<String>,
    spot: bool,
    cores: u32,
    memory_megabytes: u64,
    gpus: u32,
    /// Of the local disks that hold `$TMPDIR`. With 0 it is on the system disk.
    scratch_megabytes: Option<u64>,
    burst_after_seconds: Option<u64>,
    machines: u32,
    machines_per_job: u32,
    max_minutes: u64,
    interactive: bool,
    weight: u32,
    usual_boot_seconds: Option<u64>,
    /// The queue's size, then its fallback sizes.
    prices: Vec<SizePrices>,
    #[serde(skip)]
    pub queue: Queue,
    /// The read-only folders that its machines have besides the home.
    shared: Vec<String>,
}

pub fn ask_burstd(config: &Config) -> Result<PriceList, ApiError> {
    Client::unsigned(config, BURSTD_TIMEOUT)?.prices()
}

impl Catalog {
    pub fn read(config: &Config) -> Self {
        match ask_burstd(config) {
            Ok(list) => Self::new(config, &list),
            Err(error) => Self {
                warnings: vec![format!("Only the site's own prices are known: {error}.")],
                ..Self::new(config, &PriceList::default())
            },
        }
    }

    /// A queue that `list` lacks has the prices in the configuration.
    pub fn new(config: &Config, list: &PriceList) -> Self {
        let entries = config.queues.iter().map(|(name, queue)| {
            let listed = list.queues.get(name);
            let configured = SizePrices {
                size: queue.size.clone(),
                on_demand: Price::configured(queue, false),
                spot: Price::configured(queue, true),
                trouble: None,
            };
            let shared = config.region_of(queue).shared.iter().map(|folder| {
                let about = folder.about.as_ref().map(|about| format!(" ({about})"));
                format!("{}{}", folder.path.display(), about.unwrap_or_default())
            });
            Entry {
                name: name.clone(),
                region: queue.region.to_string(),
                accounts: queue.accounts.clone(),
                spot: queue.spot,
                cores: queue.cores,
                memory_megabytes: queue.memory.megabytes(),
                gpus: queue.gpus,
                scratch_megabytes: listed.and_then(|listed| listed.scratch_megabytes),
                burst_after_seconds: queue.burst_after.map(Period::seconds),
                machines: queue.machines,
                machines_per_job: queue.machines_per_job,
                max_minutes: queue.max_time.minutes(),
                interactive: queue.interactive,
                weight: queue.weight.get(),
                usual_boot_seconds: listed.and_then(|listed| listed.usual_boot_seconds),
                prices: listed.map_or(vec![configured], |listed| listed.sizes.clone()),
                queue: queue.clone(),
                shared: shared.collect(),
            }
        });
        Self {
            queues: entries.collect(),
            warnings: Vec::new(),
            rules: list.rules.clone(),
            project_dirs: config.sync.project_dirs.clone(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.queues.iter().find(|entry| entry.name.as_str() == name)
    }

    pub fn has_gpus(&self) -> bool {
        self.queues.iter().any(|entry| entry.queue.gpus > 0)
    }

    /// Each size of each queue.
    pub fn sizes(&self) -> impl Iterator<Item = (&Entry, &SizePrices)> {
        let queues = self.queues.iter();
        queues.flat_map(|entry| entry.prices.iter().map(move |prices| (entry, prices)))
    }

    /// What is missing, and why.
    pub fn notes(&self) -> Vec<String> {
        let troubles = self.sizes().filter_map(|(entry, prices)| {
            let (size, region) = (&prices.size, &entry.region);
            Some(format!("{size} in {region}: {}.", prices.trouble.as_ref()?))
        });
        let notes = BTreeSet::from_iter(troubles);
        self.warnings.iter().cloned().chain(notes).collect()
    }

    fn notes_text(&self) -> String {
        let notes = self.notes().into_iter();
        notes.map(|note| printable(&note) + "\n").collect()
    }

    pub fn prices_text(&self) -> String {
        let headings = [
            "QUEUE",
            "MACHINE",
            "REGION",
            "ON DEMAND",
            "SPOT",
            "PRICES OF",
            "RUNS",
        ];
        let rows = self.sizes().map(|(entry, prices)| {
            let [on_demand, spot] = [prices.on_demand, prices.spot].map(amount);
            let (queue, size) = (entry.name.to_string(), prices.size.to_string());
            let (region, market) = (entry.region.clone(), entry.market().to_string());
            [queue, size, region, on_demand, spot, dates(prices), market]
        });
        let rows = table(headings, rows);
        let caveats = Market::caveats(self.queues.iter().map(Entry::market));
        format!("{rows}{PRICE_TERMS}\n{caveats}{}", self.notes_text())
    }

    pub fn queues_text(&self) -> String {
        let describe = |entry: &Entry| {
            let facts = entry.facts().into_iter();
            let lines = facts.map(|(label, fact)| format!("  {label:<10}{}\n", printable(&fact)));
            format!("{}\n{}", entry.name, String::from_iter(lines))
        };
        let queues = Vec::from_iter(self.queues.iter().map(describe)).join("\n");
        format!("{queues}\n{CORE_MINUTES}\n{}", self.notes_text())
    }
}

impl Entry {
    /// Of the queue's own size.
    pub fn price(&self, spot: bool) -> Option<Price> {
        self.prices.first()?.get(spot)
    }

    pub fn market(&self) -> Market {
        match (self.queue.spot, self.queue.spot_fallback) {
            (false, _) => Market::OnDemand,
            (true, false) => Market::Spot,
            (true, true) => Market::SpotOrOnDemand,
        }
    }

    pub fn usual_boot(&self) -> Option<Period> {
        self.usual_boot_seconds.map(Period::from_seconds)
    }

    /// One machine, in a few words.
    fn machine(&self) -> String {
        let queue = &self.queue;
        let gpus = match (queue.gpus, &queue.gpu_type) {
            (0, _) => String::new(),
            (count, None) => format!(", {}", counted(count, "GPU")),
            (count, Some(kind)) => format!(", {}", counted(count, &format!("{kind} GPU"))),
        };
        let cores = counted(queue.cores, "core");
        format!("{cores}, {} for jobs{gpus}", queue.memory)
    }

    pub fn summary(&self) -> String {
        format!("{}, up to {}", self.machine(), self.queue.max_time)
    }

    pub fn scratch(&self) -> Option<String> {
        self.scratch_megabytes.map(|megabytes| match megabytes {
            0 => "$TMPDIR is on the system disk, since this size has no local one".into(),
            _ => format!(
                "$TMPDIR is on {} GB of local disk, which a machine's jobs share",
                megabytes / 1024
            ),
        })
    }

    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let queue = &self.queue;
        let market = self.market();
        let kinds = match queue.interactive {
            true => "batch or interactive",
            false => "batch only",
        };
        let boot = self.usual_boot();
        let boot = boot.map(|boot| format!("; a new one usually takes {boot}"));
        let per_job = counted(queue.machines_per_job, "machine");
        let (size, region, machine) = (&queue.size, &queue.region, self.machine());
        let machines = format!("up to {}{}", queue.machines, boot.unwrap_or_default());
        let job = format!("up to {per_job} and {}, {kinds}", queue.max_time);
        let mut facts = vec![
            (
                "Machine",
                format!("{size} in {region}, {market}: {machine}"),
            ),
            ("Machines", machines),
            ("A job", job),
            ("Accounts", queue.accounts.join(", ")),
        ];
        facts.extend(self.scratch().map(|text| ("Scratch", text)));
        facts.extend(queue.burst_after.map(|wait| {
            (
                "Overflow",
                format!("a job that names a partition of the site too waits {wait} for that first"),
            )
        }));
        facts.extend(self.prices.first().map(|prices| {
            let [on_demand, spot] = [prices.on_demand, prices.spot].map(amount);
            let text = format!(
                "{on_demand} an hour on demand, {spot} on Spot ({})",
                dates(prices)
            );
            ("Price", text)
        }));
        facts.push(("Charge", self.rate()));
        facts.extend(self.shared.iter().map(|folder| ("Shared", folder.clone())));
        facts
    }

    fn rate(&self) -> String {
        let each = CoreMinutes::new(self.weight.into());
        let in_an_hour = 60 * u64::from(self.cores) * u64::from(self.weight);
        let price = self
            .price(self.spot)
            .map(|price| price.per_hour.millionths());
        match price.and_then(|price| (in_an_hour * 1_000_000).checked_div(price)) {
            Some(count) => format!("{each} for each core and minute; a dollar is about {count}"),
            None => format!("{each} for each core and minute"),
        }
    }
}

pub fn amount(price: Option<Price>) -> String {
    price.map_or("unknown".into(), |price| price.per_hour.to_string())
}

pub fn dates(prices: &SizePrices) -> String {
    let source = |price: Price| match price.date {
        Some(day) => day.to_string(),
        None => "set by the site".into(),
    };
    match [prices.on_demand, prices.spot].map(|price| price.map(source)) {
        [Some(on_demand), Some(spot)] if on_demand != spot => format!("{on_demand}; Spot {spot}"),
        [on_demand, spot] => on_demand.or(spot).unwrap_or("no date".into()),
    }
}
