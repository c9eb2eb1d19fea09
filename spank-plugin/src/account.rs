//! The account that Slurm will record for a job, from slurmctld's own copy of the associations.

use azburst_policy::SlurmRelease;
use azburst_policy::passwd::{User, own_uid};
use azburst_policy::request::Account;

use crate::boundary;
use crate::scontrol::{Scontrol, field};

/// The one release in which a partition admits sub-accounts and `scontrol` shows no lineage.
const WITHOUT_LINEAGE: SlurmRelease = SlurmRelease::new(23, 2);

/// `None` if it cannot be learnt, so that no job is refused on a guess.
pub fn look_up(named: Option<String>, scontrol: &Scontrol) -> Option<Account> {
    let user = User::from_uid(own_uid()).ok()??.name;
    let users = format!("users={user}");
    let by_default = named.is_none();
    let name = named.or_else(|| {
        let record = scontrol.show(&["assoc_mgr", &users, "flags=users"])?;
        let default = field(&record, "DefAccount")?;
        (!matches!(default, "" | "(null)")).then(|| default.into())
    })?;

    let accounts = format!("accounts={}", name.to_lowercase());
    let records = scontrol.show(&["assoc_mgr", &users, &accounts, "flags=assoc"])?;
    let is_the_users = |record: &&str| field(record, "UserName").is_some_and(|u| !u.is_empty());
    let association = records.lines().find(is_the_users);
    if association.is_some() && boundary::release() == Some(WITHOUT_LINEAGE) {
        return None;
    }
    let lineage = association.and_then(|record| field(record, "Lineage"));
    let parents = lineage.into_iter().flat_map(|path| path.split('/'));
    let enforced = || scontrol.setting("AccountingStorageEnforce");
    Some(Account {
        name,
        parents: parents
            .map(|parent| if parent.is_empty() { "root" } else { parent }.into())
            .collect(),
        by_default,
        closed_to_user: association.is_none() && enforced()?.contains("associations"),
    })
}
