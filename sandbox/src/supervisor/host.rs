//! One host: its own processes, network, name and writable copy of the image.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use rustix::process::{Pid, Signal, kill_process};

use super::image::Image;
use super::network;
use crate::process::{enter, enter_as, run};
use crate::protocol::Place;
use crate::root::WORK;

pub struct Host {
    first: Pid,
    /// The address of the guest that this host runs. Commands and files are then the guest's.
    pub guest: Option<Ipv4Addr>,
    folder: PathBuf,
    unshare: Child,
}

impl Host {
    /// Starts a host that sees each of `binds`, a path of the supervisor's and its place in the host.
    pub fn start(
        image: &Image,
        name: &str,
        address: Ipv4Addr,
        binds: &[(&str, &str)],
    ) -> Result<Self> {
        let folder = Path::new(WORK).join(format!("hosts/{address}"));
        let root = mount_layers(&image.layers, &folder)?;
        for (_, place) in binds
            .iter()
            .filter(|(source, _)| Path::new(source).is_dir())
        {
            fs::create_dir_all(root.join(place.trim_start_matches('/')))?;
        }

        let mut unshare = Command::new("unshare")
            .args([
                "--mount",
                "--uts",
                "--ipc",
                "--net",
                "--pid",
                "--kill-child",
                "sh",
                "-c",
            ])
            .args([
                include_str!("../../assets/start-host.sh"),
                "start-host.sh",
                name,
            ])
            .arg(&root)
            .args(binds.iter().flat_map(|&(source, place)| [source, place]))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()?;
        let said = BufReader::new(unshare.stdout.take().context("no pipe")?)
            .lines()
            .next();
        let said =
            said.with_context(|| format!("host {name} did not start: {}", read_log("sandbox")))?;
        let host = Self {
            first: Pid::from_raw(said?.parse()?).context("the host has no first process")?,
            guest: None,
            folder,
            unshare,
        };
        host.write("/etc/hosts", network::hosts_file())?;
        host.write("/etc/hostname", format!("{name}\n"))?;
        let inside = network::attach(host.first, address)?;
        run(enter(&host.process()).args(["ip", "-batch", "-"]), &inside)?;
        Ok(host)
    }

    pub fn place(&self) -> Place {
        Place {
            first: self.first.as_raw_pid(),
            is_guest: self.guest.is_some(),
        }
    }

    pub fn process(&self) -> String {
        format!("/proc/{}", self.first)
    }

    /// Opens a file as the host would: a symlink such as Debian's alternatives stays inside it.
    fn open(&self, path: &str, flags: OFlags) -> Result<File> {
        let root = File::open(self.folder.join("root"))?;
        let mode = if flags.contains(OFlags::CREATE) {
            0o644
        } else {
            0
        };
        let (flags, mode) = (flags | OFlags::CLOEXEC, Mode::from_raw_mode(mode));
        // The kernel gives up on such a lookup when anything is mounted or renamed meanwhile.
        loop {
            match openat2(&root, path, flags, mode, ResolveFlags::IN_ROOT) {
                Err(Errno::AGAIN) => {}
                file => return Ok(file.with_context(|| format!("cannot open {path}"))?.into()),
            }
        }
    }

    fn create(&self, path: &str) -> Result<File> {
        self.open(path, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)
    }

