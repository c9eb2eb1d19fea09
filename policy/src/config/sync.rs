//! The site's settings for azsync.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::Error;

use crate::skip::{SkipLists, SkipRules};
use crate::user_home::without_dots;
use crate::{Period, Size};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SyncConfig {
    /// What is never pushed, in gitignore syntax.
    #[serde(deserialize_with = "patterns")]
    pub skip: Vec<String>,
    /// Whether a user may take one of the built-in credentials back in their ignore file.
    pub allow_credentials: bool,
    /// How long an attic keeps a version that the site once had. Zero is for ever.
    pub attic_expiry: Period,
    /// Folders outside the homes in which jobs can work, and azsync can copy.
    #[serde(deserialize_with = "project_dirs")]
    pub project_dirs: Vec<PathBuf>,
    /// The most that one copy sends or receives in a second. Zero is no cap.
    pub bandwidth: Size,
    /// How many ssh connections a large copy uses.
    #[serde(deserialize_with = "streams")]
    pub streams: u8,
    /// How long the file server may be silent before it counts as unreachable.
    #[serde(deserialize_with = "timeout")]
    pub timeout: Period,
    /// How long an idle ssh connection stays open for the next copy. Zero closes it at once.
    pub keep_connection: Period,
    /// How often a mover asks the file servers how full the homes' disk is.
    #[serde(deserialize_with = "interval")]
    pub disk_check: Period,
    /// The ssh program and its first arguments.
    #[serde(deserialize_with = "command")]
    pub ssh: Vec<String>,
}

impl SyncConfig {
    pub const MOST_STREAMS: u8 = 16;
}

impl Default for SyncConfig {
    fn default() -> Self {
        Self {
            skip: Vec::new(),
            allow_credentials: true,
            attic_expiry: Period::default(),
            project_dirs: Vec::new(),
            bandwidth: Size::default(),
            streams: 4,
            timeout: Period::from_seconds(10),
            keep_connection: Period::from_minutes(10),
            disk_check: Period::from_minutes(10),
            ssh: vec!["ssh".into()],
        }
    }
}

fn checked<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
    holds: impl Fn(&T) -> bool,
    fix: &str,
) -> Result<T, D::Error> {
    Some(T::deserialize(input)?)
        .filter(holds)
        .ok_or_else(|| D::Error::custom(fix))
}

fn patterns<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let settings = SyncConfig {
        skip: Vec::deserialize(input)?,
        ..SyncConfig::default()
    };
    let rules = SkipLists::of_site(&settings).and_then(|lists| SkipRules::new(&lists));
    rules.map(|_| settings.skip).map_err(D::Error::custom)
}

/// A machine mounts over each, so none may hold what it needs itself.
fn project_dirs<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<PathBuf>, D::Error> {
    let is_fit = |path: &PathBuf| {
        let system = [
            "/bin", "/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr",
        ];
        path.is_absolute()
            && without_dots(path) == *path
            && !system.iter().any(|own| Path::new(own).starts_with(path))
    };
    let allowed = |paths: &Vec<PathBuf>| paths.iter().all(is_fit);
    checked(
        input,
        allowed,
        "give absolute paths of the site's own folders, like /project",
    )
}

fn streams<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u8, D::Error> {
    let allowed = |count: &u8| (1..=SyncConfig::MOST_STREAMS).contains(count);
    checked(input, allowed, "use 1 to 16 streams")
}

fn timeout<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Period, D::Error> {
    let allowed = |time: &Period| (1..=3600).contains(&time.seconds());
    checked(input, allowed, "use a timeout of 1s to 1h")
}

fn interval<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Period, D::Error> {
    let allowed = |time: &Period| (1..=86_400).contains(&time.seconds());
    checked(input, allowed, "use 1s to 1d")
}

fn command<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let named = |words: &Vec<String>| !words.is_empty();
    checked(input, named, "name the program, like [ssh, -p, '2222']")
}
