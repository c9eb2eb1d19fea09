//! Whether Slurm loads the plugin, and whether a plugin can stop sbatch or slurmd.

use azburst_policy::Config;
use azburst_slurm::Settings;

use crate::check::Findings;
use crate::plugstack::{Plugin, Plugstack};

pub fn check(config: &Config, settings: &Settings, found: &mut Findings) {
    let stack = Plugstack::of(settings);
    let shown = stack.file.display();
    let ours = Vec::from_iter(stack.plugins.iter().filter(|plugin| plugin.is_ours(config)));
    if ours.is_empty() {
        found.error(
            format!("{shown} does not name the plugin, so sbatch neither judges an Azure job nor pushes its files"),
            "Install azburst-login and add `include /usr/lib/azburst/*.conf`, here and on each login node. \
             Without packages, add what `burstd config plugstack` prints.",
        );
    }
    for Plugin { path, is_required } in ours {
        if *is_required {
            found.error(
                format!("{shown} makes the plugin required, so every sbatch and slurmd fails where it is missing"),
                "Write `optional` in its line.",
            );
        }
        if path.is_absolute() && !path.is_file() {
            found.error(
                format!("the plugin {} is missing", path.display()),
                "Install azburst-login here and on each login node, or correct the path.",
            );
        }
    }
}
