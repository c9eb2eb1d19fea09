//! A blocking client for burstd, which trusts burstd's own certificate and no other.

use std::time::Duration;

use azburst_model::{CreditClaim, JobId};
use azburst_policy::config::HostPort;
use azburst_policy::credit::{Ask, Member};
use azburst_policy::passwd::User;
use azburst_policy::{Config, RegionName};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::errand::{Errand, ErrandBatch, ErrandStatus, Nudge, Report};
use crate::machine::{BootFailed, Heartbeat, HeartbeatReply, Join, JoinReply};
use crate::money::{Balances, ChargedJob, Limit, PriceList, Statement};
use crate::site::Home;
use crate::slurm_key::KeySearch;
use crate::status::{Order, Status};
use crate::{route, signature};

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("cannot call burstd: {0}")]
    Local(String),
    #[error("burstd does not answer at {address}: {cause}")]
    Unreachable { address: HostPort, cause: String },
    #[error("burstd refused: {message}")]
    Refused { status: u16, message: String },
}

/// All that it takes to call burstd.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: HostPort,
    /// In PEM.
    pub certificate: String,
    pub slurm_uid: u32,
}

impl Endpoint {
    pub fn from_config(config: &Config) -> Result<Self, ApiError> {
        let (certificate, name) = (certificate(config)?, &config.slurm.user);
        let Ok(Some(user)) = User::from_name(name) else {
            let problem = format!("this host has no user {name}. Set slurm.user to SlurmUser");
            return Err(ApiError::Local(problem));
        };
        Ok(Self {
            address: config.burstd.address.clone(),
            certificate,
            slurm_uid: user.uid,
        })
    }
}

fn certificate(config: &Config) -> Result<String, ApiError> {
    let path = &config.burstd.certificate;
    std::fs::read_to_string(path).map_err(|error| {
        ApiError::Local(format!(
            "{}: {error}. `burstd init` makes it on the controller; copy it from there",
            path.display()
        ))
    })
}

pub struct Client {
    http: reqwest::blocking::Client,
    endpoint: Endpoint,
    keys: KeySearch,
    timeout: Duration,
}

impl Client {
    /// Each call gives up after `timeout`.
    pub fn from_config(config: &Config, timeout: Duration) -> Result<Self, ApiError> {
        Ok(Self {
            keys: KeySearch::at_site(config),
            ..Self::new(Endpoint::from_config(config)?, timeout)?
        })
    }

    /// For the open routes, on a host that need not have Slurm's user.
    pub fn unsigned(config: &Config, timeout: Duration) -> Result<Self, ApiError> {
        let endpoint = Endpoint {
            address: config.burstd.address.clone(),
            certificate: certificate(config)?,
            // Only a signature uses it.
            slurm_uid: 0,
        };
        Self::new(endpoint, timeout)
    }

    /// For a host that has no configuration yet.
    pub fn new(endpoint: Endpoint, timeout: Duration) -> Result<Self, ApiError> {
        use_ring();
        let http = reqwest::Certificate::from_pem(endpoint.certificate.as_bytes())
            .and_then(|certificate| {
                reqwest::blocking::Client::builder()
                    .tls_certs_only([certificate])
                    .no_proxy()
                    .timeout(timeout)
                    .build()
            })
            .map_err(|error| ApiError::Local(format!("its certificate: {}", root_cause(&error))))?;
        Ok(Self {
            http,
            endpoint,
            keys: KeySearch::on_machine(),
            timeout,
        })
    }

    pub fn join(&self, join: &Join) -> Result<JoinReply, ApiError> {
        self.post(route::JOIN, join, false)
    }

    pub fn boot_failed(&self, failure: &BootFailed) -> Result<(), ApiError> {
        self.post(route::BOOT_FAILED, failure, false)
    }

    pub fn heartbeat(&self, heartbeat: &Heartbeat) -> Result<HeartbeatReply, ApiError> {
        self.post(route::HEARTBEAT, heartbeat, true)
    }

    /// Hands in an errand. The answer comes at its end, or in a second.
    pub fn errand(&self, errand: &Errand) -> Result<ErrandStatus, ApiError> {
        self.post(route::ERRAND, errand, true)
    }

    /// How these errands stand, with `None` for one that burstd does not have. The answer comes when
    /// any has ended, or in a second.
    pub fn news(&self, errands: &[u64]) -> Result<Vec<Option<ErrandStatus>>, ApiError> {
        self.post(route::NEWS, &errands, true)
    }

    /// With the real path, if a mover has pushed for this user since burstd started.
    pub fn home(&self, uid: u32) -> Result<Option<Home>, ApiError> {
        self.post(route::HOME, &uid, true)
    }

