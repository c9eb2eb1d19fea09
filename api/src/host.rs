//! How a login node or a file server joins, and how a file server then learns whom to admit.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::machine::Secret;
use crate::{ApiError, Client};

/// The first two need an admin's signature, the next a bundle's token, and the last a file server's key.
pub mod route {
    pub const INVITE: &str = "/v1/invite";
    pub const DISTRUST: &str = "/v1/distrust";
    pub const ENROL: &str = "/v1/enrol";
    pub const DIRECTORY: &str = "/v1/directory";
}

/// Where a file server keeps its [`Subscription`], for root alone.
pub const SUBSCRIPTION_FILE: &str = "/etc/azburst/subscription.json";

/// What lets any number of hosts join, for a time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invitation {
    pub token: Secret,
    pub expires: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enrolment {
    pub token: Secret,
    /// With none, the token is only tried.
    pub host: Option<Host>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Host {
    /// It vouches for its users with this ssh key, which is a type, a space and the key itself.
    Login { name: String, key: String },
    /// It will ask for the directory with the key that has this fingerprint.
    FileServer { name: String, fingerprint: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub burstd: crate::Endpoint,
    pub key: Secret,
}

/// Whom the file servers admit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Directory {
    /// Changes whenever the rest does.
    pub version: String,
    /// Lines of `/etc/passwd` and `/etc/group`.
    pub users: Vec<String>,
    /// Each host's ssh key, or `None` for a host that is no longer trusted.
    pub hosts: BTreeMap<String, Option<String>>,
}

impl Client {
    pub fn invite(&self, expires: Timestamp) -> Result<Invitation, ApiError> {
        self.post(route::INVITE, &expires, true)
    }

    pub fn distrust(&self, host: &str) -> Result<(), ApiError> {
        self.post(route::DISTRUST, &host, true)
    }

    pub fn enrol(&self, token: &Secret, host: Option<Host>) -> Result<(), ApiError> {
        let token = token.clone();
        self.post(route::ENROL, &Enrolment { token, host }, false)
    }

    /// The answer comes when the directory has another version than this, or is `None` after a few seconds.
    pub fn directory(&self, key: &Secret, version: &str) -> Result<Option<Directory>, ApiError> {
        self.post(route::DIRECTORY, &(key, version), false)
    }
}
