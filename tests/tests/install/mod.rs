//! The packages, installed by the guide's own commands on a site that has nothing of azburst.

mod guide;
mod packages;
mod refusals;

use std::process::Command;

use azburst_tests::{
    AZURE, Outcome, Release, Sandbox, assert_says, checkout, feed, programs, wait_until,
};

use guide::{KIT, with_bundle};

#[track_caller]
fn printed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {:#?}",
        Outcome::from(output)
    );
    output.stdout
}

fn the_file_server_learns_of_a_new_user_by_itself(sandbox: &Sandbox) {
    for host in ["controller", "login"] {
        sandbox
            .on(host, "root")
            .ok("useradd --uid 2010 --create-home newcomer");
    }
    sandbox
        .admin()
        .ok("sacctmgr -i add user newcomer account=azr_test && scontrol reconfigure");
    let as_newcomer =
        "cd /home/newcomer && setpriv --reuid=2010 --regid=2010 --clear-groups --reset-env";
    let job =
        format!("{as_newcomer} timeout 200 sbatch --wait {AZURE} -o out --wrap whoami && cat out");
    assert_says(&sandbox.on("login", "root").ok(&job), &["\nnewcomer\n"]);
}

fn a_distrusted_host_is_shut_out_and_cannot_join_again_with_its_bundle(sandbox: &Sandbox) {
    let (admin, files) = (sandbox.admin(), sandbox.on("files", "root"));
    admin.ok("burstd distrust login");
    wait_until("the file server has learnt it", 60, || {
        files.read("/etc/ssh/shosts.equiv") == "controller\n"
    });
    let login = "ssh -o BatchMode=yes -o ControlPath=none files true";
    assert_says(&sandbox.user1().run(login).stderr, &["Permission denied"]);
    let again = with_bundle(sandbox, "login", "bash -s login", "azburst.bundle");
    assert_says(&again.stderr, &["been withdrawn"]);
}

fn the_set_up_tools_can_be_run_again_and_refuse_what_would_do_harm(sandbox: &Sandbox) {
    let files = sandbox.on("files", "root");
    let state = "cat /etc/passwd /etc/group /etc/ssh/shosts.equiv; sort /etc/ssh/ssh_known_hosts";
    let before = files.ok(state);
    files.write(
        "hosts.trust",
        sandbox.on("login", "root").ok("azburst-connect files"),
    );
    files.write("users.txt", sandbox.admin().ok("burstd users"));
    files.ok("sed 's/$/\\r/' hosts.trust | azburst-files trust && azburst-files users <users.txt");
    let anybody = "sed 's/^login/+/' hosts.trust | azburst-files trust";
    assert_says(
        &files.refused(anybody),
        &["not one that azburst-connect prints"],
    );
    let clash = "echo 'other:*:2001:2001::/home/other:/bin/sh' | azburst-files users";
    assert_says(&files.refused(clash), &["this server has user1:2001"]);
    // On this server, 27 is sudo.
    files.ok("echo 'lab:*:27:user1' | azburst-files users");
    assert_eq!(files.ok(state), before);

    let on_a_machine = sandbox.on("eus-test-1", "root");
    assert_says(
        &on_a_machine.refused("azburst-image 24.11"),
        &["part of a cluster"],
    );
    on_a_machine.ok("test -s /etc/munge/munge.key");
}

