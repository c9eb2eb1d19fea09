//! The packages, installed by the guide's own commands on a site that has nothing of azburst.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use azburst_tests::{Outcome, Sandbox, Shell, assert_says, checkout, feed, programs, wait_until};

const GUIDE: &str = include_str!("../../docs/admins/install.md");
const ROOT_HOSTS: [&str; 4] = ["image", "controller", "login", "files"];

/// The admin's editor: it fills each file in with what the sandbox has left in /root.
const EDITOR: &str = "#!/bin/sh\nfor file; do cat \"/root/${file##*/}\" >\"$file\"; done\n";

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

#[track_caller]
fn lines(command: &mut Command) -> BTreeSet<String> {
    String::from_utf8(printed(command))
        .unwrap()
        .lines()
        .map(String::from)
        .collect()
}

/// The blocks that open with "```sh HOST", each with that host.
fn steps() -> impl Iterator<Item = (&'static str, &'static str)> {
    let blocks = GUIDE.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix("sh ")?.split_once('\n'))
}

fn unpack(host: &Shell, archive: &[u8]) {
    let unpacked = feed(
        &mut host.command("mkdir -p /srv/kit && tar -xC /srv/kit"),
        archive,
    );
    assert!(unpacked.succeeded(), "{unpacked:#?}");
}

fn the_rpms_hold_what_the_debs_do(packages: &Path) {
    let list = |script: &str| {
        lines(
            Command::new("bash")
                .args(["-ec", script])
                .current_dir(packages),
        )
    };
    let in_debs =
        list("for deb in *.deb; do dpkg -c $deb; done | awk '/^-/ { print $1, substr($6, 2) }'");
    let in_rpms = list("rpm -qp --qf '[%{FILEMODES:perms} %{FILENAMES}\\n]' *.rpm | grep ^-");
    assert_eq!(in_debs, in_rpms);
    for file in [
        "/usr/share/man/man1/burstd-check.1.gz",
        "/usr/share/man/man1/azsync-pull.1.gz",
        "/usr/share/man/man8/azburst-connect.8.gz",
        "/usr/share/man/man8/azburst-files.8.gz",
        "/usr/share/man/man8/azburst-image.8.gz",
        "/usr/share/bash-completion/completions/azjob",
        "/usr/share/zsh/site-functions/_burstd",
        "/usr/share/azburst/azure/main.bicep",
    ] {
        assert!(in_debs.contains(&format!("-rw-r--r-- {file}")), "{file}");
    }
    assert!(in_debs.iter().all(|file| file.contains(" /usr/")));
}

/// Returns what the last step printed.
fn follow_the_guide(sandbox: &Sandbox) -> String {
    let (mut carried, mut last) = (None::<Vec<u8>>, String::new());
    for (host, commands) in steps() {
        let commands = commands
            .replace("files.example.org", "files")
            .replace("24.11", sandbox.release.number());
        if host == "user" {
            last = sandbox.user1().ok(&format!("set -e\n{commands}"));
            continue;
        }
        let root = sandbox.on(host, "root");
        carried.iter().for_each(|archive| unpack(&root, archive));
        root.write("/root/step", commands.as_str());
        // The self-test asks its question only on a terminal.
        let run = match commands.contains("selftest") {
            true => "echo y | script -qec 'bash -e /root/step' /dev/null",
            false => "bash -e /root/step",
        };
        last = root.ok(&format!("cd /srv/kit && export EDITOR=/root/edit && {run}"));
        println!("{host}# {commands}{last}");
        carried = Some(printed(
            &mut root.command("tar -cC /srv/kit --exclude '*.deb' ."),
        ));
    }
    last
}

