//! The transport to Azure Resource Manager: one signed, paced request and its reply.

use std::time::Duration;

use anyhow::{Context, Result};
use azburst_api::root_cause;
use azburst_policy::config::{AzureConfig, CredentialKind};
use azure_core::credentials::Secret;
use reqwest::{Method, Url};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::budget::Budget;
use super::device_code::Person;
use super::sign_in::{Application, SignIn};
use azburst_planner::{Fault, Source};

const LONGEST_RETRY_AFTER: u64 = 3600;

/// Who the calls are made as.
enum Principal {
    Application(Box<SignIn>),
    Person(Box<Person>),
}

impl Principal {
    async fn token(&self) -> Result<Secret, Fault> {
        match self {
            Self::Application(sign_in) => sign_in.token().await,
            Self::Person(person) => person.token().await,
        }
    }

    async fn forget(&self) {
        match self {
            Self::Application(sign_in) => sign_in.forget().await,
            Self::Person(person) => person.forget().await,
        }
    }
}

pub struct Arm {
    http: reqwest::Client,
    principal: Principal,
    endpoint: Url,
    /// `/subscriptions/S/resourceGroups/G`.
    pub(super) group: String,
    // ARM allows a principal 200 writes and then 10 a second, as many deletes, and 250 reads and
    // then 25 a second. Our bursts are smaller, since ARM counts from when the first call reaches it.
    creates: Budget,
    deletes: Budget,
    reads: Budget,
    /// The share of the reads that calls about single VMs may use, so that a list never queues.
    pub(super) polls: Budget,
}

pub(super) struct Reply {
    pub status: u16,
    pub body: Value,
    pub operation: Option<String>,
    pub retry_after: Option<Duration>,
    pub request_id: Option<String>,
    /// How many more reads ARM would allow at once.
    pub reads_left: Option<u32>,
}

/// It obeys `HTTPS_PROXY` and its kin.
fn client(config: &AzureConfig) -> Result<reqwest::ClientBuilder> {
    let http = reqwest::Client::builder()
        .user_agent(concat!("azburst/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(30));
    let Some(path) = &config.ca_file else {
        return Ok(http);
    };
    let pem = std::fs::read(path)
        .with_context(|| format!("cannot read azure.ca_file, {}", path.display()))?;
    Ok(http.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?))
}

impl Arm {
    pub fn new(config: &AzureConfig) -> Result<Self> {
        let http = client(config)?.build()?;
        let for_sign_in = match config.credential.kind {
            CredentialKind::ClientSecret => http.clone(),
            // Its token comes from this host's own metadata service, in plain HTTP. A proxy would
            // read it, or would answer with the identity of its own host.
            CredentialKind::ManagedIdentity => client(config)?.no_proxy().build()?,
        };
        let sign_in = SignIn::new(config, for_sign_in);
        Self::of(config, http, Principal::Application(sign_in.into()))
    }

    /// With the rights of another application than burstd's.
    pub fn as_application(config: &AzureConfig, who: Application) -> Result<Self> {
        let http = client(config)?.build()?;
        let sign_in = SignIn::as_application(config, http.clone(), who);
        Self::of(config, http, Principal::Application(sign_in.into()))
    }

    /// With the rights of the person who does what `ask` is given to tell them.
    pub async fn as_person(config: &AzureConfig, ask: impl FnOnce(&str)) -> Result<Self> {
        let http = client(config)?.build()?;
        let person = Person::sign_in(config, http.clone(), ask).await?;
        Self::of(config, http, Principal::Person(person.into()))
    }

    fn of(config: &AzureConfig, http: reqwest::Client, principal: Principal) -> Result<Self> {
        let (subscription, group) = (&config.subscription, &config.resource_group);
        Ok(Self {
            principal,
            http,
            endpoint: config
                .endpoint
                .parse()
                .context("azure.endpoint is not a URL")?,
            group: format!("/subscriptions/{subscription}/resourceGroups/{group}"),
            creates: Budget::new(190, 10.0),
            deletes: Budget::new(190, 10.0),
            reads: Budget::new(230, 24.0),
            polls: Budget::new(100, 15.0),
        })
    }

    /// For a command that makes its calls from one thread.
    pub fn with_runtime(config: &AzureConfig) -> Result<(Self, Runtime)> {
        azburst_api::use_ring();
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok((Self::new(config)?, runtime))
    }

    pub(super) async fn send(&self, method: Method, target: &str) -> Result<Reply, Fault> {
        let budget = if method == Method::DELETE {
            &self.deletes
        } else {
            &self.reads
        };
        let _turn = budget.turn().await;
        self.exchange(budget, method, target, None).await
    }

    /// `body` is asked for only when the turn has come, as the need may have passed by then.
    pub(super) async fn put(
        &self,
        target: &str,
        body: impl FnOnce() -> Option<String>,
    ) -> Option<Result<Reply, Fault>> {
        let _turn = self.creates.turn().await;
        let body = body()?;
        Some(
            self.exchange(&self.creates, Method::PUT, target, Some(body))
                .await,
        )
    }

    /// It waits its turn behind the creates, with which ARM counts it.
    pub(super) async fn write(
        &self,
        method: Method,
        target: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Fault> {
        let _turn = self.creates.turn().await;
        self.exchange(&self.creates, method, target, body.map(Value::to_string))
            .await
    }

    /// `target` is a path, or a URL that Azure gave us.
    async fn exchange(
        &self,
        budget: &Budget,
        method: Method,
        target: &str,
        body: Option<String>,
    ) -> Result<Reply, Fault> {
        let network = |error: reqwest::Error| Fault::new(Source::Network, "", &root_cause(&error));
        let url = self.endpoint.join(target).ok();
        let Some(url) = url.filter(|url| url.origin() == self.endpoint.origin()) else {
            let message = "it pointed to another host, which is not given our token";
            return Err(Fault::new(Source::Network, "", message));
        };
        let token = self.principal.token().await?;
        let is_post = method == Method::POST;
        let mut request = self.http.request(method, url).bearer_auth(token.secret());
        if let Some(body) = body {
            request = request
                .header("content-type", "application/json")
                .body(body);
        } else if is_post {
            // Azure answers 411 to a POST that does not give its length.
            request = request.header("content-length", 0);
        }
        let response = request.send().await.map_err(network)?;
        let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let reply = Reply {
            status: response.status().as_u16(),
            operation: header("azure-asyncoperation").or_else(|| header("location")),
            retry_after: header("retry-after")
                .and_then(|seconds| seconds.parse::<u64>().ok())
                .map(|seconds| Duration::from_secs(seconds.min(LONGEST_RETRY_AFTER))),
            request_id: header("x-ms-request-id"),
            reads_left: header("x-ms-ratelimit-remaining-subscription-reads")
                .and_then(|count| count.parse().ok()),
            // A delete has no body, and a gateway's error is not JSON.
            body: serde_json::from_slice(&response.bytes().await.map_err(network)?)
                .unwrap_or_default(),
        };
        match reply.status {
            200..300 => return Ok(reply),
            401 => self.principal.forget().await,
            429 => budget.close_for(reply.retry_after.unwrap_or(Duration::from_secs(10))),
            _ => {}
        }
        Err(Fault {
            request_id: reply.request_id,
            ..Fault::from_json(Source::Http(reply.status), &reply.body)
        })
    }
}
