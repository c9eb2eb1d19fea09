//! Microsoft Entra's sign-in: its routes, the client secret, and the tokens that it gives.

use std::time::{Duration, Instant};

use axum::http::Method;
use serde_json::{Value, json};

use super::cloud::Cloud;
use super::http::{Answer, Call, Reply, guid, hex, parse_form};
use super::identity::{BUILDER_CLIENT, CLIENT, Principal, TENANT};
use super::names::endpoint;

impl Cloud {
    pub fn sign_in(&mut self, call: &Call) -> Answer {
        let (tenant, route) = (call.path.split_once("/oauth2/v2.0/"))
            .filter(|(_, route)| ["token", "devicecode"].contains(route))
            .ok_or(Reply::empty(404))?;
        let form = parse_form(&call.body);
        let field = |name| form.get(name).map(String::as_str).unwrap_or_default();
        if call.method != Method::POST {
            return refuse(
                400,
                "invalid_request",
                900561,
                "The endpoint only accepts POST requests.",
            );
        }
        let is_person = route == "devicecode" || field("grant_type") != "client_credentials";
        let tenant = tenant.trim_start_matches('/');
        if !(tenant.eq_ignore_ascii_case(TENANT) || is_person && tenant == "organizations") {
            return refuse(400, "invalid_request", 90002, "Tenant not found.");
        }
        if is_person {
            return self.sign_person_in(route, &form);
        }
        let identity = &self.identity;
        let client = field("client_id").to_lowercase();
        let (principal, secret) = match &*client {
            BUILDER_CLIENT => (Principal::Builder, &identity.builder_secret),
            _ => (Principal::Application, &identity.secret),
        };
        if ![CLIENT, BUILDER_CLIENT].contains(&&*client) {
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
        if field("client_secret") != secret {
            return refuse(
                401,
                "invalid_client",
                7000215,
                "Invalid client secret provided.",
            );
        }
        check_scope(field("scope"))?;
        Ok(Reply::json(200, self.grant(principal)))
    }

    pub fn grant(&mut self, principal: Principal) -> Value {
        let (token, life) = (
            format!("eyJ0eXAi.{}.{}", hex(), hex()),
            self.settings.token_life,
        );
        let end = Instant::now() + Duration::from_secs(life.into());
        self.identity.tokens.insert(token.clone(), (principal, end));
        json!({"token_type": "Bearer", "expires_in": life, "ext_expires_in": life, "access_token": token})
    }
}

pub fn check_scope(scope: &str) -> Result<(), Reply> {
    let resource = scope.strip_suffix("/.default");
    if resource.map(|url| url.trim_end_matches('/')) == Some(&endpoint()) {
        return Ok(());
    }
    refuse(
        400,
        "invalid_scope",
        70011,
        "The value of 'scope' is not valid.",
    )
    .map(drop)
}

pub fn refuse(status: u16, error: &str, number: u32, text: &str) -> Answer {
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
