//! burstd's one TLS listener.

mod caller;
mod listener;
mod machines;
mod metrics;
mod money;
mod people;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{get, post};
use azburst_api::route;

use crate::daemon::Shared;

/// The largest real request is a failed boot's account, of a few kB.
const LARGEST_BODY: usize = 16 << 10;

type Refusal = (StatusCode, String);

#[derive(Clone)]
struct App {
    shared: Arc<Shared>,
    rates: Arc<caller::Rates>,
}

pub async fn bind(shared: Arc<Shared>) -> anyhow::Result<listener::Listener> {
    let settings = shared.settings();
    let app = App {
        shared,
        rates: Arc::default(),
    };
    let router = Router::new()
        .route(route::JOIN, post(machines::join))
        .route(route::BOOT_FAILED, post(machines::boot_failed))
        .route(route::HEARTBEAT, post(machines::heartbeat))
        .route(route::WAKE, post(people::wake))
        .route(route::PREPARE, post(people::prepare))
        .route(route::STATUS, post(people::status))
        .route(route::PLAN, post(people::plan))
        .route(route::ORDER, post(people::order))
        .route(route::CREDIT, post(money::credit))
        .route(route::STATEMENT, post(money::statement))
        .route(route::PRICES, post(money::prices))
        .route(route::HEALTH, get(metrics::health))
        .route(route::METRICS, get(metrics::metrics))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(axum::middleware::from_fn_with_state(
            app.clone(),
            caller::limit,
        ))
        .with_state(app);
    listener::Listener::bind(&settings, router).await
}
