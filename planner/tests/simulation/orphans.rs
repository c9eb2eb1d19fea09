//! A model of what happens with no burstd: machines power off, and the timer deletes them.

use azburst_model::NodeChange;
use azburst_planner::{Condition, age};

use crate::azure::Agent;
use crate::world::{Verdict, World, clock};

const TIMER_PERIOD: u64 = 600;
const TIMER_MARGIN: u64 = 900;

impl World<'_> {
    pub fn power_orphans_off(&mut self) {
        let (now, orphan_time) = (self.now, self.config.burstd.orphan_time.seconds());
        let reaches_slurm = now >= self.link_down_until && now >= self.slurm.down_until;
        for (name, instance) in &mut self.azure.instances {
            let is_orphan = instance.agent != Agent::Stopped
                && instance.vm.condition != Condition::Deleting
                && now - instance.heard >= orphan_time;
            if !is_orphan || self.slurm.jobs_on(name).next().is_some() {
                continue;
            }
            instance.halt(Condition::Stopped("stopped".into()));
            let (node, slot) = (&instance.vm.node, &self.slurm.slots[&instance.vm.node]);
            if reaches_slurm && slot.slurmd.as_ref().is_some_and(|(vm, _)| vm == name) {
                let reason = match slot.node.reason.as_str() {
                    "" => "azburst: its machine has not heard from burstd".into(),
                    given => given.into(),
                };
                self.slurm.change(node, &NodeChange::Down { reason }, now);
                self.slurm.change(node, &NodeChange::PowerDownForce, now);
            }
        }
    }

    /// It must find the tag on every machine that runs slurmd.
    pub fn run_timer(&mut self) -> Verdict {
        if !self.now.is_multiple_of(TIMER_PERIOD) {
            return Ok(());
        }
        let mut doomed = Vec::new();
        for (name, instance) in &self.azure.instances {
            let vm = &instance.vm;
            let allowed = self.config.queues[&vm.queue].boot_timeout.seconds() + TIMER_MARGIN;
            let never_joined = vm.lacks_joined_tag && age(clock(self.now), vm.requested) > allowed;
            if never_joined && matches!(instance.agent, Agent::Serving(_)) {
                return Err(format!("the timer deleted {name}, which runs slurmd"));
            }
            if vm.tagged && (never_joined || matches!(vm.condition, Condition::Stopped(_))) {
                doomed.push(name.clone());
            }
        }
        for vm in doomed {
            self.note(|| format!("* the timer deletes {vm}"));
            self.azure.delete(&vm, self.now);
        }
        Ok(())
    }
}
