//! Requests and replies as plain values, and Azure's error shape.

use std::collections::BTreeMap;

use axum::http::{HeaderMap, Method};
use serde_json::{Value, json};

pub struct Call {
    pub method: Method,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub fn api_version(&self) -> &str {
        self.parameter("api-version").unwrap_or_default()
    }
}

pub fn parse_form(form: &[u8]) -> BTreeMap<String, String> {
    form_urlencoded::parse(form).into_owned().collect()
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<Value>,
}

/// Both sides are sent; the split lets `?` end a request at its first refusal.
pub type Answer = Result<Reply, Reply>;

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: None,
        }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self {
            body: Some(body),
            ..Self::empty(status)
        }
    }

    pub fn error(status: u16, code: &str, message: impl Into<String>) -> Self {
        Problem::new(code, message).reply(status)
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Problem {
    pub code: String,
    pub message: String,
}

impl Problem {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
        }
    }

    pub fn reply(&self, status: u16) -> Reply {
        Reply::json(status, json!({"error": self}))
    }
}

pub fn guid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// 32 random hexadecimal digits.
pub fn hex() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// A time as Compute writes it, with seven decimals and an offset.
pub fn stamp(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S%.7f+00:00").to_string()
}
