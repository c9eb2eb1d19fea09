//! The Azure simulator, written from Azure's documentation and never from what burstd sends.

mod arm;
mod attachments;
mod body;
mod catalog;
mod cloud;
mod control;
mod create;
mod estate;
mod faults;
mod http;
mod images;
mod limits;
mod metadata;
mod operations;
mod prices;
mod role;
mod server;
mod settings;
mod signin;
mod sizes;
mod steer;
mod vm;

use std::net::Ipv4Addr;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;

pub use control::{Access, Condition, Control, EventType, Fail, Kind, Machine, Received, Resource};
pub use faults::{Arrival, ImageFault};
pub use limits::Class;
pub use signin::{CLIENT, TENANT};

use crate::Options;
use crate::supervisor::network;
use cloud::Cloud;
use settings::Settings;

pub fn authority() -> String {
    format!("https://{}", network::AUTHORITY)
}

pub fn endpoint() -> String {
    format!("https://{}", network::ARM)
}

pub fn metadata_url() -> String {
    format!("http://{}", network::METADATA)
}

/// The one subscription and resource group that exist.
pub(crate) struct Tenancy {
    pub subscription: String,
    pub group: String,
}

/// What the simulator asks of whoever runs the machines.
pub(crate) enum Power {
    On(Boot),
    Off { vm: String },
}

pub(crate) struct Boot {
    pub admin: String,
    pub vm: String,
    pub node: String,
    pub address: Ipv4Addr,
    pub gigabytes: u32,
    pub gpus: u32,
    pub custom_data: Vec<u8>,
    pub fault: Option<ImageFault>,
}

pub(crate) struct Simulator {
    cloud: Mutex<Cloud>,
}

impl Simulator {
    pub fn start(tenancy: Tenancy, options: &Options) -> Result<(Arc<Self>, Receiver<Power>)> {
        let mut settings = Settings::new(options.boot);
        settings.change(&options.azure)?;
        let (ca, tls) = server::certify()?;
        let (power, orders) = channel();
        let simulator = Arc::new(Self {
            cloud: Mutex::new(Cloud::new(tenancy, settings, ca, power)),
        });
        server::start(simulator.clone(), tls)?;
        Ok((simulator, orders))
    }

    fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.cloud.lock().unwrap()
    }

    pub fn access(&self) -> Access {
        self.cloud().access()
    }

    pub fn control(&self, control: Control) -> Result<serde_json::Value> {
        self.cloud().steer(control)
    }
}
