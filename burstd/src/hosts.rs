//! `hosts.json`: the login nodes and file servers that have joined, and the tokens that let more join.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};
use azburst_api::host::{Host, Invitation};
use azburst_api::machine::Secret;
use azburst_policy::Config;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files;

const MOST_HOSTS: usize = 1000;

/// It holds no secret, only their fingerprints.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Hosts {
    /// When each expires.
    tokens: BTreeMap<String, Timestamp>,
    /// `None` stays for a host that was distrusted, so that a file server which was down then still learns it.
    pub trusted: BTreeMap<String, Option<String>>,
    file_servers: BTreeMap<String, String>,
}

impl Hosts {
    pub fn load(config: &Config) -> Result<Self> {
        let path = files::hosts(config);
        let unreadable = || format!("cannot read {}", path.display());
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            text => {
                serde_json::from_slice(&text.with_context(unreadable)?).with_context(unreadable)
            }
        }
    }

    pub fn save(&self, config: &Config) -> Result<()> {
        files::replace(&files::hosts(config), &serde_json::to_vec(self)?, 0o600)
    }

    pub fn invite(&mut self, expires: Timestamp, now: Timestamp) -> Invitation {
        self.tokens.retain(|_, expires| *expires > now);
        let token = Secret::random();
        self.tokens.insert(token.fingerprint(), expires);
        Invitation { token, expires }
    }

    pub fn accepts(&self, token: &Secret, now: Timestamp) -> bool {
        (self.tokens.get(&token.fingerprint())).is_some_and(|expires| *expires > now)
    }

    pub fn enrol(&mut self, host: Host, config: &Config) -> Result<()> {
        match host {
            Host::Login { name, key } => {
                let is_made_of = |text: &str, marks: &str| {
                    (1..=253).contains(&text.len())
                        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
                        && (text.chars()).all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
                };
                ensure!(is_made_of(&name, "._-"), "{name:?} is not a host's name");
                let bare = key.strip_prefix("ssh-ed25519 ").unwrap_or_default();
                ensure!(is_made_of(bare, "+/="), "{key:?} is not an Ed25519 key");
                ensure!(
                    self.trusted.len() < MOST_HOSTS || self.trusted.contains_key(&name),
                    "{MOST_HOSTS} hosts have joined, which is the limit"
                );
                self.trusted.insert(name, Some(key));
            }
            Host::FileServer { name, fingerprint } => {
                let is_named = config.regions.values().any(|it| it.home.server == name);
                ensure!(is_named, "no region has the file server {name:?}");
                self.file_servers.insert(name, fingerprint);
            }
        }
        Ok(())
    }

    /// Every token ends too, since that host may have kept its bundle.
    pub fn distrust(&mut self, name: &str) {
        self.trusted.insert(name.to_lowercase(), None);
        self.tokens.clear();
    }

    pub fn has_file_server(&self, key: &Secret) -> bool {
        let fingerprint = key.fingerprint();
        self.file_servers.values().any(|one| *one == fingerprint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_good_until_it_expires_or_a_host_is_distrusted() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut hosts = Hosts::default();
        let token = hosts.invite(at(100), at(0)).token;
        assert!(hosts.accepts(&token, at(99)));
        assert!(!hosts.accepts(&token, at(100)));
        assert!(!hosts.accepts(&Secret::random(), at(0)));
        hosts.distrust("login");
        assert!(!hosts.accepts(&token, at(0)));
    }

    #[test]
    fn a_name_or_key_that_would_mean_more_to_sshd_is_refused() {
        let config = Config::parse(include_str!("../../azburst.yaml.example")).unwrap();
        let enrol = |name: &str, key: &str| {
            let (name, key) = (name.into(), key.into());
            Hosts::default().enrol(Host::Login { name, key }, &config)
        };
        assert!(enrol("login-1.example.org", "ssh-ed25519 AAAA+/=").is_ok());
        for name in ["+", "", "a b", "a\n+", "-a", "*"] {
            assert!(enrol(name, "ssh-ed25519 AAAA").is_err(), "{name}");
        }
        assert!(enrol("login", "ssh-ed25519 AAAA\nother ssh-ed25519 AAAA").is_err());
    }
}