fn the_set_up_tools_can_be_run_again_and_refuse_what_would_do_harm(sandbox: &Sandbox) {
    let files = sandbox.on("files", "root");
    let state = "cat /etc/passwd /etc/group /etc/ssh/shosts.equiv; sort /etc/ssh/ssh_known_hosts";
    let before = files.ok(state);
    files.ok("cd /srv/kit && sed 's/$/\\r/' hosts.trust | azburst-files trust && azburst-files users <users.txt");
    let anybody = "sed 's/^login/+/; /^controller/d' /srv/kit/hosts.trust | azburst-files trust";
    assert_says(
        &files.refused(anybody),
        &["not one that azburst-connect prints"],
    );
    let clash = "echo 'other:*:2001:2001::/home/other:/bin/sh' | azburst-files users";
    assert_says(&files.refused(clash), &["this server has user1:2001"]);
    // On this server, 27 is sudo.
    files.ok("echo 'lab:*:27:user1' | azburst-files users");
    assert_eq!(files.ok(state), before);

    assert_says(
        &sandbox.on("image", "root").refused("azburst-image 19.05"),
        &["the controller has 19.05"],
    );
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
    the_rpms_hold_what_the_debs_do(packages.path());

    let sandbox = Sandbox::builder()
        .bare()
        .azure("retry_after=1")
        .yaml("{burstd: {munge_key: null}, azure: {ca_file: /etc/azure-ca.crt}, submit: {first_push_notice: No patient data.}}")
        .up();
    let (admin, user) = (sandbox.admin(), sandbox.user1());
    let debs = printed(
        Command::new("tar")
            .args(["-c", "--exclude=*.rpm", "."])
            .current_dir(packages.path()),
    );
    for host in ROOT_HOSTS {
        let root = sandbox.on(host, "root");
        unpack(&root, &debs);
        root.write("/root/edit", EDITOR);
        root.write("/usr/bin/systemctl", include_str!("../assets/systemctl.sh"));
        root.ok("! command -v azsync && chmod 755 /root/edit /usr/bin/systemctl && mkdir -p /run/systemd/system");
    }
    admin.ok("cp /root/azure-ca.crt /etc");
    let at_the_site = user.submit("--wrap 'until [ -e go ]; do sleep 0.5; done'");
    sandbox.wait_for_state(at_the_site, "RUNNING", 60);

    assert_says(&follow_the_guide(&sandbox), &["8 readings, mean 12.75"]);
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
    user.ok("touch go && azsync push");
    sandbox.wait_for_success(in_azure);
    sandbox.wait_for_success(at_the_site);
    assert_eq!(sandbox.job_field(at_the_site, "RestartCnt"), "0");
    assert_eq!(sandbox.azure().names_created(), machines);

    admin.ok("burstd purge eus-test --force");
    wait_until("burstd has no machine", 60, || {
        admin.ok("burstd status").contains("0 of 2 machines")
    });
    admin.ok(remove);
    sandbox
        .on("login", "root")
        .ok("dpkg --purge azburst-login azsync");
    admin.ok("test -s /var/lib/azburst/ledger.sqlite && ! command -v burstd && systemctl restart slurmctld");
    let after = user.run("sbatch --wait --wrap true");
    assert_eq!((after.code, after.stderr.as_str()), (Some(0), ""));
}

#[test]
fn systemd_accepts_the_units() {
    let folder = tempfile::tempdir().unwrap();
    for unit in [
        "burstd.service",
        "azjob-web.service",
        "azburst-mover.service",
        "azburst-rebooted.service",
        "burst-node.service",
        "azburst-munged.service",
        "azburst-slurmd.service",
        "azburst-files-expire.service",
    ] {
        // It insists that the program exists.
        let text = std::fs::read_to_string(checkout("packaging/systemd").join(unit)).unwrap();
        let path = folder.path().join(unit);
        std::fs::write(
            &path,
            text.replace("/usr/bin/env", "/bin/true")
                .replace("/usr/sbin/azburst-files", "/bin/true")
                .replace("/usr/bin", programs().to_str().unwrap()),
        )
        .unwrap();
        let mut verify = Command::new("systemd-analyze");
        let verdict = Outcome::from(
            verify
                .args(["verify", "--man=no"])
                .arg(&path)
                .output()
                .unwrap(),
        );
        assert!(
            verdict.succeeded() && !verdict.stderr.contains(unit),
            "{verdict:#?}"
        );
        // The others need root's powers, or run Slurm's own daemons.
        if !["burstd.service", "azjob-web.service"].contains(&unit) {
            continue;
        }
        // On a scale from 0 to 100, where a unit with no restriction has 96.
        printed(
            Command::new("systemd-analyze")
                .args(["security", "--offline=true", "--threshold=20"])
                .arg(&path),
        );
    }
}
