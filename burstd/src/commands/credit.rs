//! `burstd credit`: works on the ledger itself, so it needs no daemon.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use azburst_api::Client;
use azburst_policy::Config;
use azburst_policy::credit::{Balance, Credit};
use azburst_policy::passwd::{User, own_uid};
use azburst_text::table;
use clap::{Args, Subcommand};

use crate::ledger::{Change, Grant, Ledger};

#[derive(Debug, Subcommand)]
pub enum CreditCommand {
    /// Show what each account has left (the default)
    List {
        #[arg(long)]
        json: bool,
    },
    /// Add credit to an account, or make it unlimited
    Grant(Entry),
    /// Add or, with a negative amount, take away credit, to fix a grant or refund a job
    Correct(Entry),
    /// Say what an account has left from now on. This also ends unlimited credit
    Set(Entry),
    /// Show every grant and correction
    History {
        account: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Copy the ledger, safely even while burstd runs
    Backup { file: PathBuf },
}

#[derive(Debug, Args)]
pub struct Entry {
    /// The Slurm account
    #[arg(value_parser = account)]
    account: String,
    /// Core-minutes, or `unlimited`
    #[arg(allow_negative_numbers = true)]
    amount: Credit,
    /// Why, for the history
    #[arg(long, default_value = "", hide_default_value = true)]
    note: String,
}

fn account(text: &str) -> Result<String, &'static str> {
    let (name, odd) = (text.trim(), |c: char| c == ',' || c.is_control());
    match name.len() {
        1..=255 if !name.contains(odd) => Ok(name.to_lowercase()),
        _ => Err("name one Slurm account"),
    }
}

pub fn run(config: &Config, action: Option<CreditCommand>) -> Result<String> {
    let ledger = Ledger::open(config)?;
    let (entry, change) = match action.unwrap_or(CreditCommand::List { json: false }) {
        CreditCommand::List { json } => return list(config, &ledger, json),
        CreditCommand::History { account, json } => {
            return history(ledger.grants(account.as_deref())?, json);
        }
        CreditCommand::Backup { file } => {
            ledger.back_up(&file)?;
            return Ok(format!("Copied the ledger to {}.\n", file.display()));
        }
        CreditCommand::Grant(entry) => {
            ensure!(
                !matches!(entry.amount, Credit::Limited(..=0)),
                "a grant is 1 or more. `burstd credit correct` takes credit away"
            );
            let change = Change::Grant(entry.amount);
            (entry, change)
        }
        CreditCommand::Correct(entry) => match entry.amount {
            Credit::Limited(count) => (entry, Change::Correct(count)),
            Credit::Unlimited => bail!("a correction is a number. Unlimited credit is a grant"),
        },
        CreditCommand::Set(entry) => {
            let change = Change::Set(entry.amount);
            (entry, change)
        }
    };
    let Entry { account, note, .. } = entry;
    let left = ledger.write(|ledger| ledger.change(&account, change, &admin(), &note))?;
    // If it does not hear this, its next round reads the ledger anyway.
    let _ = Client::from_config(config, Duration::from_secs(1)).and_then(|burstd| burstd.wake());
    let mut text = match left {
        Credit::Unlimited => format!("{account} has unlimited credit.\n"),
        Credit::Limited(_) => format!("{account} has {left} left.\n"),
    };
    if !accounts(config).any(|named| named == account) {
        text += "No queue names this account. Unless it is below one that a queue names, check its spelling.\n";
    }
    Ok(text)
}

fn accounts(config: &Config) -> impl Iterator<Item = String> {
    let named = config.queues.values().flat_map(|queue| &queue.accounts);
    named.map(|account| account.to_lowercase())
}

fn admin() -> String {
    let user = User::from_uid(own_uid()).ok().flatten();
    let name = std::env::var("SUDO_USER")
        .ok()
        .or(user.map(|user| user.name));
    name.unwrap_or_else(|| own_uid().to_string())
}

fn list(config: &Config, ledger: &Ledger, json: bool) -> Result<String> {
    let mut balances = ledger.balances()?;
    for account in accounts(config) {
        balances.push(Balance::of(&account, &balances));
    }
    balances.sort_by(|a, b| a.account.cmp(&b.account));
    balances.dedup();
    Ok(match json {
        true => serde_json::to_string_pretty(&balances)? + "\n",
        false => Balance::table(&balances),
    })
}

fn history(grants: Vec<Grant>, json: bool) -> Result<String> {
    if json {
        return Ok(serde_json::to_string_pretty(&grants)? + "\n");
    }
    let rows = grants.into_iter().map(|grant| {
        [
            grant.at.strftime("%Y-%m-%d %H:%M:%S").to_string(),
            grant.account,
            grant.kind,
            grant.amount.bare(),
            grant.left.bare(),
            grant.admin,
            grant.note,
        ]
    });
    let headings = [
        "TIME (UTC)",
        "ACCOUNT",
        "WHAT",
        "AMOUNT",
        "THEN LEFT",
        "BY",
        "NOTE",
    ];
    Ok(table(headings, rows))
}