    pub fn nudge(&self, nudge: Nudge) -> Result<(), ApiError> {
        self.post(route::NUDGE, &nudge, true)
    }

    /// For the mover on this host. The answer comes when there is something in it, or in two seconds.
    pub fn take(&self, host: &str) -> Result<ErrandBatch, ApiError> {
        self.post(route::TAKE, &host, true)
    }

    pub fn report(&self, reports: &[Report], homes: &[Home]) -> Result<(), ApiError> {
        self.post(route::REPORT, &(reports, homes), true)
    }

    /// How full the region's Azure home is.
    pub fn report_disk(&self, region: &RegionName, percent: u8) -> Result<(), ApiError> {
        self.post(route::DISK, &(region, percent), true)
    }

    /// Asks for a round now.
    pub fn wake(&self) -> Result<(), ApiError> {
        self.post(route::WAKE, &(), true)
    }

    /// Says that this host has the power-save programs with this fingerprint.
    pub fn backup_is_ready(&self, host: &str, programs: &str) -> Result<(), ApiError> {
        self.post(route::BACKUP, &(host, programs), true)
    }

    /// Asks for a machine for a job that waits for a push that will soon end.
    pub fn prepare(&self, job: JobId) -> Result<(), ApiError> {
        self.post(route::PREPARE, &job, true)
    }

    /// Has burstd follow these jobs at the site, which are about to be free to burst.
    pub fn overflow(&self, jobs: &[JobId]) -> Result<(), ApiError> {
        self.post(route::OVERFLOW, &jobs, true)
    }

    pub fn status(&self) -> Result<Status, ApiError> {
        self.post(route::STATUS, &(), true)
    }

    /// What the next round would do, a sentence for each action.
    pub fn plan(&self) -> Result<Vec<String>, ApiError> {
        self.post(route::PLAN, &(), true)
    }

    pub fn order(&self, order: &Order) -> Result<(), ApiError> {
        self.post(route::ORDER, order, true)
    }

    pub fn credit(&self) -> Result<Balances, ApiError> {
        self.post(route::CREDIT, &(), true)
    }

    /// Why a job must be refused, if it could overdraw its account in one of its queues.
    pub fn credit_refusal(&self, asks: &[Ask]) -> Result<Option<String>, ApiError> {
        let balances = self.credit()?;
        let refusal = |ask: &Ask| ask.refusal(&balances.get(&ask.account)?, &balances.user);
        Ok(asks.iter().find_map(refusal))
    }

    /// For the gate: sets a job's credit aside, or says why it may not start.
    pub fn reserve(&self, claims: &[CreditClaim]) -> Result<Option<String>, ApiError> {
        self.post(route::RESERVE, &claims, true)
    }

    pub fn limit(&self, limit: &Limit) -> Result<Member, ApiError> {
        self.post(route::LIMIT, limit, true)
    }

    /// The caller's jobs that were charged from the first time until the second.
    pub fn jobs(&self, period: [Timestamp; 2]) -> Result<Vec<ChargedJob>, ApiError> {
        self.post(route::JOBS, &period, true)
    }

    pub fn statement(&self, job: JobId) -> Result<Statement, ApiError> {
        self.post(route::STATEMENT, &job, true)
    }

    pub fn prices(&self) -> Result<PriceList, ApiError> {
        self.post(route::PRICES, &(), false)
    }

    pub(crate) fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        message: &impl Serialize,
        signed: bool,
    ) -> Result<T, ApiError> {
        let address = &self.endpoint.address;
        let unreachable = |error: reqwest::Error| ApiError::Unreachable {
            address: address.clone(),
            cause: root_cause(&error),
        };
        let body = serde_json::to_vec(message).map_err(|e| ApiError::Local(e.to_string()))?;
        let mut request = self.http.post(format!("https://{address}{route}"));
        if signed {
            let credential = match self.keys.find() {
                Some(file) => signature::sign_with_key(route, &body, &file, self.timeout),
                None => signature::sign(route, &body, self.endpoint.slurm_uid),
            };
            request = request.header(signature::HEADER, credential.map_err(ApiError::Local)?);
        }
        let response = request
            .header("content-type", "application/json")
            .body(body)
            .send()
            .map_err(unreachable)?;
        if response.status().is_success() {
            return response.json().map_err(unreachable);
        }
        Err(ApiError::Refused {
            status: response.status().as_u16(),
            message: response.text().map_err(unreachable)?,
        })
    }
}

/// The innermost error, which is the one that says "connection refused" or names the certificate.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// Makes ring this process's TLS provider. Call it before the first connection.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the provider that has it is a long C build"
)]
pub fn use_ring() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    let provider = rustls::crypto::ring::default_provider();
    // This fails only when it has been done before.
    let _ = provider.clone().install_default();
    provider.into()
}
