//! Finds and parses the configuration file.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Config, spelling, validate};

const LARGEST_FILE: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{}: {problem}", path.display())]
    Invalid { path: PathBuf, problem: String },
}

impl Config {
    /// `AZBURST_CONFIG`, or the usual place.
    pub fn path() -> PathBuf {
        std::env::var_os("AZBURST_CONFIG")
            .map_or_else(|| "/etc/azburst/azburst.yaml".into(), PathBuf::from)
    }

    pub fn load() -> Result<Self, ConfigError> {
        Self::load_from(&Self::path())
    }

    pub fn load_from(path: &Path) -> Result<Self, ConfigError> {
        Ok(Self::load_with_text(path)?.0)
    }

    /// The configuration and the text that it came from, which burstd hands to its machines.
    pub fn load_with_text(path: &Path) -> Result<(Self, String), ConfigError> {
        let text = std::fs::File::open(path)
            .and_then(|file| std::io::read_to_string(file.take(LARGEST_FILE + 1)))
            .map_err(|cause| ConfigError::Unreadable {
                path: path.into(),
                cause,
            })?;
        let invalid = |problem| ConfigError::Invalid {
            path: path.into(),
            problem,
        };
        Ok((Self::parse(&text).map_err(invalid)?, text))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() as u64 > LARGEST_FILE {
            return Err("the file is larger than 1 MB, which no configuration needs".into());
        }
        let text = text.trim_start_matches('\u{feff}');
        let config: Self = serde_saphyr::from_str(&spelling::usual(text)).map_err(|error| {
            let complaint = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            spelling::unseen_mistake(text).unwrap_or_default() + &complaint
        })?;
        let problems = validate::problems(&config);
        if problems.is_empty() {
            Ok(config)
        } else {
            Err(problems.join("\n"))
        }
    }
}
