//! A site's home and an Azure home, and azsync run between them.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::tree::Tree;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_azsync");
const EXAMPLE: &str = include_str!("../../../azburst.yaml.example");

pub struct Homes {
    pub site: Tree,
    pub azure: Tree,
    /// Holds both, and whatever must lie outside them.
    pub top: Tree,
    /// The argument of `--azure-home`, or `None` to go by the configuration.
    pub azure_home: Option<OsString>,
    _cleanup: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A copy, and its sending and receiving side.
pub struct Way<'a> {
    pub words: &'static str,
    pub from: &'a Tree,
    pub to: &'a Tree,
}

/// Runs `check` on fresh homes for a push, and again for a pull.
pub fn both_ways(check: impl Fn(&Homes, Way)) {
    both_ways_on(Homes::new, check);
}

pub fn both_ways_on(make: impl Fn() -> Homes, check: impl Fn(&Homes, Way)) {
    for push in [true, false] {
        let homes = make();
        let way = homes.way(push);
        eprintln!("with {}", way.words);
        check(&homes, way);
    }
}

impl Homes {
    pub fn new() -> Self {
        let cleanup = tempfile::tempdir().unwrap();
        let top = Tree(cleanup.path().canonicalize().unwrap());
        let [site, azure] = ["site", "azure"].map(|name| {
            top.folder(name);
            Tree(top.at(name))
        });
        let azure_home = Some(azure.0.clone().into());
        Self {
            site,
            azure,
            top,
            azure_home,
            _cleanup: cleanup,
        }
    }

    pub fn way(&self, push: bool) -> Way<'_> {
        match push {
            true => Way {
                words: "push",
                from: &self.site,
                to: &self.azure,
            },
            false => Way {
                words: "pull ~",
                from: &self.azure,
                to: &self.site,
            },
        }
    }

    pub fn config(&self) -> PathBuf {
        self.top.at("azburst.yaml")
    }

    /// Adds a line to the `sync` section of the example configuration.
    pub fn set(&self, line: &str) {
        self.edit_config("\nsync:\n", &format!("\nsync:\n  {line}\n"));
    }

    pub fn edit_config(&self, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.config()).unwrap_or(EXAMPLE.into());
        assert!(text.contains(old), "{old}");
        std::fs::write(self.config(), text.replacen(old, new, 1)).unwrap();
    }

    /// Any program, in the user's environment. Root loses its right to ignore modes.
    pub fn program(&self, words: &[&str]) -> Command {
        let mut command = Command::new("setpriv");
        if rustix::process::geteuid().is_root() {
            command.arg("--bounding-set=-dac_override,-dac_read_search");
        }
        command.arg("--").args(words).current_dir(&self.site.0);
        command
            .env("HOME", &self.site.0)
            .env("AZBURST_CONFIG", self.config());
        command
            .env("SLURM_CONF", "/nonexistent")
            .env_remove("AZSYNC_REGION");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn command_under(&self, wrapper: &[&str], words: &str) -> Command {
        let mut command = self.program(&[wrapper, &[PROGRAM]].concat());
        if let Some(home) = &self.azure_home {
            command.arg("--azure-home").arg(home);
        }
        command.args(shlex::split(words).unwrap());
        command
    }

    pub fn command(&self, words: &str) -> Command {
        self.command_under(&[], words)
    }

    pub fn start(&self, words: &str) -> Running {
        Running(Some(self.command(words).spawn().unwrap()))
    }

    pub fn run(&self, words: &str) -> Outcome {
        self.command(words).output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> Outcome {
        self.run(words).exits(0)
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        self.ok(&format!("{words} --json")).json()
    }

    /// Runs a command that asks a question, and calls `answer` once it has.
    pub fn at_a_terminal(&self, words: &str, answer: impl FnOnce(&mut ChildStdin)) -> Outcome {
        let line = format!("stty cols 100 rows 24; '{PROGRAM}' {words} --azure-home ../azure");
        let mut script = self.program(&["script", "-qec", &line, "/dev/null"]);
        let script = script.env("TERM", "xterm").stdin(Stdio::piped());
        let mut child = script.spawn().unwrap();
        let (mut screen, mut shown) = (BufReader::new(child.stdout.take().unwrap()), Vec::new());
        while !shown.ends_with(b"Go on? [y/N]") {
            assert!(
                screen.read_until(b']', &mut shown).unwrap() > 0,
                "it asks nothing"
            );
        }
        let mut keyboard = child.stdin.take().unwrap();
        answer(&mut keyboard);
        screen.read_to_end(&mut shown).unwrap();
        let ended = child.wait_with_output().unwrap();
        Output {
            stdout: shown,
            ..ended
        }
        .into()
    }

    /// The file of records in the Azure home.
    pub fn records(&self) -> String {
        let id = self.site.read(".azsync/id");
        format!(".azsync/records-{}", id.split(' ').nth(2).unwrap())
    }

    /// How many bytes crossed the connection.
    #[track_caller]
    pub fn wire_bytes(&self, words: &str) -> u64 {
        self.json(words)["wire_bytes"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn assert_equal(&self) {
        assert_eq!(self.site.snapshot(), self.azure.snapshot());
    }
}

/// Killed if the test fails first.
pub struct Running(Option<Child>);

impl Running {
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn finish(mut self) -> Outcome {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into());
        Self {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {self:#?}"))
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(
            began.elapsed() < Duration::from_secs(90),
            "waited in vain for: {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}
