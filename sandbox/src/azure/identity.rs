//! The principals' secrets and tokens, and ARM's check of a token.

use std::collections::HashMap;
use std::time::Instant;

use super::device_code::Code;
use super::http::{Call, Reply, hex};

pub const TENANT: &str = "7e57ab1e-0000-4000-8000-000000000001";
pub const CLIENT: &str = "7e57ab1e-0000-4000-8000-000000000002";
pub const BUILDER_CLIENT: &str = "7e57ab1e-0000-4000-8000-000000000003";

/// Who has made a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Principal {
    Application,
    /// The admin, or a second application. Each has only the role for making images.
    Builder,
    Timer,
}

pub struct Identity {
    /// That of the timer's managed identity, which Azure keeps fresh.
    pub timer_token: String,
    pub secret: String,
    pub expired_secrets: Vec<String>,
    pub builder_secret: String,
    /// Each token given, with its holder and the end of its life.
    pub tokens: HashMap<String, (Principal, Instant)>,
    /// The admin's.
    pub refresh_tokens: Vec<String>,
    pub codes: Vec<Code>,
}

fn new_secret() -> String {
    format!("Sx8Q~{}", hex())
}

impl Identity {
    pub fn new() -> Self {
        Self {
            timer_token: hex(),
            secret: new_secret(),
            expired_secrets: Vec::new(),
            builder_secret: new_secret(),
            tokens: HashMap::new(),
            refresh_tokens: Vec::new(),
            codes: Vec::new(),
        }
    }

    pub fn expire_secret(&mut self) {
        self.expired_secrets.push(self.secret.clone());
    }

    pub fn replace_secret(&mut self) {
        self.expire_secret();
        self.secret = new_secret();
    }

    pub fn expire_tokens(&mut self) {
        self.tokens
            .values_mut()
            .for_each(|(_, end)| *end = Instant::now());
    }

    pub fn check(&self, call: &Call) -> Result<Principal, Reply> {
        let token = call
            .header("authorization")
            .and_then(|header| header.strip_prefix("Bearer "));
        if token == Some(&self.timer_token) {
            return Ok(Principal::Timer);
        }
        let (code, message) = match token.map(|token| self.tokens.get(token)) {
            Some(Some((holder, end))) if Instant::now() < *end => return Ok(*holder),
            Some(Some(_)) => (
                "ExpiredAuthenticationToken",
                "The access token has expired.",
            ),
            Some(None) => ("InvalidAuthenticationToken", "The access token is invalid."),
            None => (
                "AuthenticationFailed",
                "Authentication failed. The 'Authorization' header is missing.",
            ),
        };
        Err(Reply::error(401, code, message)
            .with("www-authenticate", r#"Bearer error="invalid_token""#))
    }
}
