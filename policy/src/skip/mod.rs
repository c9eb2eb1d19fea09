//! Which paths of a home are left out of a copy, and by which rule.

mod credentials;
mod lines;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::config::SyncConfig;
use crate::projects::at_site;
use azburst_text::printable;

/// The name of a user's own list, in the home or in any folder under it.
pub const IGNORE_FILE: &str = ".azsyncignore";
const SITE_LIST: &str = "sync.skip";
const LARGEST_IGNORE_FILE: u64 = 1 << 20;

/// Why a path is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    /// `.ssh`, `.cache` and azsync's own files, at any depth.
    Always(&'static str),
    /// `scratch` and `datasets`, at the top of the home.
    Top(&'static str),
    Credential(String),
    EditorJunk,
    /// A socket, a device or a named pipe.
    Special,
    OtherMount,
    /// What an earlier `pull --dated` made, and a push then took to Azure.
    DatedPull,
    SiteList(String),
    IgnoreFile(String),
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Always(name) => write!(f, "`{name}` is never copied"),
            Self::Top(name) => write!(f, "`{name}` at the top of the home is not copied"),
            Self::Credential(path) => write!(
                f,
                "credentials stay at the site, unless it allows `!{path}` in ~/{IGNORE_FILE}"
            ),
            Self::EditorJunk => write!(f, "editors' temporary files are not copied"),
            Self::Special => write!(f, "sockets, pipes and devices are not copied"),
            Self::OtherMount => write!(f, "other mounted file systems are not copied"),
            Self::DatedPull => write!(f, "an earlier dated pull is not pulled into a new one"),
            Self::SiteList(pattern) => write!(f, "`{pattern}` is in the site's skip list"),
            Self::IgnoreFile(pattern) => write!(f, "`{pattern}` is in {IGNORE_FILE}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{list}: {problem}")]
pub struct SkipError {
    list: &'static str,
    problem: String,
}

/// The lists that hold at the top of a home, as plain gitignore patterns. The file server is sent these.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SkipLists {
    pub site: Vec<String>,
    pub own: Vec<String>,
    pub allow_credentials: bool,
    /// Where in the home the credentials are that it has as links, as dotfile managers make them.
    pub linked: Vec<PathBuf>,
}

impl SkipLists {
    /// The site's alone.
    pub fn of_site(settings: &SyncConfig) -> Result<Self, SkipError> {
        let place = lines::Place {
            home: None,
            folder: Path::new(""),
        };
        Ok(Self {
            site: patterns(SITE_LIST, settings.skip.iter().map(String::as_str), &place)?,
            own: Vec::new(),
            linked: Vec::new(),
            allow_credentials: settings.allow_credentials,
        })
    }

    /// `home` has its symlinks resolved.
    pub fn read(home: &Path, settings: &SyncConfig) -> Result<Self, SkipError> {
        let lists = Self {
            own: patterns_in(&ignore_text_in(home)?, home, Path::new(""))?,
            ..Self::of_site(settings)?
        };
        let taken_back: Vec<_> = lists.taken_back().collect();
        let names = home.read_dir().into_iter().flatten().flatten();
        let names: HashSet<_> = names.map(|entry| entry.file_name()).collect();
        let places = credentials::places().map(Path::new).filter(|place| {
            place.iter().take(1).any(|first| names.contains(first))
                && !taken_back.iter().any(|named| named.starts_with(place))
        });
        let linked = places.filter_map(|place| {
            let real = home.join(place).canonicalize().ok()?;
            let inside = real.strip_prefix(home).ok()?;
            let is_text = inside.to_str().is_some_and(|text| !text.is_empty());
            (inside != place && is_text).then(|| inside.into())
        });
        let linked = linked.collect();
        Ok(Self { linked, ..lists })
    }

    /// The credentials that the user has named by their paths. A pattern such as `!*` names none.
    fn taken_back(&self) -> impl Iterator<Item = PathBuf> {
        let allowed = self.own.iter().filter(|_| self.allow_credentials);
        let named = allowed.filter_map(|line| Some(line.strip_prefix('!')?.trim_matches('/')));
        named.map(PathBuf::from).filter(|path| is_credential(path))
    }
}

/// The rules in force in one folder. A clone is cheap.
#[derive(Clone, Debug)]
pub struct SkipRules {
    site: Arc<Gitignore>,
    taken_back: Arc<[PathBuf]>,
    linked: Arc<[PathBuf]>,
    /// Each ignore file above the folder with the folder it lies in, outermost first.
    files: Vec<Arc<(PathBuf, Gitignore)>>,
    dated_pulls_in: Option<Arc<Path>>,
}

impl SkipRules {
    /// The rules at the top of a home.
    pub fn new(lists: &SkipLists) -> Result<Self, SkipError> {
        let rules = Self {
            site: Arc::new(compile(SITE_LIST, &lists.site)?),
            taken_back: lists.taken_back().collect(),
            linked: lists.linked.clone().into(),
            files: Vec::new(),
            dated_pulls_in: None,
        };
        rules.with_patterns(Path::new(""), &lists.own)
    }

