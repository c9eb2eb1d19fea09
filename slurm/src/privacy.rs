//! What Slurm hides from users, and whom it lets see or manage an account.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Settings, Slurm, SlurmError};

/// One user's standing in Slurm's accounts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rights {
    /// Their AdminLevel is Operator or higher.
    pub is_operator: bool,
    /// With the accounts below those.
    pub coordinates: BTreeSet<String>,
}

impl Rights {
    pub fn manages(&self, account: &str) -> bool {
        self.is_operator || self.coordinates.contains(account)
    }
}

impl Slurm {
    /// Whether slurmctld or slurmdbd, which each have their own PrivateData, hides others' use.
    pub fn is_usage_private(&self) -> Result<bool, SlurmError> {
        let hides = |settings: Settings| {
            let mut kinds = ["accounts", "usage", "users"].into_iter();
            kinds.any(|kind| settings.lists("PrivateData", kind))
        };
        if hides(self.cluster_settings()?) {
            return Ok(true);
        }
        // slurmdbd's own settings follow those that sacctmgr has read from slurm.conf.
        let text = self.run("sacctmgr", &["show", "configuration"])?;
        let (_, own) = (text.split_once("SlurmDBD configuration"))
            .ok_or_else(|| SlurmError::unexpected("sacctmgr", "slurmdbd's settings", &text))?;
        Ok(hides(Settings::of_text(own)))
    }

    /// Everybody's, by their names in lower case.
    pub fn rights(&self) -> Result<BTreeMap<String, Rights>, SlurmError> {
        let format = "format=user,adminlevel,coordinators";
        let text = self.run("sacctmgr", &["-nP", "show", "users", "withcoord", format])?;
        let rights = text.lines().filter_map(|line| {
            let (user, rest) = line.split_once('|')?;
            let (level, accounts) = rest.split_once('|')?;
            let rights = Rights {
                is_operator: matches!(level, "Operator" | "Administrator"),
                coordinates: accounts
                    .split_terminator(',')
                    .map(str::to_lowercase)
                    .collect(),
            };
            Some((user.to_lowercase(), rights))
        });
        Ok(rights.collect())
    }
}
