//! The queues' accounts: whether they exist, have users with the right homes, and have credit.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use azburst_policy::Config;
use azburst_policy::credit::{Balance, Credit};
use azburst_slurm::Slurm;
use nix::unistd::User;

use super::Findings;
use super::findings::some_of;
use crate::ledger::Ledger;

pub fn check(config: &Config, found: &mut Findings) -> Result<()> {
    let slurm = Slurm::new(&config.slurm.bin_dir);
    let accounts = slurm
        .accounts(config.cluster.as_str())
        .context("cannot list Slurm's accounts")?;
    let balances = Ledger::open(config)?.balances()?;
    let mut users_by_region: BTreeMap<_, BTreeSet<&String>> = BTreeMap::new();
    for (name, queue) in &config.queues {
        for account in &queue.accounts {
            let Some(users) = accounts.get(&account.to_lowercase()) else {
                found.error(
                    format!("{name} admits the account {account}, which Slurm does not have"),
                    format!(
                        "Run `sacctmgr add account {account}`, or correct queues.{name}.accounts."
                    ),
                );
                continue;
            };
            if users.is_empty() {
                let mend = format!("Run `sacctmgr add user NAME account={account}`.");
                found.warning(format!("the account {account} has no user"), mend);
            }
            users_by_region
                .entry(&queue.region)
                .or_default()
                .extend(users);
            if let Credit::Limited(..=0) = Balance::of(account, &balances).left {
                found.error(
                    format!("the account {account} has no credit, so its Azure jobs are refused"),
                    format!("Run `burstd credit grant {account} CORE_MINUTES`."),
                );
            }
        }
    }
    for (region, users) in users_by_region {
        let mount_at = &config.regions[region].home.mount_at;
        let (mut unknown, mut elsewhere) = (Vec::new(), Vec::new());
        for name in users {
            // A directory that ignores case may spell the name otherwise than Slurm.
            match User::from_name(name).ok().flatten() {
                None => unknown.push(name),
                Some(user) if user.uid.is_root() || user.dir == mount_at.join(&user.name) => {}
                Some(user) => elsewhere.push(format!("{name} ({})", user.dir.display())),
            }
        }
        if let Some(names) = some_of(unknown) {
            found.warning(
                format!("this host cannot look up {names}, so the machines would not know them"),
                "Join the controller to the site's directory, or remove them from the account. A name \
                 with capitals needs Parameters=PreserveCaseUser in slurmdbd.conf.",
            );
        }
        if let Some(names) = some_of(elsewhere) {
            found.warning(
                format!(
                    "the machines have each home at {}/USER, which is not the home of {names}",
                    mount_at.display()
                ),
                format!(
                    "Set regions.{region}.home.mount_at to the folder that holds the site's homes."
                ),
            );
        }
    }
    Ok(())
}
