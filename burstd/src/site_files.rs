//! Works out what the site's Slurm configuration and its users' shells need of a node.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use azburst_api::machine::Secret;
use azburst_api::site::{ImageNeed, SiteFile, SlurmPaths, TimeZone};
use azburst_policy::Config;
use azburst_slurm::Settings;

use crate::plugstack::{DEEPEST_INCLUDE, Plugstack, includes, matching};

/// A node cannot run a job without these. A missing `HealthCheckProgram` costs it only a line in its log.
pub const SCRIPTS: [&str; 6] = [
    "Prolog",
    "Epilog",
    "TaskProlog",
    "TaskEpilog",
    "SrunProlog",
    "SrunEpilog",
];

const LARGEST_FILE: u64 = 1 << 20;

/// Every image has these.
const USUAL_SHELLS: [&str; 4] = ["bash", "sh", "nologin", "false"];

#[derive(Debug, Default)]
pub struct Needs {
    pub slurm: SlurmPaths,
    pub from_image: BTreeSet<ImageNeed>,
}

impl Needs {
    pub fn of<'a>(
        config: &Config,
        settings: &Settings,
        shells: impl Iterator<Item = &'a Path>,
    ) -> Self {
        let mut needs = Self::default();
        needs.add_folders(settings);
        let plugin_dirs = settings.text("PluginDir").split(':').map(PathBuf::from);
        needs.slurm.plugin_dirs = plugin_dirs.filter(|folder| folder.is_absolute()).collect();
        for key in SCRIPTS {
            // slurmctld itself sends a script that is named without a path.
            for pattern in settings.each(key).filter(|path| path.starts_with('/')) {
                let mut scripts = matching(pattern.as_ref());
                scripts.extend((!pattern.contains(['*', '?', '['])).then(|| pattern.into()));
                scripts.dedup();
                scripts
                    .iter()
                    .for_each(|script| needs.copy(script, &format!("the {key}")));
            }
        }
        needs.add_includes(settings.text("SLURM_CONF").as_ref(), DEEPEST_INCLUDE);
        let plugstack = Plugstack::of(settings);
        // The package that every image has brings its own.
        let own = config.programs.plugin.parent().unwrap_or(Path::new("/"));
        for file in &plugstack.included {
            if !file.starts_with(own) {
                needs.copy(file, "the file of SPANK plugins");
            }
        }
        for plugin in &plugstack.plugins {
            if plugin.is_required && !plugin.is_ours(config) {
                needs.expect(&plugin.path, "the required SPANK plugin", true);
            }
        }
        for shell in shells {
            let name = shell.file_name().map(|name| name.to_string_lossy());
            if name.is_some_and(|name| !USUAL_SHELLS.contains(&&*name)) {
                needs.expect(shell, "a user's shell", false);
            }
        }
        needs
    }

    fn add_folders(&mut self, settings: &Settings) {
        let folder_of = |key| settings.text(key).rsplit_once('/').unwrap_or_default().0;
        let folders = [
            (settings.text("SlurmdSpoolDir"), 0o755),
            (folder_of("SlurmdLogFile"), 0o755),
            (folder_of("SlurmdPidFile"), 0o755),
            (settings.text("TmpFS"), 0o1777),
        ];
        let folders = folders
            .into_iter()
            .filter(|(path, _)| path.starts_with('/'));
        self.slurm.folders = folders.map(|(path, mode)| (path.into(), mode)).collect();
    }

    /// slurmctld sends a node only the included files that are named without a path.
    fn add_includes(&mut self, file: &Path, depth: u8) {
        for name in includes(file).iter().filter(|_| depth > 0) {
            let included = file.with_file_name("").join(name);
            if name.starts_with('/') {
                self.copy(&included, "the included file");
            }
            self.add_includes(&included, depth - 1);
        }
    }

    /// What burstd cannot read must come with the image. So must a compiled program, which may not run there.
    fn copy(&mut self, path: &Path, role: &str) {
        let found = fs::metadata(path)
            .ok()
            .filter(|found| found.is_file() && found.len() <= LARGEST_FILE);
        let file = found.and_then(|found| Some((found.mode(), fs::read(path).ok()?)));
        match file.filter(|(_, contents)| !contents.starts_with(b"\x7fELF")) {
            Some((mode, contents)) => self.slurm.files.push(SiteFile {
                path: path.into(),
                mode: mode & 0o755,
                contents: Secret::from_bytes(&contents),
            }),
            None => self.expect(path, role, true),
        }
    }

    fn expect(&mut self, path: &Path, role: &str, is_vital: bool) {
        let (path, role) = (path.into(), role.into());
        self.from_image.insert(ImageNeed {
            path,
            role,
            is_vital,
        });
    }
}

/// The controller's, which Slurm's own times are in.
pub fn time_zone() -> Option<TimeZone> {
    let file = Path::new("/etc/localtime");
    let target = file.read_link().unwrap_or_default();
    let name = target
        .to_str()
        .and_then(|target| target.split_once("zoneinfo/"));
    Some(TimeZone {
        name: name.map(|(_, name)| name.into()),
        rules: Secret::from_bytes(&fs::read(file).ok()?),
    })
}
