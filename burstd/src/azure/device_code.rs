//! Signs a person in, who enters a code in a browser on any device. The tokens stay in memory.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use azburst_api::root_cause;
use azburst_planner::{Fault, Source};
use azburst_policy::config::AzureConfig;
use azburst_text::one_line;
use azure_core::credentials::Secret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The public client that Microsoft's SDKs name when a person signs in. No tenant has to register it.
const CLIENT: &str = "04b07795-8ddb-461a-bbee-02f9e1bf7b46";
const GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

#[derive(Deserialize)]
struct Code {
    device_code: String,
    user_code: String,
    verification_uri: String,
    expires_in: u32,
    interval: u32,
}

#[derive(Deserialize)]
struct Tokens {
    access_token: Secret,
    refresh_token: Secret,
    expires_in: u32,
}

impl Tokens {
    /// With the time at which to renew them.
    fn dated(self) -> (Self, Instant) {
        let life = Duration::from_secs(self.expires_in.into());
        (self, Instant::now() + life / 2)
    }
}

struct Authority {
    http: reqwest::Client,
    url: String,
    scope: String,
}

impl Authority {
    /// A refusal has OAuth's word for it as its code.
    async fn post<T: DeserializeOwned>(&self, to: &str, form: &[(&str, &str)]) -> Result<T, Fault> {
        let network = |error: reqwest::Error| Fault::new(Source::Network, "", &root_cause(&error));
        let form = [form, &[("client_id", CLIENT)]].concat();
        let request = self.http.post(format!("{}/{to}", self.url)).form(&form);
        let reply = request.send().await.map_err(network)?;
        let status = reply.status();
        let body: Value = reply.json().await.map_err(network)?;
        if status.is_success() {
            let garbled = |_| Fault::new(Source::SignIn, "", "its answer lacks a field");
            return T::deserialize(body).map_err(garbled);
        }
        let source = match status.as_u16() {
            429 | 500.. => Source::Network,
            _ => Source::SignIn,
        };
        let text = |key: &str| body[key].as_str().unwrap_or_default();
        Err(Fault::new(source, text("error"), text("error_description")))
    }
}

pub struct Person {
    authority: Authority,
    tokens: tokio::sync::Mutex<(Tokens, Instant)>,
}

impl Person {
    pub async fn sign_in(
        config: &AzureConfig,
        http: reqwest::Client,
        ask: impl FnOnce(&str),
    ) -> Result<Self> {
        let host = config.authority.trim_end_matches('/');
        let tenant = config.credential.tenant.as_deref();
        let authority = Authority {
            http,
            url: format!("{host}/{}/oauth2/v2.0", tenant.unwrap_or("organizations")),
            // The second brings a refresh token, since a build can outlast an access token.
            scope: format!("{} offline_access", config.scope()),
        };
        let refused = |fault: Fault| match fault.source {
            Source::Network => anyhow!("cannot reach {host}: {}", fault.message),
            _ => anyhow!(
                "the sign-in failed: {} If your organisation forbids signing in with a code, use --credential",
                fault.message
            ),
        };
        let form = [("scope", &*authority.scope)];
        let code: Code = authority.post("devicecode", &form).await.map_err(refused)?;
        let [page, word] = [&code.verification_uri, &code.user_code].map(|it| one_line(it, 200));
        ask(&format!("open {page} and enter the code {word}"));

        let (began, mut interval) = (Instant::now(), u64::from(code.interval.max(1)));
        let form = [("grant_type", GRANT), ("device_code", &code.device_code)];
        while began.elapsed().as_secs() < code.expires_in.into() {
            tokio::time::sleep(Duration::from_secs(interval)).await;
            match authority.post::<Tokens>("token", &form).await {
                Ok(tokens) => {
                    let tokens = tokens.dated().into();
                    return Ok(Self { authority, tokens });
                }
                Err(fault) => match &*fault.code {
                    "authorization_pending" => {}
                    "slow_down" => interval += 5,
                    "expired_token" => break,
                    "authorization_declined" => bail!("the sign-in was declined"),
                    _ if fault.source == Source::Network => {}
                    _ => return Err(refused(fault)),
                },
            }
        }
        bail!("nobody signed in before the code expired. Run this again, or use --credential")
    }

    pub async fn token(&self) -> Result<Secret, Fault> {
        let mut held = self.tokens.lock().await;
        if held.1 <= Instant::now() {
            let form = [
                ("grant_type", "refresh_token"),
                ("refresh_token", held.0.refresh_token.secret()),
                ("scope", &self.authority.scope),
            ];
            *held = self.authority.post::<Tokens>("token", &form).await?.dated();
        }
        Ok(held.0.access_token.clone())
    }

    /// ARM has refused the token.
    pub async fn forget(&self) {
        self.tokens.lock().await.1 = Instant::now();
    }
}
