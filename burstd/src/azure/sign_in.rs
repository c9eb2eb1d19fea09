//! Gets tokens with the credential that the configuration names.

use std::sync::Arc;
use std::time::{Duration, Instant};

use azburst_api::root_cause;
use azburst_policy::config::{AzureConfig, CredentialKind};
use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::{Secret, TokenCredential};
use azure_core::error::ErrorKind;
use azure_core::http::{ClientOptions, RetryOptions, Transport};
use azure_identity::{
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId,
};

use azburst_planner::{Fault, Source};

/// A thousand waiting calls must not each try a bad secret.
const REMEMBER_FAILURE: Duration = Duration::from_secs(3);

enum State {
    Out,
    /// The credential caches its token and renews it in time.
    In(Arc<dyn TokenCredential>),
    Failed(Instant, Fault),
}

/// As `az ad sp create-for-rbac` prints it.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub app_id: String,
    password: Secret,
    tenant: String,
}

pub struct SignIn {
    config: AzureConfig,
    http: reqwest::Client,
    /// In place of the one in `secret_file`.
    secret: Option<Secret>,
    state: tokio::sync::Mutex<State>,
}

impl SignIn {
    pub fn new(config: &AzureConfig, http: reqwest::Client) -> Self {
        Self {
            config: config.clone(),
            http,
            secret: None,
            state: State::Out.into(),
        }
    }

    /// As another application than the configuration's.
    pub fn as_application(config: &AzureConfig, http: reqwest::Client, who: Application) -> Self {
        let mut this = Self::new(config, http);
        let named = &mut this.config.credential;
        named.kind = CredentialKind::ClientSecret;
        (named.tenant, named.client) = (Some(who.tenant), Some(who.app_id));
        this.secret = Some(who.password);
        this
    }

    fn secret(&self) -> Result<Secret, Fault> {
        if let Some(secret) = &self.secret {
            return Ok(secret.clone());
        }
        let path = self
            .config
            .credential
            .secret_file
            .clone()
            .unwrap_or_default();
        let secret = std::fs::read_to_string(&path).map_err(|error| {
            let message = format!("cannot read {}: {error}", path.display());
            Fault::new(Source::SignIn, "", &message)
        })?;
        Ok(Secret::new(
            secret.trim_start_matches('\u{feff}').trim().to_owned(),
        ))
    }

    /// After a failure the secret is read again, so a replaced one needs no restart.
    pub async fn token(&self) -> Result<Secret, Fault> {
        let mut state = self.state.lock().await;
        let credential = match &*state {
            State::In(credential) => credential.clone(),
            State::Failed(at, fault) if at.elapsed() < REMEMBER_FAILURE => {
                return Err(fault.clone());
            }
            State::Out | State::Failed(..) => self.credential()?,
        };
        match credential.get_token(&[&self.config.scope()], None).await {
            Ok(access) => {
                *state = State::In(credential);
                Ok(access.token)
            }
            Err(error) => {
                let fault = fault(&error);
                *state = State::Failed(Instant::now(), fault.clone());
                Err(fault)
            }
        }
    }

    /// ARM has refused the cached token.
    pub async fn forget(&self) {
        let mut state = self.state.lock().await;
        if matches!(*state, State::In(_)) {
            *state = State::Out;
        }
    }

    fn credential(&self) -> Result<Arc<dyn TokenCredential>, Fault> {
        // Without `cloud`, the crate would go to the public login host.
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = self.config.authority.clone();
        let client_options = ClientOptions {
            cloud: Some(Arc::new(cloud.into())),
            transport: Some(Transport::new(Arc::new(self.http.clone()))),
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };
        let named = &self.config.credential;
        let made = match named.kind {
            CredentialKind::ClientSecret => ClientSecretCredential::new(
                named.tenant.as_deref().unwrap_or_default(),
                named.client.clone().unwrap_or_default(),
                self.secret()?,
                Some(ClientSecretCredentialOptions { client_options }),
            )
            .map(|credential| credential as Arc<dyn TokenCredential>),
            CredentialKind::ManagedIdentity => {
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id: named.client.clone().map(UserAssignedId::ClientId),
                    client_options,
                }))
                .map(|credential| credential as Arc<dyn TokenCredential>)
            }
        };
        made.map_err(|error| fault(&error))
    }
}

/// A login host that is out of reach or out of order says nothing about the secret.
fn fault(error: &azure_core::Error) -> Fault {
    let first: &(dyn std::error::Error + 'static) = error;
    let passing = std::iter::successors(Some(first), |error| error.source())
        .filter_map(|error| error.downcast_ref::<azure_core::Error>())
        .any(|error| match error.kind() {
            ErrorKind::Io | ErrorKind::Connection => true,
            ErrorKind::HttpResponse { status, .. } => {
                status.is_server_error() || u16::from(*status) == 429
            }
            _ => false,
        });
    let source = if passing {
        Source::Network
    } else {
        Source::SignIn
    };
    Fault::new(source, "", &root_cause(error))
}
