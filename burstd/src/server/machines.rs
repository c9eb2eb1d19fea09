//! The routes that machines call.

use axum::Json;
use axum::extract;
use axum::http::StatusCode;
use azburst_api::machine::{
    BootFailed, Heartbeat, HeartbeatReply, Join, JoinReply, NodeSettings, held_until,
};
use azburst_model::Health;
use azburst_policy::{Config, Queue};
use jiff::Timestamp;

use super::auth::Signed;
use super::{App, Refusal, blocking};
use crate::shared::{Auth, Current, slurm_key};
use azburst_planner::{Admission, Event};

/// The machine's queue, if the token is its own and still lives.
fn admit<'a>(
    app: &App,
    config: &'a Config,
    current: &mut Current,
    join: &Join,
) -> Result<&'a Queue, Refusal> {
    let fingerprint = join.token.fingerprint();
    match current
        .state
        .admit(config, &join.vm, &fingerprint, Timestamp::now())
    {
        Admission::Granted(queue) => Ok(queue),
        Admission::Untagged => {
            app.shared
                .learn_locked(current, Event::AskedToJoin(join.vm.clone()));
            Err((
                StatusCode::SERVICE_UNAVAILABLE,
                "burstd is tagging the VM".into(),
            ))
        }
        Admission::NotYet(why) => Err((StatusCode::SERVICE_UNAVAILABLE, why.into())),
        Admission::Never => Err((
            StatusCode::FORBIDDEN,
            "the join token is wrong, used or expired".into(),
        )),
    }
}

pub async fn join(
    extract::State(app): extract::State<App>,
    Json(join): Json<Join>,
) -> Result<Json<JoinReply>, Refusal> {
    let settings = app.shared.settings();
    let config = &settings.config;
    let (munge_key, slurm_key) = match &settings.auth {
        Auth::Munge(key) => (Some(key.clone()), None),
        Auth::Slurm(keys) => {
            let keys = keys.clone();
            (None, Some(blocking(move || slurm_key(&keys)).await?))
        }
    };
    let site = app.shared.site.read().clone();
    let mut current = app.shared.current.lock();
    let queue = admit(&app, config, &mut current, &join)?;
    let site = site.ok_or((
        StatusCode::SERVICE_UNAVAILABLE,
        "burstd has not read the users yet".into(),
    ))?;
    let requested = current.state.machines[&join.vm].requested;
    let age = Timestamp::now().duration_since(requested).try_into();
    app.shared
        .learn_locked(&mut current, Event::Joined(join.vm));
    drop(current);
    Ok(Json(JoinReply {
        munge_key,
        slurm_key,
        controller: config.slurm.controller.clone(),
        other_controllers: app.shared.other_controllers.read().clone(),
        memory_megabytes: queue.memory.megabytes(),
        age: age.unwrap_or_default(),
        duties: NodeSettings::of(config, queue),
        mounts: config.region_of(queue).mounts(),
        site: (*site).clone(),
    }))
}

pub async fn boot_failed(
    extract::State(app): extract::State<App>,
    Json(failed): Json<BootFailed>,
) -> Result<Json<()>, Refusal> {
    let settings = app.shared.settings();
    let mut current = app.shared.current.lock();
    admit(&app, &settings.config, &mut current, &failed.join)?;
    let event = Event::Heard(failed.join.vm, Health::Failed(failed.account), None);
    app.shared.learn_locked(&mut current, event);
    Ok(Json(()))
}

pub async fn heartbeat(
    extract::State(app): extract::State<App>,
    signed: Signed<Heartbeat>,
) -> Result<Json<HeartbeatReply>, Refusal> {
    let (beat, settings) = (signed.by_admin()?, app.shared.settings());
    let (retire, node, slurm) = {
        let mut current = app.shared.current.lock();
        let node = current.state.machines.get(&beat.vm).map(|m| m.node.clone());
        let retire = current
            .state
            .machines
            .get(&beat.vm)
            .is_some_and(|machine| machine.phase.is_vacated());
        let queue = current.state.machines.get(&beat.vm);
        let queue = queue.and_then(|machine| settings.config.queues.get(&machine.queue));
        if let Some((queue, found)) = queue.zip(beat.found) {
            let image = settings.config.image_of(queue).to_owned();
            current.images.0.insert(image, found);
        }
        if let Some(up) = beat.uptimes
            && let Ok(kernel) = Timestamp::now().checked_sub(up.now)
        {
            current
                .state
                .note_boot(&beat.vm, kernel, up.slurmd, up.first_job);
        }
        current.state.note_gate(&beat.vm, beat.gate_reserves);
        app.shared.learn_locked(
            &mut current,
            Event::Heard(beat.vm, beat.health, beat.home_percent_full),
        );
        (retire, node, current.slurm.clone())
    };
    let site = app.shared.site.read().clone();
    let site = site.filter(|site| site.version != beat.site_version);
    Ok(Json(HeartbeatReply {
        retire,
        site: site.map(|site| (*site).clone()),
        orphan_time: settings.config.burstd.orphan_time.duration(),
        held_until: (slurm.zip(node)).map(|(slurm, node)| held_until(&slurm.jobs, &node)),
    }))
}
