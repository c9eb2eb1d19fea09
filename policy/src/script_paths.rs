//! The paths that a shell script plainly names.
//!
//! A job is refused for one of them, so whatever is in doubt is marked as not sure, or left out.

use std::collections::HashMap;
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::str::Chars;

use crate::user_home::without_dots;

const MOST_WORDS: usize = 2000;
const LONGEST_WORD: usize = 4096;

/// Stands for a part of a word that is known only when the script runs.
const UNKNOWN: char = '\0';

/// Their arguments are text, or paths that are tested, may be absent, or are on another host.
const HARMLESS: [&str; 22] = [
    ":", "[", "[[", "alias", "basename", "dirname", "echo", "eval", "logger", "mail", "printf",
    "readlink", "realpath", "rm", "sbatch", "scontrol", "sed", "ssh", "test", "trap", "true",
    "unset",
];

/// A missing path is nothing to these, as in `module use` or `grep PATTERN`, or is a container's.
const LENIENT: [&str; 9] = [
    "apptainer",
    "awk",
    "conda",
    "docker",
    "grep",
    "ln",
    "module",
    "podman",
    "singularity",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// Absolute. Of a word with a pattern or an unknown variable in it, the folder before that.
    pub path: PathBuf,
    /// Whether the script uses it whatever happens, and has no way to do without.
    pub is_sure: bool,
}

#[derive(Default)]
struct Reader {
    variables: HashMap<String, String>,
    /// `None` after a `cd`.
    folder: Option<PathBuf>,
    /// Of `if`s, loops, functions and the like.
    depth: usize,
    /// A line that may or may not run has ended the script.
    may_have_ended: bool,
    found: Vec<Named>,
}

enum Token {
    Word(String),
    And,
    Or,
    /// Between two commands that both run.
    Next,
    Open,
    Close,
}

/// Empty for a script in another language.
pub fn named_in(script: &str, user: &str, home: &Path, folder: &Path) -> Vec<Named> {
    let first = script.lines().next().unwrap_or_default();
    let is_shell = |word| ["sh", "bash", "dash", "ksh", "zsh"].contains(&word);
    if first.starts_with("#!") && !first.split(['/', ' ', '\t']).any(is_shell) {
        return Vec::new();
    }
    let known = [
        ("HOME", home.to_string_lossy()),
        ("USER", user.into()),
        ("LOGNAME", user.into()),
    ];
    let mut reader = Reader {
        variables: known.map(|(name, it)| (name.into(), it.into())).into(),
        folder: Some(folder.into()),
        ..Reader::default()
    };
    let mut text = script.chars().peekable();
    while text.peek().is_some() && reader.found.len() < MOST_WORDS {
        let line = reader.line(&mut text);
        reader.judge(&line);
    }
    reader.found.truncate(MOST_WORDS);
    reader.found
}

/// What a task of Nextflow's links or copies into its folder, which it does only once its job runs.
pub fn staged_by_nextflow(script: &str, folder: &Path) -> Vec<PathBuf> {
    let lines = script.lines().skip_while(|line| *line != "nxf_stage() {");
    let lines = lines.skip(1).take_while(|line| *line != "}");
    let named = lines.flat_map(|line| named_in(line, "", folder, folder));
    named.map(|it| it.path).collect()
}

/// `need` is the path, or the nearest folder above it that exists.
pub fn refusal_for(path: &Path, need: &Path) -> String {
    let [path, need] = [path, need].map(|it| without_dots(it).to_string_lossy().into_owned());
    let need = for_directive(&need);
    format!(
        "The script uses {path}, which the job will not have in Azure. Add the line `#SBATCH --needs={need}`."
    )
}

/// `sbatch` has quotes and backslashes, but unlike a shell it obeys a backslash in either quote.
pub fn for_directive(text: &str) -> String {
    match text.contains(|c: char| c.is_whitespace() || "#'\"\\".contains(c)) {
        true => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        false => text.into(),
    }
}

type Text<'a> = Peekable<Chars<'a>>;

fn until(text: &mut Text, end: char) -> String {
    text.take_while(|c| *c != end).collect()
}

