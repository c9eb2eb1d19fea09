//! burstd's one TLS listener.

mod auth;
mod control;
mod errand_queue;
mod errands;
mod hosts;
mod listener;
mod machines;
mod metrics;
mod money;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{get, post};
use azburst_api::route;

use crate::shared::Shared;

/// The largest real request is a failed boot's account, of a few kB.
const LARGEST_BODY: usize = 16 << 10;
/// But for an errand, with four paths of any length, and a mover's reports on hundreds.
const LARGEST_ERRANDS: usize = 256 << 10;

type Refusal = (StatusCode, String);

#[derive(Clone)]
struct App {
    shared: Arc<Shared>,
    rates: Arc<auth::Rates>,
    used: Arc<azburst_api::signature::UsedPasses>,
    errands: Arc<parking_lot::Mutex<errand_queue::ErrandQueue>>,
    /// Wakes the movers that wait for something on the queue.
    queue_changed: Arc<tokio::sync::Notify>,
    /// Writers wait here, and not on the few threads that also check the heartbeats' signatures.
    writing: Arc<tokio::sync::Mutex<()>>,
}

/// Runs what waits for the disk or for Slurm off the listener's thread.
async fn blocking<T: Send + 'static>(
    task: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let result = tokio::task::spawn_blocking(task).await;
    let unavailable = |error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}"));
    result
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(unavailable)
}

pub async fn bind(shared: Arc<Shared>) -> anyhow::Result<listener::Listener> {
    let settings = shared.settings();
    let app = App {
        shared,
        rates: Arc::default(),
        used: Arc::default(),
        errands: Arc::default(),
        queue_changed: Arc::default(),
        writing: Arc::default(),
    };
    let roomy = DefaultBodyLimit::max(LARGEST_ERRANDS);
    let router = Router::new()
        .route(route::JOIN, post(machines::join))
        .route(route::BOOT_FAILED, post(machines::boot_failed))
        .route(route::HEARTBEAT, post(machines::heartbeat))
        .route(route::ERRAND, post(errands::errand).layer(roomy))
        .route(route::NEWS, post(errands::news).layer(roomy))
        .route(route::HOME, post(errands::home))
        .route(route::NUDGE, post(errands::nudge))
        .route(route::TAKE, post(errands::take))
        .route(route::REPORT, post(errands::report).layer(roomy))
        .route(route::DISK, post(errands::disk))
        .route(route::WAKE, post(control::wake))
        .route(route::BACKUP, post(control::backup))
        .route(route::OVERFLOW, post(control::overflow))
        .route(route::PREPARE, post(control::prepare))
        .route(route::STATUS, post(control::status))
        .route(route::PLAN, post(control::plan))
        .route(route::ORDER, post(control::order))
        .route(route::CREDIT, post(money::credit))
        .route(route::RESERVE, post(money::reserve).layer(roomy))
        .route(route::LIMIT, post(money::limit))
        .route(route::JOBS, post(money::jobs))
        .route(route::STATEMENT, post(money::statement))
        .route(route::PRICES, post(money::prices))
        .route(route::HEALTH, get(metrics::health))
        .route(route::METRICS, get(metrics::metrics))
        .merge(hosts::routes())
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(axum::middleware::from_fn_with_state(
            app.clone(),
            auth::limit,
        ))
        .with_state(app);
    listener::Listener::bind(&settings, router).await
}