    pub fn read(&self, path: &str) -> Result<String> {
        if self.guest.is_some() {
            return self.run(&["cat", path]);
        }
        Ok(std::io::read_to_string(self.open(path, OFlags::RDONLY)?)?)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        if self.guest.is_some() {
            return self
                .feed(&["sh", "-c", r#"cat >"$0""#, path], content.as_ref())
                .map(drop);
        }
        Ok(self.create(path)?.write_all(content.as_ref())?)
    }

    /// Writes a file that only `owner` can read.
    pub fn write_private(&self, path: &str, owner: &str, content: impl AsRef<[u8]>) -> Result<()> {
        self.run(&[
            "install",
            "-m600",
            "-o",
            owner,
            "-g",
            owner,
            "/dev/null",
            path,
        ])?;
        self.write(path, content)
    }

    pub fn append(&self, path: &str, text: &str) -> Result<()> {
        if self.guest.is_some() {
            return self
                .feed(&["sh", "-c", r#"cat >>"$0""#, path], text.as_bytes())
                .map(drop);
        }
        Ok(self
            .open(path, OFlags::WRONLY | OFlags::APPEND)?
            .write_all(text.as_bytes())?)
    }

    /// Runs a program as root, to its end.
    pub fn run(&self, command: &[&str]) -> Result<String> {
        self.feed(command, &[])
    }

    pub fn feed(&self, command: &[&str], input: &[u8]) -> Result<String> {
        run(&mut self.command("root", command), input)
    }

    pub fn command(&self, user: &str, words: &[&str]) -> Command {
        let mut command = enter_as(&self.process(), self.guest.is_some(), user);
        command.args(words);
        command
    }

    /// Starts a program that logs under `name`. The child is nsenter, and the program is its child.
    pub fn spawn(&self, name: &str, user: &str, command: &[&str]) -> Result<Child> {
        spawn_logged(name, &mut self.command(user, command))
    }

    /// Starts a script as cloud-init does: as root, with next to no environment. With an `uptime` in
    /// seconds, it and its children see a kernel that has run for that long.
    pub fn spawn_script(&self, name: &str, script: &[u8], uptime: Option<i64>) -> Result<Child> {
        // Written from inside: a file that this process had open for writing could still be busy.
        let start = r#"mkdir -p "${1%/*}" && install -m700 /root/custom-data "$1" && rm /root/custom-data && exec "$1""#;
        self.write("/root/custom-data", script)?;
        let path = "/var/lib/cloud/instance/scripts/part-001";
        let mut command = enter(&self.process());
        if let Some(uptime) = uptime {
            let offset = uptime + 1 - rustix::system::sysinfo().uptime;
            command.args([
                "unshare",
                "--time",
                "--fork",
                &format!("--boottime={offset}"),
            ]);
        }
        spawn_logged(name, command.args(["sh", "-c", start, "sh", path]))
    }

    pub fn listens(&self, port: u16) -> bool {
        let (local, listening) = (format!(":{port:04X}"), "0A");
        ["tcp", "tcp6"].iter().any(|table| {
            let table = fs::read_to_string(format!("{}/net/{table}", self.process())).unwrap_or_default();
            table.lines().any(|row| {
                let fields: Vec<_> = row.split_whitespace().collect();
                matches!(fields[..], [_, address, _, state, ..] if address.ends_with(&local) && state == listening)
            })
        })
    }

    /// Pulls the plug. The network goes first, so that no peer is told of closed connections.
    pub fn destroy(mut self) -> Result<()> {
        network::unplug(self.first)?;
        kill_process(self.first, Signal::KILL)?;
        self.unshare.wait()?;
        unmount(self.folder.join("root"), UnmountFlags::DETACH)?;
        Ok(fs::remove_dir_all(&self.folder)?)
    }
}

pub fn spawn_logged(name: &str, command: &mut Command) -> Result<Child> {
    Ok(command
        .stdin(Stdio::null())
        .stdout(log(name)?)
        .stderr(log(name)?)
        .spawn()?)
}

/// Waits until the daemon that logs under `name` is `ready`, and quotes its log if it never is.
pub fn await_daemon(name: &str, daemon: &mut Child, ready: impl Fn() -> bool) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !ready() {
        if daemon.try_wait()?.is_some() || Instant::now() > deadline {
            bail!("{name} did not come up. Its log:\n{}", read_log(name));
        }
        // Listing sockets walks the whole kernel's table, which dozens of sandboxes would feel.
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

pub fn log(name: &str) -> Result<File> {
    Ok(File::options()
        .create(true)
        .append(true)
        .open(format!("{WORK}/logs/{name}"))?)
}

pub fn read_log(name: &str) -> String {
    fs::read_to_string(format!("{WORK}/logs/{name}")).unwrap_or_default()
}

/// Returns a writable copy of the layers, which is kept in `folder`.
pub fn mount_layers(layers: &str, folder: &Path) -> Result<PathBuf> {
    for part in ["root", "upper", "work"] {
        fs::create_dir_all(folder.join(part))?;
    }
    let (root, folder) = (folder.join("root"), folder.display());
    let options = format!("lowerdir={layers},upperdir={folder}/upper,workdir={folder}/work");
    mount(
        "overlay",
        &root,
        "overlay",
        MountFlags::empty(),
        &*CString::new(options)?,
    )
    .context("cannot mount an overlay file system")?;
    Ok(root)
}

pub fn mount_memory(at: &str, mode: &str) -> Result<()> {
    fs::create_dir_all(at)?;
    let options = format!("mode={mode}");
    mount(
        "tmpfs",
        at,
        "tmpfs",
        MountFlags::empty(),
        &*CString::new(options)?,
    )
    .with_context(|| format!("cannot mount a tmpfs at {at}"))
}
