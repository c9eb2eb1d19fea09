//! The site's settings for the push that `sbatch` starts.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SubmitConfig {}
