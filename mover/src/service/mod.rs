//! `azsync mover`. Clients, burstd, Slurm and each transfer have a thread of their own, so that a
//! dropped link or a stopped controller holds up only its own part.

mod disks;
mod errands;
mod freshness;
mod listener;
mod overflow;
mod pushes;
mod queue;
mod real_home;
mod snapshot;
mod tracker;
mod transfers;
mod user;
mod watcher;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use azburst_api::slurm_key::KeySearch;
use azburst_policy::Config;
use azburst_policy::passwd::effective_uid;
use azburst_slurm::Slurm;
use parking_lot::{Condvar, Mutex, MutexGuard};
pub use tracker::Claim;
use transfers::Transfers;
use user::User;

struct Settings {
    config: Config,
    text: String,
}

type Users = BTreeMap<u32, User>;

struct Mover {
    host: String,
    settings: Mutex<Arc<Settings>>,
    /// Those who have jobs with tickets, or have just called.
    users: Mutex<Users>,
    changed: Condvar,
    transfers: Mutex<Transfers>,
    burstd_is_reachable: AtomicBool,
}

pub fn run() -> io::Result<()> {
    if effective_uid() != 0 {
        return Err(io::Error::other(
            "the mover runs as root. Start it with `systemctl start azburst-mover`",
        ));
    }
    // A panic ends the process, because with one thread lost the mover would only seem to work.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("the mover {panic}");
        std::process::exit(101)
    }));
    let settings = Mutex::new(Arc::new(first_settings()));
    let listener = listener::listen()?;
    let mover: &'static Mover = Box::leak(Box::new(Mover {
        host: azburst_policy::host_name(),
        settings,
        users: Mutex::default(),
        changed: Condvar::new(),
        transfers: Mutex::default(),
        burstd_is_reachable: AtomicBool::new(false),
    }));
    azburst_api::vouch::start(|| KeySearch::at_site(&mover.settings().config))?;
    eprintln!("the mover has started");
    std::thread::spawn(|| mover.watch_slurm());
    std::thread::spawn(|| mover.push_when_due());
    std::thread::spawn(|| mover.run_errands());
    std::thread::spawn(|| mover.watch_disks());
    mover.serve_clients(&listener);
    Ok(())
}

fn load() -> Result<Settings, azburst_policy::ConfigError> {
    let (config, text) = Config::load_with_text(&Config::path())?;
    Ok(Settings { config, text })
}

/// The package starts the mover before the site has written its configuration.
fn first_settings() -> Settings {
    let mut failures = FailureLog::about("the configuration");
    loop {
        match failures.track(load()) {
            Some(settings) => return settings,
            None => std::thread::sleep(Duration::from_secs(1)),
        }
    }
}

impl Mover {
    /// Read each time, since the site may have just named something that must not be pushed. While
    /// the file is missing or broken, the last good one stands.
    fn settings(&self) -> Arc<Settings> {
        let on_disk = std::fs::read_to_string(Config::path());
        let mut settings = self.settings.lock();
        if on_disk.is_ok_and(|text| text != settings.text)
            && let Ok(fresh) = load()
        {
            *settings = Arc::new(fresh);
        }
        settings.clone()
    }

    fn slurm(&self) -> Slurm {
        Slurm::new(&self.settings().config.slurm.bin_dir)
    }

    /// Changes what is known of a user, and wakes every thread that waits for that.
    fn with_user<T>(&self, uid: u32, change: impl FnOnce(&mut User) -> T) -> T {
        let retry_for = self.settings.lock().config.submit.retry_for.duration();
        let mut users = self.users.lock();
        let user = users
            .entry(uid)
            .or_insert_with(|| User::new(retry_for, Instant::now()));
        self.changed.notify_all();
        change(user)
    }

    /// Sleeps until something changes, or until the given time.
    fn pause(&self, users: &mut MutexGuard<Users>, until: Option<Instant>) {
        match until {
            Some(until) => drop(self.changed.wait_until(users, until)),
            None => self.changed.wait(users),
        }
    }

    fn wait_for(&self, uid: u32, deadline: Option<Instant>, holds: impl Fn(&User) -> bool) {
        let mut users = self.users.lock();
        while !users.get(&uid).is_none_or(&holds) && deadline.is_none_or(|end| Instant::now() < end)
        {
            self.pause(&mut users, deadline);
        }
    }
}

/// Logs when something begins to fail, fails in a new way, or works again, and never between.
struct FailureLog {
    subject: &'static str,
    last: Option<String>,
}

impl FailureLog {
    fn about(subject: &'static str) -> Self {
        Self {
            subject,
            last: None,
        }
    }

    fn track<T>(&mut self, result: Result<T, impl ToString>) -> Option<T> {
        let now = result.as_ref().err().map(ToString::to_string);
        match &now {
            _ if now == self.last => {}
            Some(error) => eprintln!("waiting for {}: {error}", self.subject),
            None => eprintln!("no longer waiting for {}", self.subject),
        }
        self.last = now;
        result.ok()
    }
}
