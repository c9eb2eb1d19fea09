//! Asks a file server how full the homes' disk is. It runs as a user, since root cannot log in there.

use std::io::{self, Write};

use azburst_copier::{Remote, Site};
use azburst_policy::{Config, Period, RegionName};
use serde::{Deserialize, Serialize};

use crate::socket::read_message;

#[derive(Serialize, Deserialize)]
pub struct Question {
    /// The text of `azburst.yaml`, which may have gone from the disk.
    pub config: String,
    pub region: RegionName,
}

/// The percentage, or why there is none.
pub type Answer = Result<u8, String>;

pub fn run() -> io::Result<()> {
    let question: Question = read_message(&mut io::stdin().lock(), u64::MAX)?;
    let mut config = Config::parse(&question.config).map_err(io::Error::other)?;
    // The user did not ask for this, so it leaves no connection and does not look at their home.
    config.sync.keep_connection = Period::default();
    let percent = Site::at("/".into(), Some(&config)).and_then(|site| {
        let remote = Remote::of_region(&config, question.region.as_str())?;
        azburst_copier::percent_full(&site, &remote)
    });
    let answer: Answer = percent.map_err(|error| error.to_string());
    writeln!(io::stdout().lock(), "{}", serde_json::to_string(&answer)?)
}
