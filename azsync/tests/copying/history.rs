//! A copy goes by what has changed since the last one, whatever the clocks say.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::faults::with_own_mounts;
use crate::homes::{Homes, Outcome, both_ways, wait_until};
use crate::tree::noise;

#[test]
fn a_pull_does_not_bring_back_the_log_of_a_database_that_has_been_closed() {
    let homes = Homes::new();
    let script = r#"
import sqlite3, subprocess, sys
db = sqlite3.connect("data.db", isolation_level=None)
db.executescript("pragma journal_mode=wal; create table t(n); insert into t values (0)")
subprocess.run([*sys.argv[1:], "push"], check=True)
db.executemany("insert into t values (?)", [(n,) for n in range(999)])
db.close()
subprocess.run([*sys.argv[1:], "pull", "~"], check=True)
print(sqlite3.connect("data.db").execute("select count(*) from t").fetchone()[0], "rows")
"#;
    let mut python = homes.command_under(&["/usr/bin/python3", "-c", script], "");
    Outcome::from(python.output().unwrap())
        .exits(0)
        .says("only in Azure: data.db-wal")
        .says("2 only in Azure\n1000 rows");
}

#[test]
fn a_result_that_the_site_has_removed_is_gone_for_the_next_job() {
    let homes = Homes::new();
    homes.azure.write("run/out/deep/answer", "old", 10);
    homes.ok("pull run");
    homes.site.remove("run/out");
    homes.ok("pull run").says("0 files").says("1 only in Azure");
    assert!(!homes.site.has("run/out"));
    homes
        .ok("push")
        .says("moved to the attic: run/out/deep/answer");
    homes.assert_equal();
    assert_eq!(homes.azure.attic(), ["run/out/deep/answer=old"]);

    homes.azure.write("run/out/deep/answer", "old", 10);
    homes.ok("pull run").says("1 file,");
    homes.assert_equal();
}

#[test]
fn an_input_that_is_deleted_renamed_or_skipped_goes_to_the_attic() {
    let homes = Homes::new();
    for name in ["in/a", "in/b", "in/c.big", "raw/deep/d", "locked/e"] {
        homes.site.write(name, name, 10);
    }
    homes.site.set_mode("locked", 0o555);
    homes.ok("push");
    homes.site.remove("in/a");
    homes.site.set_mode("locked", 0o755);
    homes.site.remove("locked");
    std::fs::rename(homes.site.at("in/b"), homes.site.at("in/z")).unwrap();
    homes.site.write(".azsyncignore", "*.big\nraw/", 10);
    homes.ok("push --dry-run");
    assert_eq!(homes.azure.attic(), [""; 0]);
    homes.ok("push").says("5 moved to the attic");
    assert_eq!(homes.azure.names(), [".azsyncignore", "in/z"]);
    assert!(!homes.azure.has("raw") && !homes.azure.has("locked"));
    assert_eq!(homes.azure.attic().len(), 5);

    homes.site.remove(".azsyncignore");
    homes.ok("push");
    homes.assert_equal();
}

#[test]
fn a_result_that_was_never_pulled_outlives_the_sites_folder_and_comes_back_named() {
    let homes = Homes::new();
    homes.site.write("run/input", "input", 10);
    homes.site.write("run/state", "first", 10);
    homes.ok("push");
    homes.azure.write("run/deep/out", "result", 5);
    homes.azure.write("run/state", "later", 10);
    homes.site.remove("run");
    homes.ok("push");
    assert_eq!(homes.azure.names(), ["run/deep/out", "run/state"]);
    homes.ok("pull run").says("brought back: run/state");
    homes.assert_equal();
}

#[test]
fn a_result_in_a_skipped_place_stays_in_azure_after_it_is_pulled() {
    let homes = Homes::new();
    homes.site.write("run/.azsyncignore", "*.ckpt", 10);
    homes.azure.write("run/model.ckpt", "weights", 10);
    homes.azure.write("datasets/big/part", "data", 10);
    homes.ok("pull run");
    homes.ok("pull datasets/big");
    homes.ok("push");
    homes.assert_equal();
}

#[test]
fn what_the_site_has_removed_is_pulled_when_it_is_asked_for() {
    for (words, path) in [
        ("pull run/a", "run/a"),
        ("pull run --force", "run/a"),
        ("pull run --to copy", "copy/a"),
    ] {
        let homes = Homes::new();
        homes.site.write("run/a", "input", 10);
        homes.ok("push");
        homes.site.remove("run");
        homes.ok(words);
        assert_eq!(homes.site.names(), [path]);
    }
}

