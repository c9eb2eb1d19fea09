//! The programs that are compared, and the timing of one push.

use std::fmt;
use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::relay;

const BASE: &str = "/opt/base/azsync";

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Azsync,
    AzsyncOnOneStream,
    /// An earlier commit's azsync, if the benchmark was given one.
    Base,
    Rsync,
    TunedRsync,
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub seconds: f64,
    pub wire_bytes: u64,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Azsync => "azsync",
            Self::AzsyncOnOneStream => "azsync-1",
            Self::Base => "base",
            Self::Rsync => "rsync",
            Self::TunedRsync => "rsync-tuned",
        }
    }

    /// These tools, and last the earlier azsync if there is one.
    pub fn with_base(tools: &[Self]) -> Vec<Self> {
        let base = fs::exists(BASE).unwrap().then_some(Self::Base);
        tools.iter().copied().chain(base).collect()
    }

    /// Its own Azure home.
    pub fn home(self) -> String {
        format!("/data/{}", self.name())
    }

    /// `disk` is `/data`, or `/slow` for the same files with a delay.
    pub fn command(self, disk: &str) -> Command {
        let (program, host) = match self {
            Self::Base => (BASE, "base"),
            _ => (self.name().split('-').next().unwrap(), "files"),
        };
        let (from, to) = (
            format!("{disk}/site/"),
            format!("{host}:{disk}/{}", self.name()),
        );
        let mut command = Command::new(program);
        if let Self::Azsync | Self::AzsyncOnOneStream | Self::Base = self {
            let streams = if self != Self::AzsyncOnOneStream {
                ""
            } else {
                "  streams: 1\n"
            };
            let config = fs::read_to_string("/etc/azburst.yaml").unwrap();
            fs::write(
                "/run/azburst.yaml",
                config.replace("\nsync:\n", &format!("\nsync:\n{streams}")),
            )
            .unwrap();
            command
                .env("HOME", from)
                .env("AZBURST_CONFIG", "/run/azburst.yaml");
            command.args(["push", "--yes", "--azure-home", &to]);
        } else {
            command.args([
                "-auH",
                "--fsync",
                "--partial-dir=.partial",
                "--exclude=/.azsync",
                &from,
                &to,
            ]);
        }
        if self == Self::TunedRsync {
            command.args(["--compress", "--zc=zstd", "--zl=1", "--no-inc-recursive"]);
        }
        command.stdout(Stdio::null());
        command
    }

    pub fn push(self, disk: &str) -> Timing {
        let mut command = self.command(disk);
        let (began, carried) = (Instant::now(), relay::carried());
        assert!(command.status().unwrap().success(), "{command:?}");
        Timing {
            seconds: began.elapsed().as_secs_f64(),
            wire_bytes: relay::carried() - carried,
        }
    }

    /// Ends a push as Ctrl-C would, once so many bytes have crossed.
    pub fn interrupt(self, after: u64) {
        let (start, mut child) = (
            relay::carried(),
            self.command("/data").stderr(Stdio::null()).spawn().unwrap(),
        );
        while relay::carried() - start < after {
            sleep(Duration::from_millis(2));
        }
        Command::new("kill")
            .args(["-INT", &child.id().to_string()])
            .status()
            .unwrap();
        child.wait().unwrap();
        sleep(Duration::from_secs(1));
    }

    /// A fast copy counts for nothing unless it is right.
    pub fn check(self) {
        let mut diff = Command::new("diff");
        diff.args([
            "-rq",
            "--no-dereference",
            "-x",
            ".azsync",
            "/data/site",
            &self.home(),
        ]);
        assert!(diff.status().unwrap().success());
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} s, {} kB", self.seconds, self.wire_bytes / 1000)
    }
}

/// The highest peak of memory among the azsync processes that run now, in MB.
pub fn peak_memory() -> u64 {
    let peak = |process: fs::DirEntry| {
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        let (_, rest) = status
            .strip_prefix("Name:\tazsync\n")?
            .split_once("VmHWM:")?;
        rest.split_whitespace().next()?.parse::<u64>().ok()
    };
    let peaks = fs::read_dir("/proc").unwrap().flatten().filter_map(peak);
    peaks.max().unwrap_or(0) * 1024 / 1_000_000
}
