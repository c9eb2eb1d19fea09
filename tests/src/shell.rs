//! Commands and files as one user on one host of a sandbox.

use std::fmt;
use std::io::Write;
use std::process::{Command, Output, Stdio};

use azburst_sandbox::Handle;

/// Runs bash scripts, starting in the user's home.
pub struct Shell<'a> {
    pub(crate) sandbox: &'a Handle,
    pub(crate) host: String,
    pub(crate) user: String,
}

#[derive(Debug)]
pub struct Outcome {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobId(pub u32);

impl JobId {
    /// From what `sbatch --parsable` prints.
    #[track_caller]
    pub fn of(said: &str) -> Self {
        let id = said.trim().parse();
        Self(id.unwrap_or_else(|_| panic!("{said:?} is not a job id")))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Shell<'_> {
    /// The script as a command, for a test that spawns it itself. Added arguments are `$1` and on.
    #[track_caller]
    pub fn command(&self, script: &str) -> Command {
        let mut command = self.sandbox.command(&self.host, &self.user).unwrap();
        command
            .args(["bash", "-c", script, "bash"])
            .stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Outcome {
        self.command(script).output().unwrap().into()
    }

    #[track_caller]
    pub fn run_with_input(&self, script: &str, input: impl AsRef<[u8]>) -> Outcome {
        feed(&mut self.command(script), input.as_ref())
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.expect(script, self.run(script))
    }

    /// Writes a file, and makes its folder.
    #[track_caller]
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let mut write = self.command(r#"mkdir -p -- "$(dirname -- "$1")" && cat >"$1""#);
        self.expect(
            &format!("writing {path}"),
            feed(write.arg(path), content.as_ref()),
        );
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        let output = self.command(r#"cat -- "$1""#).arg(path).output().unwrap();
        self.expect(&format!("reading {path}"), output.into())
    }

    #[track_caller]
    pub fn exists(&self, path: &str) -> bool {
        self.command(r#"test -e "$1""#)
            .arg(path)
            .status()
            .unwrap()
            .success()
    }

    /// Runs `sbatch --parsable ARGUMENTS`, which must succeed.
    #[track_caller]
    pub fn submit(&self, arguments: &str) -> JobId {
        JobId::of(&self.ok(&format!("sbatch --parsable {arguments}")))
    }

    #[track_caller]
    fn expect(&self, what: &str, outcome: Outcome) -> String {
        assert!(
            outcome.succeeded(),
            "{}@{}: {what}: {outcome:#?}",
            self.user,
            self.host
        );
        outcome.stdout
    }
}

/// Runs a command to its end on `input`.
pub fn feed(command: &mut Command, input: &[u8]) -> Outcome {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        // A command may end without reading its input; its outcome says whether that was a failure.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap().into()
    })
}