#[test]
fn a_pull_to_another_place_makes_no_base_for_what_it_read() {
    let homes = Homes::new();
    homes.azure.write("run/out", "result", 10);
    homes.ok("pull run --to copy");
    homes.ok("pull run --dated");
    homes.site.remove("run");
    homes.ok("push");
    assert_eq!(homes.azure.names(), ["copy/out", "run/out"]);
}

#[test]
fn an_older_version_or_an_edit_that_keeps_size_and_time_is_copied() {
    both_ways(|homes, way| {
        let big = |seed| [noise(seed, 10), noise(0, 5 << 20)].concat();
        for (seed, time) in [(1, 20), (2, 10), (3, 10), (4, 30)] {
            way.from.write("small", format!("v{seed}"), time);
            way.from.write("big", big(seed), time);
            homes.ok(way.words).says("2 files").says("0 kept");
            homes.assert_equal();
        }
        let attic = way.to.attic();
        assert_eq!(
            attic[2..],
            ["small=v1", "small=v2"],
            "those that were not older"
        );
    });
}

#[test]
fn a_jobs_copy_of_an_older_checkpoint_comes_back() {
    let homes = Homes::new();
    homes.site.write("best.ckpt", "old", 20);
    homes.ok("push");
    homes.azure.write("best.ckpt", "new", 10);
    homes.ok("push").says("kept: best.ckpt");
    homes.ok("pull ~");
    assert_eq!(homes.site.read("best.ckpt"), "new");
}

#[test]
fn a_change_of_kind_or_mode_is_an_ordinary_change() {
    both_ways(|homes, way| {
        let kinds = "file link folder file folder link file".split(' ');
        for (time, kind) in (10..20).rev().zip(kinds) {
            if way.from.has("it") {
                way.from.remove("it");
            }
            match kind {
                "file" => way.from.write("it", kind, time),
                "link" => way.from.link("it", kind, time),
                _ => way.from.write("it/deep/inside", kind, time),
            }
            homes.ok(way.words).says("0 kept");
            homes.assert_equal();
        }
        assert_eq!(way.to.attic().len(), 6);
        way.from.write("dir/a", "", 10);
        for mode in [0o700, 0o555, 0o750] {
            way.from.set_mode("dir", 0o700);
            way.from.write(format!("dir/{mode}"), "", 10);
            way.from.set_mode("dir", mode);
            homes.ok(way.words);
            homes.assert_equal();
        }
    });
}

#[test]
fn a_new_mode_for_one_name_of_a_file_is_not_given_to_its_other_names() {
    both_ways(|homes, way| {
        way.from.write("a", "same", 10);
        way.from.hard_link("a", "b");
        homes.ok(way.words);
        way.from.remove("a");
        way.from.write("a", "same", 10);
        way.from.set_mode("a", 0o755);
        homes.ok(way.words);
        homes.assert_equal();
    });
}

#[test]
fn a_file_that_came_by_other_means_is_not_sent_but_gets_the_sites_mode() {
    for first in ["push", "pull ~"] {
        let homes = Homes::new();
        for (tree, time) in [(&homes.site, 10.5), (&homes.azure, 10.0)] {
            tree.write("tool", noise(1, 300_000), time);
        }
        homes.site.set_mode("tool", 0o755);
        assert!(homes.wire_bytes(first) + homes.wire_bytes("push") < 10_000);
        assert_eq!(
            [homes.site.mode("tool"), homes.azure.mode("tool")],
            [0o755; 2]
        );
        homes.site.remove("tool");
        homes.ok("push").says("1 moved to the attic");
    }
}

#[test]
fn after_a_move_to_new_storage_nothing_is_sent_and_each_file_is_read_once() {
    for side in ["site", "azure"] {
        let homes = Homes::new();
        homes.site.write("a/data", noise(1, 3 << 20), 10);
        homes.site.write("a/gone", "", 10);
        homes.site.write("pkgs/lib", "shared", 10);
        homes.site.hard_link("pkgs/lib", "a/lib");
        homes.site.link("a/link", "data", 10);
        homes.ok("push");
        assert_eq!(files_read_by_a_push(&homes), 0);
        let script = format!("mv {side} old && cp -a old {side}");
        let mut moved = Command::new("sh");
        assert!(
            moved
                .args(["-c", &script])
                .current_dir(&homes.top.0)
                .status()
                .unwrap()
                .success()
        );
        homes.site.remove("a/gone");
        let inode = homes.azure.stat("a/data").ino();
        homes
            .ok("push")
            .says("0 files")
            .says("1 moved to the attic");
        assert_eq!(homes.azure.stat("a/data").ino(), inode);
        homes.assert_equal();
        assert_eq!(files_read_by_a_push(&homes), 0);
    }
}

