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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{Machine, later};

    #[test]
    fn a_token_is_good_for_its_own_vm_until_the_boot_timeout() {
        let config = Config::parse(include_str!("../../../azburst.yaml.example")).unwrap();
        let (name, queue) = config.queues.first_key_value().unwrap();
        let offer = crate::plan::offers(queue).next().unwrap();
        let (vm, now) = ("vm".parse::<VmName>().unwrap(), Timestamp::UNIX_EPOCH);
        let mut machine = Machine::new(vm.clone(), name.node(1), name.clone(), offer, now);
        machine.token = Some("right".into());
        let mut memory = Memory::new(&config);
        memory.machines.insert(vm, machine.into());

        let granted = |vm: &str, token, seconds| {
            let admission = memory.admit(&config, &vm.parse().unwrap(), token, later(now, seconds));
            matches!(admission, Admission::Granted(_))
        };
        assert!(granted("vm", "right", 1799));
        assert!(!granted("vm", "right", 1800));
        assert!(!granted("vm", "wrong", 0));
        assert!(!granted("other", "right", 0));
    }
}