impl Reader {
    /// Up to a `;` or a line's end, and past any here-document.
    fn line(&self, text: &mut Text) -> Vec<Token> {
        let (mut tokens, mut documents) = (Vec::new(), Vec::new());
        while let Some(c) = text
            .next_if(|c| " \t\r\n;#&|()<>".contains(*c))
            .or_else(|| {
                text.peek()?;
                tokens.push(Token::Word(self.word(text)));
                Some(' ')
            })
        {
            let goes_on = matches!(tokens.last(), Some(Token::And | Token::Or));
            match c {
                '#' => while text.next_if(|c| *c != '\n').is_some() {},
                '\n' if !goes_on => break,
                ';' if documents.is_empty() => break,
                '&' if text.next_if_eq(&c).is_some() => tokens.push(Token::And),
                '|' if text.next_if_eq(&c).is_some() => tokens.push(Token::Or),
                '>' => drop(text.next_if(|c| "&|".contains(*c))),
                '&' if text.peek() == Some(&'>') => {}
                '&' | '|' | ';' => tokens.push(Token::Next),
                '(' => tokens.push(Token::Open),
                ')' => tokens.push(Token::Close),
                '<' if text.next_if_eq(&'<').is_some() => {
                    let is_string = text.next_if_eq(&'<').is_some();
                    while text.next_if(|c| "- \t".contains(*c)).is_some() {}
                    let end = self.word(text);
                    documents.extend((!is_string).then_some(end));
                }
                _ => {}
            }
        }
        for end in documents {
            while text.peek().is_some() && until(text, '\n').trim() != end {}
        }
        tokens
    }