    pub fn load(home: &Path, settings: &SyncConfig) -> Result<Self, SkipError> {
        Self::new(&SkipLists::read(home, settings)?)
    }

    /// These rules and those of an ignore file in `folder`, which take precedence as in git.
    pub fn with_file(&self, home: &Path, folder: &Path, text: &str) -> Result<Self, SkipError> {
        self.with_patterns(folder, &patterns_in(text, home, folder)?)
    }

    fn with_patterns(&self, folder: &Path, patterns: &[String]) -> Result<Self, SkipError> {
        let patterns = compile(IGNORE_FILE, patterns)?;
        let mut rules = self.clone();
        if !patterns.is_empty() {
            rules.files.push(Arc::new((folder.into(), patterns)));
        }
        Ok(rules)
    }

    /// For a pull of this path, which fetches a folder of credentials if that is what it names.
    pub fn naming(mut self, path: &Path) -> Self {
        self.taken_back = [&self.taken_back[..], &[path.into()]].concat().into();
        self
    }

    pub fn is_in_site_list(&self, file: &Path) -> bool {
        self.site
            .matched_path_or_any_parents(file, false)
            .is_ignore()
    }

    /// Whether a file is a credential, whoever has taken it back.
    pub fn holds_credential(&self, file: &Path) -> bool {
        self.root_of_credential(file, false).is_some()
    }

    fn root_of_credential<'a>(&'a self, path: &'a Path, is_dir: bool) -> Option<&'a Path> {
        match credentials::root(path.as_os_str().as_bytes(), is_dir) {
            Some(root) => Some(Path::new(OsStr::from_bytes(root))),
            None => Some(self.linked.iter().find(|top| path.starts_with(top))?),
        }
    }

    fn credential(&self, path: &Path, is_dir: bool) -> Option<Rule> {
        let root = self.root_of_credential(path, is_dir)?;
        let lets_it_go = |named: &PathBuf| {
            named.starts_with(root)
                && (path.starts_with(named) || is_dir && named.starts_with(path))
        };
        let stays = !self.taken_back.iter().any(lets_it_go);
        stays.then(|| Rule::Credential(path.to_string_lossy().into()))
    }

    /// Only the rules that no ignore file can take back.
    pub fn without_files(&self) -> Self {
        let files = Vec::new();
        Self {
            files,
            ..self.clone()
        }
    }

    /// These rules, and one against the folders in `folder` that have a [`dated_name`].
    pub fn without_dated_pulls_in(mut self, folder: &Path) -> Self {
        self.dated_pulls_in = Some(folder.into());
        self
    }

    /// The rule that names this very path, for a walk that has already passed its parents.
    pub fn matching(&self, relative: &Path, is_dir: bool) -> Option<Rule> {
        if let Some(rule) = built_in(relative.as_os_str().as_bytes(), is_dir) {
            return Some(rule);
        }
        if is_dir
            && self.dated_pulls_in.is_some()
            && self.dated_pulls_in.as_deref() == relative.parent()
            && is_dated(relative)
        {
            return Some(Rule::DatedPull);
        }
        if let Match::Ignore(glob) = self.site.matched(relative, is_dir) {
            return Some(Rule::SiteList(glob.original().into()));
        }
        if let Some(rule) = self.credential(relative, is_dir) {
            return Some(rule);
        }
        for (folder, patterns) in self.files.iter().rev().map(Arc::as_ref) {
            match patterns.matched(relative.strip_prefix(folder).ok()?, is_dir) {
                Match::Ignore(glob) => return Some(Rule::IgnoreFile(glob.original().into())),
                Match::Whitelist(_) => break,
                Match::None => {}
            }
        }
        None
    }

    /// Why a push of the whole home would leave this path out, be it through one of its parents.
    pub fn why(&self, home: &Path, relative: &Path, is_dir: bool) -> Option<Rule> {
        self.down_to(home, Path::new(""), relative, is_dir).err()
    }

    /// The rules in force beside `relative`, unless one leaves it out. They hold from `top`, which
    /// is the top of the home or the place of a project folder, whose mounts are all its own.
    pub fn down_to(
        &self,
        home: &Path,
        top: &Path,
        relative: &Path,
        is_dir: bool,
    ) -> Result<Self, Rule> {
        let (mut rules, mut reached) = (self.clone(), top.to_owned());
        let is_project = top != Path::new("");
        let device = home.metadata().ok().map(|found| found.dev());
        let mut is_folder = is_project;
        for name in relative.strip_prefix(top).unwrap_or(relative) {
            if is_folder {
                // A broken ignore file is reported by the push itself.
                let text = ignore_text_in(&at_site(home, &reached));
                let deeper = text.and_then(|text| rules.with_file(home, &reached, &text));
                rules = deeper.unwrap_or(rules);
            }
            reached.push(name);
            if let Some(rule) = rules.matching(&reached, is_dir || reached != relative) {
                return Err(rule);
            }
            let found = at_site(home, &reached).symlink_metadata().ok();
            let found = found.filter(|found| found.is_dir());
            is_folder = found.is_some();
            if !is_project && found.is_some_and(|found| Some(found.dev()) != device) {
                return Err(Rule::OtherMount);
            }
        }
        Ok(rules)
    }
}

