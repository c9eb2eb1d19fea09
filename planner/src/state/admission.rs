//! Whether a join token is good.

use azburst_model::VmName;
use azburst_policy::{Config, Queue};
use jiff::Timestamp;

use super::{Machine, Reason, State};
use crate::time::age;

/// For ten seconds and more, slurmctld tries to reach a lost machine to kill its jobs. If the node's
/// next machine answers from the same address, Slurm takes the node from the job's new attempt,
/// which then shows as running and never starts.
const LATE_KILL_SECONDS: u64 = 15;

pub enum Admission<'a> {
    Granted(&'a Queue),
    /// The token is good, but the timer would delete the VM under its jobs if burstd died now.
    /// Learn [`Event::AskedToJoin`](super::Event::AskedToJoin), and have it ask again.
    Untagged,
    /// It is to ask again, for this reason.
    NotYet(&'static str),
    Never,
}

impl State {
    /// Hashes are compared, so the time that this takes says nothing about the token.
    pub fn admit<'a>(
        &self,
        config: &'a Config,
        vm: &VmName,
        fingerprint: &str,
        now: Timestamp,
    ) -> Admission<'a> {
        let Some(machine) = self.machines.get(vm) else {
            return match self.rebuilding_until {
                // Azure's list may yet show this VM.
                Some(_) => Admission::NotYet("burstd is rebuilding its state"),
                None => Admission::Never,
            };
        };
        let queue = config.queues.get(&machine.queue).filter(|queue| {
            machine.token.as_deref() == Some(fingerprint)
                && age(now, machine.requested) < queue.boot_timeout.seconds()
        });
        let just_lost = |last: &Machine| {
            let end = last
                .phase
                .retirement()
                .filter(|end| end.reason != Reason::Idle);
            last.node == machine.node
                && last.vm != machine.vm
                && last.was_ready()
                && end.is_some_and(|end| age(now, end.at) < LATE_KILL_SECONDS)
        };
        match queue {
            None => Admission::Never,
            Some(_) if machine.contact.tagged.is_none() => Admission::Untagged,
            Some(_) if self.machines.values().any(|last| just_lost(last)) => {
                Admission::NotYet("Slurm may still be calling the node's last machine")
            }
            Some(queue) => Admission::Granted(queue),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{Phase, Retirement};
    use crate::time::later;

    #[test]
    fn a_token_is_good_for_its_own_vm_until_the_boot_timeout_but_not_just_after_a_loss() {
        let config = Config::parse(include_str!("../../../azburst.yaml.example")).unwrap();
        let (name, queue) = config.queues.first_key_value().unwrap();
        let offer = crate::offers(queue).next().unwrap();
        let (vm, now) = ("vm".parse::<VmName>().unwrap(), Timestamp::UNIX_EPOCH);
        let mut machine = Machine::new(vm.clone(), name.node(1), name.clone(), offer, now);
        machine.token = Some("right".into());
        let mut lost = machine.clone();
        let (reason, ready) = (Reason::Vanished, Some(now));
        lost.vm = "lost".parse().unwrap();
        lost.phase = Phase::Gone(
            Retirement {
                reason,
                at: now,
                ready,
            },
            now,
        );
        let mut state = State::new(&config);
        state.machines.insert(lost.vm.clone(), lost.into());
        state.machines.insert(vm.clone(), machine.into());
        let untagged = state.admit(&config, &vm, "right", later(now, 15));
        assert!(matches!(untagged, Admission::Untagged));
        state.change(&vm, |machine| machine.contact.tagged = Some(now));

        let granted = |vm: &str, token, seconds| {
            let admission = state.admit(&config, &vm.parse().unwrap(), token, later(now, seconds));
            matches!(admission, Admission::Granted(_))
        };
        assert!(!granted("vm", "right", 14));
        assert!(granted("vm", "right", 15));
        assert!(granted("vm", "right", 1799));
        assert!(!granted("vm", "right", 1800));
        assert!(!granted("vm", "wrong", 15));
        assert!(!granted("other", "right", 15));
    }
}
