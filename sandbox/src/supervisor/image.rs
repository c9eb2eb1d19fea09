//! What every host starts from: Debian with azburst installed, and no key or user of the site's.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::Release;
use crate::root::{WORK, root_of};

/// What is installed in the image: the name that cargo gives it, and its place.
const PROGRAMS: [(&str, &str); 5] = [
    ("burstd", "usr/bin/burstd"),
    ("burst-node", "usr/bin/burst-node"),
    ("azsync", "usr/bin/azsync"),
    ("azjob", "usr/bin/azjob"),
    ("libspank_azburst.so", "usr/lib/azburst/spank_azburst.so"),
];

pub struct Image {
    /// The lower folders of an overlay mount.
    pub layers: String,
}

impl Image {
    pub fn new(release: Release, programs: &Path) -> Result<Self> {
        let layer = Path::new(WORK).join("programs");
        for folder in ["etc/azburst", "usr/bin", "usr/lib/azburst"] {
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
        Ok(Self {
            layers: format!("{}:{}", layer.display(), root_of(release).display()),
        })
    }
}
