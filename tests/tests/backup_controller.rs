//! The Azure queues go on working when a backup slurmctld takes over, and burstd can change hosts.

use azburst_tests::{AZURE, JobId, Sandbox, Service, assert_says, wait_until};

/// A backup knows only what the primary had saved.
fn wait_for_saved_state(sandbox: &Sandbox) {
    let backup = sandbox.on("backup", "root");
    backup.ok("touch /tmp/now");
    // Any change has slurmctld save again.
    backup.ok("sbatch -H -D /tmp --wrap true && scontrol update node=login comment=saved");
    wait_until("slurmctld has saved its jobs and nodes", 60, || {
        let is_new = |file| format!("[ /var/lib/slurm/slurmctld/{file} -nt /tmp/now ]");
        let both = ["job_state", "node_state"].map(is_new).join(" && ");
        backup.run(&both).succeeded()
    });
}

/// Its port then gives no answer at all, as a dead host's does, so each caller waits out a timeout.
fn kill_primary(sandbox: &Sandbox) {
    sandbox.stop(Service::Slurmctld);
    sandbox
        .admin()
        .ok("ip rule add ipproto 6 sport 6817 blackhole");
    let knock = "timeout 1 bash -c ': </dev/tcp/controller/6817'";
    assert_eq!(sandbox.user1().run(knock).code, Some(124));
}

fn wait_for_takeover(sandbox: &Sandbox) {
    wait_until("the backup has taken over", 120, || {
        sandbox.log("backup").contains("Running as primary")
    });
}

/// As the login node sees it, since the controller may be gone.
fn wait_for_success(sandbox: &Sandbox, job: JobId) {
    wait_until(&format!("job {job} has completed"), 180, || {
        let state = sandbox
            .user1()
            .run(&format!("squeue -h -t all -j {job} -o %T"));
        state.stdout == "COMPLETED\n"
    });
}

#[test]
fn with_the_primary_dead_a_job_runs_on_and_a_new_one_gets_a_machine_and_both_are_deleted() {
    let sandbox = Sandbox::builder().backup_controller().idle(10).up();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    let running = sandbox.long_job("--exclusive");
    let first = sandbox.wait_for_start(running, 1);
    wait_for_saved_state(&sandbox);
    kill_primary(&sandbox);
    wait_for_takeover(&sandbox);

    user.write("input", "after the takeover\n");
    let new = user.submit(&format!("{AZURE} --pull --wrap 'cp input output'"));
    wait_for_success(&sandbox, new);
    assert_eq!(user.read("output"), "after the takeover\n");
    assert_ne!(sandbox.job_field(new, "NodeList"), first);

    sandbox.end_jobs();
    wait_for_success(&sandbox, running);
    assert_eq!(sandbox.starts(running), [first]);
    azure.wait_until_empty(120);
    assert_eq!(azure.names_created().len(), 2);
    sandbox.wait_for_charge(running);
    sandbox.wait_for_charge(new);
    let check = sandbox.admin().ok("burstd check slurm");
    assert_says(&check, &["the slurmctld on controller does not answer"]);
}

#[test]
fn a_job_runs_on_when_the_primary_takes_control_back() {
    let sandbox = Sandbox::builder().backup_controller().idle(10).up();
    wait_for_saved_state(&sandbox);
    sandbox.stop(Service::Slurmctld);
    wait_for_takeover(&sandbox);
    let job = sandbox.long_job("");
    let node = sandbox.wait_for_start(job, 1);

    sandbox.start(Service::Slurmctld);
    wait_until("the backup stands by again", 120, || {
        sandbox.log("backup").matches("in background mode").count() == 2
    });
    sandbox.end_jobs();
    wait_for_success(&sandbox, job);
    assert_eq!(sandbox.starts(job), [node]);
    sandbox.azure().wait_until_empty(120);
    assert_eq!(sandbox.azure().names_created().len(), 1);
}

#[test]
fn the_check_names_a_backup_that_is_not_ready_and_init_gives_it_only_the_programs() {
    let sandbox = Sandbox::builder().backup_controller().without_burstd().up();
    let (admin, backup) = (sandbox.admin(), sandbox.on("backup", "root"));
    let check = || admin.ok("burstd check slurm");
    backup.ok("cd /etc/azburst && rm resume suspend resume-fail");
    wait_until("the backup answers", 60, || !check().contains("not answer"));
    assert_says(
        &check(),
        &[
            "backup is not known to have the power-save programs",
            "init --backup",
        ],
    );
    assert_says(
        &backup.ok("burstd init --backup"),
        &["burstd does not answer"],
    );

    sandbox.start(Service::Burstd);
    backup.ok("burstd init --backup");
    assert_eq!(check(), "slurm: ok\nerrors: 0, warnings: 0\n");
    assert_eq!(backup.ok("burstd check slurm"), check());
    sandbox
        .on("backup", "slurm")
        .ok("/etc/azburst/resume eus-test-1");
    assert!(!backup.exists("/var/lib/azburst"));
    let certificate = "/etc/azburst/burstd.crt";
    assert_eq!(backup.read(certificate), admin.read(certificate));

    // A user's word does not count.
    let user = sandbox.on("backup", "user1");
    user.ok("(cat /etc/azburst/azburst.yaml; echo 'programs: {power_save_dir: /tmp/own}') >/tmp/own.yaml");
    assert_says(
        &user.ok("burstd init --backup --config /tmp/own.yaml"),
        &["will go on warning"],
    );
    assert_says(&check(), &["slurm: ok"]);

    admin.ok(
        "sed -i 's|^slurm:|&\\n  site_programs: {resume: /bin/true}|' /etc/azburst/azburst.yaml",
    );
    sandbox.stop(Service::Backup);
    assert_says(
        &check(),
        &[
            "the power-save programs on backup were not written from this configuration",
            "the slurmctld on backup does not answer",
        ],
    );
}

/// The steps of docs/admins/controllers.md.
#[test]
fn burstd_moves_to_the_backup_with_its_address_and_keeps_its_machine() {
    let sandbox = Sandbox::builder()
        .backup_controller()
        .idle(10)
        .yaml("burstd: {address: '10.1.0.9:6820'}")
        .up();
    let (old, new) = (sandbox.admin(), sandbox.on("backup", "root"));
    let address = "10.1.0.9/16 dev eth0";
    old.ok(&format!("ip address add {address}"));
    let running = sandbox.long_job("--exclusive");
    let node = sandbox.wait_for_start(running, 1);
    wait_for_saved_state(&sandbox);

    sandbox.stop(Service::Burstd);
    let files = old.ok("tar -cC / etc/azburst var/lib/azburst | base64");
    old.ok(&format!("ip address del {address}"));
    kill_primary(&sandbox);
    let unpacked = new.run_with_input("base64 -d | tar -xpC /", files);
    assert!(unpacked.succeeded(), "{unpacked:?}");
    new.ok(&format!("ip address add {address}"));
    assert_says(&new.ok("burstd init"), &["Kept the certificate"]);
    sandbox
        .on("backup", "slurm")
        .ok("setsid burstd run </dev/null >/tmp/burstd.log 2>&1 &");
    wait_for_takeover(&sandbox);

    let next = sandbox.user1().submit(&format!("{AZURE} --wrap true"));
    wait_for_success(&sandbox, next);
    sandbox.end_jobs();
    wait_for_success(&sandbox, running);
    assert_eq!(sandbox.starts(running), [node]);
    sandbox.azure().wait_until_empty(120);
    assert_eq!(sandbox.azure().names_created().len(), 2);
    sandbox.wait_for_charge(running);
}
