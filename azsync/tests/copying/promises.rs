//! The table of what happens to each file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::homes::{Homes, both_ways};
use crate::tree::noise;

#[test]
fn what_is_new_or_newer_is_copied_with_its_mode_and_time() {
    both_ways(|homes, way| {
        way.from.write("a/b/run.sh", "one", 10.125);
        way.from.write("empty", "", 11);
        way.from.folder("a/nothing");
        way.from.set_mode("a/b/run.sh", 0o751);
        way.from.set_mode("a", 0o750);
        way.from.set_time("a/b", 5);
        homes.ok(way.words).says("2 files, 3 B");
        homes.assert_equal();
        assert_eq!(way.to.stat("a/b").mtime(), way.from.stat("a/b").mtime());

        way.from.write("a/b/run.sh", "two", 20);
        way.from.set_mode("empty", 0o600);
        homes.ok(way.words).says("2 files");
        homes.assert_equal();
        assert_eq!(
            way.to.attic(),
            [""; 0],
            "an untouched copy is not worth keeping"
        );
        homes.ok(way.words).says("0 files");
    });
}

#[test]
fn a_newer_file_is_kept_and_named_until_force_sets_it_aside() {
    both_ways(|homes, way| {
        way.from.write("run/out", "older", 10);
        way.to.write("run/out", "newer", 20);
        homes.ok(way.words).says("kept: run/out").says("1 kept");
        assert_eq!(way.to.read("run/out"), "newer");
        homes
            .ok(&format!("{} --force", way.words))
            .says("set aside: run/out");
        assert_eq!(way.to.read("run/out"), "older");
        assert_eq!(way.to.attic(), ["run/out=newer"]);
    });
}

#[test]
fn what_only_the_receiver_has_is_left_alone_even_by_force() {
    both_ways(|homes, way| {
        way.from.write("run/changed", "copied once", 10);
        homes.ok(way.words);
        way.from.remove("run");
        way.to.write("run/changed", "mine", 5);
        way.to.write("own/file", "mine", 5);
        homes.ok(&format!("{} --force", way.words)).says("0 files");
        assert_eq!(way.to.names(), ["own/file", "run/changed"]);
    });
}

#[test]
fn of_two_changed_files_the_newer_wins_and_the_other_goes_to_the_attic() {
    both_ways(|homes, way| {
        way.from.write("run/out", "first", 10);
        homes.ok(way.words);
        way.to.write("run/out", "loser", 20);
        way.from.write("run/out", "winner", 30);
        homes.ok(way.words).says("1 moved to the attic");
        assert_eq!(way.to.read("run/out"), "winner");
        assert_eq!(way.to.attic(), ["run/out=loser"]);
    });
}

#[test]
fn a_result_that_a_push_set_aside_can_be_pulled_from_the_attic() {
    let homes = Homes::new();
    homes.azure.write("run/out", "the job's", 10);
    homes.site.write("run/out", "the site's", 20);
    let report = homes.json("push");
    let shelf = report["notes"][0]["detail"]
        .as_str()
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap();
    homes.ok(&format!("pull {shelf} --to rescued"));
    assert_eq!(homes.site.read("rescued/out"), "the job's");
}

#[test]
fn a_pull_never_undoes_the_return_to_an_older_file_at_the_site() {
    let homes = Homes::new();
    homes.site.write("run/input", "pushed", 20);
    homes.ok("push");
    homes
        .site
        .write("run/input", "restored from an archive", 10);
    for words in ["pull run", "pull run --force"] {
        homes.ok(words).says("kept: run/input");
        assert_eq!(homes.site.read("run/input"), "restored from an archive");
    }
}

#[test]
fn a_push_by_hand_sends_back_what_was_pulled_and_removed() {
    let homes = Homes::new();
    homes.azure.write("run/out", "result", 10);
    homes.ok("pull run");
    homes.azure.remove("run");
    homes.ok("push");
    assert_eq!(homes.azure.read("run/out"), "result");
}

#[test]
fn a_fraction_of_a_second_that_one_side_lacks_is_no_change() {
    both_ways(|homes, way| {
        way.from.write("a", "same", 10.75);
        way.to.write("a", "same", 10);
        way.from.write("b", "same", 10);
        way.to.write("b", "same", 10.75);
        homes.ok(way.words).says("0 files").says("0 kept");
    });
}

