//! Turns the lines that people type in a skip list into gitignore patterns that mean what they meant.
//!
//! git lets a shell path or a pattern with a comment match nothing, in silence. Here that would
//! send to Azure what the user meant to keep at the site, so a line that is in doubt is refused.

use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User};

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
        if typed.contains(['#', '$', '"', '\'', ' ']) && self.has(typed) {
            return Ok(format!("{negation}{}", self.anchored(typed)?));
        }
        let typed = without_comment(typed)?;
        // rsync's way to say the same.
        let typed = typed.strip_prefix("- ").unwrap_or(typed);
        let typed = expanded(&with_slashes(&unquoted(typed)))?;
        Ok(format!("{negation}{}", self.anchored(&typed)?))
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
            let folder = self.folder.iter();
            if !names
                .iter()
                .take(folder.clone().count())
                .copied()
                .eq(folder.clone())
            {
                return Err("it is not in this file's folder. Put it in ~/.azsyncignore".into());
            }
            names.drain(..folder.count());
        }
        let is_anchored = in_home.is_some() || typed.starts_with('/') || typed.starts_with("./");
        Ok(match (names.is_empty(), is_anchored) {
            (true, _) => "/*".into(),
            (false, anchor) => format!(
                "{}{}{}",
                if anchor { "/" } else { "" },
                names.join("/"),
                if typed.ends_with('/') { "/" } else { "" }
            ),
        })
    }

    /// The rest of a path that starts with some spelling of the home.
    fn in_home(&self, typed: &str) -> Result<Option<String>, String> {
        let (first, rest) = typed.split_once('/').unwrap_or((typed, ""));
        if typed.starts_with("~/") || (first.starts_with('~') && first[1..] == user_name()) {
            return Ok(Some(rest.into()));
        }
        let Some(home) = self.home.filter(|_| typed.starts_with('/')) else {
            return Ok(None);
        };
        let path = Path::new(typed);
        let mut start = PathBuf::new();
        for name in path {
            start.push(name);
            match start.canonicalize() {
                Ok(real) if real == home => return Ok(after(path, &start)),
                Ok(_) => {}
                Err(_) => break,
            }
        }
        // As the machines spell it, or as another cluster did.
        if path.starts_with("/home") && path.iter().count() > 3 && !self.has("home") {
            let own = after(path, &Path::new("/home").join(user_name()));
            let why = format!("that is not your home, {}. Write ~/PATH", home.display());
            return own.map(Some).ok_or(why);
        }
        Ok(None)
    }
}

fn after(path: &Path, start: &Path) -> Option<String> {
    Some(path.strip_prefix(start).ok()?.to_str()?.into())
}

fn user_name() -> String {
    let user = User::from_uid(Uid::current()).ok().flatten();
    user.map_or("\0".into(), |user| user.name)
}

fn without_comment(typed: &str) -> Result<&str, String> {
    let marks = typed.match_indices('#').map(|(at, _)| typed.split_at(at));
    let mut marks = marks.filter(|(before, _)| before.ends_with(char::is_whitespace));
    let Some((before, comment)) = marks.next() else {
        return Ok(typed);
    };
    let pattern = before.trim_end();
    let is_plain = !comment[1..].starts_with(|next: char| !next.is_whitespace())
        || pattern.ends_with(['/', '"', '\''])
        || &before[pattern.len()..] != " ";
    match is_plain {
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
        let escapable = |next: &char| !next.is_alphanumeric() && !"._".contains(*next);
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
    let names = typed.split('/').enumerate().map(|(at, name)| {
        let Some(variable) = name.strip_prefix('$').map(|v| v.trim_matches(['{', '}'])) else {
            return Ok(name.into());
        };
        let is_capital = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        match variable.to_ascii_uppercase().as_str() {
            "HOME" if at == 0 && typed == name => Ok("~/".into()),
            "HOME" if at == 0 => Ok("~".into()),
            "USER" | "LOGNAME" => Ok(user_name()),
            _ if !variable.is_empty() && variable.chars().all(is_capital) => Err(format!(
                "{name} differs from shell to shell. Write the path, or \\$ in a name"
            )),
            _ => Ok(name.into()),
        }
    });
    Ok(names.collect::<Result<Vec<String>, _>>()?.join("/"))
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
            ("p", "../patients", "leads out"),
            ("p", "~/patients", "not in this file's folder"),
        ] {
            assert!(read(folder, line).unwrap_err().contains(why), "{line}");
        }
    }
}
