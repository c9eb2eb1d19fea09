//! `burstd run`: starts the parts of the daemon, and answers signals.

mod accounting;
mod alert;
mod azure_executor;
mod ceiling;
mod charger;
mod disk_reader;
mod end_times;
mod held_jobs;
mod overflowing;
mod pricer;
mod privacy_reader;
mod reconciler;
mod site_reader;
mod slurm_executor;
mod systemd;

pub use overflowing::Overflowing;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};

use crate::azure::Arm;
use crate::logging::{self, LogFormat};
use crate::server;
use crate::shared::{Settings, Shared};
use crate::store::Store;

pub fn run(config_path: &Path, log: LogFormat) -> Result<()> {
    logging::start(log)?;
    azburst_api::use_ring();
    exit_on_panic();
    // Each machine keeps a connection open.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;

    let settings = Settings::load(config_path)?;
    let (store, mut state) = Store::open(&settings.config)?;
    state.begin_run(Timestamp::now(), fastrand::u32(..));
    let (machines, arm) = (state.existing().count(), Arm::new(&settings.config.azure)?);
    let (wake, woken) = std::sync::mpsc::sync_channel(1);
    let shared = Arc::new(Shared::new(settings, store, state, wake));

    // The listener has a runtime of its own, so that no flood of requests can hold up a delete.
    let (for_azure, for_listener) = (runtime("azure")?, runtime("listener")?);
    let listener = for_listener.block_on(server::bind(shared.clone()))?;
    let mut signals = for_azure.block_on(async {
        let kinds = [
            SignalKind::hangup(),
            SignalKind::terminate(),
            SignalKind::interrupt(),
        ];
        kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()
    })?;
    for_listener.spawn(listener.serve());
    let address = shared.settings().config.burstd.listen().to_string();
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        address,
        machines,
        "burstd has started"
    );
    systemd::ready();

    let (gap, for_ends) = (
        end_times::Gap::before_start(&shared.settings().config),
        shared.clone(),
    );
    std::thread::spawn(move || end_times::keep_true(&for_ends, gap));
    let reconciler = reconciler::Reconciler {
        azure: azure_executor::AzureExecutor::new(shared.clone(), arm, for_azure.handle().clone()),
        shared: shared.clone(),
        release: None,
        held: held_jobs::HeldJobs::default(),
    };
    std::thread::spawn(move || reconciler.run(woken));
    for task in [
        site_reader::keep_current,
        charger::keep_charging,
        pricer::keep_current,
        privacy_reader::keep_current,
    ] {
        let shared = shared.clone();
        std::thread::spawn(move || task(&shared));
    }

    for_azure.block_on(async {
        let [hangup, terminate, interrupt] = signals.as_mut_slice() else {
            return;
        };
        loop {
            tokio::select! {
                _ = hangup.recv() => match reload(&shared, config_path) {
                    Ok(()) => tracing::info!("the configuration is reloaded"),
                    Err(error) => tracing::error!("keeping the old configuration: {error:#}"),
                },
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }
    });
    // Any moment is a safe one to stop at, so nothing is waited for.
    let machines = shared.current.lock().state.existing().count();
    tracing::info!(
        machines,
        "burstd is stopping. Its jobs run on. After burstd.orphan_time, a machine with no job powers off and the timer deletes it"
    );
    for_listener.shutdown_background();
    for_azure.shutdown_background();
    Ok(())
}

fn runtime(name: &str) -> std::io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(1)
        .max_blocking_threads(4)
        .thread_name(name)
        .enable_all()
        .build()
}

/// A burstd with a dead thread would look alive and delete nothing. One that exits is restarted.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
}

fn reload(shared: &Shared, config_path: &Path) -> Result<()> {
    let (old, new) = (shared.settings(), Settings::load(config_path)?);
    let fixed = |settings: &Settings| {
        let config = &settings.config;
        let mut azure = config.azure.clone();
        (azure.credential.expires, azure.admin_ssh_key) = (None, None);
        let listener = (
            config.burstd.listen(),
            settings.endpoint.certificate.clone(),
        );
        (
            config.cluster.clone(),
            azure,
            listener,
            config.burstd.state_dir.clone(),
        )
    };
    ensure!(
        fixed(&old) == fixed(&new),
        "a change to cluster, azure, or burstd's port, certificate or state_dir needs a restart"
    );
    *shared.settings.write() = Arc::new(new);
    shared.wake();
    Ok(())
}
