//! The passwd and group lines that machines and file servers need.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use azburst_api::site::Home;
use azburst_policy::Config;
use azburst_policy::passwd::{User, group_name};
use azburst_slurm::Slurm;

/// Looked up one by one: a site's directory often cannot be listed, and holds far more people.
#[derive(Debug, Default)]
pub struct Users(BTreeMap<String, User>);

impl Users {
    /// Everyone with an association in one of the queues' accounts.
    pub fn add_account_members(&mut self, config: &Config) -> Result<()> {
        let accounts = config.queues.values().flat_map(|queue| &queue.accounts);
        let accounts: Vec<&str> = accounts.map(String::as_str).collect();
        if accounts.is_empty() {
            return Ok(());
        }
        let names =
            Slurm::new(&config.slurm.bin_dir).users_of(config.cluster.as_str(), &accounts)?;
        for name in names {
            self.add_name(&name)?;
        }
        Ok(())
    }

    pub fn add_name(&mut self, name: &str) -> Result<()> {
        self.add(User::from_name(name).with_context(|| format!("cannot look up user {name}"))?);
        Ok(())
    }

    pub fn add_uid(&mut self, uid: u32) -> Result<()> {
        let user = User::from_uid(uid);
        self.add(user.with_context(|| format!("cannot look up uid {uid}"))?);
        Ok(())
    }

    fn add(&mut self, user: Option<User>) {
        let user = user.filter(|user| user.uid != 0);
        self.0.extend(user.map(|user| (user.name.clone(), user)));
    }

    pub fn homes(&self) -> impl Iterator<Item = Home> {
        self.0.values().map(|user| Home {
            user: user.name.clone(),
            uid: user.uid,
            path: user.dir.clone(),
            real_path: None,
            project_dirs: Default::default(),
        })
    }

    pub fn shells(&self) -> impl Iterator<Item = &Path> {
        self.0.values().map(|user| &*user.shell)
    }

    /// With no password, and no full name: Azure need not learn it.
    pub fn passwd(&self) -> Vec<String> {
        let line = |user: &User| {
            let (home, shell) = (user.dir.display(), user.shell.display());
            format!("{}:*:{}:{}::{home}:{shell}", user.name, user.uid, user.gid)
        };
        self.0.values().map(line).collect()
    }

    /// These users' groups, with only these users as members.
    pub fn group(&self) -> Result<Vec<String>> {
        let mut members: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
        for user in self.0.values() {
            for gid in user.groups()? {
                let names = members.entry(gid).or_default();
                names.extend((gid != user.gid).then_some(user.name.as_str()));
            }
        }
        let mut lines = Vec::new();
        for (gid, names) in members {
            lines.extend(
                group_name(gid)?.map(|group| format!("{group}:*:{gid}:{}", names.join(","))),
            );
        }
        Ok(lines)
    }
}
