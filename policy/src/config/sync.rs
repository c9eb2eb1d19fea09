//! The site's settings for azsync.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SyncConfig {
    /// What is never pushed, in gitignore syntax.
    pub skip: Vec<String>,
}
