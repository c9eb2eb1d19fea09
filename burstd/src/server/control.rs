//! The routes that users, admins and the power-save programs call.

use anyhow::Context;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use azburst_api::status::{MachineState, Order, QueueStatus, Status};
use azburst_model::JobId;
use jiff::Timestamp;

use super::auth::Signed;
use super::{App, Refusal, blocking, status as report};
use crate::{files, power};
use azburst_planner::Action;
use azburst_text::one_line;

/// More waiting jobs than this are not worth a machine each.
const MOST_PREPARED: usize = 1000;

pub async fn wake(State(app): State<App>, signed: Signed<()>) -> Result<Json<()>, Refusal> {
    signed.by_admin()?;
    app.shared.wake();
    Ok(Json(()))
}

/// For `burstd init --backup`. Slurm cannot say whether a backup has its programs until it takes over.
pub async fn backup(
    State(app): State<App>,
    signed: Signed<(String, String)>,
) -> Result<Json<()>, Refusal> {
    let (host, programs) = signed.by_admin()?;
    let record = power::record_of(&app.shared.settings().config, &host);
    let written = blocking(move || files::replace(&record, programs.as_bytes(), 0o600));
    written.await.map(Json)
}

/// For a mover. The planner checks that the job waits for a push.
pub async fn prepare(State(app): State<App>, signed: Signed<JobId>) -> Result<Json<()>, Refusal> {
    let job = signed.by_admin()?;
    let prepared = &mut app.shared.current.lock().state.run.prepared;
    if prepared.len() >= MOST_PREPARED {
        let refusal = format!("machines are already being prepared for {MOST_PREPARED} jobs");
        return Err((StatusCode::TOO_MANY_REQUESTS, refusal));
    }
    prepared.entry(job).or_insert(false);
    app.shared.wake();
    Ok(Json(()))
}

pub async fn overflow(
    State(app): State<App>,
    signed: Signed<Vec<JobId>>,
) -> Result<Json<()>, Refusal> {
    app.shared.overflowing.add(signed.by_admin()?);
    app.shared.wake();
    Ok(Json(()))
}

pub async fn status(State(app): State<App>, signed: Signed<()>) -> Json<Status> {
    let only = (!signed.admin).then_some(signed.uid);
    let movers = app.errands.lock().movers(std::time::Instant::now());
    Json(Status {
        movers,
        ..report::of(&app.shared, only).await
    })
}

/// From the readings of the last round, which are at most seconds old when anything is going on.
pub async fn plan(
    State(app): State<App>,
    signed: Signed<()>,
) -> Result<Json<Vec<String>>, Refusal> {
    signed.by_admin()?;
    let settings = app.shared.settings();
    let (slurm, azure, state) = app.shared.snapshot();
    let actions = azburst_planner::plan(
        &settings.config,
        slurm.as_deref(),
        &azure,
        &state,
        Timestamp::now(),
    );
    let unread = slurm
        .is_none()
        .then(|| "judge no machine: Slurm cannot be read".to_owned());
    Ok(Json(
        unread
            .into_iter()
            .chain(actions.iter().filter_map(Action::sentence))
            .collect(),
    ))
}

pub async fn order(State(app): State<App>, signed: Signed<Order>) -> Result<Json<()>, Refusal> {
    let uid = signed.uid;
    let order = signed.by_admin()?;
    let (Order::Pause { queue: name, .. }
    | Order::Unpause { queue: name }
    | Order::Purge { queue: name, .. }) = &order;
    let queues = report::of(&app.shared, None).await.queues;
    let Some(status) = queues.iter().find(|queue| queue.name == *name) else {
        let names: Vec<_> = queues.iter().map(|queue| &queue.name).collect();
        let refusal = format!(
            "there is no queue {name}. The queues are: {}",
            azburst_planner::some_of(&names)
        );
        return Err((StatusCode::NOT_FOUND, refusal));
    };
    obey(&app, &order, status)?;
    tracing::info!(uid, ?order, "an admin's order");
    app.shared.wake();
    let unsaved = "the order is in force, but a restart of burstd would undo it";
    blocking(move || app.shared.save().context(unsaved))
        .await
        .map(Json)
}

fn obey(app: &App, order: &Order, status: &QueueStatus) -> Result<(), Refusal> {
    let (name, settings) = (&status.name, app.shared.settings());
    let state = &mut app.shared.current.lock().state;
    match order {
        Order::Pause { reason, .. } => {
            drop(state.paused.insert(name.clone(), one_line(reason, 200)))
        }
        Order::Unpause { .. } => state.unpause(name, settings.config.queues.get(name)),
        Order::Purge { force, .. } => {
            let busy = status
                .machines
                .iter()
                .filter(|machine| machine.state == MachineState::Busy);
            let busy: Vec<_> = busy.map(|machine| &machine.node).collect();
            if !force && !busy.is_empty() {
                let refusal = format!(
                    "jobs are running on {}. Run `burstd pause {name}` and wait for them, or add \
                     --force to requeue them",
                    azburst_planner::some_of(&busy)
                );
                return Err((StatusCode::CONFLICT, refusal));
            }
            state
                .paused
                .entry(name.clone())
                .or_insert("its machines were deleted".into());
            state.purge(name);
        }
    }
    Ok(())
}
