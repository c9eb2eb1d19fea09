//! What the reconciler, the calls to Azure and the listener have in common.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use anyhow::{Context, Result, ensure};
use azburst_api::Endpoint;
use azburst_api::machine::Secret;
use azburst_api::rules::SlurmRules;
use azburst_api::site::{Home, Site};
use azburst_api::slurm_key::{KeySearch, SlurmKey};
use azburst_model::JobId;
use azburst_policy::Config;
use azburst_policy::config::HostPort;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

use crate::azure::local_disks::DiskLayouts;
use crate::azure::prices::MachineType;
use crate::images::Images;
use crate::logging;
use crate::privacy::Privacy;
use crate::store::Store;
use azburst_planner::{AzureView, Event, SlurmView, State};

/// The configuration and the files that it names. SIGHUP replaces it whole, or not at all.
pub struct Settings {
    pub config: Config,
    pub text: String,
    pub endpoint: Endpoint,
    pub auth: Auth,
}

/// How the cluster's hosts prove who they are. burstd accepts only the one way, since a munged may be
/// left running with a key that the site no longer guards.
pub enum Auth {
    /// With the key.
    Munge(Secret),
    Slurm(KeySearch),
}

impl Settings {
    pub fn load(path: &Path) -> Result<Self> {
        let (config, text) = Config::load_with_text(path)?;
        let keys = KeySearch::at_site(&config);
        let auth = match keys.find() {
            Some(file) => file.read().map(|_| Auth::Slurm(keys))?,
            None => Auth::Munge(munge_key(&config)?),
        };
        Ok(Self {
            endpoint: Endpoint::from_config(&config)?,
            auth,
            config,
            text,
        })
    }
}

/// As it is now, so that the site can replace it under a running burstd.
pub fn slurm_key(keys: &KeySearch) -> Result<SlurmKey> {
    let file = keys.file();
    Ok(file
        .context("Slurm's key has gone. Restart burstd")?
        .read()?)
}

fn munge_key(config: &Config) -> Result<Secret> {
    const MISSING: &str = "burstd has no key to give its machines. With munge, start it with \
        systemd's LoadCredential=munge.key:/etc/munge/munge.key, or set burstd.munge_key. With \
        auth/slurm, set slurm.key_dir";
    let from_systemd =
        std::env::var_os("CREDENTIALS_DIRECTORY").map(|dir| PathBuf::from(dir).join("munge.key"));
    let path = config.burstd.munge_key.clone().or(from_systemd);
    let path = path.context(MISSING)?;
    let key = std::fs::read(&path)
        .with_context(|| format!("cannot read the munge key, {}", path.display()))?;
    // What burstd.service gives in place of a key that the host does not have.
    ensure!(key != b"none", MISSING);
    Ok(Secret::from_bytes(&key))
}

/// The lock on it is never held across I/O.
pub struct Current {
    pub state: State,
    pub azure: AzureView,
    /// The latest reading, or `None` if that failed.
    pub slurm: Option<Arc<SlurmView>>,
    pub last_round: Option<Timestamp>,
    pub images: Images,
}

pub struct Shared {
    pub settings: RwLock<Arc<Settings>>,
    pub current: Mutex<Current>,
    /// `None` until the users have been read once.
    pub site: RwLock<Option<Arc<Site>>>,
    /// Those besides `slurm.controller`. They are read with the site.
    pub other_controllers: RwLock<Vec<HostPort>>,
    /// By uid, as movers have found them.
    pub real_homes: Mutex<BTreeMap<u32, Home>>,
    pub overflowing: crate::daemon::Overflowing,
    /// The local disks of each queue's size, once Azure has said.
    pub disk_layouts: RwLock<DiskLayouts>,
    /// Why a machine type has no price of today's. `None` until Azure has been asked once.
    pub price_troubles: RwLock<Option<BTreeMap<MachineType, String>>>,
    /// The jobs that have ended an attempt which is not charged yet.
    pub uncharged: Mutex<Vec<JobId>>,
    pub privacy: RwLock<Arc<Privacy>>,
    pub slurm_rules: RwLock<SlurmRules>,
    pub counters: logging::Counters,
    store: Mutex<Store>,
    wake: SyncSender<()>,
    /// The complaint that was last logged about each subject.
    complaints: Mutex<HashMap<&'static str, String>>,
}

impl Shared {
    pub fn new(settings: Settings, store: Store, state: State, wake: SyncSender<()>) -> Self {
        let current = Current {
            state,
            azure: AzureView::default(),
            slurm: None,
            last_round: None,
            images: Images::load(&settings.config),
        };
        Self {
            settings: Arc::new(settings).into(),
            current: current.into(),
            site: None.into(),
            other_controllers: RwLock::default(),
            real_homes: Mutex::default(),
            overflowing: Default::default(),
            disk_layouts: RwLock::default(),
            price_troubles: None.into(),
            uncharged: Mutex::default(),
            counters: logging::Counters::default(),
            privacy: RwLock::default(),
            slurm_rules: RwLock::default(),
            store: store.into(),
            wake,
            complaints: Mutex::default(),
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    /// A copy to work on at leisure.
    pub fn snapshot(&self) -> (Option<Arc<SlurmView>>, AzureView, State) {
        let current = self.current.lock();
        (
            current.slurm.clone(),
            current.azure.clone(),
            current.state.clone(),
        )
    }

    /// When this returns, the disk has the state as it was at the call, or a later one.
    pub fn save(&self) -> Result<()> {
        let mut store = self.store.lock();
        let state = self.current.lock().state.clone();
        store.save(&state)
    }

    /// Asks for a round. Any number of these before it starts make one.
    pub fn wake(&self) {
        let _ = self.wake.try_send(());
    }

    pub fn learn(&self, event: Event) {
        self.learn_locked(&mut self.current.lock(), event);
    }

    /// For a caller whose check and its consequence must be one step.
    pub fn learn_locked(&self, current: &mut Current, event: Event) {
        let now = Timestamp::now();
        if logging::event(&current.state, &event, now) {
            self.wake();
        }
        current.state.learn(&mut current.azure, event, now);
    }

    /// Logs when `subject` begins to fail, fails in a new way, or works again, and never between.
    pub fn track<T, E: std::fmt::Display>(
        &self,
        subject: &'static str,
        result: Result<T, E>,
    ) -> Option<T> {
        let mut complaints = self.complaints.lock();
        match result {
            Ok(value) => {
                if complaints.remove(subject).is_some() {
                    tracing::info!("{subject} works again");
                }
                Some(value)
            }
            Err(error) => {
                let complaint = format!("{error:#}");
                if complaints.insert(subject, complaint.clone()).as_ref() != Some(&complaint) {
                    tracing::warn!("{subject} fails: {complaint}");
                }
                None
            }
        }
    }
}
