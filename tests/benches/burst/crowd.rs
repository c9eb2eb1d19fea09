//! A thousand real jobs of fifty users, which pass the gate and return their results during the burst.

use std::time::Instant;

use azburst_tests::{Sandbox, checkout, wait_until};

/// Their machines boot, unlike the burst's.
pub const QUEUE: &str = "queues: {crowd: {region: eastus, accounts: [azr_test], size: Standard_D250s_v5, \
                         cores: 250, memory: 8G, machines: 4, warm_machines: 4, max_time: 1h}}";
const USERS: &str = "$(seq -f crowd%g 50)";
const TASKS_EACH: usize = 20;
const JOBS: usize = 50 * TASKS_EACH;

/// Leaves the jobs waiting for their queue to open.
pub fn gather(sandbox: &Sandbox) {
    let (admin, login, files) = (
        sandbox.admin(),
        sandbox.on("login", "root"),
        sandbox.on("files", "root"),
    );
    for host in [&admin, &login] {
        host.ok(&format!(
            "for user in {USERS}; do useradd -m -u $((3000 + ${{user#crowd}})) $user; done"
        ));
    }
    admin.ok(&format!(
        "sacctmgr -i add user $(echo {USERS} | tr ' ' ,) account=azr_test && scontrol reconfigure"
    ));
    files.write(
        "azburst-files",
        std::fs::read(checkout("packaging/tools/azburst-files.sh")).unwrap(),
    );
    assert!(
        files
            .run_with_input("bash azburst-files users", admin.ok("burstd users"))
            .succeeded()
    );
    wait_until("the crowd's machines are up", 180, || {
        admin.ok("sinfo -h -p crowd -o %t") == "idle\n"
    });
    admin.ok("scontrol update partition=crowd state=down");
    let sbatch = format!(
        "sbatch -Q -p crowd -A azr_test -t20 --mem=10 --pull -a1-{TASKS_EACH} \
         --wrap 'cp input result-$SLURM_ARRAY_TASK_ID'"
    );
    login.write(
        "/tmp/submit",
        format!("mkdir ~/run && cd ~/run && echo $USER >input && {sbatch}"),
    );
    login.ok(&format!("for user in {USERS}; do setpriv --reuid $user --regid $user --init-groups --reset-env sh /tmp/submit; done"));
    wait_until("all are pushed for", 180, || {
        !admin.ok("squeue -h -p crowd -o %k").contains("azsync")
    });
}

/// Keeps what a site runs on other hosts than the controller to one core, to show what the sharing costs.
pub fn keep_to_one_core(sandbox: &Sandbox) {
    let confine = |host: &str, pattern: &str| {
        sandbox.on(host, "root").ok(&format!(
            "for pid in $(pgrep -f '{pattern}'); do taskset -apc 0 $pid; done"
        ));
    };
    (1..=4).for_each(|n| confine(&format!("crowd-{n}"), "slurm[d]|burst-nod[e]|munge[d]"));
    confine("login", "azsync move[r]|ss[h]: ");
    confine("files", "ssh[d]");
}

pub fn let_in_and_report(sandbox: &Sandbox) {
    let (admin, began) = (sandbox.admin(), Instant::now());
    admin.ok("scontrol update partition=crowd state=up");
    wait_until("the crowd has gone", 900, || {
        admin.ok("squeue -h -p crowd").is_empty()
    });
    let took = began.elapsed().as_secs();
    let results = sandbox
        .on("login", "root")
        .ok("cat /home/crowd*/run/result-*");
    assert_eq!(results.lines().count(), JOBS);
    let states = admin.ok("sacct -XnaD -r crowd -o state | sort | uniq -c | xargs");
    println!(
        "{JOBS} jobs of 50 users had their results at the site after {took} s. Attempts: {}",
        states.trim()
    );
}
