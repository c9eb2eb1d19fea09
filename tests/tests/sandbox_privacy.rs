//! What users and machines must not be able to read or run.

use azburst_tests::{Arm, Sandbox, wait_for};
use base64::prelude::{BASE64_STANDARD, Engine};

const QUEUE: &str = "-p eus-test -A azr_test -t 5";

#[test]
fn one_user_cannot_read_anothers_azure_home() {
    let sandbox = Sandbox::up();
    let (owner, other) = (sandbox.user1(), sandbox.user2());
    owner.write("work/secret", "the owner's words");
    owner.ok("chmod -R a+rX work; azsync push --yes");
    assert_eq!(
        sandbox
            .on("files", "root")
            .read("/export/home/user1/work/secret"),
        "the owner's words"
    );

    other.ok("azsync push --yes");
    for folder in ["../user1/work", "/home/user1/work"] {
        assert!(
            !other
                .run(&format!("azsync pull --yes {folder}"))
                .succeeded()
        );
    }
    let as_owner = other.run("ssh -o BatchMode=yes user1@files");
    assert!(
        as_owner.code == Some(255) && as_owner.stderr.contains("Permission denied"),
        "{as_owner:?}"
    );

    let job = other.submit(&format!(
        "{QUEUE} -o out --wrap 'cat /home/user1/work/secret'"
    ));
    sandbox.wait_for_state(job, "FAILED", 120);
    assert!(
        sandbox
            .on("files", "root")
            .read("/export/home/user2/out")
            .contains("Permission denied")
    );
}

#[test]
fn the_file_server_gives_no_shell() {
    let sandbox = Sandbox::up();
    let (user, files) = (sandbox.user1(), sandbox.on("files", "root"));
    user.write(".bashrc", "touch /tmp/ran-bashrc\n");
    user.ok("azsync push --yes");
    assert!(files.exists("/export/home/user1/.bashrc"));
    assert!(!user.exists(".ssh"), "the push needed no key");

    user.run("timeout 20 ssh files touch /tmp/ran-command");
    user.run_with_input("timeout 20 ssh files", "touch /tmp/ran-input\n");
    user.run("timeout 20 scp .bashrc files:/tmp/ran-scp");
    assert_eq!(files.ok("find /tmp -name 'ran-*'"), "");
    assert!(
        sandbox
            .log("sshd")
            .matches("Accepted hostbased for user1")
            .count()
            >= 2
    );
    for (flags, refusal) in [
        ("-tt", "PTY allocation request failed"),
        ("-W localhost:22", "administratively prohibited"),
    ] {
        let outcome = user.run(&format!("timeout 20 ssh {flags} files"));
        assert!(outcome.stderr.contains(refusal), "{outcome:?}");
    }
}

#[test]
fn the_clusters_key_is_in_neither_custom_data_nor_the_image() {
    let sandbox = Sandbox::up();
    let key = sandbox.key_on("controller");
    let raw = BASE64_STANDARD.decode(&key).unwrap();
    let job = sandbox.user1().submit(&format!("{QUEUE} --wrap true"));
    let body = wait_for("burstd's create", 60, || sandbox.azure().creates().pop())
        .body
        .unwrap();
    let custom_data = BASE64_STANDARD
        .decode(
            body["properties"]["osProfile"]["customData"]
                .as_str()
                .unwrap(),
        )
        .unwrap();
    let sent = [body.to_string().into_bytes(), custom_data].concat();
    // Base64 has three alignments, so the key is looked for from each of three offsets.
    let mut spellings = Vec::from_iter(
        (0..3).map(|from| BASE64_STANDARD.encode(&raw[from..from + 12]).into_bytes()),
    );
    spellings.push(
        raw[..12]
            .iter()
            .flat_map(|byte| format!("{byte:02x}").into_bytes())
            .collect(),
    );
    spellings.push(raw[..12].to_vec());
    for spelling in spellings {
        assert!(!sent.windows(spelling.len()).any(|part| part == spelling));
    }

    sandbox.wait_for_state(job, "COMPLETED", 120);
    let node = sandbox.job_field(job, "NodeList");
    assert_eq!(sandbox.key_on(&node), key);
    let arm = Arm::of(&sandbox);
    arm.put(&arm.vm("bare"), Arm::vm_body("bare"));
    sandbox.wait_for_host("bare", 20);
    assert_eq!(
        sandbox
            .on("bare", "root")
            .ok("find /etc /var /run /root -name 'munge.key*' -o -name 'slurm.key*'"),
        ""
    );
}

#[test]
fn only_slurm_can_read_burstds_secrets() {
    let sandbox = Sandbox::up();
    for secret in ["/etc/azburst/client-secret", sandbox.burstds_key()] {
        let reads = |user| {
            sandbox
                .on("controller", user)
                .run(&format!("cat {secret}"))
                .succeeded()
        };
        assert_eq!((reads("slurm"), reads("user1")), (true, false), "{secret}");
        // Slurm's own key is on every host of the cluster. burstd's copy of munge's is not.
        let is_slurms = secret == sandbox.auth.key();
        assert_eq!(sandbox.on("login", "root").exists(secret), is_slurms);
    }
}
