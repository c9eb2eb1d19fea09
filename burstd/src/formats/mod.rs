//! Opens the samples in `fixtures/`, which earlier programs wrote, with the code of today.

mod jobs;
mod ledger;
mod state;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use azburst_policy::Config;
use tempfile::TempDir;

fn sample(name: &str) -> PathBuf {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures");
    fixtures.join(name)
}

fn example() -> Config {
    Config::parse(include_str!("../../../azburst.yaml.example")).unwrap()
}

/// A state folder with a copy of the sample, since opening a file may change it.
fn installed(name: &str, as_file: &str) -> (Config, TempDir) {
    let (mut config, folder) = (example(), tempfile::tempdir().unwrap());
    std::fs::copy(sample(name), folder.path().join(as_file)).unwrap();
    config.burstd.state_dir = folder.path().into();
    (config, folder)
}

/// A cell of a row that a test expects.
fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
