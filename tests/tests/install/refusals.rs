//! What setup and a bundle must refuse, or only show, with nothing changed.

use azburst_tests::{Outcome, Sandbox, assert_says};

use super::guide::{KIT, setup_command, with_bundle};

/// All that azburst might have changed on a host.
pub fn state_of(sandbox: &Sandbox, host: &str) -> String {
    let files = "find /etc/azburst /etc/slurm /etc/ssh /etc/hosts /etc/passwd /var/lib/dpkg/status \
                 -type f -exec sha256sum {} + 2>/dev/null | sort; ls -A /root";
    sandbox.on(host, "root").ok(files)
}

#[track_caller]
fn assert_refused(outcome: &Outcome, cause: &str) {
    assert_eq!(outcome.code, Some(1), "{outcome:#?}");
    assert_says(&outcome.stderr, &[cause]);
}

pub fn before_setup(sandbox: &Sandbox) {
    let (admin, setup) = (sandbox.admin(), setup_command());
    let before = state_of(sandbox, "controller");
    let run = |line: &str| admin.run(&format!("cd {KIT} && {line}"));
    let edited = |file: &str, change: &str| {
        admin.ok(&format!("cd {KIT} && sed '{change}' {file} >bad.json"));
        setup.replace(file, "bad.json")
    };
    let with = |flags: &str| format!("{setup} {flags}");
    let refused = |line: &str, cause| assert_refused(&run(&format!("{line} --apply")), cause);
    refused("burstd setup", "Give --deployment");
    refused(
        &edited("deployment.json", r#"s/"site"/"other"/"#),
        "deployed for the cluster \"other\"",
    );
    refused(
        &edited("deployment.json", "s/Succeeded/Failed/"),
        "is Failed",
    );
    refused(
        &edited("application.json", r#"s/"password":"/&x/"#),
        "cannot ask Azure",
    );
    refused(
        &with("--size Standard_None"),
        "has no Standard_None in eastus",
    );
    refused(&with("--machines 0"), "these answers will not do");
    refused(&with("--address 'a b'"), "is not a host name");
    refused(&with("--user nobody-at-all"), "does not know the user");
    refused(&with("--queue local"), "already has PartitionName=local");
    refused(&with("--packages /tmp"), "has no .deb of azsync");
    assert_refused(&run("burstd bundle"), "run `burstd setup` first");

    let shown = run(&with("--apply --dry-run")).stdout;
    assert_says(
        &shown,
        &[
            "+Include azburst.conf",
            "+127.0.0.2 eus-test-1",
            "Would grant azr_test",
            "Nothing was changed",
        ],
    );
    assert_eq!(state_of(sandbox, "controller"), before);
    assert!(!admin.exists("/var/lib/azburst"));

    // Until it is told to, it changes only azburst's own files.
    let slurm_conf = admin.read("/etc/slurm/slurm.conf");
    assert_says(&run(&setup).stdout, &["Slurm is as it was", "--apply"]);
    assert_refused(&run("burstd bundle"), "Finish with `burstd setup --apply`");
    refused(&with("--machines 3"), "--machines disagrees with");
    admin.ok("mv /etc/azburst/client-secret /root/moved");
    refused("burstd setup", "client-secret is missing");

    // slurmctld cannot read this, so it is started again with the files as they were.
    admin.ok("touch /etc/slurm/refuse-azburst");
    refused(&setup, "its files are as they were, and it runs again");
    assert_eq!(admin.read("/etc/slurm/slurm.conf"), slurm_conf);
    admin.ok("scontrol ping && systemctl disable burstd && rm -r /etc/azburst /var/lib/azburst /etc/slurm/refuse-azburst");
}

pub fn before_joining(sandbox: &Sandbox) {
    let admin = sandbox.admin();
    let states = || ["login", "files"].map(|host| state_of(sandbox, host));
    let before = states();
    let of_another_cluster = "mkdir other && sed '1,/^}$/d' azburst.bundle | tar -xzC other && \
         sed -i 's/cluster: site/cluster: other/' other/manifest.json && \
         (sed '/^}$/q' azburst.bundle && tar -cI 'gzip -1' -C other .) >other.bundle";
    admin.ok(&format!(
        "cd {KIT} && {of_another_cluster} && head -c 99999 azburst.bundle >cut.bundle && \
         burstd bundle --valid-for 15s --bundle old.bundle && sleep 15"
    ));
    let secret = admin.read("/root/client-secret");
    assert!(
        !admin
            .read(&format!("{KIT}/other/manifest.json"))
            .contains(secret.trim())
    );
    assert_eq!(
        admin.ok(&format!("stat -c %a {KIT}/azburst.bundle")),
        "600\n"
    );

    for (role, bundle, cause) in [
        (
            "login",
            "other.bundle",
            "from the cluster other, and this host belongs to site",
        ),
        ("login", "old.bundle", "token has expired"),
        ("login", "cut.bundle", "This bundle is damaged"),
        ("files", "azburst.bundle", "is not that of a file server"),
    ] {
        assert_refused(
            &with_bundle(sandbox, "login", &format!("bash -s {role}"), bundle),
            cause,
        );
    }
    let own = admin.run(&format!("bash {KIT}/azburst.bundle login"));
    assert_refused(&own, "burstd's own host");
    for host in ["login", "files"] {
        let shown = with_bundle(
            sandbox,
            host,
            &format!("bash -s {host} --dry-run"),
            "azburst.bundle",
        );
        assert_says(
            &shown.stdout,
            &["Would install the packages", "Nothing was changed"],
        );
    }
    assert_eq!(states(), before);
}
