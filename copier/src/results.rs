//! Narrows a pull to what one job has made.

use std::collections::HashSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use crate::entry::{Kind, Stamp};
use crate::fs::Dir;
use crate::path::RelPath;
use crate::scan::Scan;

/// For small delays and differences, and for clocks that count whole seconds.
const SLACK: SignedDuration = SignedDuration::from_secs(2);
/// `azsync rm` and the clean-up script touch this file in the Azure home's state folder.
pub const FREED: &[u8] = b"freed";

/// What a pull of a job's results brings, and how. Its files arrive in the order of their times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Results {
    /// Only what has changed in Azure in this long, and never a dot-name at the top of the home.
    pub age: Duration,
    /// The same moment, by the clock of the job's machine or of the controller. The earlier of the two
    /// counts: an age falls short by the time that the question takes to arrive, as over a slow login,
    /// and a time is out by the difference between two clocks. Either would lose a job's first files.
    pub since: Timestamp,
    /// Whether what has been removed in Azure in that time goes to the site's attic too.
    pub removals: bool,
    /// Whether every file that is replaced goes to the attic.
    pub keep_replaced: bool,
}

/// When the job began, by the file server's clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Began(pub Timestamp);

impl Began {
    pub fn of(results: &Results) -> Self {
        let began = Timestamp::now().checked_sub(results.age);
        Self(began.unwrap_or(Timestamp::UNIX_EPOCH).min(results.since))
    }

    /// By the change time, which a job cannot set back as `cp -p` and `tar` do the other.
    pub fn is_before(self, stat: &Stat) -> bool {
        let changed = Timestamp::new(stat.st_ctime, stat.st_ctime_nsec as i32);
        changed.is_ok_and(|changed| changed.duration_since(self.0) >= -SLACK)
    }

    /// A new name in a folder moves both its times. A rename moves one, and nothing inside it.
    pub fn is_before_move_of(self, folder: &Stat) -> bool {
        let changed = (folder.st_ctime, folder.st_ctime_nsec);
        let modified = (folder.st_mtime, folder.st_mtime_nsec);
        self.is_before(folder) && changed != modified
    }

    /// Whether the user may have freed space since, which must never reach the site's copy.
    pub fn is_before_freeing(self, home: &Dir) -> bool {
        let marker = home.state().and_then(|state| state.stat(FREED));
        // A clean-up that is under way has dated it in the future.
        marker.is_ok_and(|marker| self.is_before(&marker) || marker.st_mtime > self.0.as_second())
    }

    /// The stamp that a record has for Azure's side once a push has found the file missing there.
    pub fn missing_now() -> Stamp {
        let now = Timestamp::now();
        Stamp {
            seconds: now.as_second(),
            nanos: now.subsec_nanosecond() as u32,
            ..Stamp::only(Kind::Unknown)
        }
    }

    /// Whether Azure still had the file when the job began, going by its record's stamp.
    pub fn had(self, recorded: &Stamp) -> bool {
        let missing_since = Timestamp::new(recorded.seconds, recorded.nanos as i32);
        recorded.kind != Kind::Unknown || missing_since.is_ok_and(|since| since > self.0)
    }
}

/// Takes out of a scan the `old` folders that hold nothing new, so that they are not made at the site.
pub fn prune(scan: &mut Scan, old: &HashSet<RelPath>) {
    let mut gone = HashSet::new();
    for at in (0..scan.folders.len()).rev() {
        let folder = &scan.folders[at];
        let is_bare = folder.plain().next().is_none() && old.contains(&folder.path);
        if is_bare && let Some((parent, name)) = folder.path.split() {
            gone.insert(folder.path.clone());
            scan.hide(&parent, name);
        }
    }
    scan.folders.retain(|folder| !gone.contains(&folder.path));
}
