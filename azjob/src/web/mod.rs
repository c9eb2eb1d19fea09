//! `azjob web`: the builder and the prices as pages. It holds no credential and submits nothing.

mod pages;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use azburst_policy::Config;
use serde::Serialize;

use crate::builder::{self, Cost, FIELDS, Form, JobSpec, script};
use crate::catalog::Catalog;

/// Visitors read this copy, so no number of them can load burstd.
type Current = Arc<RwLock<Arc<Catalog>>>;

const REFRESH_EVERY: Duration = Duration::from_secs(60);

/// Thirteen fields of a line each.
const LARGEST_FORM: usize = 64 << 10;

/// The browser itself refuses whatever is not from this server.
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'";

/// All that the builder's page shows for one state of its form.
#[derive(Default, Serialize)]
struct Answer {
    /// The fields that apply, each with what it means when empty.
    fields: BTreeMap<&'static str, String>,
    problems: Vec<(Option<&'static str>, String)>,
    machine: String,
    script: String,
    file: String,
    charge: String,
    arithmetic: String,
    amounts: [String; 2],
    spot: bool,
}

pub fn serve(config: Config, listen: SocketAddr) -> Result<()> {
    let current: Current = Arc::new(RwLock::new(Catalog::read(&config).into()));
    let kept = current.clone();
    std::thread::spawn(move || {
        let mut config = config;
        loop {
            std::thread::sleep(REFRESH_EVERY);
            config = Config::load().unwrap_or(config);
            let fresh = Catalog::read(&config).into();
            *kept.write().unwrap_or_else(PoisonError::into_inner) = fresh;
        }
    });
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(CONTENT_TYPE, kind)], text) })
    };
    let page = |write: fn(&Catalog) -> maud::Markup| {
        get(move |State(current): State<Current>| async move {
            Html(write(&read(&current)).into_string())
        })
    };
    let router = Router::new()
        .route("/", page(pages::builder))
        .route("/prices", page(pages::prices))
        .route("/script", post(answer))
        .route(
            "/builder.js",
            asset("text/javascript", include_str!("builder.js")),
        )
        .route("/style.css", asset("text/css", include_str!("style.css")))
        .layer(DefaultBodyLimit::max(LARGEST_FORM))
        .layer(middleware::map_response(confine))
        .with_state(current);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind(listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {listen}"))?;
        println!(
            "The script builder is at http://{}/",
            listener.local_addr()?
        );
        Ok(axum::serve(listener, router).await?)
    })
}

fn read(current: &Current) -> Arc<Catalog> {
    Arc::clone(&current.read().unwrap_or_else(PoisonError::into_inner))
}

async fn confine(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, response)
}

async fn answer(State(current): State<Current>, Json(mut form): Json<Form>) -> Json<Answer> {
    let (catalog, kind) = (read(&current), form.kind.unwrap_or_default());
    let entry = builder::queue_for(&form, &catalog).ok();
    let mut defaults = entry
        .map(|entry| builder::defaults(kind, entry))
        .unwrap_or_default();
    let mut answer = Answer::default();
    for field in &FIELDS {
        let has_none = field.name == "gpus" && entry.is_some_and(|entry| entry.queue.gpus == 0);
        // A hidden field keeps what was typed into it, for when it is shown again.
        if has_none || !(field.applies)(kind) {
            *(field.slot)(&mut form) = None;
        } else {
            answer
                .fields
                .insert(field.name, defaults.remove(field.name).unwrap_or_default());
        }
    }
    answer.machine = entry
        .map(|entry| format!("{}: {}", entry.name, entry.summary()))
        .unwrap_or_default();
    match JobSpec::new(&form, &catalog) {
        Err(problems) => answer.problems = problems,
        Ok(job) => {
            let cost = Cost::of(&job);
            // Browsers hold back a download that ends in .sh as dangerous.
            (answer.script, answer.file) = (script::write(&job), format!("{}.sbatch", job.name));
            (answer.charge, answer.amounts) = (cost.core_minutes.to_string(), cost.amounts());
            (answer.arithmetic, answer.spot) = (cost.arithmetic, cost.queue_is_spot);
        }
    }
    Json(answer)
}
