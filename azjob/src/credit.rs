//! `azjob credit`: where the user's accounts stand.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use azburst_policy::Config;
use azburst_policy::credit::Balance;
use azburst_policy::user_home::UserHome;

pub fn run(config: &Config, named: Vec<String>, json: bool) -> Result<()> {
    let all = crate::burstd(config)?.credit()?;
    let mut accounts = BTreeSet::from_iter(named);
    if accounts.is_empty() {
        let user = UserHome::of_current_user()?.user;
        let own = crate::slurm(config).accounts_of(config.cluster.as_str(), &user);
        accounts.extend(own.context("name an account, because Slurm cannot list yours")?);
        let of_queues = || config.queues.values().flat_map(|queue| &queue.accounts);
        accounts.retain(|own| {
            let mut known = of_queues().chain(all.iter().map(|balance| &balance.account));
            known.any(|account| account.eq_ignore_ascii_case(own))
        });
    }
    let balances = Vec::from_iter(accounts.iter().map(|account| Balance::of(account, &all)));
    crate::show(&balances, json, |balances| match balances.is_empty() {
        true => {
            "None of your accounts may use an Azure queue. `azjob queues` names those that may.\n"
                .into()
        }
        false => Balance::table(balances),
    })
}
