//! Whether the machines have what the site's configuration needs and azburst cannot bring them.

use anyhow::Result;
use azburst_policy::Config;
use azburst_policy::passwd::{User, with_file_rights};
use azburst_slurm::Settings;

use crate::check::Findings;
use crate::images::Images;
use crate::site_files::Needs;
use crate::users::Users;

pub fn check(config: &Config, settings: &Settings, found: &mut Findings) -> Result<()> {
    let mut users = Users::default();
    // That slurmdbd is away is the accounts' finding.
    let _ = users.add_account_members(config);
    let needs = as_burstd(config, || Needs::of(config, settings, users.shells()))?;
    let images = Images::load(config);
    for (name, queue) in &config.queues {
        let seen = images.0.get(config.image_of(queue));
        let unmet = needs
            .from_image
            .iter()
            .filter(|need| seen.is_none_or(|paths| !paths.contains(&need.path)));
        for need in unmet {
            let (role, path) = (&need.role, need.path.display());
            found.error(
                format!("{role} {path} cannot be copied to the machines, and no machine of {name} has been seen to have it"),
                format!("Put it in the image or a shared folder. Then run `burstd selftest {name}`, whose machine looks for it."),
            );
        }
    }
    Ok(())
}

/// Root can read a script that SlurmUser, and so burstd, cannot.
fn as_burstd<T>(config: &Config, work: impl FnOnce() -> T) -> Result<T> {
    Ok(match User::from_name(&config.slurm.user)? {
        Some(user) => with_file_rights(user.uid, Some(user.gid), work),
        None => work(),
    })
}
