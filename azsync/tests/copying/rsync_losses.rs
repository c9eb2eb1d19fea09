//! Each way in which `rsync -a --update` loses data and exits with 0.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::homes::{Homes, both_ways, both_ways_on};
use crate::tree::{Tree, noise};

const KINDS: [&str; 4] = ["file", "empty", "folder", "link"];

fn make(tree: &Tree, kind: &str, name: &str, content: &str, time: i32) {
    match kind {
        "file" => tree.write(name, content, time),
        "link" => tree.link(name, content, time),
        "empty" => tree.folder(name),
        _ => tree.write(format!("{name}/inside"), content, time),
    }
    tree.set_time(name, time);
}

#[test]
fn no_older_thing_of_any_kind_replaces_a_newer_one_of_any_kind() {
    both_ways(|homes, way| {
        let pairs = KINDS.iter().flat_map(|from| KINDS.map(|to| (*from, to)));
        for (from, to) in pairs.clone() {
            make(way.from, from, &format!("{from}-{to}"), "older", 10);
            make(way.to, to, &format!("{from}-{to}"), "newer", 20);
        }
        let before = way.to.snapshot();
        let mut outcome = homes.run(way.words).exits(1).says("kept: link-link");
        let is_folder = |kind| kind == "empty" || kind == "folder";
        for (from, to) in pairs.filter(|&(a, b)| a != b && !(is_folder(a) && is_folder(b))) {
            outcome = outcome.says(&format!("conflict: {from}-{to} "));
        }
        let after = way.to.snapshot();
        assert!(
            before
                .iter()
                .all(|(path, node)| after.get(path) == Some(node)),
            "{after:#?}"
        );

        homes.ok(&format!("{} --force", way.words));
        let after = way.to.snapshot();
        assert!(
            way.from
                .snapshot()
                .iter()
                .all(|(path, node)| after.get(path) == Some(node))
        );
        // Of the twelve newer files and links, one met only an empty folder of its folder's name.
        assert_eq!(way.to.attic().len(), 11, "{:#?}", way.to.attic());
        assert_eq!(way.to.read("empty-folder/inside"), "newer");
    });
}

#[test]
fn a_write_to_the_destination_during_the_copy_is_kept() {
    for existed in [true, false] {
        both_ways_on(Homes::linked, |homes, way| {
            if existed {
                way.from.write("out", "first", 5);
                homes.ok(way.words);
            }
            way.from.write("out", noise(1, 3 << 20), 10);
            let copy = homes.stall(way.words, 1 << 20);
            // Older than what is on its way, so only a second look can save it.
            way.to.write("out", "a job's", 7);
            homes.resume();
            copy.finish().exits(0).says("kept: out");
            assert_eq!(way.to.names(), ["out"]);
            assert_eq!(way.to.read("out"), "a job's");
        });
    }
}

#[test]
fn a_file_that_a_job_has_open_for_writing_is_not_replaced_under_it() {
    both_ways(|homes, way| {
        way.from.write("log", "first ", 10);
        homes.ok(way.words);
        let mut job = std::fs::File::options()
            .append(true)
            .open(way.to.at("log"))
            .unwrap();
        way.from.write("log", "second", 20);
        homes.ok(way.words).says("kept: log");
        job.write_all(b"and the job's").unwrap();
        assert_eq!(way.to.read("log"), "first and the job's");
    });
}

#[test]
fn a_destination_that_is_newer_within_the_same_second_is_kept() {
    both_ways(|homes, way| {
        way.from.write("out", "older", 10.25);
        way.to.write("out", "newer", 10.5);
        homes.ok(way.words).says("kept: out");
        assert_eq!(way.to.read("out"), "newer");
    });
}

#[test]
fn the_same_time_with_another_size_is_a_conflict() {
    both_ways(|homes, way| {
        way.from.write("out", "short", 10);
        way.to.write("out", "much longer", 10);
        homes
            .run(way.words)
            .exits(1)
            .says("conflict: out")
            .says("1 failed");
        assert_eq!(way.to.read("out"), "much longer");
        homes.ok(&format!("{} --force", way.words));
        assert_eq!(way.to.attic(), ["out=much longer"]);
    });
}

#[test]
fn a_newer_file_is_not_made_a_hard_link_to_an_older_one() {
    both_ways(|homes, way| {
        way.from.write("a", "older", 10);
        way.from.hard_link("a", "b");
        way.from.hard_link("a", "c");
        way.to.write("a", "newer", 20);
        way.to.write("c", "newer", 20);
        homes.ok(way.words).says("2 kept");
        assert_eq!(
            ["a", "b", "c"].map(|name| way.to.read(name)),
            ["newer", "older", "newer"]
        );
    });
}

#[test]
fn an_edit_of_the_same_size_within_one_second_is_copied() {
    both_ways(|homes, way| {
        for (content, time) in [("one", 10.0), ("two", 10.25), ("six", 10.5)] {
            way.from.write("input", content, time);
            homes.ok(way.words);
            assert_eq!(way.to.read("input"), content);
        }
    });
}

#[test]
fn a_source_that_is_rewritten_while_it_is_read_is_sent_again() {
    both_ways_on(Homes::linked, |homes, way| {
        way.from.write("data", noise(1, 40 << 20), 10);
        let copy = homes.stall(way.words, 3 << 20);
        let file = std::fs::File::options()
            .write(true)
            .open(way.from.at("data"))
            .unwrap();
        file.write_all_at(&noise(2, 40 << 20), 0).unwrap();
        drop(file);
        homes.resume();
        copy.finish().exits(0);
        homes.assert_equal();
    });
}

#[test]
fn a_source_that_never_holds_still_is_reported_or_arrives_as_one_version() {
    both_ways(|homes, way| {
        let (size, stop) = (4 << 20, AtomicBool::new(false));
        way.from.write("data", vec![0; size], 10);
        let file = std::fs::File::options()
            .write(true)
            .open(way.from.at("data"))
            .unwrap();
        let outcome = std::thread::scope(|scope| {
            scope.spawn(|| {
                for version in (0..=u8::MAX).cycle().take_while(|_| !stop.load(Relaxed)) {
                    file.write_all_at(&vec![version; size], 0).unwrap();
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            });
            let outcome = homes.run(way.words);
            stop.store(true, Relaxed);
            outcome
        });
        match std::fs::read(way.to.at("data")) {
            Ok(bytes) => assert!(bytes == vec![bytes[0]; size], "torn"),
            Err(_) => {
                outcome.exits(1).says("still changing: data");
                assert_eq!(way.to.names(), [""; 0]);
            }
        }
    });
}

#[test]
fn a_destination_folder_that_is_a_link_stays_one() {
    both_ways(|homes, way| {
        way.from.write("run/out", "result", 20);
        way.to.folder("elsewhere");
        way.to.link("run", "elsewhere", 10);
        homes.run(way.words).exits(1).says("conflict: run");
        assert_eq!(way.to.names(), ["run"]);
    });
}

#[test]
fn a_private_folder_is_not_opened() {
    both_ways(|homes, way| {
        way.from.write("run/out", "result", 20);
        way.from.set_mode("run", 0o755);
        way.from.set_mode("", 0o755);
        way.to.folder("run");
        way.to.set_mode("run", 0o700);
        way.to.set_mode("", 0o700);
        homes.ok(way.words);
        assert_eq!([way.to.mode(""), way.to.mode("run")], [0o700; 2]);
    });
}
