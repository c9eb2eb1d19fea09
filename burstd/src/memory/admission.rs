//! Whether a join token is good.

use azburst_api::machine::VmName;
use azburst_policy::{Config, Queue};
use jiff::Timestamp;

use super::{Memory, age};

pub enum Admission<'a> {
    Granted(&'a Queue),
    /// The state was lost, and Azure's list may yet show this VM.
    NotYet,
    Never,
}

impl Memory {
    /// Hashes are compared, so the time that this takes says nothing about the token.
    pub fn admit<'a>(
        &self,
        config: &'a Config,
        vm: &VmName,
        fingerprint: &str,
        now: Timestamp,
    ) -> Admission<'a> {
        let Some(machine) = self.machines.get(vm) else {
            return match self.blind_until {
                Some(_) => Admission::NotYet,
                None => Admission::Never,
            };
        };
        let queue = config.queues.get(&machine.queue).filter(|queue| {
            machine.token.as_deref() == Some(fingerprint)
                && age(now, machine.requested) < queue.boot_timeout.seconds()
        });
        queue.map_or(Admission::Never, Admission::Granted)
    }
}
