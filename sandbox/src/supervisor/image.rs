//! What every host starts from: Debian with azburst installed, and no key or user of the site's.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::guest::{make_disk, rename_disk};
use crate::azure::Disk;
use crate::process::run;
use crate::root::{WORK, guests_of, managers_of, root_of};
use crate::{Options, Release};

/// What is installed in the image: the name that cargo gives it, and its place.
const PROGRAMS: [(&str, &str); 5] = [
    ("burstd", "usr/bin/burstd"),
    ("burst-node", "usr/bin/burst-node"),
    ("azsync", "usr/bin/azsync"),
    ("azjob", "usr/bin/azjob"),
    ("libspank_azburst.so", "usr/lib/azburst/spank_azburst.so"),
];

const UNIT_FOLDER: &str = "usr/lib/systemd/system";
const UNITS: [(&str, &str); 4] = [
    (
        "azburst-booted.target",
        include_str!("../../../packaging/systemd/azburst-booted.target"),
    ),
    (
        "burst-node.service",
        include_str!("../../../packaging/systemd/burst-node.service"),
    ),
    (
        "azburst-munged.service",
        include_str!("../../../packaging/systemd/azburst-munged.service"),
    ),
    (
        "azburst-slurmd.service",
        include_str!("../../../packaging/systemd/azburst-slurmd.service"),
    ),
];

#[derive(Clone)]
pub struct Image {
    /// The lower folders of an overlay mount.
    pub layers: String,
    /// Those of them that are not azburst.
    stock: String,
    guests: Option<Guests>,
}

#[derive(Clone)]
struct Guests {
    release: Release,
    packages: PathBuf,
}

fn captured(vm: &str) -> String {
    format!("{WORK}/captured/{vm}")
}

impl Image {
    pub fn new(options: &Options, programs: &Path) -> Result<Self> {
        let root = root_of(options.slurm).display().to_string();
        if options.bare {
            return Ok(Self::of(root));
        }
        let layer = Path::new(WORK).join("programs");
        for folder in ["etc/azburst", "usr/bin", "usr/lib/azburst", UNIT_FOLDER] {
            fs::create_dir_all(layer.join(folder))?;
        }
        // Copies, so that a rebuild does not change a running sandbox.
        for (name, place) in PROGRAMS {
            let (from, to) = (programs.join(name), layer.join(place));
            fs::copy(&from, &to).with_context(|| {
                format!(
                    "cannot copy {}. Run `cargo build --workspace`",
                    from.display()
                )
            })?;
            fs::set_permissions(to, Permissions::from_mode(0o755))?;
        }
        for (name, text) in UNITS {
            fs::write(layer.join(UNIT_FOLDER).join(name), text)?;
        }
        // Only `prepare` builds the managers, so that a first `up` need not wait for them.
        let managers = managers_of(options.slurm);
        let stock = match managers.exists() {
            true => format!("{}:{root}", managers.display()),
            false => root,
        };
        Ok(Self {
            layers: format!("{}:{stock}", layer.display()),
            stock,
            guests: options.guests.clone().map(|packages| Guests {
                release: options.slurm,
                packages,
            }),
        })
    }

    fn of(layers: String) -> Self {
        Self {
            stock: layers.clone(),
            layers,
            guests: None,
        }
    }

    pub fn has_guests(&self) -> bool {
        self.guests.is_some()
    }

    /// What the host of a guest starts from.
    pub fn emulator(&self) -> Self {
        let root = |guests: &Guests| guests_of(guests.release).join("emulator");
        let root = self.guests.as_ref().map(root).unwrap_or_default();
        Self::of(root.display().to_string())
    }

    /// What a VM that is an ordinary host starts from.
    pub fn with_disk(&self, disk: &Disk) -> Self {
        match disk {
            Disk::Stock => Self::of(self.stock.clone()),
            Disk::Prepared | Disk::Untuned => self.clone(),
            Disk::Captured(vm) => Self::of(format!("{}:{}", captured(vm), self.stock)),
        }
    }

    /// The role of the disk that a VM which is a guest boots. A stock one is made for that VM alone.
    pub fn guests_disk(&self, disk: &Disk, vm: &str) -> Result<String> {
        let Guests { release, packages } = self.guests.as_ref().context("there are no guests")?;
        Ok(match disk {
            Disk::Stock => {
                let role = format!("stock-{vm}");
                make_disk(&role, *release, packages)?;
                role
            }
            Disk::Prepared => "machine".into(),
            Disk::Untuned => {
                let role = format!("untuned-{vm}");
                make_disk(&role, *release, packages)?;
                role
            }
            Disk::Captured(vm) => format!("captured-{vm}"),
        })
    }

    /// Keeps what a stock VM has written, in the folder `changes` if it is not a guest.
    pub fn capture(&self, vm: &str, changes: &str) -> Result<()> {
        if self.has_guests() {
            return rename_disk(&format!("stock-{vm}"), &format!("captured-{vm}"));
        }
        let copy = captured(vm);
        fs::create_dir_all(&copy)?;
        run(Command::new("cp").args(["-aT", changes, &copy]), "")?;
        // A real VM has these in memory.
        let [run_folder, devices] = ["run", "dev"].map(|name| format!("{copy}/{name}"));
        run(Command::new("rm").args(["-rf", &run_folder, &devices]), "").map(drop)
    }
}
