//! Which Azure queues a job names, if any. Every job at the site pays for this much.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use azburst_policy::{Config, Queue, QueueName};

use crate::Refusal;
use crate::boundary::{self, Level, Options};
use crate::scontrol::Scontrol;

/// More than the largest configuration, so that a longer file is refused and not cut short.
const MOST_READ: u64 = 2 << 20;

pub struct Target {
    pub config: Config,
    /// At least one.
    pub queues: Vec<QueueName>,
    /// The other partitions in its list.
    pub site_partitions: Vec<String>,
}

impl Target {
    /// `None` for a job that cannot run in Azure.
    pub fn of(options: &Options) -> Result<Option<Self>, Refusal> {
        let named = options.text(c"partition");
        let Some(text) = config_text() else {
            let why = format!("azburst: cannot read {}", Config::path().display());
            boundary::log(Level::Verbose, &why);
            return Ok(None);
        };
        // Parsing would double what the plugin costs a job at the site.
        if let Some(list) = &named
            && !mentions_any(&text, list)
        {
            return Ok(None);
        }
        let config = match Config::parse(&text) {
            Ok(config) => config,
            Err(problem) => {
                return without_config(&text, &problem, named.as_deref()).map(|()| None);
            }
        };
        if !is_ours(&config, options) {
            return Ok(None);
        }
        let Some(list) = named.or_else(|| Scontrol::new(&config).default_partition()) else {
            return Ok(None);
        };
        let partitions: Vec<&str> = list.split(',').filter(|name| !name.is_empty()).collect();
        let ours = config.queues.keys();
        let queues: Vec<QueueName> = ours
            .filter(|queue| partitions.contains(&queue.as_str()))
            .cloned()
            .collect();
        Ok((!queues.is_empty()).then(|| Self {
            site_partitions: (partitions.iter())
                .filter(|name| !config.queues.contains_key(**name))
                .map(|&name| name.into())
                .collect(),
            config,
            queues,
        }))
    }

    /// For a job at the site that may have to do with Azure all the same.
    pub fn config_for(options: &Options) -> Option<Config> {
        Config::parse(&config_text()?)
            .ok()
            .filter(|config| is_ours(config, options))
    }

    pub fn partitions(&self) -> Vec<String> {
        let queues = self.queues.iter().map(ToString::to_string);
        queues.chain(self.site_partitions.iter().cloned()).collect()
    }

    /// The shared folders that the job finds in whichever of its queues it runs.
    pub fn shared_folders(&self) -> Vec<PathBuf> {
        let of = |(_, queue)| {
            let folders = self.config.region_of(queue).shared.iter();
            Vec::from_iter(folders.map(|folder| folder.path.clone()))
        };
        let mut each = self.queues().map(of);
        let mut common = each.next().unwrap_or_default();
        each.for_each(|those| common.retain(|folder| those.contains(folder)));
        common
    }

    pub fn queues(&self) -> impl Iterator<Item = (&QueueName, &Queue)> {
        let queues = &self.config.queues;
        self.queues.iter().map(move |name| (name, &queues[name]))
    }
}

/// Whether the job is for this cluster, and that has Azure queues.
fn is_ours(config: &Config, options: &Options) -> bool {
    let is_here = |name: &str| name == "all" || name.eq_ignore_ascii_case(config.cluster.as_str());
    let clusters = options.text(c"clusters");
    !config.queues.is_empty() && clusters.is_none_or(|clusters| clusters.split(',').any(is_here))
}

/// Bytes that are not text are replaced, so that a damaged file still shows its queues.
fn config_text() -> Option<String> {
    // Opening a named pipe would wait for ever.
    let path = Some(Config::path()).filter(|path| path.is_file())?;
    let mut bytes = Vec::with_capacity(1 << 14);
    File::open(path)
        .ok()?
        .take(MOST_READ)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn mentions_any(text: &str, partitions: &str) -> bool {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    let is_named = |word| {
        partitions
            .split(',')
            .any(|name| name.eq_ignore_ascii_case(word))
    };
    words.filter(|word| !word.is_empty()).any(is_named)
}

/// burstd runs on with the settings that it read last, so a job let through now would run
/// unjudged. It is refused if the broken file still shows its partition to be an Azure queue.
fn without_config(text: &str, problem: &str, partitions: Option<&str>) -> Result<(), Refusal> {
    let error = format!("{}: {problem}", Config::path().display());
    boundary::log(Level::Verbose, &format!("azburst: {error}"));
    let queues = queue_names(text);
    match partitions
        .unwrap_or_default()
        .split(',')
        .find(|name| queues.contains(name))
    {
        Some(queue) => Err(vec![format!(
            "{queue} takes no jobs until your administrator fixes {error}"
        )]),
        None => Ok(()),
    }
}

/// The keys directly under `queues:`, by the lines' indentation alone.
fn queue_names(text: &str) -> Vec<&str> {
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let section: Vec<&str> = text
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#'))
        .skip_while(|line| !line.to_ascii_lowercase().starts_with("queues:"))
        .skip(1)
        .take_while(|line| indentation(line) > 0)
        .collect();
    section
        .iter()
        .filter(|line| indentation(line) == indentation(section[0]))
        .filter_map(|line| Some(line.split_once(':')?.0.trim().trim_matches(['"', '\''])))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_mentioned_only_as_a_whole_word() {
        let text = "queues: {'eus-test': {region: eastus}}";
        assert!(mentions_any(text, "local,eus-test"));
        assert!(!mentions_any(text, "test,east,"));
    }

    #[test]
    fn a_broken_file_gives_its_queues_and_no_other_key() {
        let text =
            "local: {\nqueues:\r\n  # gpu:\n  a:\n    cores: [\n\n  'b': {}\nsync:\n  skip:\n";
        assert_eq!(queue_names(text), ["a", "b"]);
        assert_eq!(queue_names("\0nonsense"), [""; 0]);
    }
}
