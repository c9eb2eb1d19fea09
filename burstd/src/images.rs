//! What the last machine of each image was found to have, of what the site needs of an image.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use azburst_policy::Config;
use serde::{Deserialize, Serialize};

use crate::files;

/// By the image's id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Images(pub BTreeMap<String, BTreeSet<PathBuf>>);

fn path(config: &Config) -> PathBuf {
    config.burstd.state_dir.join("images.json")
}

impl Images {
    /// The next boot makes up for a file that is lost or damaged.
    pub fn load(config: &Config) -> Self {
        let text = std::fs::read(path(config)).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    pub fn save(&self, config: &Config) -> Result<()> {
        files::replace(&path(config), &serde_json::to_vec(self)?, 0o600)
    }
}
