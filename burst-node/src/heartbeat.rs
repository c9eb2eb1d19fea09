//! Tells burstd every five seconds how the machine is, and takes in its reply.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use azburst_api::Client;
use azburst_api::machine::{HEARTBEAT_PERIOD, Heartbeat};
use azburst_model::{Health, VmName};
use rustix::fs::statvfs;
use tracing::{info, warn};

use crate::orphan::OrphanWatch;
use crate::site::SiteFiles;

enum Update {
    Health(Health),
    HomeFull(u8),
    Found(BTreeSet<PathBuf>),
}

pub struct HeartbeatSender {
    updates: Sender<Update>,
    /// It ends when burstd retires the machine. Silence never ends it: jobs outlive burstd.
    beating: JoinHandle<()>,
}

impl HeartbeatSender {
    pub fn start(client: Client, vm: VmName, site: SiteFiles, watch: Arc<OrphanWatch>) -> Self {
        let (updates, inbox) = channel();
        let beating = std::thread::spawn(move || beat(&client, vm, site, &watch, &inbox));
        Self { updates, beating }
    }

    pub fn report(&self, health: Health) {
        let _ = self.updates.send(Update::Health(health));
    }

    pub fn report_found(&self, paths: BTreeSet<PathBuf>) {
        let _ = self.updates.send(Update::Found(paths));
    }

    /// Reports what `wait` returns, on its own thread, as soon as it does.
    pub fn report_when(&self, wait: impl FnOnce() -> Health + Send + 'static) {
        let updates = self.updates.clone();
        std::thread::spawn(move || updates.send(Update::Health(wait())));
    }

    /// On its own thread, since a hard NFS mount blocks for as long as its server is away.
    pub fn watch_home(&self, home: PathBuf) {
        let updates = self.updates.clone();
        std::thread::spawn(move || {
            loop {
                if let Ok(disk) = statvfs(&home)
                    && let used = disk.f_blocks.saturating_sub(disk.f_bfree)
                    && let Some(percent) = (100 * used).checked_div(used + disk.f_bavail)
                {
                    let _ = updates.send(Update::HomeFull(percent as u8));
                }
                std::thread::sleep(HEARTBEAT_PERIOD * 12);
            }
        });
    }

    pub fn is_retired(&self) -> bool {
        self.beating.is_finished()
    }

    pub fn wait_until_retired(self) {
        let _ = self.beating.join();
    }
}

fn beat(
    client: &Client,
    vm: VmName,
    mut site: SiteFiles,
    watch: &OrphanWatch,
    inbox: &Receiver<Update>,
) {
    let mut heartbeat = Heartbeat {
        vm,
        health: Health::Booting,
        site_version: String::new(),
        home_percent_full: None,
        gate_reserves: true,
        found: None,
        uptimes: None,
    };
    let mut in_touch = true;
    loop {
        heartbeat.site_version.clone_from(&site.version);
        heartbeat.uptimes = crate::milestones::so_far();
        let reply = client.heartbeat(&heartbeat);
        match reply.inspect(|reply| watch.hear_reply(reply)) {
            Ok(reply) if reply.retire => return,
            Ok(reply) => {
                // Said once, or an old machine would go on speaking for an image that has been replaced.
                heartbeat.found = None;
                if !std::mem::replace(&mut in_touch, true) {
                    info!("burstd answers again");
                }
                if let Some(Err(error)) = reply.site.map(|new| site.apply(&new)) {
                    warn!("cannot update the users: {error:#}");
                }
            }
            Err(error) if std::mem::replace(&mut in_touch, false) => warn!("{error}"),
            Err(_) => {}
        }
        for update in inbox
            .recv_timeout(HEARTBEAT_PERIOD)
            .into_iter()
            .chain(inbox.try_iter())
        {
            match update {
                Update::Health(health) => heartbeat.health = health,
                Update::Found(paths) => heartbeat.found = Some(paths),
                Update::HomeFull(percent) => heartbeat.home_percent_full = Some(percent),
            }
        }
    }
}
