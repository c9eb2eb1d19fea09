//! Changes to this host, which are shown and then made, or only shown.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use similar::TextDiff;

use crate::files;

/// The work goes on if nobody reads this.
pub fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// One file, as it is and as it should be. An empty one is a missing one.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: PathBuf,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl Edit {
    pub fn of(path: &Path, change: impl FnOnce(&[u8]) -> Vec<u8>) -> Result<Self> {
        let old = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let (path, new) = (path.into(), change(&old));
        Ok(Self { path, old, new })
    }

    pub fn is_needed(&self) -> bool {
        self.old != self.new
    }

    pub fn reversed(&self) -> Self {
        let Self { path, old, new } = self.clone();
        Self {
            path,
            old: new,
            new: old,
        }
    }

    pub fn diff(&self) -> String {
        let [old, new] = [&self.old, &self.new].map(|text| String::from_utf8_lossy(text));
        let name = self.path.to_string_lossy();
        let lines = TextDiff::from_lines(&old, &new);
        lines.unified_diff().header(&name, &name).to_string()
    }

    /// Keeps the file's owner and mode, and a link that leads to it.
    pub fn apply(&self) -> Result<()> {
        let path = &self.path;
        let failure = || format!("cannot write {}", path.display());
        ensure!(
            !Self::of(path, |_| self.old.clone())?.is_needed(),
            "{} has changed meanwhile. Run this again",
            path.display()
        );
        if self.new.is_empty() {
            return fs::remove_file(path).with_context(failure);
        }
        let Ok(real) = path.canonicalize() else {
            let folder = path.parent().map(fs::create_dir_all);
            folder.transpose().with_context(failure)?;
            return files::replace(path, &self.new, 0o644);
        };
        // In a container, /etc/hosts is a mount, which no other file can take the place of.
        let was = real.metadata()?;
        if was.dev() != real.with_file_name("").metadata()?.dev() {
            return fs::write(real, &self.new).with_context(failure);
        }
        files::replace(&real, &self.new, was.mode())?;
        chown(real, Some(was.uid()), Some(was.gid())).with_context(failure)
    }
}

/// Makes every edit, or none.
pub fn apply_all(edits: &[Edit]) -> Result<()> {
    for (done, edit) in edits.iter().enumerate() {
        if let Err(error) = edit.apply() {
            revert_all(&edits[..done])?;
            return Err(error);
        }
    }
    Ok(())
}

pub fn revert_all(edits: &[Edit]) -> Result<()> {
    (edits.iter().rev()).try_for_each(|edit| edit.reversed().apply())
}

/// Says each step, and takes it unless this is a dry run.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    pub dry_run: bool,
}

impl Steps {
    pub fn take(
        self,
        step: impl std::fmt::Display,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if self.dry_run {
            say(format_args!("Would {step}."));
            return Ok(());
        }
        say(format_args!("Will {step}."));
        work().with_context(|| format!("cannot {step}"))
    }
}

/// What the program printed.
pub fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {name}"))?;
    let [printed, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(
        output.status.success(),
        "{name}: {}",
        format!("{printed}{errors}").trim()
    );
    Ok(printed.into())
}

/// Whether it knows `LoadCredential=`.
pub fn systemd_has_credentials() -> Result<bool> {
    let printed = run(Command::new("systemctl").arg("--version"))?;
    let release = printed.split_whitespace().nth(1).unwrap_or_default();
    Ok(release.parse::<u32>()? >= 247)
}

pub fn systemctl(arguments: &[&str]) -> Result<()> {
    run(Command::new("systemctl").args(arguments)).map(drop)
}
