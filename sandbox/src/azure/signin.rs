//! Microsoft Entra's client-secret sign-in.

use std::time::{Duration, Instant};

use axum::http::Method;
use serde_json::json;

use super::cloud::Cloud;
use super::http::{Answer, Call, Reply, guid, hex, parse_form};
use super::identity::{CLIENT, TENANT};
use super::names::endpoint;

impl Cloud {
    pub fn sign_in(&mut self, call: &Call) -> Answer {
        let tenant = call
            .path
            .strip_suffix("/oauth2/v2.0/token")
            .ok_or(Reply::empty(404))?;
        let form = parse_form(&call.body);
        let field = |name| form.get(name).map(String::as_str).unwrap_or_default();
        let identity = &mut self.identity;
        if call.method != Method::POST {
            return refuse(
                400,
                "invalid_request",
                900561,
                "The endpoint only accepts POST requests.",
            );
        }
        if !tenant.trim_start_matches('/').eq_ignore_ascii_case(TENANT) {
            return refuse(400, "invalid_request", 90002, "Tenant not found.");
        }
        if field("grant_type") != "client_credentials" {
            return refuse(
                400,
                "unsupported_grant_type",
                70003,
                "The grant type is not supported.",
            );
        }
        if !field("client_id").eq_ignore_ascii_case(CLIENT) {
            return refuse(
                400,
                "unauthorized_client",
                700016,
                "Application was not found in the directory.",
            );
        }
        if identity
            .expired_secrets
            .iter()
            .any(|secret| secret == field("client_secret"))
        {
            return refuse(
                401,
                "invalid_client",
                7000222,
                "The provided client secret keys are expired.",
            );
        }
        if field("client_secret") != identity.secret {
            return refuse(
                401,
                "invalid_client",
                7000215,
                "Invalid client secret provided.",
            );
        }
        if field("scope")
            .strip_suffix("/.default")
            .map(|url| url.trim_end_matches('/'))
            != Some(&endpoint())
        {
            return refuse(
                400,
                "invalid_scope",
                70011,
                "The value of 'scope' is not valid.",
            );
        }
        let (token, life) = (
            format!("eyJ0eXAi.{}.{}", hex(), hex()),
            self.settings.token_life,
        );
        identity.tokens.insert(
            token.clone(),
            Instant::now() + Duration::from_secs(life.into()),
        );
        let body = json!({"token_type": "Bearer", "expires_in": life, "ext_expires_in": life, "access_token": token});
        Ok(Reply::json(200, body))
    }
}

fn refuse(status: u16, error: &str, number: u32, text: &str) -> Answer {
    let (trace, correlation) = (guid(), guid());
    let time = jiff::Timestamp::now()
        .strftime("%Y-%m-%d %H:%M:%SZ")
        .to_string();
    let description = format!(
        "AADSTS{number}: {text} Trace ID: {trace} Correlation ID: {correlation} Timestamp: {time}"
    );
    Err(Reply::json(
        status,
        json!({
            "error": error, "error_description": description, "error_codes": [number],
            "timestamp": time, "trace_id": trace, "correlation_id": correlation,
        }),
    ))
}
