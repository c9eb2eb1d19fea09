//! What every host starts from: Debian with azburst installed, and no key or user of the site's.

use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::Options;
use crate::process::run;
use crate::root::{WORK, guests_of, managers_of, root_of};

/// What is installed in the image: the name that cargo gives it, and its place.
const PROGRAMS: [(&str, &str); 5] = [
    ("burstd", "usr/bin/burstd"),
    ("burst-node", "usr/bin/burst-node"),
    ("azsync", "usr/bin/azsync"),
    ("azjob", "usr/bin/azjob"),
    ("libspank_azburst.so", "usr/lib/azburst/spank_azburst.so"),
];

const UNIT_FOLDER: &str = "usr/lib/systemd/system";
const UNITS: [(&str, &str); 3] = [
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

/// In a bare sandbox, the host on which the admin prepares the machines' image.
pub const WORKBENCH: Ipv4Addr = Ipv4Addr::new(10, 2, 0, 11);

#[derive(Clone)]
pub struct Image {
    /// The lower folders of an overlay mount.
    pub layers: String,
    bare: bool,
    /// The root with QEMU, if VMs are guests.
    emulator: Option<String>,
}

impl Image {
    pub fn new(options: &Options, programs: &Path) -> Result<Self> {
        let (root, bare) = (root_of(options.slurm).display().to_string(), options.bare);
        if bare {
            return Ok(Self::of(root, true));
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
        let layers = match managers.exists() {
            true => format!("{}:{}:{root}", layer.display(), managers.display()),
            false => format!("{}:{root}", layer.display()),
        };
        let emulator = guests_of(options.slurm)
            .join("emulator")
            .display()
            .to_string();
        Ok(Self {
            emulator: options.guests.as_ref().map(|_| emulator),
            ..Self::of(layers, false)
        })
    }

    fn of(layers: String, bare: bool) -> Self {
        Self {
            layers,
            bare,
            emulator: None,
        }
    }

    pub fn has_guests(&self) -> bool {
        self.emulator.is_some()
    }

    /// What the host of a guest starts from.
    pub fn emulator(&self) -> Self {
        Self::of(self.emulator.clone().unwrap_or_default(), false)
    }

    /// What VMs boot. In a bare sandbox, that is the workbench as it was at the first boot.
    pub fn for_machines(&self) -> Result<Self> {
        if !self.bare {
            return Ok(self.clone());
        }
        let captured = format!("{WORK}/captured");
        if !Path::new(&captured).exists() {
            let changes = format!("{WORK}/hosts/{WORKBENCH}/upper");
            run(Command::new("cp").args(["-a", &changes, &captured]), "")?;
        }
        Ok(Self::of(format!("{captured}:{}", self.layers), false))
    }
}
