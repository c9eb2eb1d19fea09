//! The user's lines of shell: whether bash can read them, and whether they need a shell of their own.

use std::time::Duration;

use subprocess::{Exec, NullFile, Redirection};

const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

/// A launcher would look for a program of this name.
const SHELL_WORDS: [&str; 10] = [
    "!", ".", "[[", "cd", "command", "eval", "exec", "export", "source", "time",
];

/// Why these lines cannot be part of a script. `earlier` is what the script runs before them.
pub fn check(lines: &str, earlier: &str) -> Result<(), String> {
    if lines
        .lines()
        .any(|it| it.trim_start().starts_with("#SBATCH"))
    {
        return Err(
            "a #SBATCH line has no effect here. Remove it, and add it to the top of \
                    the finished script if nothing here asks for the same"
                .into(),
        );
    }
    if lines.chars().rev().take_while(|c| *c == '\\').count() % 2 == 1 {
        return Err("its last line ends in a backslash, and nothing follows".into());
    }
    // bash -n runs nothing, so not the `shopt` that makes such patterns legal either.
    let has_patterns = [lines, earlier].iter().any(|it| it.contains("extglob"));
    let bash = Exec::cmd("/bin/bash")
        .args(&[
            "--norc",
            if has_patterns { "-O" } else { "+O" },
            "extglob",
            "-n",
        ])
        .env_clear()
        .stdin(Redirection::Pipe)
        .stdout(NullFile)
        .stderr(Redirection::Pipe)
        .popen();
    let mut bash = bash.map_err(|_| "it cannot be checked, since bash does not start here")?;
    let talk = bash.communicate_start(Some(format!("{lines}\n").into_bytes()));
    let Ok((_, said)) = talk.limit_time(CHECK_TIMEOUT).read_string() else {
        let _ = bash.kill();
        return Err("it takes bash too long to read. Put it in a file, and run that".into());
    };
    // An unfinished here-document is only a warning, and would swallow the rest of the script.
    match said.unwrap_or_default().lines().next() {
        None if bash.wait().is_ok_and(|status| status.success()) => Ok(()),
        None => Err("bash cannot read it".into()),
        Some(first) => Err(plainly(first.trim_start_matches("/bin/bash: "))),
    }
}

fn plainly(complaint: &str) -> String {
    let wanted = complaint.split_once("looking for matching `");
    match wanted.and_then(|(_, rest)| rest.chars().next()) {
        Some(mark) => format!("a closing {mark} is missing"),
        None => format!(
            "bash cannot read it, at {}",
            azburst_text::one_line(complaint, 200)
        ),
    }
}

/// The comments and blank lines at the top, and the rest.
pub fn split_comments(lines: &str) -> (&str, &str) {
    let is_comment = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let comments = lines.split_inclusive('\n').take_while(is_comment);
    lines.split_at(comments.map(str::len).sum())
}

/// Without comments, and with `_` for what is quoted or escaped.
fn outline(lines: &str) -> String {
    let (mut outline, mut rest) = (String::new(), lines.chars().peekable());
    while let Some(c) = rest.next() {
        match c {
            '#' if outline.is_empty() || outline.ends_with(char::is_whitespace) => {
                while rest.next_if(|next| *next != '\n').is_some() {}
            }
            '\\' => outline.extend(rest.next().map(|_| '_')),
            '\'' | '"' => {
                while let Some(inner) = rest.next().filter(|inner| *inner != c) {
                    rest.next_if(|_| (c, inner) == ('"', '\\'));
                }
                outline.push('_');
            }
            _ => outline.push(c),
        }
    }
    outline.trim().into()
}

/// The words that start its commands, or at least those outside loops and conditions.
pub fn programs(lines: &str) -> Vec<String> {
    let outline = outline(lines);
    let commands = outline.split([';', '&', '|', '\n']);
    let firsts = commands.filter_map(|it| it.split_whitespace().next());
    firsts.map(String::from).collect()
}

/// Whether it is more than one program with its arguments and redirections.
pub fn is_compound(lines: &str) -> bool {
    let outline = outline(lines).replace(">&", ">").replace("&>", ">");
    let first = outline.split_whitespace().next().unwrap_or_default();
    outline.contains([';', '&', '|', '(', '\n'])
        || SHELL_WORDS.contains(&first)
        || (first.contains('=') && !first.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_launcher_would_take_whole_is_not_compound() {
        for lines in [
            "./a <in >out 2>&1",
            "./a 'x;y' \"\\\"|\" # b && c",
            "# it's\n./a \\\n -v",
        ] {
            assert!(!is_compound(lines), "{lines}");
        }
        for lines in [
            "a && b",
            "a | b",
            "a\nb",
            "a # it's\nb",
            "N=1 a",
            "time a",
            "a '\\'; b",
        ] {
            assert!(is_compound(lines), "{lines}");
        }
    }

    #[test]
    fn what_would_spoil_the_rest_of_the_script_is_refused() {
        for lines in [
            "echo 'a",
            "a &&",
            "if a; then b",
            "cat <<END\na",
            "a \\",
            "#SBATCH -N2\na",
        ] {
            assert!(check(lines, "").is_err(), "{lines}");
        }
        assert_eq!(check("cat <<END\nit's\nEND", ""), Ok(()));
        assert_eq!(check("rm !(keep)", "shopt -s extglob"), Ok(()));
    }

    #[test]
    fn checking_runs_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("ran");
        let lines = format!("set +n\n: >{0}\nx=$(: >{0})", file.display());
        assert_eq!(check(&lines, ""), Ok(()));
        assert!(!file.exists());
    }
}
