//! The routes that machines call.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use azburst_api::machine::{BootFailed, Duties, Health, Heartbeat, HeartbeatReply, Join, Welcome};
use azburst_policy::{Config, Queue};
use jiff::Timestamp;

use super::caller::Signed;
use super::{App, Refusal};
use crate::memory::{Admission, Event, Memory};

/// The machine's queue, if the token is its own and still lives.
fn admit<'a>(config: &'a Config, memory: &Memory, join: &Join) -> Result<&'a Queue, Refusal> {
    let fingerprint = join.token.fingerprint();
    match memory.admit(config, &join.vm, &fingerprint, Timestamp::now()) {
        Admission::Granted(queue) => Ok(queue),
        Admission::NotYet(why) => Err((StatusCode::SERVICE_UNAVAILABLE, why.into())),
        Admission::Never => Err((
            StatusCode::FORBIDDEN,
            "the join token is wrong, used or expired".into(),
        )),
    }
}

pub async fn join(
    State(app): State<App>,
    Json(join): Json<Join>,
) -> Result<Json<Welcome>, Refusal> {
    let settings = app.shared.settings();
    let config = &settings.config;
    let site = app.shared.site.read().clone();
    let mut state = app.shared.state.lock();
    let queue = admit(config, &state.memory, &join)?;
    let site = site.ok_or((
        StatusCode::SERVICE_UNAVAILABLE,
        "burstd has not read the users yet".into(),
    ))?;
    app.shared.learn_locked(&mut state, Event::Joined(join.vm));
    drop(state);
    Ok(Json(Welcome {
        munge_key: settings.munge_key.clone(),
        controller: config.slurm.controller.clone(),
        memory_megabytes: queue.memory.megabytes(),
        duties: Duties::of(config, queue),
        mounts: config.region_of(queue).mounts(),
        site: (*site).clone(),
    }))
}

pub async fn boot_failed(
    State(app): State<App>,
    Json(failed): Json<BootFailed>,
) -> Result<Json<()>, Refusal> {
    let settings = app.shared.settings();
    let mut state = app.shared.state.lock();
    admit(&settings.config, &state.memory, &failed.join)?;
    let event = Event::Heard(failed.join.vm, Health::Failed(failed.account), None);
    app.shared.learn_locked(&mut state, event);
    Ok(Json(()))
}

pub async fn heartbeat(
    State(app): State<App>,
    signed: Signed<Heartbeat>,
) -> Result<Json<HeartbeatReply>, Refusal> {
    let (beat, settings) = (signed.by_admin()?, app.shared.settings());
    let retire = {
        let mut state = app.shared.state.lock();
        let retire = state
            .memory
            .machines
            .get(&beat.vm)
            .is_some_and(|machine| machine.is_vacated());
        let queue = state.memory.machines.get(&beat.vm);
        let queue = queue.and_then(|machine| settings.config.queues.get(&machine.queue));
        if let Some((queue, found)) = queue.zip(beat.found) {
            let image = settings.config.image_of(queue).to_owned();
            state.images.0.insert(image, found);
        }
        state.memory.note_gate(&beat.vm, beat.has_gate);
        app.shared.learn_locked(
            &mut state,
            Event::Heard(beat.vm, beat.health, beat.home_percent_full),
        );
        retire
    };
    let site = app.shared.site.read().clone();
    let site = site.filter(|site| site.version != beat.site_version);
    Ok(Json(HeartbeatReply {
        retire,
        site: site.map(|site| (*site).clone()),
    }))
}