    fn word(&self, text: &mut Text) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
        if text.next_if_eq(&'~').is_some() {
            match text.peek().is_none_or(|c| "/ \t\n;".contains(*c)) {
                true => word += &self.variables["HOME"],
                false => word.push(UNKNOWN),
            }
        }
        while let Some(c) = text.next_if(|c| is_quoted || !" \t\r\n;&|()<>".contains(*c)) {
            match c {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => word += &until(text, '\''),
                '\\' => word.extend(text.next().filter(|c| *c != '\n')),
                '`' => {
                    until(text, '`');
                    word.push(UNKNOWN);
                }
                '$' => match self.variable(text).filter(|_| word.len() < LONGEST_WORD) {
                    Some(value) => word += value,
                    None => word.push(UNKNOWN),
                },
                '*' | '?' | '[' | '{' if !is_quoted && word.contains('/') => word.push(UNKNOWN),
                c => word.push(c),
            }
        }
        word
    }

    fn variable(&self, text: &mut Text) -> Option<&String> {
        let name: String = match text.next_if(|c| "{(".contains(*c)) {
            Some('{') => until(text, '}'),
            Some(_) => {
                let mut open = 1;
                text.find(|c| {
                    open += i32::from(*c == '(') - i32::from(*c == ')');
                    open == 0
                });
                return None;
            }
            None => {
                std::iter::from_fn(|| text.next_if(|c| c.is_alphanumeric() || *c == '_')).collect()
            }
        };
        self.variables.get(&name)
    }

    fn judge(&mut self, line: &[Token]) {
        let count = |is: fn(&Token) -> bool| line.iter().filter(|token| is(token)).count();
        // `cd X && run` and `cd X || exit 1` are no use without X.
        let gives_up = matches!(line, [.., Token::Or, Token::Word(exit), Token::Word(code)] if exit == "exit" && code != "0")
            || matches!(line, [.., Token::Or, Token::Word(exit)] if exit == "exit");
        let mut has_condition = count(|it| matches!(it, Token::Or)) > usize::from(gives_up);
        self.depth += count(|it| matches!(it, Token::Open));
        for command in line.split_inclusive(|token| !matches!(token, Token::Word(_))) {
            let words = command.iter().filter_map(|token| match token {
                Token::Word(word) if !word.is_empty() => Some(word.as_str()),
                _ => None,
            });
            let words = Vec::from_iter(words);
            let is_asked =
                matches!(command.last(), Some(Token::And)) && words.first() != Some(&"cd");
            self.command(&words, has_condition || is_asked);
            has_condition |= matches!(command.last(), Some(Token::And | Token::Or));
        }
        // The patterns of a `case` close what they never opened.
        let closed = count(|it| matches!(it, Token::Close));
        self.depth -= closed
            .min(count(|it| matches!(it, Token::Open)))
            .min(self.depth);
    }

    fn command(&mut self, mut words: &[&str], has_condition: bool) {
        let mut is_sure = !has_condition && !self.may_have_ended;
        while let [first, rest @ ..] = words {
            match *first {
                "if" | "case" | "for" | "while" | "until" | "select" | "{" => self.depth += 1,
                "fi" | "esac" | "done" | "}" => self.depth = self.depth.saturating_sub(1),
                "function" => self.depth += usize::from(rest.contains(&"{")),
                "!" => is_sure = false,
                "then" | "else" | "elif" | "do" | "export" | "local" | "readonly" | "declare" => {}
                word => match word.split_once('=').filter(|(name, _)| is_variable(name)) {
                    Some((name, value)) => {
                        let is_known = !has_condition && self.depth == 0;
                        let value = if is_known {
                            value.into()
                        } else {
                            UNKNOWN.into()
                        };
                        self.variables.insert(name.into(), value);
                    }
                    None => break,
                },
            }
            words = rest;
        }
        let Some(program) = words.first().and_then(|it| it.rsplit('/').next()) else {
            return;
        };
        self.may_have_ended |= program == "exit" && words.get(1).is_none_or(|code| *code == "0");
        if HARMLESS.contains(&program) {
            return;
        }
        is_sure &= self.depth == 0 && !words.iter().any(|word| LENIENT.contains(word));
        let paths = Vec::from_iter(words.iter().filter_map(|word| self.path_in(word)));
        self.found
            .extend(paths.into_iter().map(|path| Named { path, is_sure }));
        if ["cd", "pushd", "popd", "source", "."].contains(&program) {
            self.folder = None;
        }
    }

    fn path_in(&self, word: &str) -> Option<PathBuf> {
        let word = word.split_once('=').map_or(word, |(_, value)| value);
        let known = match word.split_once(UNKNOWN) {
            Some((start, _)) => &start[..=start.rfind('/')?],
            None => word,
        };
        if known.is_empty() || known.starts_with('-') || known.contains([':', ',', '\n']) {
            return None;
        }
        match known.starts_with('/') {
            true => Some(known.into()),
            false => Some(self.folder.as_ref()?.join(known)),
        }
    }
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sure(script: &str) -> Vec<String> {
        let all = named_in(
            script,
            "ann",
            "/home/ann".as_ref(),
            "/home/ann/run".as_ref(),
        );
        let sure = all
            .into_iter()
            .filter(|it| it.is_sure && it.path.starts_with("/p"));
        sure.map(|it| it.path.display().to_string()).collect()
    }

    #[test]
    fn a_path_that_the_script_cannot_do_without_is_found_however_it_is_spelt() {
        for (script, path) in [
            ("#!/bin/bash\r\ncd /p/lab\r\n", "/p/lab"),
            ("cd /p/lab && ./run", "/p/lab"),
            ("cd /p/lab || exit 1", "/p/lab"),
            ("cat '/p/a b' | wc", "/p/a b"),
            ("run --input=\"/p/$USER/x\" 2>&1", "/p/ann/x"),
            ("D=/p/lab; export E=${D}/x\nsort <$E", "/p/lab/x"),
            ("run \\\n  >/p/out/$SLURM_JOB_ID.txt", "/p/out/"),
            ("wc /p/data/*.csv # and /p/other", "/p/data/"),
            (
                "if true; then :; fi\nf() { :; }\n/p/bin/tool",
                "/p/bin/tool",
            ),
            ("cat <<'E' >x\n/p/no\nE\nsource /p/env.sh", "/p/env.sh"),
        ] {
            assert_eq!(sure(script), [path], "{script}");
        }
    }

    #[test]
    fn a_script_that_can_do_without_a_path_is_not_held_to_it() {
        for script in [
            "# cd /p/lab\n#SBATCH --comment=/p/lab",
            "echo 'see /p/lab'; echo /p/lab; printf '%s' \"\n/p/x\"",
            "[ -d /p/lab ] && cd /p/lab",
            "cp /p/cache . || true",
            "cp /p/cache . ||\n true",
            "if [ -e /p/lab ]\nthen\n  cd /p/lab\nelse\n  cd ~\nfi",
            "case $HOST in\n login) cd /p/lab ;;\n *) cat /p/x ;;\nesac",
            "unused() {\n  cd /p/lab\n}",
            "function unused {\n  cd /p/lab\n}",
            "export DATA=/p/lab PATH=/p/bin:$PATH",
            "D=/p/a; test -d $D || D=~/a; cd $D",
            "scp host:/p/x .; ssh host ls /p/x; rm -f /p/x",
            "srun apptainer exec x.sif /p/inside",
            "cat <<E\n/p/lab\nE",
            "test -e /site || exit 0\ncd /p/lab",
            "x=$(cat /p/x 2>/dev/null)",
            "#!/usr/bin/env python3\n/p/lab",
            "cat '/p/unclosed\n",
        ] {
            assert_eq!(sure(script), [""; 0], "{script}");
        }
    }

    #[test]
    fn what_nextflow_stages_is_found_in_each_of_its_modes() {
        let script = "ls /p/no\nnxf_stage() {\n    true\n    # stage /p/no\n    rm -f a\n    \
                      ln -s /p/my\\ reads a\n    mkdir -p d && cp -fRL /p/b d/b\n    ln -s ../c c\n}\nls /p/no";
        let mut staged = staged_by_nextflow(script, "/w/t".as_ref());
        staged.retain(|path| !without_dots(path).starts_with("/w/t"));
        assert_eq!(
            staged,
            ["/p/my reads", "/p/b", "/w/t/../c"].map(PathBuf::from)
        );
    }

    #[test]
    fn a_relative_path_counts_until_the_script_moves() {
        let all = named_in(
            "cat ../a ~/b; cd x; cat c",
            "u",
            "/h".as_ref(),
            "/p/q".as_ref(),
        );
        let has = |path: &str| all.iter().any(|it| it.path == Path::new(path));
        assert!(has("/p/q/../a") && has("/h/b") && !has("/p/q/c"));
    }
}
