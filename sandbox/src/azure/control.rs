//! What a test or a person can ask of the simulator, and its answers.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use clap::{Args, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::limits::Class;

#[derive(Debug, Subcommand, Serialize, Deserialize)]
pub enum Control {
    /// Every VM, NIC and disk, and every managed image that a client has made
    List,
    /// Every VM, with its size, state, address and tags
    Machines,
    /// Every sign-in and ARM request so far
    Requests,
    /// What a client needs to sign in
    Access,
    /// Make the next creates, or a delete, go wrong
    Fail(Fail),
    /// Take a VM away, as Azure does with Spot
    Evict {
        node: String,
        /// The warning [default: 30 for a Spot VM, none for another]
        #[arg(long, value_name = "SECONDS")]
        notice: Option<u32>,
    },
    /// Announce an event to a VM, and carry it out
    Schedule {
        node: String,
        event: EventType,
        /// The warning [default: Azure's least for the event]
        #[arg(long, value_name = "SECONDS")]
        notice: Option<u32>,
    },
    /// Set a VM's tags, and remove those given with no value
    Tag {
        node: String,
        #[arg(value_name = "KEY[=VALUE]", required = true)]
        tags: Vec<String>,
    },
    /// Assign a policy that refuses a VM or NIC without this tag
    RequireTag { name: String },
    /// Halt a VM and leave it in that condition
    Present { node: String, condition: Condition },
    /// Limit the cores of a family such as standardDSv5Family, of all (cores), or of Spot (lowPriorityCores)
    Quota {
        quota: String,
        cores: u32,
        /// [default: each region]
        #[arg(long)]
        region: Option<String>,
    },
    /// Close a size to the subscription, in one zone or in all
    Restrict(Restriction),
    /// Take an action, such as Microsoft.Compute/virtualMachines/delete, out of the roles of burstd and of the image's builder
    Forbid { action: String },
    /// Answer a class of calls with 429 and Retry-After for a time
    Throttle { class: Class, seconds: u32 },
    /// Answer a class of calls with 503 for a time
    Outage { class: Class, seconds: u32 },
    /// Answer every call about a region's VMs with 503 for a time
    RegionOutage { region: String, seconds: u32 },
    /// End every failure, quota, restriction, prohibition, policy, throttle and outage, and let what hangs finish
    Heal,
    /// Refuse the client secret. Tokens already given stay good
    ExpireSecret,
    /// Refuse the tokens already given
    ExpireTokens,
    /// Issue a new client secret, and put it in the controller's secret file
    ReplaceSecret,
    /// Be the admin who enters a sign-in's code in a browser
    EnterCode {
        code: String,
        /// Refuse the sign-in there
        #[arg(long)]
        decline: bool,
    },
    /// Put somebody else's VM, with its NIC and disk, in the resource group
    Plant {
        vm: String,
        /// Its computerName [default: the VM's name]
        #[arg(long)]
        node: Option<String>,
        #[arg(long, value_name = "KEY=VALUE")]
        tag: Vec<String>,
    },
    /// Run or change the template's timer
    #[command(subcommand)]
    Timer(TimerOrder),
    /// Change settings, and print them all
    Set {
        #[arg(value_name = "KEY=VALUE")]
        settings: Vec<String>,
    },
}

#[derive(Debug, Subcommand, Serialize, Deserialize)]
pub enum TimerOrder {
    /// Run it now, and print how that went
    Run {
        /// How far its clock is ahead for this run
        #[arg(long, default_value_t = 0, value_name = "SECONDS")]
        ahead: u32,
    },
    /// Make it anew, with no runs
    Deploy {
        /// [default: the site's]
        #[arg(long)]
        cluster: Option<String>,
    },
    /// Keep it from running
    Disable,
    /// Delete it
    Remove,
    /// Take an action out of its role
    Forbid { action: String },
    /// Date its runs back
    Age { seconds: u32 },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TimerRun {
    pub succeeded: bool,
    /// Those that were not skipped. Azure bills for each.
    pub actions: u32,
    /// To ARM, with every page and retry.
    pub calls: u32,
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct Fail {
    /// An Azure error code, or no-boot, no-slurmd, no-mount, low-memory, hung-create, hung-delete,
    /// lost-reply or vanish
    pub kind: String,
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub times: u32,
    /// Only for VMs of this size
    #[arg(long)]
    pub size: Option<String>,
    /// Only for VMs in this zone
    #[arg(long)]
    pub zone: Option<String>,
    /// Where an error code arrives [default: where Azure sends it]
    #[arg(long)]
    pub on: Option<Arrival>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Arrival {
    /// As the reply to the PUT
    Put,
    /// In the operation, after the PUT was accepted
    Operation,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct Restriction {
    pub size: String,
    #[arg(long)]
    pub zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Condition {
    Stopped,
    Deallocated,
    Failed,
}

/// Named as Scheduled Events names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum EventType {
    Freeze,
    Reboot,
    Redeploy,
    Preempt,
    Terminate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Vm,
    Nic,
    Disk,
    Image,
    Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub name: String,
    /// The computerName of the VM that it is, or was made for.
    pub node: String,
    pub billing: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub node: String,
    pub size: String,
    pub region: String,
    pub zone: Option<String>,
    pub spot: bool,
    /// Creating, Succeeded, Failed or Deleting.
    pub state: String,
    /// starting, running, stopped or deallocated.
    pub power: String,
    pub address: Ipv4Addr,
    pub tags: BTreeMap<String, String>,
    /// It has asked for Scheduled Events.
    pub watches_events: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received {
    pub time: jiff::Timestamp,
    pub method: String,
    pub path: String,
    /// Without the long signature of an operation's URL.
    pub query: BTreeMap<String, String>,
    pub status: u16,
    pub request_id: String,
    /// Of a PUT, if it was JSON.
    pub body: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    pub authority: String,
    pub endpoint: String,
    pub tenant: String,
    pub client: String,
    pub secret: String,
    /// Those of a second application, which has the role for making images.
    pub builder_client: String,
    pub builder_secret: String,
    pub subscription: String,
    pub group: String,
    /// The certificate authority, as PEM.
    pub ca: String,
}
