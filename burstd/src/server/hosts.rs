//! The routes by which a login node or a file server joins, and a file server learns whom to admit.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use azburst_api::host::{Directory, Enrolment, Invitation, route};
use azburst_api::machine::{Secret, fingerprint};
use azburst_api::site::Site;
use jiff::Timestamp;

use super::auth::Signed;
use super::{App, Refusal, blocking};
use crate::hosts::Hosts;

/// Within the time that any request has.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Held from reading `hosts.json` to writing it.
static CHANGING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

pub fn routes() -> Router<App> {
    Router::new()
        .route(route::INVITE, post(invite))
        .route(route::DISTRUST, post(distrust))
        .route(route::ENROL, post(enrol))
        .route(route::DIRECTORY, post(directory))
}

async fn load(app: &App) -> Result<Hosts, Refusal> {
    let settings = app.shared.settings();
    blocking(move || Hosts::load(&settings.config)).await
}

async fn change<T: Send + 'static>(
    app: &App,
    edit: impl FnOnce(&mut Hosts) -> Result<T> + Send + 'static,
) -> Result<Json<T>, Refusal> {
    let settings = app.shared.settings();
    blocking(move || {
        let _changing = CHANGING.lock();
        let mut hosts = Hosts::load(&settings.config)?;
        let answer = edit(&mut hosts)?;
        hosts.save(&settings.config).map(|()| Json(answer))
    })
    .await
}

async fn invite(
    State(app): State<App>,
    signed: Signed<Timestamp>,
) -> Result<Json<Invitation>, Refusal> {
    let expires = signed.by_admin()?;
    change(&app, move |it| Ok(it.invite(expires, Timestamp::now()))).await
}

async fn distrust(State(app): State<App>, signed: Signed<String>) -> Result<Json<()>, Refusal> {
    let name = signed.by_admin()?;
    tracing::info!(host = name, "a host is no longer trusted");
    change(&app, move |hosts| {
        hosts.distrust(&name);
        Ok(())
    })
    .await
}

async fn enrol(
    State(app): State<App>,
    Json(Enrolment { token, host }): Json<Enrolment>,
) -> Result<Json<()>, Refusal> {
    if !load(&app).await?.accepts(&token, Timestamp::now()) {
        let why =
            "the bundle's token has expired or been withdrawn. Make a new one with `burstd bundle`";
        return Err((StatusCode::FORBIDDEN, why.into()));
    }
    let Some(host) = host else {
        return Ok(Json(()));
    };
    let settings = app.shared.settings();
    change(&app, move |hosts| {
        hosts.enrol(host.clone(), &settings.config)?;
        tracing::info!(?host, "a host has joined");
        Ok(())
    })
    .await
}

async fn directory(
    State(app): State<App>,
    Json((key, known)): Json<(Secret, String)>,
) -> Result<Json<Option<Directory>>, Refusal> {
    let began = Instant::now();
    loop {
        let hosts = load(&app).await?;
        if !hosts.has_file_server(&key) {
            let why = "this file server has not joined. Run a bundle from `burstd bundle` on it";
            return Err((StatusCode::FORBIDDEN, why.into()));
        }
        let site = app.shared.site.read().clone();
        let unavailable = |error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error}"));
        let site = site
            .context("it has not read the site's users yet")
            .map_err(unavailable)?;
        let version = fingerprint(format!("{} {:?}", site.version, hosts.trusted).as_bytes());
        if version != known {
            return Ok(Json(Some(Directory {
                version,
                users: users(&site, &app.shared.settings().config.slurm.user),
                hosts: hosts.trusted,
            })));
        }
        if began.elapsed() > LONGEST_WAIT {
            return Ok(Json(None));
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// The machines' lines without SlurmUser, whose low uid may be somebody else's on a file server.
fn users(site: &Site, slurm_user: &str) -> Vec<String> {
    let is_other = |name: &&str| *name != slurm_user;
    let passwd = site.passwd.iter();
    let passwd = passwd.filter(|line| line.split(':').next().as_ref().is_some_and(is_other));
    let group = site.group.iter().filter_map(|line| {
        let (start, members) = line.rsplit_once(':')?;
        let members = Vec::from_iter(members.split(',').filter(is_other));
        Some(format!("{start}:{}", members.join(",")))
    });
    passwd.cloned().chain(group).collect()
}
