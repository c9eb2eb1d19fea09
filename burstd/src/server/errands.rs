//! The routes by which machines reach movers, which open no port of their own.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use azburst_api::errand::{Errand, ErrandBatch, ErrandStatus, Nudge, Report};
use azburst_api::site::Home;
use azburst_policy::RegionName;
use futures_util::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use tokio::time::timeout_at;

use super::auth::Signed;
use super::{App, Refusal};

/// How long a call is kept open for news. A machine looks at its job between calls.
const MACHINE_WAITS: Duration = Duration::from_secs(1);
const MOVER_WAITS: Duration = Duration::from_secs(2);

/// An errand reaches a user's files, which SlurmUser cannot otherwise do.
fn by_root<T>(signed: Signed<T>) -> Result<T, Refusal> {
    match signed.uid {
        0 => Ok(signed.message),
        _ => Err((StatusCode::FORBIDDEN, "only root may do this".into())),
    }
}

pub async fn errand(
    State(app): State<App>,
    signed: Signed<Errand>,
) -> Result<Json<ErrandStatus>, Refusal> {
    let (errand, now) = (by_root(signed)?, Instant::now());
    let status = app.errands.lock().hand_in(errand, now);
    let full = || {
        (
            StatusCode::TOO_MANY_REQUESTS,
            "too many errands wait".into(),
        )
    };
    let mut status = status.ok_or_else(full)?;
    app.queue_changed.notify_waiters();
    let end = status.wait_for(ErrandStatus::is_final);
    let _ = timeout_at((now + MACHINE_WAITS).into(), end).await;
    Ok(Json(status.borrow().clone()))
}

pub async fn news(
    State(app): State<App>,
    signed: Signed<Vec<u64>>,
) -> Result<Json<Vec<Option<ErrandStatus>>>, Refusal> {
    let (ids, now) = (by_root(signed)?, Instant::now());
    let mut all = app.errands.lock().ask_after(&ids, now);
    if all.iter().all(Option::is_some) {
        let ends = all.iter_mut().flatten();
        let ends = ends.map(|status| status.wait_for(ErrandStatus::is_final));
        let mut ends = FuturesUnordered::from_iter(ends);
        let _ = timeout_at((now + MACHINE_WAITS).into(), ends.next()).await;
    }
    let statuses = all.into_iter().map(|status| Some(status?.borrow().clone()));
    Ok(Json(statuses.collect()))
}

pub async fn nudge(State(app): State<App>, signed: Signed<Nudge>) -> Result<Json<()>, Refusal> {
    let nudge = match signed.message.uid() == signed.uid {
        true => signed.message,
        false => by_root(signed)?,
    };
    app.errands.lock().nudge(nudge, Instant::now());
    app.queue_changed.notify_waiters();
    Ok(Json(()))
}

pub async fn take(
    State(app): State<App>,
    signed: Signed<String>,
) -> Result<Json<ErrandBatch>, Refusal> {
    let (host, end) = (by_root(signed)?, Instant::now() + MOVER_WAITS);
    app.shared.current.lock().state.run.mover_seen = Some(Timestamp::now());
    loop {
        let changed = app.queue_changed.notified();
        let (errands, nudges) = app.errands.lock().take(&host, Instant::now());
        let now = Timestamp::now();
        if !errands.is_empty()
            || !nudges.is_empty()
            || timeout_at(end.into(), changed).await.is_err()
        {
            return Ok(Json(ErrandBatch {
                errands,
                nudges,
                now,
            }));
        }
    }
}

pub async fn report(
    State(app): State<App>,
    signed: Signed<(Vec<Report>, Vec<Home>)>,
) -> Result<Json<()>, Refusal> {
    let (reports, homes) = by_root(signed)?;
    // First, since a machine asks for the home as soon as its errand is done.
    for mut home in homes {
        let mut known = app.shared.real_homes.lock();
        if let Some(old) = known
            .remove(&home.uid)
            .filter(|_| home.project_dirs.is_empty())
        {
            home.project_dirs = old.project_dirs;
        }
        known.insert(home.uid, home);
    }
    app.errands.lock().report(reports, Instant::now());
    Ok(Json(()))
}

pub async fn disk(
    State(app): State<App>,
    signed: Signed<(RegionName, u8)>,
) -> Result<Json<()>, Refusal> {
    let (region, percent) = by_root(signed)?;
    let state = &mut app.shared.current.lock().state;
    state.run.homes_percent_full.insert(region, percent);
    Ok(Json(()))
}

pub async fn home(
    State(app): State<App>,
    signed: Signed<u32>,
) -> Result<Json<Option<Home>>, Refusal> {
    let uid = by_root(signed)?;
    let real = app.shared.real_homes.lock().get(&uid).cloned();
    let site = app.shared.site.read().clone();
    Ok(Json(real.or_else(|| {
        site?.homes.iter().find(|home| home.uid == uid).cloned()
    })))
}
