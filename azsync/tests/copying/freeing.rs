//! `rm`, `keep` and `attic`.

use std::io::Write;

use crate::faults::with_own_mounts;
use crate::homes::Homes;
use crate::tree::{Tree, noise};

#[test]
fn rm_asks_first_and_refuses_what_the_site_has_no_copy_of() {
    let homes = Homes::new();
    homes.azure.write("run/deep/out", "result", 10);
    homes.azure.hard_link("run/deep/out", "run/again");
    homes.azure.set_mode("run/deep", 0o555);
    homes.azure.link("latest", "run", 10);
    homes.azure.write("other/log", "log", 10);
    homes.ok("pull ~");
    homes.azure.write("other/log", "LOG", 10);
    let before = homes.azure.snapshot();
    homes
        .run("rm run other --yes")
        .exits(1)
        .says("differs: other/log");
    homes.run("rm run").exits(3).says("2 files").says("--yes");
    homes.run("rm other --force").exits(3).says("no backups");
    homes
        .run("rm run nothing --yes")
        .exits(2)
        .says("not in your Azure home");
    for path in ["~", ".azsync", ".azsync/attic", "latest/deep", "../azure"] {
        homes.run(&format!("rm {path} --force --yes")).exits(2);
    }
    assert_eq!(homes.azure.snapshot(), before);

    homes.ok("rm latest --yes").says("Removed 1 file");
    assert_eq!(homes.json("rm -r run/deep run --yes")["files"], 2);
    assert_eq!(homes.azure.names(), ["other/log"]);
    homes.ok("rm other --force --yes");
    assert!(homes.azure.snapshot().is_empty());
    assert_eq!(homes.site.names().len(), 4);
    homes.site.set_mode("run/deep", 0o755);
}

#[test]
fn rm_spares_what_a_job_has_open_or_writes_while_the_user_is_asked() {
    let homes = Homes::new();
    for name in ["run/done", "run/open", "run/rewritten"] {
        homes.azure.write(name, "first", 10);
    }
    homes.ok("pull run");
    let _job = std::fs::File::options()
        .append(true)
        .open(homes.azure.at("run/open"));
    let outcome = homes.at_a_terminal("rm run", |keyboard| {
        homes.azure.write("run/rewritten", "later", 10);
        homes.azure.write("run/new", "", 10);
        keyboard.write_all(b"y\n").unwrap();
    });
    outcome.exits(1).says("Removed 1 file");
    assert_eq!(
        homes.azure.names(),
        ["run/new", "run/open", "run/rewritten"]
    );
}

#[test]
fn a_full_home_is_freed_and_what_was_pulled_from_it_keeps_its_base() {
    let homes = Homes::new();
    homes.site.write("input", "", 10);
    homes.top.write("larger", noise(1, 2 << 20), 10);
    let script = "mount -t tmpfs -o size=1m none azure; azsync push; mkdir azure/run
        for n in $(seq 100); do touch azure/run/$n; done; cat larger >azure/filler || true
        azsync pull run; azsync pull filler; ls site/.azsync; azsync status; azsync push
        rm -r site/run; azsync pull run; azsync rm filler --yes; rm site/filler; azsync push
        echo left: $(ls azure site/.azsync)";
    with_own_mounts(&homes, script)
        .exits(0)
        .says("\npulled-")
        .says("0 B is free")
        .says("100 only in Azure")
        .says("100 moved to the attic")
        .says("left: azure: input site/.azsync: copies1.json id pull.lock\n");
}

#[test]
fn what_is_kept_stays_in_azure_when_the_sites_copy_goes() {
    let homes = Homes::new();
    homes.site.write("p/data/old", "pushed", 10);
    homes.site.write("p/code", "", 10);
    homes.ok("push");
    homes.site.write("p/data/new", "not yet pushed", 10);
    homes
        .ok("keep p/data")
        .says("you can remove the site's copy");
    homes.ok("push");
    homes.site.remove("p");
    homes.ok("push");
    homes.ok("pull ~").says("0 files");
    assert_eq!(homes.azure.names(), ["p/data/new", "p/data/old"]);
    assert_eq!(homes.ok("keep").stdout, "~/p/data\n");

    homes.ok("pull p/data").says("2 files");
    homes.site.remove("p");
    homes.run("keep --undo p/data/old").exits(2);
    homes.ok("keep --undo p/data");
    homes.ok("push");
    assert!(homes.azure.snapshot().is_empty());
    homes.run("keep p/data").exits(2);
    homes.site.link("outside", "/usr", 10);
    homes.run("keep outside").exits(2).says("outside your home");
}

#[test]
fn keep_does_not_call_it_safe_to_remove_what_was_not_pushed() {
    let homes = Homes::new();
    homes.site.write(".azsyncignore", "*.h5", 10);
    homes.site.write("data/big.h5", "", 10);
    homes.site.write("data/small", "", 10);
    homes
        .run("keep data")
        .exits(1)
        .says("skipped: data/big.h5")
        .says("Do NOT remove");
    homes.ok("rm data --yes");
    homes.ok("keep").says("Nothing is kept");
}

