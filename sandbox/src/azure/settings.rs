//! The simulator's timings, and its choices where Azure's behaviour is not documented.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(f64);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        (0.0..=1e9)
            .contains(&seconds)
            .then_some(Self(seconds))
            .ok_or("seconds must be from 0 to 1e9")
    }
}

impl Seconds {
    pub fn duration(self) -> Duration {
        Duration::from_secs_f64(self.0)
    }
}

/// docs/developers/sandbox.md says what each does.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub create_time: Seconds,
    pub delete_time: Seconds,
    pub latency: Seconds,
    pub retry_after: u32,
    pub list_lag: Seconds,
    pub page_size: std::num::NonZeroUsize,
    pub price_page_size: std::num::NonZeroUsize,
    pub conflicting_prices: bool,
    pub token_life: u32,
    pub boots: bool,
    pub rate_limits: bool,
    pub arm_refill_percent: std::num::NonZeroU32,
    pub bare_throttle_errors: bool,
    pub nic_reserved: Seconds,
    pub nic_inherits_tags: bool,
    pub failed_create_keeps_nic: bool,
    pub eviction_keeps_nic: bool,
    pub refusal_leaves_vm: bool,
    pub replication_time: Seconds,
    pub replication_fails: bool,
    pub admin_enters_codes: bool,
    pub application_makes_images: bool,
    pub package_proxy: String,
}

impl Settings {
    pub fn new(boot: u32) -> Self {
        Self {
            create_time: Seconds(boot.into()),
            delete_time: Seconds(1.0),
            latency: Seconds(0.02),
            retry_after: 10,
            list_lag: Seconds(0.0),
            page_size: const { std::num::NonZeroUsize::new(50).unwrap() },
            price_page_size: const { std::num::NonZeroUsize::new(3).unwrap() },
            conflicting_prices: false,
            token_life: 3599,
            boots: true,
            rate_limits: true,
            arm_refill_percent: const { std::num::NonZeroU32::new(100).unwrap() },
            bare_throttle_errors: false,
            nic_reserved: Seconds(180.0),
            nic_inherits_tags: false,
            failed_create_keeps_nic: false,
            eviction_keeps_nic: false,
            refusal_leaves_vm: false,
            replication_time: Seconds(2.0),
            replication_fails: false,
            admin_enters_codes: false,
            application_makes_images: false,
            package_proxy: String::new(),
        }
    }

    /// Applies all of the `KEY=VALUE` changes, or none.
    pub fn change(&mut self, changes: &[String]) -> Result<()> {
        let mut all = serde_json::to_value(&*self)?;
        for change in changes {
            let parsed = change
                .split_once('=')
                .and_then(|(key, value)| Some((key, value.parse().ok()?)));
            let (key, value) = parsed.with_context(|| {
                format!("{change:?} is not KEY=NUMBER, KEY=true, KEY=false or KEY=\"TEXT\"")
            })?;
            all[key] = value;
        }
        *self = serde_json::from_value(all)
            .with_context(|| format!("cannot set {}", changes.join(" ")))?;
        Ok(())
    }
}
