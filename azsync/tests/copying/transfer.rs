//! What crosses the link, and how.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, Instant};

use crate::homes::{Homes, both_ways, both_ways_on, wait_until};
use crate::tree::noise;

#[test]
fn an_unchanged_home_costs_a_few_bytes_a_folder() {
    let homes = Homes::linked();
    for n in 0..2000 {
        homes.site.write(
            format!("d{}/{:016x}", n % 20, fastrand::Rng::with_seed(n).u64(..)),
            "x",
            10,
        );
    }
    homes.ok("push");
    homes.assert_equal();
    assert!(homes.wire_bytes("push") < 1000);
}

#[test]
fn of_a_large_file_only_what_changed_is_sent_even_after_an_insertion() {
    both_ways(|homes, way| {
        let mut bytes = noise(1, 12 << 20);
        way.from.write("big", &bytes, 10);
        homes.ok(way.words);
        bytes[3 << 20] ^= 1;
        bytes.splice(7 << 20..7 << 20, *b"inserted");
        bytes.truncate(11 << 20);
        way.from.write("big", &bytes, 20);
        assert!(homes.wire_bytes(way.words) < 1 << 20);
        homes.assert_equal();
    });
}

/// Most of it stays in place, so the receiver starts from a copy of the old version.
#[test]
fn a_large_file_that_is_edited_in_place_grows_or_shrinks_sends_little_and_arrives_whole() {
    let edits: [fn(&mut Vec<u8>); 5] = [
        |bytes| bytes.extend(noise(2, 100_000)),
        |bytes| {
            [5, 9 << 20, 19 << 20]
                .into_iter()
                .for_each(|at| bytes[at] ^= 1)
        },
        |bytes| drop(bytes.splice(17 << 20..17 << 20, *b"inserted")),
        |bytes| drop(bytes.drain(15 << 20..(17 << 20) + 7)),
        |bytes| bytes[4 << 20..6 << 20].fill(0),
    ];
    both_ways_on(Homes::linked, |homes, way| {
        let mut bytes = noise(1, 20 << 20);
        way.from.write("big", &bytes, 10);
        homes.ok(way.words);
        for (time, edit) in (11..).zip(edits) {
            edit(&mut bytes);
            way.from.write("big", &bytes, time);
            assert!(homes.wire_bytes(way.words) < 1 << 20, "edit {time}");
            homes.assert_equal();
        }
    });
}

#[test]
fn a_file_with_holes_that_is_edited_in_place_keeps_them() {
    both_ways(|homes, way| {
        for round in 1..=2 {
            let file = std::fs::File::create(way.from.at("sparse")).unwrap();
            for piece in 0..10 {
                let middle = (2 * piece + 1) << 20;
                file.write_all_at(&noise(round, 4096), middle).unwrap();
            }
            drop(file);
            homes.ok(way.words);
            homes.assert_equal();
            assert!(way.to.stat("sparse").blocks() * 512 < 1 << 20);
        }
    });
}

#[test]
fn text_is_compressed_and_many_large_files_do_not_swamp_the_receiver() {
    both_ways_on(Homes::linked, |homes, way| {
        let text = "0.125 0.250 0.500\n".repeat(60_000);
        (0..80).for_each(|n| way.from.write(format!("f{n}"), &text, 10));
        assert!(homes.wire_bytes(way.words) < 1 << 20);
        homes.assert_equal();
    });
}

#[test]
fn a_large_copy_goes_on_over_further_connections() {
    both_ways_on(Homes::linked, |homes, way| {
        way.from.write("big", noise(1, 8 << 20).repeat(12), 10);
        let copy = homes.stall(way.words, 5 << 20);
        wait_until("the others carry it", || way.to.partial() > Some(20 << 20));
        homes.resume();
        copy.finish().exits(0);
        assert_eq!(homes.sessions().len(), 4);
        homes.assert_equal();
    });
}

#[test]
fn a_site_can_cap_the_bandwidth() {
    both_ways_on(Homes::linked, |homes, way| {
        homes.set("bandwidth: 1M");
        way.from.write("big", noise(1, 1 << 20), 10);
        let began = Instant::now();
        homes.ok(way.words);
        assert!(began.elapsed() > Duration::from_millis(900));
        homes.assert_equal();
    });
}

#[test]
fn a_folder_larger_than_a_page_and_a_deep_one_are_copied() {
    both_ways(|homes, way| {
        (0..2100).for_each(|n| way.from.write(format!("wide/{n}"), "", 10));
        way.from.write("d/".repeat(300) + "file", "deep", 10);
        homes.ok(way.words).says("2101 files");
        homes.assert_equal();
    });
}
