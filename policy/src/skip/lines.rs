//! Turns the lines that people type in a skip list into gitignore patterns that mean what they meant.
//!
//! git lets a shell path or a pattern with a comment match nothing, in silence. Here that would
//! send to Azure what the user meant to keep at the site, so a line that is in doubt is refused.

use std::path::{Path, PathBuf};

use crate::passwd::{User, own_uid};

/// Where a list lies, which is what its paths are read against.
pub struct Place<'a> {
    /// With every symlink resolved. The site's list is for every home, and has none.
    pub home: Option<&'a Path>,
    /// Relative to the home.
    pub folder: &'a Path,
}

impl Place<'_> {
    /// The pattern for a line, which is empty for a comment.
    pub fn pattern(&self, line: &str) -> Result<String, String> {
        // A last space that is escaped is part of a name.
        let line = match line.ends_with("\\ ") {
            true => line.trim_start(),
            false => line.trim(),
        };
        if line.is_empty() || line.starts_with('#') {
            return Ok(String::new());
        }
        let (negation, typed) = line.split_at(line.starts_with('!').into());
        let typed = typed.trim_start();
        if let Some(name) = self.literal(typed) {
            return Ok(format!("{negation}{name}"));
        }
        let typed = without_comment(typed)?;
        // rsync's way to say the same.
        let typed = typed.strip_prefix("- ").unwrap_or(typed);
        let typed = expanded(&with_slashes(&unquoted(typed)))?;
        let pattern = match self.literal(&typed) {
            Some(name) => name,
            None => self.past_links(self.anchored(&typed)?),
        };
        Ok(format!("{negation}{pattern}"))
    }

    /// For a line that is the very name of something, whatever its characters might otherwise mean.
    fn literal(&self, typed: &str) -> Option<String> {
        let is_odd = typed.contains(['#', '$', '"', '\'', ' ', '[']);
        let path = self
            .anchored(typed)
            .ok()
            .filter(|path| is_odd && self.has(path))?;
        Some(self.past_links(path).replace('[', "\\["))
    }

    /// A link is copied as a link, so a path that goes through one means the place where it leads.
    fn past_links(&self, pattern: String) -> String {
        let resolved = || {
            let top = self.home?.join(self.folder);
            let (way, name) = pattern.trim_start_matches('/').rsplit_once('/')?;
            let real = top.join(way).canonicalize().ok()?;
            let inside = real.strip_prefix(&top).ok()?.to_str()?;
            (inside != way && !inside.is_empty()).then(|| format!("/{inside}/{name}"))
        };
        resolved().unwrap_or(pattern)
    }

    /// Whether the folder has something of exactly this name.
    fn has(&self, name: &str) -> bool {
        let path = |home: &Path| home.join(self.folder).join(name.trim_start_matches('/'));
        self.home
            .is_some_and(|home| path(home).symlink_metadata().is_ok())
    }

    fn anchored(&self, typed: &str) -> Result<String, String> {
        let in_home = self.in_home(typed)?;
        let path = in_home.as_deref().unwrap_or(typed);
        let mut names: Vec<_> = path.split('/').filter(|n| !["", "."].contains(n)).collect();
        if names.contains(&"..") {
            return Err("`..` leads out of what this file governs. Write the path from ~/".into());
        }
        if in_home.is_some() {
            if !PathBuf::from_iter(&names).starts_with(self.folder) {
                return Err("it is not in this file's folder. Put it in ~/.azsyncignore".into());
            }
            names.drain(..self.folder.iter().count());
        }
        let is_anchored = in_home.is_some() || typed.starts_with('/') || typed.starts_with("./");
        if names.is_empty() {
            return Ok("/*".into());
        }
        let start = if is_anchored { "/" } else { "" };
        let end = if typed.ends_with('/') { "/" } else { "" };
        Ok(format!("{start}{}{end}", names.join("/")))
    }

    /// The rest of a path that starts with some spelling of the home.
    fn in_home(&self, typed: &str) -> Result<Option<String>, String> {
        let (first, rest) = typed.split_once('/').unwrap_or((typed, ""));
        if typed.starts_with("~/") || (first.starts_with('~') && first[1..] == user_name()) {
            return Ok(Some(rest.into()));
        }
        let is_name = |name: &str| name.starts_with(char::is_alphabetic) && !name.contains('*');
        let is_drive = first.len() == 2 && first.ends_with(':');
        if !rest.is_empty() && (is_drive || first.strip_prefix('~').is_some_and(is_name)) {
            return Err("that is not in your home. Write ~/PATH".into());
        }
        let Some(home) = self.home.filter(|_| typed.starts_with('/')) else {
            return Ok(None);
        };
        let (mut start, mut after) = (PathBuf::new(), Path::new(typed).iter());
        while let Some(name) = after.next() {
            start.push(name);
            match start.canonicalize() {
                Ok(real) if real == home => {
                    return Ok(Some(after.as_path().to_string_lossy().into()));
                }
                Ok(_) => {}
                Err(_) => break,
            }
        }
        // As the machines spell it, or as another cluster did.
        let names: Vec<_> = typed.split('/').filter(|name| !name.is_empty()).collect();
        let homes = names
            .iter()
            .position(|name| ["home", "homes", "users", "Users"].contains(name));
        if let Some(at) = homes.filter(|at| names.len() > at + 2 && !self.has(names[0])) {
            let own = (at + 1..names.len()).find(|at| names[*at] == user_name());
            let rest = own.map(|at| names[at + 1..].join("/"));
            let why = format!("that is not your home, {}. Write ~/PATH", home.display());
            return rest.map(Some).ok_or(why);
        }
        Ok(None)
    }
}

