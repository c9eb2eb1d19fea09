//! With burstd dead, systemd really powers an idle machine off. This runs last, since it ends the machines.

use azburst_tests::{Service, Signal, wait_until};

use crate::bed::{Bed, LONGEST_JOB_SECONDS};

#[test]
#[ignore = "needs guests"]
fn an_idle_machine_powers_itself_off_when_burstd_is_gone() {
    let bed = Bed::take();
    let shorten = "sed -i 's/^burstd:$/&\\n  orphan_time: 40s/' /etc/azburst/azburst.yaml";
    bed.on("login", "root").ok(shorten);
    bed.signal(Service::Burstd, Signal::HUP);
    // The heartbeats during this job bring the new time.
    bed.run_job("orphan", "-w eus-test-1", "sleep 15");
    bed.stop(Service::Burstd);
    wait_until("its kernel has stopped", LONGEST_JOB_SECONDS, || {
        bed.log("vm-eus-test-1").contains("Power down")
    });
    assert!(bed.reasons().contains("has not heard from burstd"));
    bed.start(Service::Burstd);
}
