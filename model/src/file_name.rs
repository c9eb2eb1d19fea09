//! The files that Slurm writes a job's output to.

use std::path::{Path, PathBuf};

use azburst_policy::user_home::without_dots;

use crate::{Job, JobLabel};

impl Job {
    /// The output and error files of a job or task whose script runs on `node`.
    pub fn logs(&self, node: &str) -> Vec<PathBuf> {
        let task = match self.label {
            JobLabel::Task(_, task) => Some(task),
            _ => None,
        };
        // Some releases give the default as it would be for a job that is no array.
        let default = format!("{}/slurm-{}.out", self.working_directory, self.id);
        let is_given = |pattern: &&str| !pattern.is_empty() && **pattern != default;
        let output = Some(self.output.as_str()).filter(is_given);
        let output = output.unwrap_or(task.map_or("slurm-%j.out", |_| "slurm-%A_%a.out"));
        let patterns = [Some(output), Some(self.error.as_str()).filter(is_given)];
        let named = patterns.into_iter().flatten().map(|pattern| {
            let file = expand(pattern, |letter| match letter {
                'A' => Some(self.label.job().to_string()),
                'J' | 'j' => Some(self.id.to_string()),
                // Slurm's own number for "no task".
                'a' => Some(task.unwrap_or(u32::MAX - 1).to_string()),
                'b' => task.map(|task| (task % 10).to_string()),
                'N' => Some(node.into()),
                'n' | 't' => Some("0".into()),
                's' => Some("batch".into()),
                'u' => Some(self.user.clone()),
                'x' => Some(self.name.clone()),
                _ => None,
            });
            without_dots(&Path::new(&self.working_directory).join(file))
        });
        let mut files: Vec<_> = named.filter(|file| !file.starts_with("/dev")).collect();
        files.dedup();
        files
    }
}

/// Slurm's patterns for file names, such as `%j` and `%4a`. One with no value becomes `*`.
pub fn expand(pattern: &str, value: impl Fn(char) -> Option<String>) -> String {
    let (mut name, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        let mut letters = after
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .chars();
        let width = after[..after.len() - letters.as_str().len()]
            .parse()
            .unwrap_or(0)
            .min(10);
        name += before;
        name += &match letters.next() {
            None | Some('%') => "%".into(),
            Some(letter @ ('A' | 'a' | 'j')) => {
                value(letter).map_or("*".into(), |n| format!("{n:0>width$}"))
            }
            Some(letter) => value(letter).unwrap_or("*".into()),
        };
        rest = letters.as_str();
    }
    name + rest
}