fn user_name() -> String {
    let user = User::from_uid(own_uid()).ok().flatten();
    user.map_or("\0".into(), |user| user.name)
}

fn without_comment(typed: &str) -> Result<&str, String> {
    let quoted = typed.chars().next().filter(|first| "\"'".contains(*first));
    let quoted = quoted.and_then(|quote| typed[1..].find(quote)).unwrap_or(0);
    let marks = typed.match_indices('#').filter(|(at, _)| *at > quoted);
    let is_mark = |(before, comment): &(&str, &str)| {
        before.ends_with(char::is_whitespace)
            || before.ends_with('/') && !comment[1..].contains(['#', '*', '/'])
    };
    let Some((before, comment)) = marks.map(|(at, _)| typed.split_at(at)).find(is_mark) else {
        return Ok(typed);
    };
    let pattern = before.trim_end();
    let is_plain = !comment[1..].starts_with(|next: char| !next.is_whitespace())
        || pattern.ends_with(['/', '"', '\''])
        || &before[pattern.len()..] != " ";
    match is_plain && pattern != before {
        true => Ok(pattern),
        false => Err(format!(
            "`{comment}` may be a comment or part of a name. Give a comment a line of its own, \
             and write \\# in a name"
        )),
    }
}

/// Takes the quotes from `"my data"`, `'my data'/` and `"$HOME"/data`.
fn unquoted(typed: &str) -> String {
    let quote = typed.chars().next().filter(|first| "\"'".contains(*first));
    match quote.and_then(|quote| typed[1..].split_once(quote)) {
        Some((inside, rest)) => format!("{inside}{rest}"),
        None => typed.into(),
    }
}

/// A backslash that has nothing to escape is Windows's slash.
fn with_slashes(typed: &str) -> String {
    let (mut plain, mut letters) = (String::new(), typed.chars().peekable());
    while let Some(letter) = letters.next() {
        // Windows has no name with a `*`, and `data\*` is how it means a folder's files.
        let after_name = plain.ends_with(char::is_alphanumeric);
        let escapable = |next: &char| {
            !(next.is_alphanumeric() || "._".contains(*next) || *next == '*' && after_name)
        };
        match (letter == '\\').then(|| letters.next_if(escapable)) {
            Some(Some(escaped)) => plain.extend([letter, escaped]),
            Some(None) => plain.push('/'),
            None => plain.push(letter),
        }
    }
    plain
}

