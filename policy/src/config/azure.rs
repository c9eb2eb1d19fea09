//! Which Azure, which subscription, and how burstd signs in.

use std::path::PathBuf;

use serde::Deserialize;

crate::name_type!(
    /// A VM size, as ARM spells it: `Standard_D2s_v5`.
    VmSize, "VM size", 64
);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AzureConfig {
    pub subscription: String,
    pub resource_group: String,
    pub credential: Credential,
    /// The login host. A sovereign cloud changes this, `endpoint` and perhaps `scope`.
    #[serde(default = "authority")]
    pub authority: String,
    /// Azure Resource Manager. The token is sent to this origin and no other.
    #[serde(default = "endpoint")]
    pub endpoint: String,
    scope: Option<String>,
    #[serde(default = "prices_url")]
    pub prices_url: String,
    /// The metadata service, as a machine reaches it.
    #[serde(default = "metadata_url")]
    pub metadata_url: String,
    /// Trust these certificate authorities in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// An admin's ssh public key, for looking into a machine. Without it nobody can log in.
    pub admin_ssh_key: Option<String>,
}

impl AzureConfig {
    pub fn scope(&self) -> String {
        let default = || format!("{}/.default", self.endpoint.trim_end_matches('/'));
        self.scope.clone().unwrap_or_else(default)
    }
}

/// The kind is named, never probed for: a probe could sign in as somebody else.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub kind: CredentialKind,
    pub tenant: Option<String>,
    /// The application's id, or a user-assigned managed identity's.
    pub client: Option<String>,
    pub secret_file: Option<PathBuf>,
    /// The day on which the secret expires, so that burstd can warn before it.
    pub expires: Option<jiff::civil::Date>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialKind {
    ClientSecret,
    ManagedIdentity,
}

fn authority() -> String {
    "https://login.microsoftonline.com".into()
}

fn endpoint() -> String {
    "https://management.azure.com".into()
}

fn prices_url() -> String {
    "https://prices.azure.com/api/retail/prices".into()
}

fn metadata_url() -> String {
    "http://169.254.169.254".into()
}
