//! Who is in which account, from `sacctmgr`, and how a user is named to Slurm's commands.

use std::collections::{BTreeMap, BTreeSet};

use azburst_policy::passwd::{User, effective_uid};

use crate::{Slurm, SlurmError};

/// Each account with its users.
type Members = BTreeMap<String, Vec<String>>;

impl Slurm {
    /// All of one cluster's accounts.
    pub fn accounts(&self, cluster: &str) -> Result<Members, SlurmError> {
        self.members(cluster, None)
    }

    /// The users who have an association with one of these accounts.
    pub fn users_of(
        &self,
        cluster: &str,
        accounts: &[&str],
    ) -> Result<BTreeSet<String>, SlurmError> {
        let members = self.members(cluster, Some(format!("accounts={}", accounts.join(","))))?;
        Ok(members.into_values().flatten().collect())
    }

    /// The accounts that this user has an association with.
    pub fn accounts_of(&self, cluster: &str, user: &str) -> Result<Vec<String>, SlurmError> {
        let members = self.members(cluster, Some(format!("users={user}")))?;
        Ok(members.into_keys().collect())
    }

    /// The account directly above each of one cluster's accounts, in lower case.
    pub fn parent_accounts(&self, cluster: &str) -> Result<BTreeMap<String, String>, SlurmError> {
        let (format, cluster) = ("format=account,parentname", format!("cluster={cluster}"));
        let text = self.run(
            "sacctmgr",
            &["-nP", "show", "associations", format, &cluster],
        )?;
        let rows = text.lines().filter_map(|line| line.split_once('|'));
        Ok(rows
            .filter(|(account, parent)| !parent.is_empty() && account != parent)
            .map(|(account, parent)| (account.to_lowercase(), parent.to_lowercase()))
            .collect())
    }

    /// One slurmdbd may serve several clusters, and by default answers for them all.
    fn members(&self, cluster: &str, only: Option<String>) -> Result<Members, SlurmError> {
        let fixed = ["-nP", "show", "associations", "format=account,user"].map(String::from);
        let selection = [format!("cluster={cluster}")].into_iter().chain(only);
        let text = self.run(
            "sacctmgr",
            &Vec::from_iter(fixed.into_iter().chain(selection)),
        )?;
        let mut members = Members::new();
        for (account, user) in text.lines().filter_map(|line| line.split_once('|')) {
            let users = members.entry(account.into()).or_default();
            users.extend((!user.is_empty()).then(|| user.into()));
        }
        Ok(members)
    }
}

/// The option that selects these users' jobs in `squeue` and `sacct`.
///
/// Both try a number as a name first, and so does `squeue --me`, but no name starts with a plus.
/// Older releases read no number above 2^31, so such a user goes by name.
pub(crate) fn option(uids: &[u32]) -> String {
    let word = |uid: &u32| {
        let is_large = i32::try_from(*uid).is_err();
        let user = is_large.then(|| User::from_uid(*uid).ok()?).flatten();
        user.map_or(format!("+{uid}"), |user| user.name)
    };
    format!("--user={}", Vec::from_iter(uids.iter().map(word)).join(","))
}

/// The same for the caller's own.
pub(crate) fn own_option() -> String {
    option(&[effective_uid()])
}

/// `squeue` prints a uid above 2^31 as a negative number.
pub(crate) fn uid(program: &'static str, text: &str) -> Result<u32, SlurmError> {
    let text = text.trim();
    let uid = text
        .parse()
        .or_else(|_| text.parse().map(i32::cast_unsigned));
    uid.map_err(|_| SlurmError::unexpected(program, "a uid", text))
}
