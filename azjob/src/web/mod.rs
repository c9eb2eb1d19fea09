//! `azjob web`: the builder and the prices as pages. It holds no credential and submits nothing.

mod answer;
mod offer;
mod pages;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use azburst_policy::Config;

use crate::catalog::Catalog;
use answer::{Answer, Question};
use offer::Offer;

/// builder.js names it in its message.
const LARGEST_FORM: usize = 64 << 10;

/// Each waits for a bash that checks its syntax.
const FORMS_AT_ONCE: usize = 4;

/// The browser itself refuses whatever is not from this server.
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'";

pub fn serve(config: Config, listen: SocketAddr) -> Result<()> {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(CONTENT_TYPE, kind)], text) })
    };
    let page = |write: fn(&Catalog) -> maud::Markup| {
        get(
            move |State(offer): State<Offer>| async move { Html(write(&offer.now()).into_string()) },
        )
    };
    let router = Router::new()
        .route("/", page(pages::builder))
        .route("/prices", page(pages::prices))
        .route("/prices/", get(async || Redirect::permanent("../prices")))
        .route("/script", post(answer))
        .route(
            "/builder.js",
            asset("text/javascript", include_str!("builder.js")),
        )
        .route("/style.css", asset("text/css", include_str!("style.css")))
        .fallback(not_found)
        .layer(DefaultBodyLimit::max(LARGEST_FORM))
        .layer(middleware::map_response(confine))
        .with_state(Offer::keep_current(config));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(FORMS_AT_ONCE)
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

async fn confine(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, response)
}

async fn not_found(uri: Uri) -> impl IntoResponse {
    let page = pages::not_found(uri.path()).into_string();
    (StatusCode::NOT_FOUND, Html(page))
}

async fn answer(
    State(offer): State<Offer>,
    Json(question): Json<Question>,
) -> Result<Json<Answer>, StatusCode> {
    let answer = tokio::task::spawn_blocking(move || Answer::to(question, &offer.now())).await;
    answer.map(Json).or(Err(StatusCode::INTERNAL_SERVER_ERROR))
}
