//! Which paths of a home are left out of a copy, and by which rule.

use std::fmt;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use jiff::civil::Date;

/// The name of a user's own list, in the home or in any folder under it.
pub const IGNORE_FILE: &str = ".azsyncignore";
const LARGEST_IGNORE_FILE: u64 = 1 << 20;

/// Why a path is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    /// `.ssh`, `.cache` and azsync's own files, at any depth.
    Always(&'static str),
    /// `scratch` and `datasets`, at the top of the home.
    Top(&'static str),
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

/// The rules in force in one folder. A clone is cheap.
#[derive(Clone, Debug)]
pub struct SkipRules {
    site: Arc<Gitignore>,
    /// Each ignore file above the folder with the folder it lies in, outermost first.
    files: Vec<Arc<(PathBuf, Gitignore)>>,
    dated_pulls_in: Option<Arc<Path>>,
}

impl SkipRules {
    /// The rules at the top of a home whose own ignore file holds `ignore_text`.
    pub fn new(site_list: &[String], ignore_text: &str) -> Result<Self, SkipError> {
        let site = compile("sync.skip", site_list.iter().map(String::as_str))?;
        let rules = Self {
            site: Arc::new(site),
            files: Vec::new(),
            dated_pulls_in: None,
        };
        rules.with_file(Path::new(""), ignore_text)
    }

    pub fn load(home: &Path, site_list: &[String]) -> Result<Self, SkipError> {
        Self::new(site_list, &ignore_text_in(home)?)
    }

    /// These rules and those of an ignore file in `folder`, which take precedence as in git.
    pub fn with_file(&self, folder: &Path, text: &str) -> Result<Self, SkipError> {
        let patterns = compile(IGNORE_FILE, text.replace("\r\n", "\n").split(['\n', '\r']))?;
        let mut rules = self.clone();
        if !patterns.is_empty() {
            rules.files.push(Arc::new((folder.into(), patterns)));
        }
        Ok(rules)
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
    pub fn without_dated_pulls_in(self, folder: &Path) -> Self {
        let dated_pulls_in = Some(folder.into());
        Self {
            dated_pulls_in,
            ..self
        }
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
        let device = home.metadata().ok().map(|found| found.dev());
        let mut rules = self.clone();
        let mut reached = PathBuf::new();
        for name in relative {
            reached.push(name);
            if let Some(rule) = rules.matching(&reached, is_dir || reached != relative) {
                return Some(rule);
            }
            let folder = home.join(&reached);
            let found = folder.symlink_metadata().ok();
            if let Some(found) = found.filter(|found| found.is_dir()) {
                if Some(found.dev()) != device {
                    return Some(Rule::OtherMount);
                }
                // A broken ignore file is reported by the push itself.
                let deeper = ignore_text_in(&folder).and_then(|t| rules.with_file(&reached, &t));
                rules = deeper.unwrap_or(rules);
            }
        }
        None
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
pub fn ignore_text_in(folder: &Path) -> Result<String, SkipError> {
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

fn compile<'a>(
    list: &'static str,
    lines: impl Iterator<Item = &'a str>,
) -> Result<Gitignore, SkipError> {
    let mut builder = GitignoreBuilder::new(".");
    for (number, line) in (1..).zip(lines) {
        builder
            .add_line(None, &anchored(line))
            .map_err(|error| SkipError {
                list,
                problem: format!("line {number}: {error}. Mend or remove that pattern"),
            })?;
    }
    builder.build().map_err(|error| SkipError {
        list,
        problem: error.to_string(),
    })
}

/// git lets `./data` and `~/data` match nothing, in silence. Whoever types them means `/data`.
fn anchored(line: &str) -> String {
    let (negation, pattern) = line.split_at(line.starts_with('!').into());
    match pattern.strip_prefix("./").or(pattern.strip_prefix("~/")) {
        Some(rest) => format!("{negation}/{rest}"),
        None => line.into(),
    }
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
mod tests {
    use super::*;

    fn why(rules: &SkipRules, path: &str) -> Option<Rule> {
        rules.why(Path::new("/nonexistent"), Path::new(path), false)
    }

    fn loaded(bytes: &[u8]) -> Result<SkipRules, SkipError> {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join(IGNORE_FILE), bytes).unwrap();
        SkipRules::load(home.path(), &[])
    }

    #[test]
    fn scratch_is_skipped_only_at_the_top_and_ssh_everywhere() {
        let rules = SkipRules::new(&[], "").unwrap();
        assert_eq!(why(&rules, "scratch/a/b"), Some(Rule::Top("scratch")));
        assert_eq!(why(&rules, "project/datasets/a"), None);
        assert_eq!(why(&rules, "old/.ssh/id"), Some(Rule::Always(".ssh")));
        for junk in ["a.c~", "x/#a.c#", ".#a.c", ".a.c.swp", ".nfs000000012f"] {
            assert_eq!(why(&rules, junk), Some(Rule::EditorJunk), "{junk}");
        }
        for wanted in ["a.swp", "#a", "~", ".nfsrc", "backup~/a"] {
            assert_eq!(why(&rules, wanted), None, "{wanted}");
        }
    }

    #[test]
    fn a_user_cannot_take_back_what_the_site_skips() {
        let rules = SkipRules::new(&[".aws".into()], "*.log\n!keep.log\n!.aws\n!.ssh").unwrap();
        assert_eq!(why(&rules, ".aws/key"), Some(Rule::SiteList(".aws".into())));
        assert_eq!(why(&rules, ".ssh/id"), Some(Rule::Always(".ssh")));
        assert_eq!(why(&rules, "a.log"), Some(Rule::IgnoreFile("*.log".into())));
        assert_eq!(why(&rules, "a/keep.log"), None);
    }

    #[test]
    fn an_ignore_file_saved_on_windows_means_the_same() {
        let text = "\u{feff}data/\r\n\r\n# old\r\n/big.bin  \r\n";
        let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes().to_vec(), utf16] {
            let rules = loaded(&bytes).unwrap();
            assert!(why(&rules, "x/data/a").is_some());
            assert!(why(&rules, "big.bin").is_some());
            assert_eq!(why(&rules, "x/big.bin"), None);
        }
    }

    #[test]
    fn an_ignore_file_in_an_unknown_encoding_is_refused_rather_than_misread() {
        for bytes in [&b"caf\xe9/"[..], b"d\0a\0t\0a\0"] {
            assert!(
                loaded(bytes)
                    .unwrap_err()
                    .to_string()
                    .contains("Save it as UTF-8")
            );
        }
    }

    #[test]
    fn a_pattern_typed_as_a_shell_path_is_anchored() {
        let rules = SkipRules::new(&[], "./a\n~/b/\n*.c\n!./keep.c").unwrap();
        for (path, skipped) in [
            ("a", true),
            ("b/x", true),
            ("x/a", false),
            ("keep.c", false),
        ] {
            assert_eq!(why(&rules, path).is_some(), skipped, "{path}");
        }
    }

    #[test]
    fn a_bad_pattern_is_named_by_its_line() {
        let error = SkipRules::new(&[], "ok\n[z-a]").unwrap_err().to_string();
        assert!(error.starts_with(".azsyncignore: line 2"), "{error}");
    }
}
