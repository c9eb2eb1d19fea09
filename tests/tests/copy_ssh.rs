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
