//! The Azure simulator, as a test watches and steers it.

use azburst_sandbox::Handle;
use azburst_sandbox::azure::{Access, Control, Machine, Received, Resource, TimerOrder, TimerRun};
use clap::Parser;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Sandbox, wait_until};

pub struct Azure<'a>(&'a Handle);

impl Sandbox {
    pub fn azure(&self) -> Azure<'_> {
        Azure(&self.handle)
    }
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Words {
    #[command(subcommand)]
    control: Control,
}

impl Words {
    #[track_caller]
    fn of(text: &str) -> Control {
        let words = Self::try_parse_from(text.split_whitespace());
        words.unwrap_or_else(|error| panic!("{error}")).control
    }
}

impl Azure<'_> {
    /// Does what `azburst-sandbox azure NAME WORDS` does, such as `throttle create 120`.
    #[track_caller]
    pub fn tell(&self, words: &str) {
        self.ask::<Value>(Words::of(words));
    }

    /// The same, for an order about a VM that may have gone by now.
    pub fn tries(&self, words: &str) -> bool {
        self.0.azure::<Value>(Words::of(words)).is_ok()
    }

    #[track_caller]
    pub fn fail(&self, kind: &str, times: u32) {
        self.tell(&format!("fail {kind} --times {times}"));
    }

    /// Every VM, NIC and disk.
    pub fn list(&self) -> Vec<Resource> {
        self.ask(Control::List)
    }

    pub fn machines(&self) -> Vec<Machine> {
        self.ask(Control::Machines)
    }

    pub fn requests(&self) -> Vec<Received> {
        self.ask(Control::Requests)
    }

    /// Every PUT so far, accepted or not.
    pub fn creates(&self) -> Vec<Received> {
        self.requests()
            .into_iter()
            .filter(|request| request.method == "PUT")
            .collect()
    }

    /// Runs the timer with its clock so many seconds ahead.
    #[track_caller]
    pub fn run_timer(&self, ahead: u32) -> TimerRun {
        self.ask(Control::Timer(TimerOrder::Run { ahead }))
    }

    pub fn access(&self) -> Access {
        self.ask(Control::Access)
    }

    #[track_caller]
    pub fn wait_until_empty(&self, seconds: u64) {
        wait_until("Azure holds no VM, NIC or disk", seconds, || {
            self.list().is_empty()
        });
    }

    #[track_caller]
    fn ask<T: DeserializeOwned>(&self, control: Control) -> T {
        self.0.azure(control).unwrap()
    }
}
