//! What azburst changes in Slurm's files. Every host makes the same changes to its own copies.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use azburst_policy::config::Programs;
use azburst_policy::{Config, SlurmRelease};
use azburst_slurm::Settings;
use serde::{Deserialize, Serialize};

use super::changes::Edit;
use super::marks;
use crate::plugstack::{self, DEEPEST_INCLUDE, Plugstack};
use crate::slurm_conf;

const OWN_FILE: &str = "azburst.conf";
const HOSTS_FILE: &str = "/etc/hosts";

/// Where the site sets one of these, ours are added to its values.
const LISTS: [&str; 6] = [
    "SlurmctldParameters",
    "SchedulerParameters",
    "CommunicationParameters",
    "PrivateData",
    "GresTypes",
    "SuspendExcNodes",
];
/// Here ours must win. For any other key the site's does, since it comes later in the file.
const OURS: [&str; 4] = [
    "ResumeProgram",
    "SuspendProgram",
    "ResumeFailProgram",
    "TreeWidth",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlurmFiles {
    pub slurm_conf: PathBuf,
    plugstack_conf: PathBuf,
    lines: String,
    gres: String,
    plugstack: String,
    hosts: String,
    /// What `Nodes=ALL` has meant until now.
    site_nodes: String,
}

impl SlurmFiles {
    pub fn of(config: &Config, running: &Settings, site_nodes: String) -> Result<Self> {
        let release = running.text("SLURM_VERSION").parse::<SlurmRelease>();
        let plugstack = match config.programs.plugin == Programs::default().plugin {
            // It finds the plugin on hosts that have the package, and does nothing on the others.
            true => "include /usr/lib/azburst/*.conf\n".into(),
            false => slurm_conf::plugstack(config),
        };
        Ok(Self {
            slurm_conf: running.text("SLURM_CONF").into(),
            plugstack_conf: Plugstack::of(running).file,
            lines: slurm_conf::slurm(config, release.map_err(anyhow::Error::msg)?),
            gres: slurm_conf::gres(config),
            plugstack,
            hosts: slurm_conf::hosts(config),
            site_nodes,
        })
    }

    /// The edits that this host lacks. A host that fetches its configuration from slurmctld has no files to edit.
    pub fn edits(&self, is_controller: bool) -> Result<Vec<Edit>> {
        let mut edits = self.removals(is_controller)?;
        for Edit { path, new, .. } in &mut edits {
            *new = match path.file_name().and_then(|name| name.to_str()) {
                _ if *path == self.plugstack_conf => marks::add(new, &self.plugstack, false),
                _ if path == Path::new(HOSTS_FILE) => marks::add(new, &self.hosts, false),
                Some(OWN_FILE) => self.lines.clone().into(),
                Some("gres.conf") => marks::add(new, &self.gres, false),
                _ => self.merge_into(path, new)?,
            };
        }
        // So that slurm.conf never includes a file that is not there.
        edits.reverse();
        edits.retain(Edit::is_needed);
        Ok(edits)
    }

    /// When azburst's lines were last written, in seconds since 1970.
    pub fn changed_at(&self) -> Option<u64> {
        let file = self.slurm_conf.with_file_name(OWN_FILE).metadata().ok()?;
        file.mtime().try_into().ok()
    }

    pub fn undoing(&self, is_controller: bool) -> Result<Vec<Edit>> {
        let mut edits = self.removals(is_controller)?;
        let is_included = |edit: &Edit| marks::has_word(&edit.new, |it| it.ends_with(OWN_FILE));
        ensure!(
            !edits.iter().any(is_included),
            "azburst's lines were put in {} by hand, so take them out by hand",
            self.slurm_conf.display()
        );
        edits.retain(Edit::is_needed);
        Ok(edits)
    }

    /// Each file that azburst may have edited, without those edits.
    fn removals(&self, is_controller: bool) -> Result<Vec<Edit>> {
        let own = self.slurm_conf.with_file_name(OWN_FILE);
        let mut paths = Vec::new();
        let has_files = self.slurm_conf.exists();
        if has_files {
            self.with_included(self.slurm_conf.clone(), DEEPEST_INCLUDE, &mut paths);
            paths.retain(|path| *path != own);
            paths.push(self.plugstack_conf.clone());
            paths.push(self.slurm_conf.with_file_name("gres.conf"));
        }
        paths.extend(is_controller.then(|| HOSTS_FILE.into()));
        let edits = paths.iter().map(|path| Edit::of(path, marks::remove));
        let own = has_files.then(|| Edit::of(&own, |_| Vec::new()));
        edits.chain(own).collect()
    }

    fn with_included(&self, file: PathBuf, depth: u8, found: &mut Vec<PathBuf>) {
        if found.contains(&file) {
            return;
        }
        found.push(file.clone());
        for name in plugstack::includes(&file).iter().filter(|_| depth > 0) {
            let included = self.slurm_conf.with_file_name("").join(name);
            self.with_included(included, depth - 1, found);
        }
    }

    fn merge_into(&self, path: &Path, text: &[u8]) -> Result<Vec<u8>> {
        let starts = self.lines.lines().filter_map(|it| it.split(' ').next());
        for name in starts.filter(|word| word.starts_with("PartitionName=")) {
            ensure!(
                !marks::has_word(text, |word| word.eq_ignore_ascii_case(name)),
                "{} already has {name}. If those are azburst's lines, take them out, and setup will keep \
                 them in {OWN_FILE}. Otherwise give the queue another name",
                path.display()
            );
        }
        let merged = marks::replace_words(text, |word| self.merged(word));
        let include = format!("Include {OWN_FILE}\n");
        Ok(match path == self.slurm_conf {
            true => marks::add(&merged, &include, true),
            false => merged,
        })
    }

    /// What a word of the site's must become, if it cannot stay.
    fn merged(&self, word: &str) -> Option<String> {
        let (key, value) = word.split_once('=')?;
        let value = value.trim_matches('"');
        let is_one_of = |keys: &[&str]| keys.iter().any(|one| one.eq_ignore_ascii_case(key));
        if is_one_of(&["Nodes"]) && value.eq_ignore_ascii_case("ALL") {
            return Some(format!("{key}={}", self.site_nodes));
        }
        let mut settings = self.lines.lines().filter_map(|line| line.split_once('='));
        let (_, ours) = settings.find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        let merged = if is_one_of(&LISTS) {
            let name = |item: &str| item.split('=').next().unwrap_or_default().to_lowercase();
            let has = |item: &str| value.split(',').any(|one| name(one) == name(item));
            let missing = ours.split(',').filter(|item| !has(item));
            let items = [value].into_iter().chain(missing);
            Vec::from_iter(items.filter(|item| !item.is_empty())).join(",")
        } else {
            is_one_of(&OURS).then(|| ours.into())?
        };
        (merged != value).then(|| format!("{key}={merged}"))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::super::changes::apply_all;
    use super::*;

    fn site(slurm_conf: &str) -> (tempfile::TempDir, SlurmFiles) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("slurm.conf");
        fs::write(&path, slurm_conf).unwrap();
        let config = Config::parse(include_str!("../../../azburst.yaml.example")).unwrap();
        let running = format!("SLURM_VERSION=24.11.5 SLURM_CONF={}", path.display());
        let files = SlurmFiles::of(&config, &Settings::of_line(&running), "n[1-4]".into());
        (folder, files.unwrap())
    }

    #[test]
    fn the_sites_own_settings_are_merged_once_and_come_back_whole() {
        let main = "slurmctldparameters=idle_on_node_suspend\r\nSchedulerParameters=batch_sched_delay=9\r\n\
                    TreeWidth=16\r\nResumeRate=10\r\ninclude parts.conf\r\n";
        let parts = "PartitionName=all Nodes=all Default=YES\n";
        let (folder, files) = site(main);
        let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
        fs::write(folder.path().join("parts.conf"), parts).unwrap();

        apply_all(&files.edits(false).unwrap()).unwrap();
        for line in [
            "# azburst begin\nInclude azburst.conf\n",
            "\nslurmctldparameters=idle_on_node_suspend,enable_configless,power_save_interval=1 #",
            "\nSchedulerParameters=batch_sched_delay=9\r\n",
            "\nTreeWidth=65533 #",
            "\nResumeRate=10\r\n",
        ] {
            assert!(read("slurm.conf").contains(line), "{line}");
        }
        assert!(read("parts.conf").starts_with("PartitionName=all Nodes=n[1-4] Default=YES #"));
        assert!(files.edits(false).unwrap().is_empty());

        apply_all(&files.undoing(false).unwrap()).unwrap();
        assert_eq!([read("slurm.conf"), read("parts.conf")], [main, parts]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_partition_of_the_queues_name_is_refused() {
        let (_folder, files) = site("partitionname=EUS-test Nodes=n1\n");
        let error = files.edits(false).unwrap_err().to_string();
        assert!(
            error.contains("already has PartitionName=eus-test"),
            "{error}"
        );
    }

    #[test]
    fn a_file_that_was_included_by_hand_is_kept_current_and_never_removed() {
        let (_folder, files) = site("Include azburst.conf\n");
        let edits = files.edits(false).unwrap();
        assert!(edits.iter().all(|edit| edit.path != files.slurm_conf));
        apply_all(&edits).unwrap();
        assert!(files.undoing(false).is_err());
    }
}
