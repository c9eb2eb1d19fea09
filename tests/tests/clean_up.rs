//! The builder's clean-up script: which folder it removes, and that it needs no room and no push.

use azburst_tests::{JobId, Outcome, Sandbox, assert_says};

/// Builds and submits a clean-up in a folder, and follows it with `azjob --pull`.
fn clean_up(sandbox: &Sandbox, from: &str, folder: &str) -> (JobId, Outcome) {
    let user = sandbox.user1();
    let job = JobId::of(&user.ok(&format!(
        "cd {from} && azjob new clean-up --folder {folder} | sbatch --parsable"
    )));
    (job, user.run(&format!("timeout 200 azjob {job} --pull")))
}

#[test]
fn a_clean_up_is_for_the_folder_that_azsync_reads_from_the_same_words() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let user = sandbox.user1();
    user.ok("mkdir -p out 'out ' p2/out && ln -s ~ /tmp/alias && azsync push");
    for (from, typed, meant) in [
        ("p2", "./out", "p2/out"),
        ("p2", "out", "out"),
        ("p2", "'~/out/'", "out"),
        ("p2", "../out", "out"),
        ("p2", "'out '", "out "),
        ("p2/out", ".", "p2/out"),
        ("/usr", "./out", "out"),
        ("/usr", "~/p2/out", "p2/out"),
        ("/usr", "/tmp/alias/p2/out", "p2/out"),
    ] {
        let verified = user.ok(&format!("cd {from} && azsync verify {typed} --json"));
        let verified: serde_json::Value = serde_json::from_str(&verified).unwrap();
        assert_eq!(verified["folder"], format!("~/{meant}"), "{typed}");
        let removed = user.ok(&format!(
            r#"cd {from} && eval "$(azjob new clean-up --folder {typed} | grep ^folder=)" && echo "$folder""#
        ));
        assert_eq!(removed, format!("/home/user1/{meant}\n"), "{typed}");
    }
    for (typed, why) in [
        ("..", "name one folder"),
        ("/tmp/alias", "name one folder"),
        ("../../user2/out", "outside your home"),
        ("../.azsync/records", "azsync keeps its records there"),
    ] {
        let said = user.refused(&format!("cd p2 && azjob new clean-up --folder {typed}"));
        assert_says(&said, &[why]);
    }

    let asked = user.run_with_input("cd p2 && azjob new", "clean-up\n\n\n\n..\n./out\n\n");
    assert_says(&asked.stderr, &["name one folder", "It removes ~/p2/out "]);
    assert_eq!(asked.stdout, user.ok("azjob new clean-up --folder p2/out"));
}

#[test]
fn a_clean_up_frees_a_full_home_from_any_folder() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {machines: 1}}")
        .up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    user.ok("mkdir p2 && touch p2/input && azsync push && mkdir new && head -c 2M /dev/urandom >new/input");
    let root = sandbox.on("files", "root");
    root.ok("mount -o remount,size=1m /export/home");
    let fill = |folder: &str| {
        let filled = azure.run(&format!("mkdir -p {folder} && cat /dev/zero >{folder}/big"));
        assert_says(&filled.stderr, &["No space left"]);
    };
    azure.ok("mkdir out empty");

    fill("p2/out");
    let (_, ended) = clean_up(&sandbox, "new", "empty");
    assert!(ended.succeeded() && !azure.exists("empty"), "{ended:#?}");
    assert_says(&ended.stdout, &["COMPLETED", "It removed what it names"]);
    assert_says(&ended.stderr, &["left no output to pull"]);

    // This frees nothing, so its output cannot be written.
    azure.ok("mkdir empty");
    let job = user.ok("cd p2 && azjob new clean-up --folder empty | sbatch --parsable");
    sandbox.wait_for_success(JobId::of(&job));
    assert!(!azure.exists("empty"));

    let (job, ended) = clean_up(&sandbox, "p2", "./out");
    assert!(ended.succeeded(), "{ended:#?}");
    assert!(!azure.exists("p2/out") && azure.exists("out"));
    let output = format!("p2/slurm-{job}.out");
    assert_says(&ended.stdout, &[&format!("{output} (in Azure)")]);
    assert_says(&user.read(&output), &["Removed /home/user1/p2/out from"]);

    fill("p2/out");
    user.ok("mkdir p2/out");
    let (_, ended) = clean_up(&sandbox, "p2/out", ".");
    assert!(ended.succeeded() && !azure.exists("p2/out"), "{ended:#?}");

    azure.ok("ln -s .. up && ln -s . same");
    for (folder, why) in [
        ("p2/out", "No such file"),
        ("up/user1", "A link leads to /home/user1,"),
        ("same/.azsync", "A link leads to /home/user1/.azsync,"),
    ] {
        let (job, ended) = clean_up(&sandbox, "p2", folder);
        assert_eq!(ended.code, Some(3), "{ended:#?}");
        assert_says(&ended.stdout, &["FAILED", "missing, or not all removed"]);
        assert_says(&user.read(&format!("p2/slurm-{job}.out")), &[why]);
    }
    assert!(azure.exists("p2/input") && azure.exists(".azsync"));
}
