//! azsync over real ssh, to the file server's forced command. Its other tests are in azsync/tests.

use azburst_tests::{Outcome, Sandbox, Service, assert_says, wait_until};

fn logins(sandbox: &Sandbox) -> usize {
    sandbox
        .log("sshd")
        .matches("Accepted hostbased for user1")
        .count()
}

#[test]
fn every_command_works_over_one_kept_connection_even_after_a_bashrc_that_prints() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    user.ok("echo 'echo Welcome' | tee .bashrc >.profile; mkdir run .aws; touch .aws/credentials");
    user.ok("azsync push");
    assert!(azure.exists(".bashrc") && !azure.exists(".aws"));

    user.write("run/input", "second push");
    assert_says(
        &user.ok("azsync push run"),
        &["push ~/run to files (eastus): 1 file"],
    );
    azure.write("run/out", "result\n");
    assert_says(&user.ok("azsync ls run"), &["input", "out", "2 files"]);
    assert_eq!(user.ok("azsync tail run/out"), "result\n");
    assert_eq!(user.run("azsync verify run").code, Some(1));
    assert_says(
        &user.ok("cd run && azsync pull . && azsync verify ."),
        &["is safe to remove"],
    );
    assert_says(
        &user.ok("azsync status"),
        &["files (eastus)", "~/run by hand, done"],
    );
    assert_eq!(logins(&sandbox), 1);

    assert_says(
        &user.refused("azsync push --azure-home files:/tmp/mine"),
        &["only your own Azure home"],
    );
    assert!(!azure.exists("/tmp/mine"));
}

/// Each of these alone keeps a plain `ssh files` from reaching the forced command.
const SET_UPS: [&str; 12] = [
    "config PreferredAuthentications publickey",
    "config HostbasedAuthentication no",
    "config ProxyCommand false",
    "config ProxyJump 127.0.0.1:1",
    "config User user2",
    "config RemoteCommand tmux",
    "config NoSuchOption yes",
    "config Compression no && chmod 666 .ssh/config",
    "echo \"@revoked $(grep -w files /etc/ssh/ssh_known_hosts)\" >.ssh/known_hosts",
    "mkdir conda && ln -s /bin/false conda/ssh && PATH=$PWD/conda:$PATH",
    "mkdir lib && echo junk >lib/libcrypto.so.3 && export LD_LIBRARY_PATH=$PWD/lib",
    "PATH=/nonexistent",
];

/// A script that starts with no set-up of the user's, and makes this one.
fn with(set_up: &str, then: &str) -> String {
    format!(
        r#"rm -rf .ssh conda lib && mkdir -m700 .ssh && azsync=$(type -P azsync) && echo $RANDOM >>input
           config() {{ printf 'Host *\n  %s\n' "$*" >.ssh/config; }}
           {set_up} || exit 99
           {then}"#
    )
}

#[test]
fn nothing_in_the_users_ssh_set_up_matters_to_the_file_server() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml("sync: {keep_connection: 0s}")
        .up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let pushes = |set_up| {
        user.ok(&with(set_up, "$azsync push input"));
        assert_eq!(azure.read("input"), user.read("input"), "{set_up}");
    };
    let by_hand = |set_up| user.run(&with(set_up, "ssh -oBatchMode=yes files true </dev/null"));
    assert_says(&by_hand("true").stdout, &["azsync"]);
    for set_up in SET_UPS {
        let plain = by_hand(set_up);
        assert!(
            plain.code != Some(99) && !plain.stdout.contains("azsync"),
            "{set_up}: {plain:?}"
        );
        pushes(set_up);
    }
    pushes(
        "ssh-keygen -qN '' -t ed25519 -f .ssh/k && echo \"files $(cat .ssh/k.pub)\" >.ssh/known_hosts",
    );
    assert_eq!(user.read(".ssh/known_hosts").lines().count(), 1);
}