/// Each attic has a shelf, and Azure's another with a result that the site never had.
fn with_attics() -> Homes {
    let homes = Homes::new();
    homes.site.write("in/deep/a", "input", 10);
    homes.ok("push");
    homes.site.remove("in");
    homes.azure.write("run/out", "the job's", 10);
    homes.site.write("run/out", "the site's", 20);
    homes.ok("push");
    homes.site.write("notes", "the user's", 10);
    homes.azure.write("notes", "a job's", 20);
    homes.ok("pull ~");
    homes
}

fn make_shelves_old(tree: &Tree) {
    for shelf in tree.at(".azsync/attic").read_dir().unwrap() {
        let path = shelf.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        std::fs::rename(&path, path.with_file_name(format!("2020{}", &name[4..]))).unwrap();
    }
}

#[test]
fn attic_lists_both_sides_and_restores_from_either() {
    let homes = with_attics();
    homes
        .ok("attic")
        .says("1 file, 9 B")
        .says("~/run/out (the site never had this)");
    let shelves = homes.json("attic list")["shelves"].clone();
    assert_eq!(shelves.as_array().unwrap().len(), 3);
    assert_eq!(
        homes.json("attic list notes")["shelves"][0]["attic"],
        "site"
    );

    homes.site.write(".azsyncignore", "a", 10);
    homes.ok("attic restore in");
    assert_eq!(homes.site.read("in/deep/a"), "input");
    homes.run("attic restore notes").exits(1).says("kept:");
    homes.ok("attic restore run/out --to rescued");
    assert_eq!(homes.site.read("rescued/out"), "the job's");
    make_shelves_old(&homes.site);
    homes.ok("attic restore notes --force");
    homes.ok("push");
    assert_eq!(homes.azure.read("notes"), "the user's");

    let oldest = homes.json("attic list notes --only site")["shelves"][0]["shelf"].clone();
    homes.ok(&format!("attic restore notes --from {oldest} --to first"));
    homes
        .ok("attic restore notes --only site --to second")
        .says("newest of 2");
    assert_eq!(
        ["first/notes", "second/notes"].map(|path| homes.site.read(path)),
        ["the user's", "a job's"]
    );
    homes.run("attic restore nothing").exits(2);
}

#[test]
fn status_and_a_pull_say_where_a_version_is_that_the_site_never_had() {
    let homes = with_attics();
    for words in ["status", "pull run", "pull run/out"] {
        let said = homes.ok(words).says("that the site never had").stdout;
        let place = said
            .split_whitespace()
            .find(|word| word.starts_with(".azsync/attic/"));
        assert_eq!(
            homes.azure.read(place.unwrap().trim_end_matches(')')),
            "the job's"
        );
    }
    homes.run("pull in/deep").exits(2).says("its attic has");
    let status = homes.json("status");
    assert!(status["limit"].as_u64() > status["used"]["bytes"].as_u64());
}

#[test]
fn only_force_deletes_a_version_that_the_site_never_had() {
    for expires in [true, false] {
        let homes = with_attics();
        let attics = || [homes.site.attic(), homes.azure.attic()].concat();
        let empty = || match expires {
            true => homes.ok("push"),
            false => homes.ok("attic empty --older-than '30 days' --yes"),
        };
        if expires {
            homes.set("attic_expiry: 30d");
        }
        empty();
        assert_eq!(attics().len(), 3);
        [&homes.site, &homes.azure]
            .into_iter()
            .for_each(make_shelves_old);
        homes.run("attic empty").exits(3).says("2 files");
        if !expires {
            homes.ok("push");
        }
        assert_eq!(attics().len(), 3);
        empty();
        assert_eq!(attics(), ["run/out=the job's"]);
        homes.ok("attic empty --yes").says("Left 1 file");
        homes.ok("attic empty --force --yes");
        assert_eq!(attics(), [""; 0]);
    }
}

#[test]
fn the_only_copy_of_kept_data_outlives_whatever_takes_its_name_at_the_site() {
    let homes = Homes::new();
    for name in ["data/big", "data/db-wal", "moved/big"] {
        homes.site.write(name, "precious", 10);
    }
    homes.ok("keep data");
    homes.ok("keep moved/big");
    ["data", "moved"]
        .iter()
        .for_each(|name| homes.site.remove(name));
    homes.site.write("data/big", "", 20);
    homes.site.link("moved", "/archive/moved", 20);
    homes.ok("push").says("kept: moved");
    homes.ok("attic empty --yes");
    assert_eq!(homes.azure.read("moved/big"), "precious");
    assert_eq!(homes.azure.attic(), ["data/big=precious"]);
    homes.ok("pull data");
    assert!(!homes.site.has("data/db-wal"));
}

#[test]
fn a_restore_gathers_the_newest_of_each_file_of_a_folder() {
    let homes = Homes::new();
    for (content, names) in [("first", ["a", "b"]), ("second", ["b", "c"])] {
        names
            .iter()
            .for_each(|name| homes.site.write(format!("d/{name}"), content, 10));
        homes.ok("push");
        homes.site.remove("d");
        homes.ok("push d").says("2 moved to the attic");
    }
    homes.ok("attic restore d");
    assert_eq!(
        ["d/a", "d/b", "d/c"].map(|name| homes.site.read(name)),
        ["first", "second", "second"]
    );
}
