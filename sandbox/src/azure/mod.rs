//! The Azure simulator, written from Azure's documentation and never from what burstd sends.

mod activity;
mod arm;
mod attachments;
mod body;
mod capture;
mod catalog;
mod cloud;
mod control;
mod create;
mod device_code;
mod estate;
mod faults;
mod gallery;
mod http;
mod identity;
mod images;
mod limits;
mod metadata;
mod names;
mod operations;
mod polling;
mod prices;
mod role;
mod server;
mod settings;
mod signin;
mod sizes;
mod steer;
mod tags;
mod timer;
mod vm;

pub use control::{
    Access, Arrival, Condition, Control, EventType, Fail, Kind, Machine, Received, Resource,
    TimerOrder, TimerRun,
};
pub use faults::ImageFault;
pub use identity::{CLIENT, TENANT};
pub use limits::Class;
pub use names::{authority, endpoint, metadata_url};

pub(crate) use cloud::{Boot, Disk, Power};
pub(crate) use names::Tenancy;
pub(crate) use server::Simulator;