/// Reads of the users' files, on both sides.
pub fn files_read_by_a_push(homes: &Homes) -> usize {
    let log = homes.top.at("calls").display().to_string();
    let strace = ["strace", "-fy", "-o", &log, "-e", "trace=pread64"];
    Outcome::from(homes.command_under(&strace, "push").output().unwrap()).exits(0);
    let (calls, top) = (homes.top.read("calls"), homes.top.0.to_str().unwrap());
    calls.lines().filter(|call| call.contains(top)).count()
}

#[test]
fn a_home_without_its_id_moves_nothing_and_leaves_the_real_homes_bases() {
    let homes = Homes::new();
    homes.site.write("a", "", 10);
    homes.site.write("b", "", 10);
    homes.ok("push");
    let script = "mount -t tmpfs none site; azsync push; azsync push; mount -o remount,ro site; \
                  umount site; mount -t tmpfs -o ro none site; azsync push";
    with_own_mounts(&homes, script)
        .exits(0)
        .says("~/.azsync/id is new");
    homes.assert_equal();
    homes.site.remove("a");
    homes.ok("push");
    assert_eq!(homes.azure.names(), ["b"]);
}

#[test]
fn a_home_that_cannot_store_its_id_keeps_its_bases_then_and_afterwards() {
    let homes = Homes::new();
    for name in [".azsync", "a", "b", "c"] {
        homes.site.write(name, "", 10);
    }
    homes.ok("push");
    homes.site.remove("a");
    homes.ok("push").says("1 moved to the attic");
    homes.site.remove(".azsync");
    homes.site.remove("b");
    homes.ok("push").says("1 moved to the attic");
    assert_eq!(homes.azure.names(), ["c"]);
}

#[test]
fn what_a_mount_hides_or_has_taken_with_it_is_not_removed() {
    let homes = Homes::new();
    homes.site.write("hidden/a", "", 10);
    homes.site.folder("big");
    homes.ok("push");
    homes.azure.write("big/run/out", "result", 10);
    let script = "mount -t tmpfs none site/hidden; mount -t tmpfs none site/big; \
                  azsync pull big/run; azsync push";
    with_own_mounts(&homes, script).exits(0);
    homes.ok("push");
    assert_eq!(homes.azure.names(), ["big/run/out", "hidden/a"]);
}

#[test]
fn a_push_of_one_folder_takes_nothing_from_the_others() {
    let homes = Homes::new();
    for name in ["p/one/a", "p/one/b", "p/two/a", "p/top"] {
        homes.site.write(name, "", 10);
    }
    homes.ok("push");
    ["p/one/a", "p/two", "p/top"]
        .iter()
        .for_each(|name| homes.site.remove(name));
    homes.ok("push p/one");
    assert_eq!(homes.azure.attic(), ["p/one/a="]);
    homes.site.remove("p");
    homes.ok("push p/one");
    assert_eq!(homes.azure.names(), ["p/top", "p/two/a"]);
    homes.ok("push");
    homes.assert_equal();
}

#[test]
fn what_a_killed_push_had_placed_is_known_as_the_sites() {
    let homes = Homes::linked();
    homes.site.write("run/placed", "small", 10);
    homes.site.write("run/big", noise(1, 9 << 20), 10);
    let push = homes.stall("push", 7 << 20);
    wait_until("the small one is placed", || homes.azure.has("run/placed"));
    homes.kill_server();
    homes.cut();
    push.finish().exits(1);
    homes.site.remove("run/placed");
    homes.ok("pull run").says("0 files");
    homes.ok("push");
    homes.assert_equal();
}

#[test]
fn the_records_grow_with_the_home_and_not_with_the_pushes() {
    let homes = Homes::new();
    let mut sizes = Vec::new();
    for round in 0..12 {
        (0..300).for_each(|n| homes.site.write(format!("{n:0200}"), "", round));
        homes.ok("push");
        sizes.push(homes.azure.stat(homes.records()).size());
    }
    assert!(sizes.iter().all(|size| *size < 4 * sizes[0]), "{sizes:?}");
    homes.site.remove(format!("{:0200}", 7));
    homes
        .ok("push")
        .says("0 files")
        .says("1 moved to the attic");
}

#[test]
fn a_pull_does_not_take_a_folder_that_holds_what_is_never_pushed() {
    let homes = Homes::new();
    homes.site.write(".azsyncignore", "patients/", 10);
    homes.site.write("d/patients/list", "", 10);
    homes.site.set_time("d", 10);
    homes.ok("push");
    homes.azure.remove("d");
    homes.azure.link("d", "/tmp/x", 20);
    homes.run("pull ~").exits(1).says("conflict: d ");
    assert!(homes.site.has("d/patients/list"));
}
