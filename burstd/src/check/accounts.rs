//! The queues' accounts: whether they exist, have users with the right homes, and have credit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use azburst_policy::Config;
use azburst_policy::config::Region;
use azburst_policy::credit::{Balance, Credit};
use azburst_policy::passwd::User;
use azburst_slurm::Slurm;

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
                let fix = format!("Run `sacctmgr add user NAME account={account}`.");
                found.warning(format!("the account {account} has no user"), fix);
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
        let (mut unknown, mut homes) = (Vec::new(), Vec::new());
        for name in users {
            // A directory that ignores case may spell the name otherwise than Slurm.
            match User::from_name(name).ok().flatten() {
                None => unknown.push(name),
                Some(user) if user.uid == 0 => {}
                Some(user) => homes.push((user.dir, name)),
            }
        }
        if let Some(names) = some_of(unknown) {
            found.warning(
                format!("this host cannot look up {names}, so the machines would not know them"),
                "Join the controller to the site's directory, or remove them from the account. A name \
                 with capitals needs Parameters=PreserveCaseUser in slurmdbd.conf.",
            );
        }
        check_homes(&config.regions[region], homes, found);
    }
    Ok(())
}

/// A machine puts each Azure home where the site has it, if that path can be its own.
fn check_homes(region: &Region, mut homes: Vec<(PathBuf, &String)>, found: &mut Findings) {
    homes.sort();
    let mut outer: Option<&(PathBuf, &String)> = None;
    for home @ (path, name) in &homes {
        let overlaps = |folder: &Path| path.starts_with(folder) || folder.starts_with(path);
        let shared = region.shared.iter().find(|folder| overlaps(&folder.path));
        let problem = if !path.is_absolute() || region.home.mount_at.starts_with(path) {
            "is no folder of their own".into()
        } else if let Some(folder) = shared {
            format!("overlaps the shared folder {}", folder.path.display())
        } else if let Some((_, other)) = outer.filter(|(folder, _)| path.starts_with(folder)) {
            format!("is, or is inside, the home of {other}")
        } else {
            outer = Some(home);
            continue;
        };
        found.error(
            format!("the home of {name}, {}, {problem}, so the machines cannot have it there", path.display()),
            "Give that user a home of their own outside the shared folders, or take them out of the account.",
        );
    }
}
