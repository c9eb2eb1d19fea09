//! Who is calling, and whether they are calling too often.

use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use azburst_api::signature;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use serde::de::DeserializeOwned;

use super::{App, Refusal};
use crate::shared::{Auth, slurm_key};

/// A second's worth may come at once. A loop of `sbatch` makes about 50 calls a second.
const PER_HOST: NonZeroU32 = NonZeroU32::new(300).unwrap();
const PER_USER: NonZeroU32 = NonZeroU32::new(100).unwrap();
const REQUEST_TIME: Duration = Duration::from_secs(5);
const CALLERS_REMEMBERED: usize = 100_000;

pub struct Rates {
    hosts: DefaultKeyedRateLimiter<IpAddr>,
    users: DefaultKeyedRateLimiter<u32>,
}

impl Default for Rates {
    fn default() -> Self {
        Self {
            hosts: RateLimiter::keyed(Quota::per_second(PER_HOST)),
            users: RateLimiter::keyed(Quota::per_second(PER_USER)),
        }
    }
}

fn check<K: Clone + Eq + Hash>(rate: &DefaultKeyedRateLimiter<K>, key: &K) -> Result<(), Refusal> {
    if rate.len() > CALLERS_REMEMBERED {
        rate.retain_recent();
    }
    let refusal = |_| {
        (
            StatusCode::TOO_MANY_REQUESTS,
            "too many requests. Wait a second".into(),
        )
    };
    rate.check_key(key).map_err(refusal)
}

pub async fn limit(
    State(app): State<App>,
    Extension(host): Extension<IpAddr>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    check(&app.rates.hosts, &host)?;
    tokio::time::timeout(REQUEST_TIME, next.run(request))
        .await
        .map_err(|_| {
            (
                StatusCode::REQUEST_TIMEOUT,
                "the request took over 5 s".into(),
            )
        })
}

/// A message whose credential has been checked.
pub struct Signed<T> {
    pub uid: u32,
    /// Root or SlurmUser.
    pub admin: bool,
    pub message: T,
}

impl<T> Signed<T> {
    pub fn by_admin(self) -> Result<T, Refusal> {
        let refusal = || {
            (
                StatusCode::FORBIDDEN,
                "only root or SlurmUser may do this".into(),
            )
        };
        self.admin.then_some(self.message).ok_or_else(refusal)
    }
}

impl<T: DeserializeOwned> FromRequest<App> for Signed<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, app: &App) -> Result<Self, Refusal> {
        let unsigned = |why: String| (StatusCode::UNAUTHORIZED, why);
        let header = request.headers().get(signature::HEADER);
        let credential = header
            .and_then(|value| value.to_str().ok())
            .map(String::from);
        let credential =
            credential.ok_or_else(|| unsigned("the request has no credential".into()))?;
        let route = request.uri().path().to_owned();
        let body = Bytes::from_request(request, app)
            .await
            .map_err(|rejection| (rejection.status(), rejection.body_text()))?;
        let (signed, settings, used) = (body.clone(), app.shared.settings(), app.used.clone());
        let verify = move || match &settings.auth {
            Auth::Munge(_) => signature::verify(&route, &signed, &credential),
            Auth::Slurm(keys) => {
                let key = slurm_key(keys).map_err(|error| error.to_string())?;
                signature::verify_with_key(&route, &signed, &credential, &key, &used)
            }
        };
        let uid = tokio::task::spawn_blocking(verify)
            .await
            .map_err(|error| unsigned(error.to_string()))?
            .map_err(unsigned)?;
        let admin = uid == 0 || uid == app.shared.settings().endpoint.slurm_uid;
        if !admin {
            check(&app.rates.users, &uid)?;
        }
        let message = serde_json::from_slice(&body).map_err(|error| {
            (
                StatusCode::BAD_REQUEST,
                format!("the request is malformed: {error}"),
            )
        })?;
        Ok(Self {
            uid,
            admin,
            message,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_who_floods_is_refused_and_another_is_not() {
        let rates = Rates::default();
        let refusal = (0..100_000).find_map(|_| check(&rates.users, &1000).err());
        assert_eq!(refusal.unwrap().0, StatusCode::TOO_MANY_REQUESTS);
        assert!(check(&rates.users, &1001).is_ok());
    }
}