#[test]
fn the_guide_leads_from_packages_to_a_finished_job_and_they_upgrade_and_go_harmlessly() {
    let packages = tempfile::tempdir().unwrap();
    printed(
        Command::new(checkout("packaging/build.sh"))
            .arg(programs())
            .arg(packages.path()),
    );
    packages::the_rpms_hold_what_the_debs_do(packages.path());

    let sandbox = Sandbox::builder()
        .bare()
        .azure("retry_after=1")
        .azure("admin_enters_codes=true")
        .slurm_conf("SchedulerParameters=bf_continue")
        .slurm_conf("PartitionName=local Nodes=ALL Default=YES DefMemPerCPU=1000 PriorityTier=10")
        .yaml("{burstd: {munge_key: null}, azure: {ca_file: /etc/azure-ca.crt}, submit: {first_push_notice: No patient data.}}")
        .up();
    let (admin, user) = (sandbox.admin(), sandbox.user1());
    let debs = printed(
        Command::new("tar")
            .args(["-c", "--exclude=*.rpm", "."])
            .current_dir(packages.path()),
    );
    for host in ["controller", "login", "files"] {
        let root = sandbox.on(host, "root");
        root.write(
            "/usr/bin/systemctl",
            include_str!("../../assets/systemctl.sh"),
        );
        root.ok(
            "! command -v azsync && chmod 755 /usr/bin/systemctl && mkdir -p /run/systemd/system",
        );
    }
    if sandbox.release == Release::V22_05 {
        // As on Rocky 8.
        admin.write("/etc/systemd/release", "239");
    }
    let unpack = format!("cp /root/azure-ca.crt /etc && mkdir {KIT} && tar -xC {KIT}");
    assert!(feed(&mut admin.command(&unpack), &debs).succeeded());
    guide::stand_in_for_az(&sandbox);
    let slurm_files = "sha256sum /etc/hosts $(find /etc/slurm -type f -size +0 | sort)";
    let slurm_files =
        || ["controller", "login"].map(|host| sandbox.on(host, "root").ok(slurm_files));
    let at_first = slurm_files();
    let at_the_site = user.submit("--wrap 'until [ -e go ]; do sleep 0.5; done'");
    sandbox.wait_for_state(at_the_site, "RUNNING", 60);

    guide::follow(&sandbox, |line| {
        if line.starts_with("burstd setup") {
            refusals::before_setup(&sandbox);
        } else if line.contains("bash -s files") {
            refusals::before_joining(&sandbox);
        }
    });
    assert_says(&user.read("hello.txt"), &["Hello from eus-test-"]);
    assert_eq!(
        admin.ok("burstd credit history").matches("grant").count(),
        1
    );
    assert_eq!(
        admin.read("/etc/slurm/slurm.conf"),
        user.read("/etc/slurm/slurm.conf")
    );
    assert_says(
        &admin.ok("scontrol show config"),
        &["bf_continue,batch_sched_delay=0"],
    );
    the_file_server_learns_of_a_new_user_by_itself(&sandbox);
    let example = "cp -r /usr/share/azburst/examples/01-serial-job . && cd 01-serial-job";
    let summary = user.ok(&format!(
        "{example} && sbatch --wait job.sh && cat summary.txt"
    ));
    assert_says(&summary, &["8 readings, mean 12.75"]);
    assert_says(&admin.ok("burstd check"), &["errors: 0, warnings: 0"]);
    assert_says(&admin.read("/run/notified"), &["READY=1", "WATCHDOG=1"]);
    assert_says(
        &admin.read("/var/log/journal.txt"),
        &["the node is up in Slurm"],
    );

    assert_says(
        &user.ok("azjob guide"),
        &["Four steps", "hpc-help@example.org", "No patient data."],
    );

    let (in_azure, _) = user.submit_to_azure("--wrap 'until [ -e go ]; do sleep 0.5; done'");
    sandbox.wait_for_state(in_azure, "RUNNING", 120);
    the_set_up_tools_can_be_run_again_and_refuse_what_would_do_harm(&sandbox);
    let (machines, process) = (
        sandbox.azure().names_created(),
        admin.read("/tmp/burstd.pid"),
    );
    admin.ok("dpkg -i /srv/kit/azburst-controller_*.deb");
    assert_ne!(admin.read("/tmp/burstd.pid"), process);
    assert_says(&admin.ok("burstd status"), &["1 of 2 machines"]);
    assert_says(&admin.ok("burstd credit history"), &["grant  10000"]);
    let remove = "dpkg --purge azburst-controller azburst-login azsync";
    assert_says(&admin.run(remove).stderr, &["would go on billing"]);
    assert_says(
        &admin.refused("burstd setup --undo --apply"),
        &["Slurm would lose"],
    );
    user.ok("touch go && azsync push");
    sandbox.wait_for_success(in_azure);
    sandbox.wait_for_success(at_the_site);
    assert_eq!(sandbox.job_field(at_the_site, "RestartCnt"), "0");
    assert_eq!(sandbox.azure().names_created(), machines);

    admin.ok("burstd purge eus-test --force");
    wait_until("burstd has no machine", 60, || {
        admin.ok("burstd status").contains("0 of 2 machines")
    });
    a_distrusted_host_is_shut_out_and_cannot_join_again_with_its_bundle(&sandbox);
    admin.ok(remove);
    sandbox
        .on("login", "root")
        .ok("dpkg --purge azburst-login azsync");
    admin.ok("test -s /var/lib/azburst/ledger.sqlite && ! command -v burstd && systemctl restart slurmctld");
    let after = user.run("sbatch --wait --wrap true");
    assert_eq!((after.code, after.stderr.as_str()), (Some(0), ""));

    admin.ok(&format!(
        "dpkg -i {KIT}/{{azsync,azburst-login,azburst-controller}}_*.deb"
    ));
    admin.ok("burstd setup --undo --apply && burstd setup --undo --apply");
    assert!(with_bundle(&sandbox, "login", "bash -s login --undo", "azburst.bundle").succeeded());
    assert_eq!(slurm_files(), at_first);
    assert_eq!(
        user.ok("sbatch --wait --wrap true >/dev/null && sinfo -ho %R"),
        "local\n"
    );
}
