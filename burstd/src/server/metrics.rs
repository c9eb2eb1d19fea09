//! The two routes for monitoring. They hold counts only, so they need no credential.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use azburst_api::status::MachineState;
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::{App, status};
use crate::shared::Shared;
use azburst_planner::age;

/// A round waits up to a minute for each of Slurm's commands.
const LONGEST_ROUND: u64 = 180;

/// Each part that must work, and whether it does.
fn parts(shared: &Shared) -> [(&'static str, bool); 3] {
    let current = shared.current.lock();
    let turning = current
        .last_round
        .is_some_and(|at| age(Timestamp::now(), at) < LONGEST_ROUND);
    let azure = current.azure.vms.is_some() && current.state.run.azure_failing.is_none();
    [
        ("reconciler", turning),
        ("slurm", current.slurm.is_some()),
        ("azure", azure),
    ]
}

pub async fn health(State(app): State<App>) -> (StatusCode, String) {
    let parts = parts(&app.shared);
    let well = parts.iter().all(|(_, works)| *works);
    let lines =
        parts.map(|(part, works)| format!("{part}: {}\n", if works { "ok" } else { "failing" }));
    let code = if well {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    (code, lines.concat())
}

pub async fn metrics(State(app): State<App>) -> impl IntoResponse {
    let shared = &app.shared;
    let status = status::of(shared, None).await;
    let mut registry = Registry::with_prefix("azburst");
    let mut gauges = |name, help| {
        let family = Family::<Vec<(&str, String)>, Gauge>::default();
        registry.register(name, help, family.clone());
        move |labels, value: usize| {
            family.get_or_create(&labels).set(value as i64);
        }
    };
    let machines = gauges("machines", "Machines that may be billing");
    let waiting = gauges(
        "waiting_jobs",
        "Jobs that are pending or waiting for a boot",
    );
    let paused = gauges("queue_paused", "Whether the queue is paused");
    let working = gauges("working", "Whether this part of burstd works");
    for queue in &status.queues {
        let label = ("queue", queue.name.to_string());
        for state in MachineState::ALL {
            let count = queue
                .machines
                .iter()
                .filter(|machine| machine.state == state)
                .count();
            machines(vec![label.clone(), ("state", state.as_str().into())], count);
        }
        waiting(vec![label.clone()], queue.waiting_jobs.len());
        paused(vec![label], queue.pause.is_some().into());
    }
    for (part, works) in parts(shared) {
        working(vec![("part", part.into())], works.into());
    }
    let counters = &shared.counters;
    registry.register(
        "alerts",
        "Alerts that still hold",
        ConstGauge::new(status.alerts.len() as i64),
    );
    registry.register(
        "machines_requested",
        "Machines asked of Azure",
        counters.requested.clone(),
    );
    registry.register(
        "machines_ready",
        "Machines that came up in Slurm",
        counters.ready.clone(),
    );
    registry.register(
        "machines_failed",
        "Machines that failed or were lost",
        counters.failed.clone(),
    );
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a String takes any text");
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, kind)], text)
}
