//! Reads the site's plugstack.conf, with the files that it includes.

use std::path::{Path, PathBuf};

use azburst_policy::Config;
use azburst_slurm::Settings;

/// Far deeper than any site nests its files, and the end of one that includes itself.
pub const DEEPEST_INCLUDE: u8 = 4;

#[derive(Debug, Default)]
pub struct Plugstack {
    pub file: PathBuf,
    pub plugins: Vec<Plugin>,
    pub included: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct Plugin {
    pub path: PathBuf,
    pub is_required: bool,
}

impl Plugin {
    pub fn is_ours(&self, config: &Config) -> bool {
        self.path.file_name() == config.programs.plugin.file_name()
    }
}

impl Plugstack {
    pub fn of(settings: &Settings) -> Self {
        let named = Some(settings.text("PlugStackConfig")).filter(|path| !path.is_empty());
        let folder = Path::new(settings.text("SLURM_CONF")).with_file_name("");
        let mut stack = Self {
            file: folder.join(named.unwrap_or("plugstack.conf")),
            ..Self::default()
        };
        stack.read(&stack.file.clone(), DEEPEST_INCLUDE);
        stack
    }

    /// A missing file is an empty one, as it is to Slurm.
    fn read(&mut self, file: &Path, depth: u8) {
        for line in std::fs::read_to_string(file).unwrap_or_default().lines() {
            let mut words = words(line);
            match (words.next(), words.next()) {
                (Some("include"), Some(pattern)) if depth > 0 => {
                    for file in matching(&file.with_file_name("").join(pattern)) {
                        self.read(&file, depth - 1);
                        self.included.push(file);
                    }
                }
                (Some(need @ ("required" | "optional")), Some(path)) => self.plugins.push(Plugin {
                    path: path.into(),
                    is_required: need == "required",
                }),
                _ => {}
            }
        }
    }
}

pub fn matching(pattern: &Path) -> Vec<PathBuf> {
    let paths = glob::glob(&pattern.to_string_lossy());
    paths.into_iter().flatten().flatten().collect()
}

/// The words of a line in one of Slurm's files, without its comment.
fn words(line: &str) -> std::str::SplitWhitespace<'_> {
    let code = line.split('#').next().unwrap_or_default();
    code.split_whitespace()
}

/// The names on the `include` lines of slurm.conf, or of a file that it includes.
pub fn includes(file: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let named = text.lines().map(words).filter_map(|mut words| {
        let (keyword, name) = (words.next()?, words.next()?);
        keyword.eq_ignore_ascii_case("include").then(|| name.into())
    });
    named.collect()
}
