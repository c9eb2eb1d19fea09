//! What earlier commits stored, as `fixtures/` has it.

use std::process::Command;

use crate::faults::with_own_mounts;
use crate::history::files_read_by_a_push;
use crate::homes::Homes;

const PUSHED: &str = "run/same run/edited run/restored run/disguised run/removed gone/input \
                      env/pyvenv.cfg env/lib.py .aws/credentials .git-credentials";

fn with_sample(version: u8) -> Homes {
    let homes = Homes::new();
    for (tree, side) in [(&homes.site, "site"), (&homes.azure, "azure")] {
        let sample = format!(
            "{}/../fixtures/v{version}/azsync/{side}",
            env!("CARGO_MANIFEST_DIR")
        );
        let copied = Command::new("cp")
            .arg("-r")
            .arg(sample)
            .arg(tree.at(".azsync"))
            .status();
        assert!(copied.unwrap().success());
    }
    homes
}

/// The two homes as they were when the sample was taken. Its last push was killed after placing `late`.
fn homes_of_version_1() -> Homes {
    let homes = with_sample(1);
    for tree in [&homes.site, &homes.azure] {
        for (names, content, time) in [
            (PUSHED, "pushed", 10),
            ("run/lost", "the site's", 10),
            ("out/pulled out/freed out/dropped", "result", 20),
            ("late/placed", "killed", 30),
        ] {
            for name in names.split_whitespace() {
                tree.write(name, content, time);
                tree.set_mode(name, 0o644);
                tree.set_mode(std::path::Path::new(name).parent().unwrap(), 0o755);
            }
        }
        tree.link("run/link", "same", 10);
    }
    homes
}

#[test]
fn after_version_1_the_first_push_sends_nothing_and_the_second_reads_nothing() {
    let homes = homes_of_version_1();
    homes
        .ok("push")
        .says("0 files")
        .says("0 kept")
        .says("2 removed from Azure");
    assert!(!homes.azure.has(".aws") && !homes.azure.has(".git-credentials"));
    assert_eq!(homes.azure.attic(), ["run/lost=a job's"]);
    assert!(!homes.azure.has(".azsync/records") && !homes.azure.has(".azsync/journal"));
    assert_eq!(files_read_by_a_push(&homes), 0);
}

#[test]
fn the_records_and_the_journal_of_version_1_are_bases() {
    let homes = homes_of_version_1();
    homes.site.write("run/edited", "an edit", 20);
    homes.site.write("run/restored", "older", 5);
    homes.site.write("run/disguised", "PUSHED", 10);
    for name in ["run/removed", "gone", "out/dropped", "late"] {
        homes.site.remove(name);
    }
    homes.azure.write("env/lib.py", "a job's", 5);
    homes.ok("pull ~").says("1 file,").says("4 only in Azure");
    assert_eq!(homes.site.read("env/lib.py"), "a job's");

    homes.ok("push").says("3 files");
    homes.site.remove(".aws");
    homes.site.remove(".git-credentials");
    homes.assert_equal();
    assert_eq!(
        homes.azure.attic(),
        [
            "gone/input=pushed",
            "late/placed=killed",
            "out/dropped=result",
            "run/disguised=pushed",
            "run/lost=a job's",
            "run/removed=pushed",
            "run/restored=pushed",
        ]
    );
}

#[test]
fn what_version_1_pulled_and_freed_is_still_not_sent_for_a_job() {
    let mut homes = homes_of_version_1();
    homes.link_up("5m");
    homes.azure.remove("out/freed");
    crate::automatic::push_for_job_in(&homes, "run", None).unwrap();
    assert!(!homes.azure.has("out/freed"));
}

#[test]
fn an_empty_mount_point_does_not_take_over_the_records_of_version_1() {
    let homes = homes_of_version_1();
    let before = homes.azure.snapshot();
    with_own_mounts(&homes, "mount -t tmpfs none site; azsync push; azsync push").exits(0);
    assert_eq!(homes.azure.snapshot(), before);
    homes.site.remove("gone");
    homes.ok("push").says("1 moved to the attic");
}

#[test]
fn the_attics_and_the_last_push_of_version_1_open_whole() {
    let homes = homes_of_version_1();
    let memory = homes.site.read(".azsync/copies1.json");
    let memory = memory.replace("/export/home/user1", homes.azure.0.to_str().unwrap());
    homes.site.write(".azsync/copies1.json", memory, 0);
    let last = &homes.json("status")["last_push"];
    assert_eq!(last["ended"], "2026-12-30T03:51:39.084228655Z");
    assert!(
        last["outcome"]
            .as_str()
            .unwrap()
            .starts_with("12 files, 70 B")
    );
    assert_eq!(last["succeeded"], true);

    homes.ok("attic restore out/pulled --to a");
    homes.ok("attic restore run/lost --to a");
    assert_eq!(
        [homes.site.read("a/pulled"), homes.site.read("a/lost")],
        ["older", "a job's"]
    );
    homes.ok("attic empty --yes");
    assert_eq!(
        [homes.site.attic(), homes.azure.attic()].concat(),
        ["run/lost=a job's"]
    );
}

#[test]
fn the_id_the_records_and_the_kept_paths_of_version_2_open_whole() {
    let homes = with_sample(2);
    for name in ["run/same", "run/disguised", "run/removed", "data/own"] {
        homes.azure.write(name, "pushed", 10);
        homes.azure.set_mode(name, 0o644);
    }
    homes.azure.write("run/out", "result", 20);
    homes.azure.set_mode("run/out", 0o644);
    homes.site.write("run/same", "pushed", 10);
    homes.site.set_mode("run/same", 0o644);
    homes.site.write("run/disguised", "PUSHED", 10);
    homes.ok("push").says("1 file,");
    assert_eq!(
        homes.azure.names(),
        ["data/own", "run/disguised", "run/same"]
    );
    assert_eq!(
        homes.azure.attic(),
        [
            "run/disguised=pushed",
            "run/out=result",
            "run/removed=pushed"
        ]
    );
}