/// The folder for a day's first `pull --dated`, its second, and so on.
pub fn dated_name(day: Date, run: u32) -> String {
    match run {
        1 => format!("azure-{day}"),
        _ => format!("azure-{day}-{run}"),
    }
}

fn is_dated(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let parts = name.strip_prefix("azure-").and_then(|rest| {
        let (day, run) = rest.split_at_checked("YYYY-MM-DD".len())?;
        let run = run.strip_prefix('-').unwrap_or("1");
        Some((day.parse().ok()?, run.parse().ok()?))
    });
    parts.is_some_and(|(day, run)| dated_name(day, run) == name)
}

/// The text of a folder's ignore file, which is empty if it has none.
fn ignore_text_in(folder: &Path) -> Result<String, SkipError> {
    match std::fs::File::open(folder.join(IGNORE_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        opened => ignore_text(opened),
    }
}

/// The text of an ignore file that the caller has tried to open.
pub fn ignore_text(opened: std::io::Result<std::fs::File>) -> Result<String, SkipError> {
    let mut bytes = Vec::new();
    let read = opened.and_then(|file| file.take(LARGEST_IGNORE_FILE + 1).read_to_end(&mut bytes));
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let problem = match read {
        Err(error) => format!("{error}. It must be a text file that you can read"),
        Ok(size) if size as u64 > LARGEST_IGNORE_FILE => {
            "it is larger than 1 MB. Use fewer, wider patterns".into()
        }
        Ok(_) if malformed || text.contains('\0') => {
            "it is not UTF-8 text. Save it as UTF-8".into()
        }
        Ok(_) => return Ok(text.into()),
    };
    Err(SkipError {
        list: IGNORE_FILE,
        problem,
    })
}

/// Whether a path is on the built-in list of credentials, whoever has taken it back.
pub fn is_credential(path: &Path) -> bool {
    credentials::root(path.as_os_str().as_bytes(), false).is_some()
}

fn patterns_in(text: &str, home: &Path, folder: &Path) -> Result<Vec<String>, SkipError> {
    let (text, home) = (text.replace("\r\n", "\n"), Some(home));
    let place = lines::Place { home, folder };
    patterns(IGNORE_FILE, text.split(['\n', '\r']), &place)
}

/// One for each line, so that they keep their numbers.
fn patterns<'a>(
    list: &'static str,
    lines: impl Iterator<Item = &'a str>,
    place: &lines::Place,
) -> Result<Vec<String>, SkipError> {
    let read = |(number, line)| {
        place.pattern(line).map_err(|why| SkipError {
            list,
            problem: format!("line {number}, `{}`: {why}", printable(line)),
        })
    };
    (1..).zip(lines).map(read).collect()
}

fn compile(list: &'static str, patterns: &[String]) -> Result<Gitignore, SkipError> {
    let refused = |problem| SkipError { list, problem };
    let mut builder = GitignoreBuilder::new(".");
    for (number, pattern) in (1..).zip(patterns) {
        let bad_line = |error| {
            refused(format!(
                "line {number}: {error}. Fix or remove that pattern"
            ))
        };
        builder.add_line(None, pattern).map_err(bad_line)?;
    }
    builder.build().map_err(|error| refused(error.to_string()))
}

/// Plain comparisons rather than patterns, since every file of a home passes through here.
fn built_in(path: &[u8], is_dir: bool) -> Option<Rule> {
    let name = path.rsplit(|&byte| byte == b'/').next()?;
    match (path, name) {
        (b"scratch", _) => Some(Rule::Top("scratch")),
        (b"datasets", _) => Some(Rule::Top("datasets")),
        (_, b".ssh") => Some(Rule::Always(".ssh")),
        (_, b".cache") => Some(Rule::Always(".cache")),
        (_, b".azsync") => Some(Rule::Always(".azsync")),
        _ if is_dir => None,
        (_, [_, .., b'~'] | [b'#', _, .., b'#'] | [b'.', b'#', ..] | b".DS_Store")
        | (_, [b'.', .., b'.', b's', b'w', b'm'..=b'p' | b'x']) => Some(Rule::EditorJunk),
        // What an NFS client leaves of a file that was removed while open.
        (_, [b'.', b'n', b'f', b's', id @ ..])
            if id.len() >= 8 && id.iter().all(u8::is_ascii_hexdigit) =>
        {
            Some(Rule::EditorJunk)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests;
