//! Users with the names and numbers that directories give, from `burstd users` to a job's result.

use azburst_tests::{
    AZURE, JobId, Outcome, Sandbox, Service, Shell, assert_says, checkout, wait_until,
};

/// The first is named as the second is numbered, and the third as user1 is.
const USERS: [(&str, u32); 7] = [
    ("48213", 3001),
    ("Jane.Doe", 48213),
    ("2001", 3003),
    ("jdoe@ad.example.org", 1_234_567_890),
    (r"ad\jdoe", 3005),
    ("a.name.of.more.than.thirty-two.characters", 3006),
    ("large", 3_000_000_000),
];

fn add_to_file_server(files: &Shell, lines: &str) -> Outcome {
    let tool = std::fs::read(checkout("packaging/tools/azburst-files.sh")).unwrap();
    files.write("/root/azburst-files", tool);
    files.run_with_input("bash /root/azburst-files users", lines)
}

/// Runs a script that must succeed. By number, since the tools that take a name would mistake these.
#[track_caller]
fn as_user(sandbox: &Sandbox, uid: u32, script: &str) -> String {
    let mut command = sandbox.on("login", "root").command(&format!(
        r#"export HOME=$(getent passwd {uid} | cut -d: -f6) && cd && unset USER LOGNAME &&
        setpriv --reuid=+{uid} --regid=+{uid} --init-groups bash -ec "$1""#
    ));
    let outcome = Outcome::from(command.arg(script).output().unwrap());
    assert!(outcome.succeeded(), "{uid}: {script}: {outcome:#?}");
    outcome.stdout
}

#[test]
fn users_with_a_directorys_names_push_run_jobs_and_see_their_own() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {machines: 1}}")
        .up();
    let (admin, files) = (sandbox.admin(), sandbox.on("files", "root"));
    sandbox.stop(Service::Slurmdbd);
    admin.ok("echo Parameters=PreserveCaseUser >>/etc/slurm/slurmdbd.conf");
    sandbox.start(Service::Slurmdbd);
    let names = USERS.map(|(name, _)| name).join(",");
    for host in ["controller", "login"] {
        let root = sandbox.on(host, "root");
        for (name, id) in USERS {
            root.ok(&format!(
                "echo '{name}:*:{id}:{id}::/home/{name}:/bin/bash' >>/etc/passwd && echo '{name}:*:{id}:' >>/etc/group &&
                install -d -m700 -o +{id} '/home/{name}'"
            ));
        }
        root.ok(&format!(
            "echo 'Domain Users:*:1234500513:{names}' >>/etc/group"
        ));
    }
    admin.ok(&format!("sacctmgr -i add user '{names}' account=azr_test"));
    // It learns of PreserveCaseUser when it connects.
    sandbox.stop(Service::Slurmctld);
    sandbox.start(Service::Slurmctld);

    let added = add_to_file_server(&files, &admin.ok("burstd users"));
    assert!(added.succeeded() && added.stderr.is_empty(), "{added:#?}");
    let jobs = USERS.map(|(_, uid)| {
        let script = format!(
            "mkdir run && echo {uid} >run/in && azsync push >&2 && cd run &&
            sbatch --parsable {AZURE} --mem=100 --wrap '{{ cat in; id -un; id -G; }} >out'"
        );
        JobId::of(&as_user(&sandbox, uid, &script))
    });
    for ((name, uid), job) in USERS.into_iter().zip(jobs) {
        sandbox.wait_for_success(job);
        let expected = format!("{uid}\n{name}\n{uid} 1234500513\n");
        assert_eq!(
            as_user(&sandbox, uid, "azsync pull run >&2 && cat run/out"),
            expected
        );
        assert_eq!(
            files.ok(&format!("id -G -- '{name}'")),
            format!("{uid} 1234500513\n")
        );
        wait_until(
            &format!("azjob lists the job of {name}, and no other"),
            30,
            || {
                let recent: serde_json::Value =
                    serde_json::from_str(&as_user(&sandbox, uid, "azjob --json")).unwrap();
                matches!(recent["jobs"].as_array().unwrap().as_slice(), [only] if only["job"] == job.to_string())
            },
        );
        assert_says(&as_user(&sandbox, uid, "azjob credit"), &["azr_test"]);
    }
    sandbox.wait_for_success(sandbox.user1().submit(&format!("{AZURE} --wrap true")));
    assert_says(
        &admin.ok("burstd check accounts files"),
        &["errors: 0, warnings: 0"],
    );
}

#[test]
fn a_bad_line_keeps_no_other_user_off_the_file_server() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let files = sandbox.on("files", "root");
    let lines = "no colons
+:*:4001:4001::/:
a/b:*:4002:4002::/:
huge:*:4294967296:4003::/:
root:*:4004:4004::/:
text:*:$(id):4005::/:
48213:*:4006:4006::/:
last:*:4007:4007::/:
odd:*:x:last
12345:*:5000:root,48213,last
";
    let first = add_to_file_server(&files, lines);
    assert_eq!(
        (first.code, first.stdout.as_str()),
        (Some(1), "Added 48213.\nAdded last.\n"),
        "{first:#?}"
    );
    assert_says(
        &first.stderr,
        &[
            "'no colons'",
            "'+'",
            "'a/b'",
            "'huge'",
            "root:0",
            "'text'",
            "'odd'",
        ],
    );
    assert_eq!(
        files.ok("getent group 5000"),
        "site-5000:x:5000:48213,last\n"
    );

    let state = "cat /etc/passwd /etc/shadow /etc/group; ls /etc/*.lock; true";
    let before = files.ok(state);
    assert_eq!(add_to_file_server(&files, lines).stdout, "");
    assert_eq!(files.ok(state), before);
    files.ok("userdel 48213 && ! grep 48213 /etc/passwd /etc/shadow /etc/group");
}

#[test]
fn the_users_of_another_cluster_are_not_this_ones() {
    let sandbox = Sandbox::up();
    let admin = sandbox.admin();
    admin.ok(
        "useradd -M stranger && sacctmgr -i add cluster other && sacctmgr -i add account azr_test,azr_far cluster=other &&
        sacctmgr -i add user stranger account=azr_test cluster=other &&
        sacctmgr -i add user user1 account=azr_far cluster=other && burstd credit grant azr_far 5",
    );
    let users = admin.ok("burstd users");
    assert!(
        users.contains("user1:") && !users.contains("stranger"),
        "{users}"
    );
    admin.ok("burstd check files");
    let credit = sandbox.user1().ok("azjob credit");
    assert!(
        credit.contains("azr_test") && !credit.contains("azr_far"),
        "{credit}"
    );
}
