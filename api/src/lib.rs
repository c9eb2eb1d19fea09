//! burstd's messages, their signatures, and the client that sends them.

mod client;
pub mod errand;
pub mod host;
pub mod machine;
pub mod money;
mod munge;
mod pass;
pub mod rules;
pub mod signature;
pub mod site;
pub mod slurm_key;
pub mod status;
pub mod vouch;

pub use client::{ApiError, Client, Endpoint, root_cause, use_ring};

/// The listener's routes. The first two take a join token, the last three are open, and the rest
/// need a signature.
pub mod route {
    pub const JOIN: &str = "/v1/join";
    pub const BOOT_FAILED: &str = "/v1/boot-failed";
    pub const HEARTBEAT: &str = "/v1/heartbeat";
    pub const ERRAND: &str = "/v1/errand";
    pub const NEWS: &str = "/v1/news";
    pub const HOME: &str = "/v1/home";
    pub const NUDGE: &str = "/v1/nudge";
    pub const TAKE: &str = "/v1/take";
    pub const REPORT: &str = "/v1/report";
    pub const DISK: &str = "/v1/disk";
    pub const WAKE: &str = "/v1/wake";
    pub const BACKUP: &str = "/v1/backup";
    pub const OVERFLOW: &str = "/v1/overflow";
    pub const PREPARE: &str = "/v1/prepare";
    pub const STATUS: &str = "/v1/status";
    pub const PLAN: &str = "/v1/plan";
    pub const ORDER: &str = "/v1/order";
    pub const CREDIT: &str = "/v1/credit";
    pub const RESERVE: &str = "/v1/reserve";
    pub const LIMIT: &str = "/v1/limit";
    pub const JOBS: &str = "/v1/jobs";
    pub const STATEMENT: &str = "/v1/statement";
    pub const PRICES: &str = "/v1/prices";
    pub const HEALTH: &str = "/health";
    pub const METRICS: &str = "/metrics";
}
