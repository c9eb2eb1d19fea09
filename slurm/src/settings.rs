//! The configuration that slurmctld is running with, from `scontrol show`.

use std::collections::BTreeMap;

use crate::{Slurm, SlurmError};

/// The settings of the cluster, a partition or a node, as Slurm prints them.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// The first of a repeated key counts, since free text such as a node's reason comes last.
    fn of<'a>(pairs: impl DoubleEndedIterator<Item = (&'a str, &'a str)>) -> Self {
        let tidy = |(key, value): (&str, &str)| {
            let key = key.trim().trim_end_matches("[0]").to_lowercase();
            (key, value.trim().replace("(null)", ""))
        };
        Self(pairs.rev().map(tidy).collect())
    }

    /// A line of `Key = Value` for each.
    pub(crate) fn of_text(text: &str) -> Self {
        Self::of(text.lines().filter_map(|line| line.split_once('=')))
    }

    /// A line of `Key=Value` words, as in slurm.conf.
    pub fn of_line(line: &str) -> Self {
        Self::of(
            line.split_whitespace()
                .filter_map(|word| word.split_once('=')),
        )
    }

    /// Empty if it is not set, or this release does not have it.
    pub fn text(&self, key: &str) -> &str {
        self.0.get(&key.to_lowercase()).map_or("", String::as_str)
    }

    /// Every value of a key that can be given more than once, which Slurm then numbers.
    pub fn each(&self, key: &str) -> impl Iterator<Item = &str> {
        let later = (1..).map(move |number| self.text(&format!("{key}[{number}]")));
        std::iter::once(self.text(key))
            .chain(later)
            .take_while(|value| !value.is_empty())
    }

    /// The number in `300` or `300 sec`. `INFINITE`, `NONE` and `GLOBAL` have none.
    pub fn number(&self, key: &str) -> Option<u64> {
        self.text(key).split(' ').next()?.parse().ok()
    }

    /// Whether a list such as `a,b` or `IDLE+CLOUD` has this item.
    pub fn lists(&self, key: &str, item: &str) -> bool {
        let mut items = self.text(key).split([',', '+']);
        items.any(|one| one.trim().eq_ignore_ascii_case(item))
    }
}

impl Slurm {
    pub fn cluster_settings(&self) -> Result<Settings, SlurmError> {
        Ok(Settings::of_text(
            &self.run("scontrol", &["show", "config"])?,
        ))
    }

    pub fn partition_settings(&self) -> Result<BTreeMap<String, Settings>, SlurmError> {
        self.each("partition", "PartitionName")
    }

    pub fn node_settings(&self) -> Result<BTreeMap<String, Settings>, SlurmError> {
        self.each("node", "NodeName")
    }

    fn each(&self, kind: &str, name: &str) -> Result<BTreeMap<String, Settings>, SlurmError> {
        let text = self.run("scontrol", &["--all", "--oneliner", "show", kind])?;
        let lines = text.lines().filter(|line| line.starts_with(name));
        let named = |settings: Settings| (settings.text(name).to_owned(), settings);
        Ok(lines.map(Settings::of_line).map(named).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_reason_cannot_change_its_settings() {
        let node =
            Settings::of_line("NodeName=a Gres=(null) State=IDLE+CLOUD Reason=was State=DOWN");
        assert!(node.lists("state", "cloud") && !node.lists("State", "DOWN"));
        assert_eq!(node.text("Gres"), "");
    }
}
