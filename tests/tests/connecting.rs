//! `azburst-connect` and `azburst-files trust` beside the ssh settings that sites really have.

use azburst_tests::{Sandbox, Shell, assert_says, checkout, wait_until};

const CONNECT: &str = "bash /root/azburst-connect files";

/// The settings that FreeIPA gives its clients, with a proxy that does the same as its own.
const IPA: &str = "GlobalKnownHostsFile /var/lib/sss/pubconf/known_hosts
Match exec true
    ProxyCommand bash -c 'exec 2>&- 3<>/dev/tcp/%h/%p; cat <&3 & cat >&3; kill $!'
    KnownHostsCommand /bin/false
";

fn install(root: &Shell, from: &str, to: &str) {
    root.write(to, std::fs::read(checkout(from)).unwrap());
}

fn install_connect(root: &Shell) {
    install(
        root,
        "packaging/tools/azburst-connect.sh",
        "/root/azburst-connect",
    );
    install(
        root,
        "packaging/ssh/ssh_config",
        "/usr/share/azburst/ssh_config",
    );
}

fn check(sandbox: &Sandbox) -> String {
    let outcome = sandbox.admin().run("burstd check files");
    assert_eq!(outcome.code, Some(1), "{outcome:#?}");
    outcome.stdout
}

#[test]
fn a_host_in_freeipa_reaches_the_file_server_or_is_told_why_not() {
    let sandbox = Sandbox::builder().yaml("sync: {keep_connection: 0s}").up();
    let (admin, user) = (sandbox.admin(), sandbox.user1());
    let login = sandbox.on("login", "root");
    for root in [&admin, &login] {
        install_connect(root);
        root.write(
            "/etc/ssh/ssh_config.d/04-ipa.conf",
            IPA.replace("    KnownHostsCommand /bin/false\n", ""),
        );
        root.ok("cd /etc/ssh/ssh_config.d && mv 00-azburst.conf azburst.conf");
    }
    assert_says(
        &user.refused("azsync push"),
        &["Host key verification failed"],
    );
    assert_says(
        &check(&sandbox),
        &[
            "no user can reach files",
            "FreeIPA",
            "`azburst-connect files`",
        ],
    );

    for (root, name) in [(&admin, "controller"), (&login, "login")] {
        root.write("/etc/ssh/ssh_config.d/04-ipa.conf", IPA);
        assert!(
            root.ok(CONNECT)
                .starts_with(&format!("{name} ssh-ed25519 "))
        );
        assert!(!root.exists("/etc/ssh/ssh_config.d/azburst.conf"));
    }
    user.ok("touch input && azsync push");
    assert!(sandbox.in_azure().exists("input"));
    admin.ok("burstd check files");

    admin.ok("cp /etc/ssh/ssh_config /root/sound");
    for (first_line, why) in [
        (
            "GlobalKnownHostsFile /var/lib/sss/pubconf/known_hosts",
            "does not look for the key",
        ),
        ("ProxyCommand /bin/false", "through a proxy"),
        ("HostbasedAuthentication no", "HostbasedAuthentication"),
        (
            "PreferredAuthentications publickey",
            "would not try hostbased",
        ),
        ("EnableSSHKeysign no", "EnableSSHKeysign"),
        ("HostKeyAlias other", "Host key verification failed"),
    ] {
        admin.ok(&format!(
            "sed '1i {first_line}' /root/sound >/etc/ssh/ssh_config"
        ));
        assert_says(&admin.refused(CONNECT), &[why]);
    }
    admin.ok("cp /root/sound /etc/ssh/ssh_config");

    for (damage, why) in [
        ("chmod u-s", "cannot read this host's key"),
        ("rm", "openssh-keysign"),
    ] {
        admin.ok(&format!("{damage} /usr/lib/openssh/ssh-keysign"));
        assert_says(&admin.refused(CONNECT), &[why]);
        assert_says(&check(&sandbox), &["ssh-keysign cannot sign"]);
    }
}

#[test]
fn a_user_whom_the_server_lacks_does_not_shut_out_the_login_node() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let files = sandbox.on("files", "root");
    install(
        &files,
        "packaging/tools/azburst-files.sh",
        "/root/azburst-files",
    );
    install(&files, "tests/assets/systemctl.sh", "/usr/bin/systemctl");
    let line = sandbox
        .on("login", "root")
        .read("/etc/ssh/ssh_host_ed25519_key.pub");
    files.ok("chmod 755 /usr/bin/systemctl && userdel -f user2 && : >/etc/ssh/shosts.equiv");
    let trusted = files.run_with_input(
        "bash /root/azburst-files trust",
        format!("not a key\nlogin {line}"),
    );
    assert_eq!(
        (trusted.code, trusted.stdout.as_str()),
        (Some(1), "Trusting login.\n"),
        "{trusted:#?}"
    );

    let try_once = || sandbox.user2().refused("azsync push");
    wait_until("sshd listens again", 30, || {
        try_once().contains("Permission denied")
    });
    // Each earns a second, and sshd acts on fifteen that have not yet run out.
    for _ in 0..40 {
        assert_says(&try_once(), &["Permission denied"]);
    }
    sandbox.user1().ok("azsync push");
}
