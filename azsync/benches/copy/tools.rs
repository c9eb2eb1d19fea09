//! The programs that are compared, and the timing of one copy.

use std::fmt;
use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{relay, usage};

const BASE: &str = "/opt/base/azsync";

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Azsync,
    AzsyncOnOneStream,
    /// An earlier commit's azsync, if the benchmark was given one.
    Base,
    Rsync,
    TunedRsync,
    /// Over sftp.
    Rclone,
    /// Piped through zstd and ssh.
    Tar,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Push,
    /// A push with a delay on each file operation.
    SlowPush,
    /// The tree that is otherwise the site's is then Azure's.
    Pull,
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub seconds: f64,
    pub wire_bytes: u64,
    /// At the site, and in Azure.
    pub processor_seconds: [f64; 2],
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Azsync => "azsync",
            Self::AzsyncOnOneStream => "azsync-1",
            Self::Base => "base",
            Self::Rsync => "rsync",
            Self::TunedRsync => "rsync-tuned",
            Self::Rclone => "rclone",
            Self::Tar => "tar",
        }
    }

    /// These tools, and last the earlier azsync if there is one.
    pub fn with_base(tools: &[Self]) -> Vec<Self> {
        let base = fs::exists(BASE).unwrap().then_some(Self::Base);
        tools.iter().copied().chain(base).collect()
    }

    /// Where its copy goes.
    pub fn home(self) -> String {
        format!("/data/{}", self.name())
    }

    pub fn command(self, way: Way) -> Command {
        let disk = if way == Way::SlowPush {
            "/slow"
        } else {
            "/data"
        };
        let (program, host) = match self {
            Self::Base => (BASE, "base"),
            Self::Tar => ("sh", "files"),
            _ => (self.name().split('-').next().unwrap(), "files"),
        };
        let (from, to) = (format!("{disk}/site/"), format!("{disk}/{}", self.name()));
        let (near, far) = match way {
            Way::Pull => (&to, format!("{host}:{from}")),
            _ => (&from, format!("{host}:{to}")),
        };
        let ends = if way == Way::Pull {
            [&far, near]
        } else {
            [near, &far]
        };
        let mut command = Command::new(program);
        match self {
            Self::Azsync | Self::AzsyncOnOneStream | Self::Base => {
                let mut config = fs::read_to_string("/etc/azburst.yaml").unwrap();
                if self == Self::AzsyncOnOneStream {
                    config = config.replace("\nsync:\n", "\nsync:\n  streams: 1\n");
                }
                fs::write("/run/azburst.yaml", config).unwrap();
                command
                    .env("HOME", near)
                    .env("AZBURST_CONFIG", "/run/azburst.yaml");
                match way {
                    Way::Pull => command.args(["pull", near]),
                    _ => command.arg("push"),
                };
                command.args(["--yes", "--azure-home", &far]);
            }
            Self::Rsync | Self::TunedRsync => {
                let options = [
                    "-auH",
                    "--fsync",
                    "--partial-dir=.partial",
                    "--exclude=/.azsync",
                ];
                command.args(options).args(ends);
                if self == Self::TunedRsync {
                    command.args(["--compress", "--zc=zstd", "--zl=1", "--no-inc-recursive"]);
                }
            }
            Self::Rclone => {
                let options = [
                    "--update",
                    "--links",
                    "--transfers=64",
                    "--checkers=64",
                    "--exclude=/.azsync/**",
                ];
                command
                    .args(["copy", "--quiet", "--config=/etc/rclone.conf"])
                    .args(options)
                    .args(ends);
            }
            Self::Tar => {
                let pipe = format!(
                    "tar -cC {from} --exclude=./.azsync . | zstd -1 | ssh files 'zstd -d | tar -xC {to}'"
                );
                command.args(["-c", &pipe]);
            }
        }
        command.stdout(Stdio::null());
        command
    }

    pub fn copy(self, way: Way) -> Timing {
        let (mut command, before) = (self.command(way), usage::processor_seconds());
        let (began, carried) = (Instant::now(), relay::carried());
        assert!(command.status().unwrap().success(), "{command:?}");
        let seconds = began.elapsed().as_secs_f64();
        // The far end's processes end a little later.
        sleep(Duration::from_millis(300));
        let after = usage::processor_seconds();
        Timing {
            seconds,
            wire_bytes: relay::carried() - carried,
            processor_seconds: [0, 1].map(|end| after[end] - before[end]),
        }
    }

    /// Ends a push as Ctrl-C would, once so many bytes have crossed.
    pub fn interrupt(self, after: u64) {
        let (start, mut child) = (
            relay::carried(),
            self.command(Way::Push)
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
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
        let (kilobytes, [site, azure]) = (self.wire_bytes / 1000, self.processor_seconds);
        write!(
            f,
            "{:.2} s, {kilobytes} kB, processors {site:.2} s at the site and {azure:.2} s in Azure",
            self.seconds
        )
    }
}
