//! Gives the machine the paths that the site's Slurm configuration names, or says which the image lacks.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use azburst_api::site::{ImageNeed, Site};
use azburst_policy::NodeName;

use crate::files;

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const COMMANDS: [&str; 16] = [
    "sacct", "sacctmgr", "salloc", "sattach", "sbatch", "sbcast", "scancel", "scontrol", "sdiag",
    "sinfo", "sprio", "squeue", "sreport", "srun", "sshare", "sstat",
];

/// Where slurmd is looked for: with the site's commands first, as it is when Slurm is under `/opt`.
pub fn search_path(bin_dir: &Path) -> String {
    let sbin = bin_dir.with_file_name("sbin");
    format!("{}:{}:{SYSTEM_PATH}", sbin.display(), bin_dir.display())
}

fn find(program: &str, search_path: &str) -> Option<PathBuf> {
    let mut places = std::env::split_paths(search_path).map(|folder| folder.join(program));
    places.find(|path| path.is_file())
}

/// Call when the shared folders are mounted, since Slurm may be in one. An image that has the same
/// release of Slurm in another place gets links to it.
pub fn provide(site: &Site, node: &NodeName, bin_dir: &Path) -> Result<()> {
    for (pattern, mode) in &site.slurm.folders {
        let folder = pattern
            .replace("%n", node.as_str())
            .replace("%h", node.as_str());
        if !Path::new(&folder).exists() {
            fs::create_dir_all(&folder)
                .and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(*mode)))
                .with_context(|| format!("cannot make {folder}, which slurm.conf names"))?;
        }
    }
    for file in site.slurm.files.iter().filter(|file| !file.path.exists()) {
        files::replace(&file.path, file.contents.to_bytes()?, file.mode)?;
    }
    let search_path = search_path(bin_dir);
    let slurmd = find("slurmd", &search_path).with_context(|| {
        let sbin = bin_dir.with_file_name("sbin");
        format!(
            "its image has no slurmd, in {} or on the usual PATH",
            sbin.display()
        )
    })?;
    for command in COMMANDS {
        if let Some(found) = find(command, &search_path) {
            link_if_missing(&bin_dir.join(command), &found)?;
        }
    }
    if let Some(own) = plugins_of(&slurmd) {
        for folder in &site.slurm.plugin_dirs {
            link_if_missing(folder, &own)?;
        }
    }
    Ok(())
}

/// Where Slurm's own build, its .rpm packages and Debian's keep the plugins.
fn plugins_of(slurmd: &Path) -> Option<PathBuf> {
    let slurmd = slurmd.canonicalize().ok()?;
    let prefix = slurmd.ancestors().nth(2)?;
    let debian = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let places = ["lib", "lib64", &debian].into_iter();
    let mut places =
        places.flat_map(|lib| ["slurm", "slurm-wlm"].map(|name| prefix.join(lib).join(name)));
    places.find(|folder| folder.join("select_cons_tres.so").exists())
}

fn link_if_missing(link: &Path, target: &Path) -> Result<()> {
    if link.exists() {
        return Ok(());
    }
    fs::create_dir_all(link.parent().unwrap_or(link))
        .and_then(|()| symlink(target, link))
        .with_context(|| format!("its image has no {}, and it cannot be made", link.display()))
}

/// Those of the site's needs that this machine meets.
pub fn found(site: &Site) -> BTreeSet<PathBuf> {
    let is_here = |need: &&ImageNeed| {
        let mut folders = site
            .slurm
            .plugin_dirs
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new("/")]);
        folders.any(|folder| folder.join(&need.path).exists())
    };
    let needs = site.from_image.iter().filter(is_here);
    needs.map(|need| need.path.clone()).collect()
}

/// slurmd would stop, or drain the node at its first job, with far less to say.
pub fn require_vital(site: &Site, found: &BTreeSet<PathBuf>) -> Result<()> {
    let mut needs = site.from_image.iter();
    match needs.find(|need| need.is_vital && !found.contains(&need.path)) {
        Some(need) => bail!(
            "its image lacks {} {}. Put it there",
            need.role,
            need.path.display()
        ),
        None => Ok(()),
    }
}