#[test]
fn links_holes_and_any_bytes_in_a_name_are_preserved() {
    both_ways(|homes, way| {
        let long = "n".repeat(255);
        let names = [
            &b"new\nline"[..],
            b"\xff\xfe",
            b"-rf",
            b" $(x) *",
            b"back\\slash",
            long.as_bytes(),
        ];
        for round in [10, 20] {
            for name in names.map(OsStr::from_bytes) {
                way.from.write(name, round.to_string(), round);
            }
            homes.ok(way.words).says("6 files");
        }
        way.from.link("dangling", "/no/such/file", 10);
        way.from.link("loop", "loop", 10);
        way.from.write("pkgs/lib.so", noise(1, 300_000), 10);
        way.from.hard_link("pkgs/lib.so", "env/lib.so");
        let sparse = std::fs::File::create(way.from.at("sparse")).unwrap();
        sparse.write_all_at(b"middle", 9 << 20).unwrap();
        sparse.set_len(20 << 20).unwrap();
        drop(sparse);
        let estimate = &homes.json(&format!("{} --dry-run", way.words))["estimate"];
        assert_eq!(
            estimate["bytes"],
            300_000 + (2 << 20),
            "the piece with data counts"
        );
        assert!(homes.wire_bytes(way.words) < 3 << 20);
        homes.assert_equal();
        assert!(way.to.stat("sparse").blocks() * 512 < 1 << 20);

        way.from.hard_link("pkgs/lib.so", "later/lib.so");
        assert!(homes.wire_bytes(way.words) < 10_000);
        assert_eq!(way.to.stat("pkgs/lib.so").nlink(), 3);
    });
}

#[test]
fn a_link_is_never_followed_out_of_either_tree() {
    both_ways(|homes, way| {
        homes.top.write("outside/secret", "secret", 1);
        way.from.link("out", homes.top.at("outside"), 10);
        way.from.write("trap/secret", "overwritten", 10);
        way.from.write("file", "overwritten", 10);
        way.to.link("trap", homes.top.at("outside"), 5);
        way.to.link("file", homes.top.at("outside/secret"), 5);
        homes.run(way.words).exits(1);
        homes.ok(&format!("{} --force", way.words));
        homes.assert_equal();
        assert_eq!(homes.top.read("outside/secret"), "secret");
        assert!(way.to.stat("out").is_symlink());
    });
}

#[test]
fn a_read_only_folder_is_filled_and_stays_read_only() {
    both_ways(|homes, way| {
        for (name, time) in [("mod/a", 10), ("mod/b", 20)] {
            way.from.write(name, "source", time);
            way.from.set_mode(name, 0o444);
            way.from.set_mode("mod", 0o555);
            homes.ok(way.words);
            homes.assert_equal();
            way.from.set_mode("mod", 0o755);
        }
        way.to.set_mode("mod", 0o755);
    });
}

#[test]
fn no_program_arrives_with_its_set_user_id_bit() {
    both_ways(|homes, way| {
        way.from.write("tool", "", 10);
        way.from.set_mode("tool", 0o6755);
        homes.ok(way.words);
        assert_eq!(way.to.mode("tool"), 0o755);
    });
}

#[test]
fn a_file_that_a_job_removed_is_sent_again() {
    let homes = Homes::new();
    homes.site.write("run/input", "data", 10);
    homes.ok("push");
    homes.azure.remove("run/input");
    homes.ok("push").says("1 file,");
    homes.assert_equal();
}

#[test]
fn with_damaged_records_a_file_is_set_aside_and_a_later_format_is_refused() {
    let homes = Homes::new();
    homes.site.write("a", "one", 10);
    homes.ok("push");
    let mut records = std::fs::read(homes.azure.at(homes.records())).unwrap();
    *records.last_mut().unwrap() ^= 1;
    homes.azure.write(homes.records(), records, 0);
    homes.site.write("a", "two", 20);
    homes.ok("push");
    assert_eq!(homes.azure.attic(), ["a=one"]);

    homes
        .azure
        .write(homes.records(), "azsync-records 3\nunknown", 0);
    homes.run("push").exits(1).says("a newer azsync wrote them");
}
