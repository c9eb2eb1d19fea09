//! In the two hours that share their times of day, charges and jobs go on as in any other.

use azburst_tests::{AZURE, Sandbox, Service, wait_until};

/// Gives the site a zone, `offset` hours from UTC in winter, whose clocks go back at `when`.
fn set_zone(sandbox: &Sandbox, offset: i32, when: &str) {
    for host in ["controller", "login"] {
        sandbox.on(host, "root").ok(&format!(
            r#"until=$(date -u -d '{when}' '+%Y %b %-d %T')
            printf 'Zone fold {offset} - WIN 2000\n {offset} 1 SUM %su\n {offset} - WIN\n' "$until" >/tmp/zone
            zic -d /tmp /tmp/zone && ln -sf /tmp/fold /etc/localtime"#
        ));
    }
}

#[test]
fn jobs_start_and_are_charged_on_both_sides_of_the_clocks_going_back() {
    let sandbox = Sandbox::builder().without_mover().up();
    let (user, admin) = (sandbox.user1(), sandbox.admin());
    let is_charged = |job| user.azjob(job)["attempts"][0]["in_ledger"] == true;

    // East of Greenwich, the C library reads a repeated time as the later of the two.
    set_zone(&sandbox, 2, "+30 minutes");
    assert_eq!(user.ok("date +%Z"), "SUM\n");
    let job = user.submit(&format!("{AZURE} --wrap true"));
    sandbox.wait_for_state(job, "PENDING", 10);
    assert!(sandbox.is_held(job));
    sandbox.start(Service::Mover);
    sandbox.wait_for_success(job);
    wait_until("it is charged", 60, || is_charged(job));

    // West of it, as the earlier. Only a sweep finds a job that slurmctld and the ledger have lost.
    sandbox.stop(Service::Burstd);
    sandbox.stop(Service::Slurmctld);
    admin.ok("rm -r /var/lib/slurm/slurmctld/job_state*");
    sandbox.start(Service::Slurmctld);
    set_zone(&sandbox, -7, "-30 minutes");
    assert_eq!(admin.ok("date +%Z"), "WIN\n");
    sandbox
        .on("controller", "slurm")
        .ok(r#"python3 -c 'import sqlite3
with sqlite3.connect("/var/lib/azburst/ledger.sqlite") as ledger:
    assert ledger.execute("delete from attempts").rowcount == 1'"#);
    sandbox.start(Service::Burstd);
    wait_until("the sweep has charged it", 60, || is_charged(job));
}
