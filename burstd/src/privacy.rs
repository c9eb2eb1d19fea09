//! Which accounts' figures a user may see: no more than Slurm's PrivateData would show them.

use std::collections::{BTreeMap, BTreeSet};

use azburst_policy::Config;
use azburst_slurm::{Rights, Slurm, SlurmError};

#[derive(Debug)]
pub enum Privacy {
    Open,
    /// By users' names, in lower case.
    Private {
        rights: BTreeMap<String, Rights>,
        accounts: BTreeMap<String, BTreeSet<String>>,
    },
}

/// Until Slurm has said, users see nothing.
impl Default for Privacy {
    fn default() -> Self {
        let (rights, accounts) = Default::default();
        Self::Private { rights, accounts }
    }
}

/// What one user may see.
pub enum Sight {
    All,
    /// They see the whole of the accounts that they coordinate, and their own part of the others.
    Some {
        coordinates: BTreeSet<String>,
        uses: BTreeSet<String>,
    },
}

impl Privacy {
    pub fn read(config: &Config) -> Result<Self, SlurmError> {
        let slurm = Slurm::new(&config.slurm.bin_dir);
        if !slurm.is_usage_private()? {
            return Ok(Self::Open);
        }
        let mut accounts: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (account, users) in slurm.accounts(config.cluster.as_str())? {
            for user in users {
                accounts
                    .entry(user.to_lowercase())
                    .or_default()
                    .insert(account.to_lowercase());
            }
        }
        let rights = slurm.rights()?;
        Ok(Self::Private { rights, accounts })
    }

    pub fn sight_of(&self, user: &str) -> Sight {
        let (Self::Private { rights, accounts }, user) = (self, user.to_lowercase()) else {
            return Sight::All;
        };
        match rights.get(&user).cloned().unwrap_or_default() {
            Rights {
                is_operator: true, ..
            } => Sight::All,
            Rights { coordinates, .. } => Sight::Some {
                coordinates,
                uses: accounts.get(&user).cloned().unwrap_or_default(),
            },
        }
    }
}
