//! `azjob credit`: where the user's accounts stand, and a coordinator's limits on their members.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use azburst_api::Client;
use azburst_api::money::Limit;
use azburst_policy::Config;
use azburst_policy::credit::{Balance, Credit};
use clap::{Args, Subcommand};

/// burstd asks slurmdbd who the coordinators are.
const LIMIT_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// In place of your own
    accounts: Vec<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Cap all that one member is charged in an account, or lift the cap with `unlimited`
    Limit {
        account: String,
        #[arg(long)]
        user: String,
        /// Core-minutes, with those that they have been charged so far
        #[arg(value_parser = Credit::parse_limit, allow_negative_numbers = true)]
        amount: Credit,
        /// Why, for the history
        #[arg(long, default_value = "", hide_default_value = true)]
        note: String,
    },
}

impl Options {
    pub fn run(self, config: &Config, json: bool) -> Result<()> {
        let Some(Command::Limit {
            account,
            user,
            amount,
            note,
        }) = self.command
        else {
            return list(config, self.accounts, json);
        };
        let limit = Limit {
            account,
            user,
            amount,
            note,
        };
        let member = Client::from_config(config, LIMIT_TIMEOUT)?.limit(&limit)?;
        crate::show(&member, json, |member| member.sentence(&limit.account))
    }
}

fn list(config: &Config, named: Vec<String>, json: bool) -> Result<()> {
    let all = crate::burstd(config)?.credit()?;
    let mut accounts = BTreeSet::from_iter(named);
    if accounts.is_empty() {
        let own = crate::slurm(config).accounts_of(config.cluster.as_str(), &all.user);
        accounts.extend(own.context("name an account, because Slurm cannot list yours")?);
        let of_queues = || config.queues.values().flat_map(|queue| &queue.accounts);
        let in_use = || {
            all.accounts
                .iter()
                .filter(|one| **one != Balance::of(&one.account, &[]))
        };
        accounts.retain(|own| {
            let mut known = of_queues().chain(in_use().map(|balance| &balance.account));
            known.any(|account| account.eq_ignore_ascii_case(own))
        });
    }
    let balances = accounts.iter().map(|account| {
        all.get(account).with_context(|| {
            format!("the credit of {account} is private: Slurm does not show you as one of its members or coordinators")
        })
    });
    let balances = balances.collect::<Result<Vec<_>>>()?;
    crate::show(&balances, json, |balances| match balances.is_empty() {
        true => {
            "None of your accounts may use an Azure queue. `azjob queues` names those that may.\n"
                .into()
        }
        false => Balance::table(balances),
    })
}
