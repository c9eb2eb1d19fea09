//! Whether Slurm loads the plugin, and whether a plugin can stop sbatch or slurmd.

use std::path::{Path, PathBuf};

use azburst_policy::Config;
use azburst_slurm::Settings;

use crate::check::Findings;

/// Far deeper than any site nests its files, and the end of one that includes itself.
const DEEPEST_INCLUDE: u8 = 4;

pub fn check(config: &Config, settings: &Settings, found: &mut Findings) {
    let named = Some(settings.text("PlugStackConfig")).filter(|path| !path.is_empty());
    let file = Path::new(settings.text("SLURM_CONF"))
        .with_file_name("")
        .join(named.unwrap_or("plugstack.conf"));
    let (plugin, shown) = (&config.programs.plugin, file.display());
    let (ours, others): (Vec<_>, Vec<_>) = stack(&file, DEEPEST_INCLUDE)
        .into_iter()
        .partition(|(_, path)| path.file_name() == plugin.file_name());
    if ours.is_empty() {
        found.error(
            format!("{shown} does not name the plugin, so sbatch neither judges an Azure job nor pushes its files"),
            "Install azburst-login and add `include /usr/lib/azburst/*.conf`, here and on each login node. \
             Without packages, add what `burstd config plugstack` prints.",
        );
    }
    for (required, path) in ours {
        if required {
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
    for (_, path) in others.iter().filter(|(required, _)| *required) {
        found.warning(
            format!(
                "{shown} requires {}, and a machine's slurmd does not start without it",
                path.display()
            ),
            "Put it in the image, or make it optional.",
        );
    }
}

/// Each plugin, and whether it is required. A missing file is an empty one, as it is to Slurm.
fn stack(file: &Path, depth: u8) -> Vec<(bool, PathBuf)> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let mut plugins = Vec::new();
    for line in text.lines() {
        let mut words = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        match (words.next(), words.next()) {
            (Some("include"), Some(pattern)) if depth > 0 => {
                let pattern = file.with_file_name("").join(pattern);
                let files = glob::glob(&pattern.to_string_lossy())
                    .into_iter()
                    .flatten()
                    .flatten();
                plugins.extend(files.flat_map(|file| stack(&file, depth - 1)));
            }
            (Some(need @ ("required" | "optional")), Some(path)) => {
                plugins.push((need == "required", path.into()))
            }
            _ => {}
        }
    }
    plugins
}
