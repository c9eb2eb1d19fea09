//! `burstd image`: makes the machines' image.

use anyhow::{Result, bail};
use azburst_policy::Config;

#[derive(Debug, clap::Args)]
pub struct Options {}

pub fn run(_config: &Config, _options: &Options) -> Result<String> {
    bail!("this is not built yet")
}
