//! Gives the queues' accounts their place in Slurm, their first users and their first credit.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use azburst_policy::Config;
use azburst_policy::credit::Credit;
use azburst_policy::passwd::User;
use azburst_slurm::Slurm;

use super::changes::{Steps, run};
use crate::ledger::{Change, Ledger};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For the queues' accounts")]
pub struct Members {
    /// Add this user to them. It can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    user: Vec<String>,
    /// Grant this to each that has never had credit
    #[arg(long, value_name = "CORE_MINUTES", value_parser = Credit::parse_limit)]
    credit: Option<Credit>,
}

impl Members {
    pub fn add(&self, config: &Config, steps: Steps) -> Result<()> {
        for name in &self.user {
            let known = User::from_name(name)?.is_some();
            ensure!(known, "this host does not know the user {name:?}");
        }
        let cluster = config.cluster.as_str();
        let present = Slurm::new(&config.slurm.bin_dir).accounts(cluster);
        let present = present.context("cannot list Slurm's accounts. azburst needs slurmdbd")?;
        let add = |what: &[String]| {
            let mut sacctmgr = Command::new(config.slurm.bin_dir.join("sacctmgr"));
            let sacctmgr = sacctmgr.args(["--immediate", "add"]).args(what);
            run(sacctmgr.arg(format!("cluster={cluster}"))).map(drop)
        };
        let accounts = config.queues.values().flat_map(|queue| &queue.accounts);
        for account in BTreeSet::from_iter(accounts.map(|it| it.to_lowercase())) {
            let members = present.get(&account);
            if members.is_none() {
                let what = ["account".into(), format!("name={account}")];
                steps.take(format!("add the account {account}"), || add(&what))?;
            }
            let is_member = |name: &str| {
                members
                    .into_iter()
                    .flatten()
                    .any(|it| it.eq_ignore_ascii_case(name))
            };
            for name in self.user.iter().filter(|name| !is_member(name)) {
                let what = [
                    "user".into(),
                    format!("name={name}"),
                    format!("account={account}"),
                ];
                steps.take(format!("add {name} to {account}"), || add(&what))?;
            }
            let grants = Ledger::open(config).and_then(|it| it.grants(Some(&account)));
            if let Some(amount) = self
                .credit
                .filter(|_| grants.unwrap_or_default().is_empty())
            {
                steps.take(format!("grant {account} {amount}"), || {
                    let grant =
                        |it: &Ledger| it.change(&account, Change::Grant(amount), "root", "setup");
                    Ledger::open(config)?.write(grant).map(drop)
                })?;
            }
        }
        Ok(())
    }
}
