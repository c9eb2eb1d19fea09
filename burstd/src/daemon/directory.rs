//! Keeps the users and settings that machines are given up to date, off the reconciler's thread,
//! since a site's directory can be slow.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use azburst_api::machine::{Site, fingerprint};

use super::{Settings, Shared};
use crate::users::Users;

const GOOD_FOR: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub fn keep_current(shared: &Shared) {
    let mut owners = BTreeSet::new();
    let mut last: Option<(Instant, Arc<Settings>)> = None;
    loop {
        let settings = shared.settings();
        let (needed, slurm) = {
            let state = shared.state.lock();
            (
                state.memory.existing().next().is_some(),
                state.slurm.clone(),
            )
        };
        // An owner through a sub-account has no association with the queue's own accounts.
        let known = owners.len();
        owners.extend(
            slurm
                .iter()
                .flat_map(|slurm| &slurm.jobs)
                .map(|job| job.uid),
        );
        let fresh = last.as_ref().is_some_and(|(at, read_with)| {
            Arc::ptr_eq(read_with, &settings) && (!needed || at.elapsed() < GOOD_FOR)
        });
        if !fresh || owners.len() > known {
            if let Some(site) = shared.track("looking up users", read(shared, &settings, &owners)) {
                *shared.site.write() = Some(Arc::new(site));
            }
            last = shared
                .site
                .read()
                .is_some()
                .then(|| (Instant::now(), settings));
        }
        std::thread::sleep(LOOK_EVERY);
    }
}

fn read(shared: &Shared, settings: &Settings, owners: &BTreeSet<u32>) -> Result<Site> {
    let mut users = Users::default();
    // slurmd obeys only the uid that SlurmUser has on the machine, so it must be the site's.
    users.add_name(&settings.config.slurm.user)?;
    owners.iter().try_for_each(|uid| users.add_uid(*uid))?;
    // Jobs run while slurmdbd is down, so machines must boot then too.
    shared.track(
        "listing the accounts' users",
        users.add_account_members(&settings.config),
    );
    let mut site = Site {
        version: String::new(),
        passwd: users.passwd(),
        group: users.group()?,
        config: settings.text.clone(),
    };
    site.version = fingerprint(&serde_json::to_vec(&site)?);
    Ok(site)
}