/// Fills in `$HOME` and `$USER`. Names such as `*$py.class` and `$RECYCLE.BIN` are no variables.
fn expanded(typed: &str) -> Result<String, String> {
    let mut typed = typed.to_owned();
    for spelling in ["${USER}", "$USER", "${LOGNAME}", "$LOGNAME"] {
        if typed.contains(spelling) {
            typed = typed.replace(spelling, &user_name());
        }
    }
    let (first, rest) = typed.split_once('/').unwrap_or((&typed, ""));
    if ["$home", "${home}"].contains(&first.to_lowercase().as_str()) {
        typed = format!("~/{rest}");
    }
    let names: Vec<_> = typed.trim_end_matches('/').split('/').collect();
    for (at, name) in names.iter().enumerate() {
        let Some(word) = name.strip_prefix('$').filter(|word| !word.is_empty()) else {
            continue;
        };
        let is_all = |kind: fn(char) -> bool| {
            let mut letters = word.chars();
            letters.all(|c| kind(c) || c.is_ascii_digit() || c == '_')
        };
        if word.starts_with(['{', '('])
            || is_all(char::is_uppercase)
            || is_all(char::is_alphabetic) && at + 1 < names.len()
        {
            return Err(format!(
                "{name} differs from shell to shell. Write the path, or \\$ in a name"
            ));
        }
    }
    Ok(typed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads `line` in a folder of a home that `{link}` also leads to.
    fn read(folder: &str, line: &str) -> Result<String, String> {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let (home, link) = (top.join("real"), top.join("link"));
        std::fs::create_dir_all(home.join("Run #1")).unwrap();
        std::fs::create_dir_all(home.join("deep/scan [2024]")).unwrap();
        std::os::unix::fs::symlink("deep", home.join("short")).unwrap();
        std::os::unix::fs::symlink(&home, &link).unwrap();
        let place = Place {
            home: Some(&home),
            folder: Path::new(folder),
        };
        place.pattern(
            &line
                .replace("{home}", home.to_str().unwrap())
                .replace("{link}", link.to_str().unwrap())
                .replace("{user}", &user_name()),
        )
    }

    #[test]
    fn every_spelling_of_a_folder_in_the_home_names_it() {
        for line in [
            "{home}/patients/",
            "{link}//patients/",
            "/home/{user}/patients/",
            "/home/$USER/patients/",
            "/gpfs/home/geology/{user}/patients/",
            "~/patients/",
            "~{user}/patients/",
            "$HOME/patients/",
            "${HOME}/patients/  # note",
            "\"$HOME\"/patients/ #note",
            "'~/patients/'",
            "  ./patients/\t",
            ".\\patients\\",
            "- /patients/",
        ] {
            assert_eq!(read("", line).as_deref(), Ok("/patients/"), "{line}");
        }
        for (line, pattern) in [
            ("patients\\*.csv", "patients/*.csv"),
            ("~/Run #1", "/Run #1"),
            ("'Run # 2'  # quoted", "Run # 2"),
            ("deep/scan [2024]", "deep/scan \\[2024]"),
            ("~/short/pt", "/deep/pt"),
            ("short/", "/deep/"),
            ("pt_$USER", &format!("pt_{}", user_name())),
        ] {
            assert_eq!(read("", line).as_deref(), Ok(pattern));
        }
        assert_eq!(read("p/q", "~/p/q/a*").as_deref(), Ok("/a*"));
        assert_eq!(read("", "! $HOME/a # mine").as_deref(), Ok("!/a"));
    }

    #[test]
    fn a_pattern_that_git_reads_well_is_left_as_it_is() {
        for line in [
            "*$py.class",
            "$RECYCLE.BIN/",
            "~$*",
            "\\#*#",
            "a\\ ",
            "a \\#1",
            "Run #1",
            "/build",
            "$tf/",
            "x/#*#",
            "/home",
            "/tmp/x",
            "docs/**/*.pdf",
            "!keep.log",
        ] {
            assert_eq!(read("", line).as_deref(), Ok(line));
        }
    }

    #[test]
    fn a_line_that_is_in_doubt_is_refused() {
        for (folder, line, why) in [
            ("", "patients #note", "may be a comment"),
            ("", "$DATA/patients", "Write the path"),
            ("", "/home/somebody-else/patients", "not your home"),
            ("", "$data/patients", "Write the path"),
            ("", "$(pwd)/patients", "Write the path"),
            ("", "patients/#note", "may be a comment"),
            ("", "~somebody/patients", "not in your home"),
            ("", "C:\\Users\\me\\patients", "not in your home"),
            ("p", "../patients", "leads out"),
            ("p", "~/patients", "not in this file's folder"),
        ] {
            assert!(read(folder, line).unwrap_err().contains(why), "{line}");
        }
    }
}
