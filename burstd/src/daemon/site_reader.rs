//! Keeps the users and settings that machines and file servers are given up to date, off the reconciler's thread,
//! since a site's directory can be slow.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use azburst_api::machine::fingerprint;
use azburst_api::site::Site;
use azburst_policy::config::HostPort;
use azburst_slurm::Slurm;

use crate::shared::{Settings, Shared};
use crate::site_files::{self, Needs};
use crate::users::Users;

const GOOD_FOR: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub fn keep_current(shared: &Shared) {
    let mut owners = BTreeSet::new();
    let mut last: Option<(Instant, Arc<Settings>)> = None;
    let (mut saved, mut real_homes) = (shared.current.lock().images.clone(), 0);
    loop {
        let settings = shared.settings();
        let (slurm, images) = {
            let current = shared.current.lock();
            (current.slurm.clone(), current.images.clone())
        };
        if images != saved {
            shared.track("saving what the images have", images.save(&settings.config));
            saved = images;
        }
        let homes_before = std::mem::replace(&mut real_homes, shared.real_homes.lock().len());
        // An owner through a sub-account has no association with the queue's own accounts.
        let known = owners.len();
        owners.extend(
            slurm
                .iter()
                .flat_map(|slurm| &slurm.jobs)
                .map(|job| job.uid),
        );
        let fresh = last.as_ref().is_some_and(|(at, read_with)| {
            Arc::ptr_eq(read_with, &settings) && at.elapsed() < GOOD_FOR
        });
        if !fresh || owners.len() > known || real_homes > homes_before {
            if let Some(site) = shared.track(
                "reading what machines copy from the site",
                read(shared, &settings, &owners),
            ) {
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
    let config = &settings.config;
    let cluster = Slurm::new(&config.slurm.bin_dir).cluster_settings();
    let cluster = cluster.context("cannot read slurmctld's configuration")?;
    *shared.other_controllers.write() = other_controllers(&config.slurm.controller, &cluster);
    let needs = Needs::of(config, &cluster, users.shells());
    let real_homes = shared.real_homes.lock().clone();
    let homes = users.homes().filter(|home| home.user != config.slurm.user);
    let homes = homes.map(|home| real_homes.get(&home.uid).cloned().unwrap_or(home));
    let mut site = Site {
        version: String::new(),
        passwd: users.passwd(),
        group: users.group()?,
        homes: homes.collect(),
        time_zone: site_files::time_zone(),
        slurm: needs.slurm,
        from_image: needs.from_image,
        config: settings.text.clone(),
    };
    site.version = fingerprint(&serde_json::to_vec(&site)?);
    Ok(site)
}

/// `first` may be any of the controllers under another name, so only an equal one is left out.
fn other_controllers(first: &HostPort, cluster: &azburst_slurm::Settings) -> Vec<HostPort> {
    if cluster.controllers().count() < 2 {
        return Vec::new();
    }
    let with_port = |host| HostPort::try_from(format!("{host}:{}", first.port));
    let all = cluster.controllers();
    all.filter_map(|one| with_port(one.address).or(with_port(one.name)).ok())
        .filter(|other| other != first)
        .collect()
}