#[test]
fn the_sites_arguments_overrule_ours_and_its_ssh_gets_none_of_the_users_environment() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml("sync: {ssh: [/tmp/ssh, -F, /tmp/site_config, -o, ConnectTimeout=7]}")
        .up();
    let (user, root) = (sandbox.user1(), sandbox.on("login", "root"));
    let spy = "#!/bin/sh\nenv >/tmp/env\nssh -G \"$@\" >/tmp/options\nexec ssh \"$@\"\n";
    root.write("/tmp/ssh", spy);
    root.write(
        "/tmp/site_config",
        "ConnectionAttempts 3\nInclude /etc/ssh/ssh_config\n",
    );
    root.ok("chmod 755 /tmp/ssh && chmod 644 /tmp/site_config");
    user.ok("SSH_AUTH_SOCK=/mine/agent OPENSSL_CONF=/mine/ssl LD_PRELOAD=/mine/x.so PATH=/mine:$PATH azsync push");
    let environment = user.read("/tmp/env");
    assert!(!environment.contains("/mine"), "{environment}");
    assert_says(
        &user.read("/tmp/options"),
        &[
            "connecttimeout 7\n",
            "connectionattempts 3\n",
            "batchmode yes\n",
        ],
    );
}

#[test]
fn a_host_that_the_user_names_gets_their_set_up_and_never_shares_the_file_servers_connection() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    user.write(
        ".ssh/config",
        "Host mine\n  HostName files\n  HostbasedAuthentication yes\n",
    );
    user.ok("touch a && azsync push --azure-home mine:/export/home/user1");
    assert!(azure.exists("a"));

    user.ok("azsync ls --azure-home files:/export/home/user1 && azsync ls");
    assert_eq!(logins(&sandbox), 3);
}

#[test]
fn burstd_check_runs_ssh_as_a_push_does() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let admin = sandbox.admin();
    admin.ok("mkdir -m755 /tmp/conda && ln -s /bin/false /tmp/conda/ssh");
    let check = "PATH=/tmp/conda:$PATH burstd check files";
    admin.ok(check);

    // A key that only the user knows must not make the site look sound.
    admin.ok("install -D -o user1 -m600 /etc/ssh/ssh_known_hosts ~user1/.ssh/known_hosts && : >/etc/ssh/ssh_known_hosts");
    let found = admin.run(check);
    assert_eq!(found.code, Some(1), "{found:#?}");
    assert_says(
        &found.stdout,
        &["no user can reach files", "Host key verification failed"],
    );
}

#[test]
fn a_push_that_loses_its_link_in_the_middle_of_a_file_goes_on_from_there() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml("sync: {bandwidth: 4M, timeout: 5s}")
        .up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    user.ok("head -c 150M /dev/urandom >big");
    let cut: Outcome = std::thread::scope(|scope| {
        let push = scope.spawn(|| sandbox.user1().run("azsync push --yes"));
        wait_until("some of it has arrived", 60, || {
            azure
                .run("find . -name '.azsync-part.*' -size +7M")
                .stdout
                .contains("part")
        });
        sandbox.stop(Service::Link);
        push.join().unwrap()
    });
    assert_eq!(cut.code, Some(1), "{cut:?}");
    assert_says(&cut.stderr, &["cannot reach the file server files"]);
    assert!(!azure.exists("big"));
    // The kept connection's TCP is backing off, so the next push must not find it.
    assert_eq!(user.ok("ls /tmp/azsync-$UID"), "");

    sandbox.start(Service::Link);
    let report = user.ok(
        "sed -e '/bandwidth:/d' -e '/^ *timeout: 5s/d' /etc/azburst/azburst.yaml >/tmp/fast.yaml
         AZBURST_CONFIG=/tmp/fast.yaml azsync push --yes --json",
    );
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert!(report["wire_bytes"].as_u64() < Some(149 << 20), "{report}");
    assert_eq!(
        azure.ok("ls -A | grep -v '^.azsync$'; cksum big"),
        user.ok("ls -A | grep -v '^.azsync$'; cksum big")
    );
}

#[test]
fn a_login_may_take_longer_than_the_timeout_and_a_dead_link_still_ends_it() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml("sync: {ssh: [/tmp/ssh], timeout: 10s, keep_connection: 0s}")
        .up();
    let (user, root) = (sandbox.user1(), sandbox.on("login", "root"));
    root.write("/tmp/ssh", "#!/bin/sh\nsleep 11\nexec ssh \"$@\"\n");
    root.ok("chmod 755 /tmp/ssh");
    user.ok("touch input && azsync push");
    assert!(sandbox.in_azure().exists("input"));

    root.write("/tmp/ssh", "#!/bin/sh\nexec ssh \"$@\"\n");
    sandbox.stop(Service::Link);
    assert_says(
        &user.refused("azsync push"),
        &["cannot reach the file server files", "Connection timed out"],
    );
}
