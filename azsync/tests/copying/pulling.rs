//! Where a pull writes.

use std::io::{BufRead, BufReader};

use crate::homes::{Homes, wait_until};
use crate::tree::noise;

#[test]
fn a_pull_brings_that_folder_and_nothing_else() {
    let homes = Homes::new();
    for name in [
        "p/run/out",
        "p/run/deep/log",
        "p/run2/out",
        "p/notes",
        "top",
    ] {
        homes.azure.write(name, name, 10);
    }
    homes.ok("pull p/run");
    assert_eq!(homes.site.names(), ["p/run/deep/log", "p/run/out"]);
    homes
        .run("pull p/nothing")
        .exits(2)
        .says("~/p/nothing is not in your Azure home");
    homes.run("pull").exits(2);
}

#[test]
fn a_link_in_azure_is_not_followed_to_what_is_pulled() {
    let homes = Homes::new();
    homes.top.write("outside/secret", "", 10);
    homes.azure.link("out", homes.top.at("outside"), 10);
    for words in [
        "pull out",
        "pull out/secret",
        "ls out",
        "tail out/secret",
        "verify out",
    ] {
        homes.run(words).exits(2).says("out is a link to");
    }
}

#[test]
fn each_dated_pull_has_a_folder_of_its_own() {
    let homes = Homes::new();
    homes.site.write("run/out", "the site's", 30);
    let mut folders = Vec::new();
    for result in ["first", "second", "third"] {
        homes.azure.write("run/out", result, 40);
        homes.azure.write(format!("run/only-{result}"), "", 40);
        let into = homes.json("pull run --dated")["into"]
            .as_str()
            .unwrap()
            .to_owned();
        homes.azure.remove(format!("run/only-{result}"));
        // This takes the dated folder to Azure, from where it must not get into the next one.
        homes.ok("push");
        folders.push((into, result));
    }
    for (into, result) in &folders {
        let name = into.rsplit_once("/run/azure-").unwrap().1;
        assert!(name[..10].parse::<jiff::civil::Date>().is_ok(), "{into}");
        assert_eq!(homes.top.read(format!("{into}/out")), *result);
        assert_eq!(std::fs::read_dir(into).unwrap().count(), 2);
    }
    assert_eq!(homes.site.read("run/out"), "the site's");
}

#[test]
fn a_pull_to_another_place_keeps_the_rules_there() {
    let homes = Homes::new();
    homes.azure.write("run/a", "result", 20);
    homes.azure.write("run/sub/b", "result", 20);
    homes.azure.set_mode("run", 0o700);
    homes
        .ok("pull run --to new/place --dry-run")
        .says("2 files");
    assert!(homes.site.everything().is_empty());
    homes.ok("pull run --to new/place");
    assert_eq!(homes.site.mode("new/place"), 0o700);

    homes.site.write("used/a", "newer", 30);
    homes.site.write("used/sub/b", "older", 10);
    homes.ok("pull run --to ~/used").says("1 kept");
    assert_eq!(homes.site.attic(), ["used/sub/b=older"]);
    homes.ok("pull run/a --to one");
    assert_eq!(
        homes.site.names(),
        [
            "new/place/a",
            "new/place/sub/b",
            "one/a",
            "used/a",
            "used/sub/b"
        ]
    );
    homes
        .run("pull run --to one/a")
        .exits(2)
        .says("is not a folder");
}

#[test]
fn a_pull_goes_outside_the_home_only_to_a_project_directory() {
    let homes = Homes::new();
    homes.azure.write("run/out", "result", 20);
    homes.top.write("project/old/out", "older", 10);
    homes.top.folder("project2");
    homes.site.link("way-out", homes.top.at("project2"), 10);
    homes.set(&format!("project_dirs: [{:?}]", homes.top.at("project")));
    for to in ["../project2", "../project/../project2/x", "way-out/x"] {
        homes
            .run(&format!("pull run --to {to}"))
            .exits(2)
            .says("can write only under");
    }
    homes.ok(&format!(
        "pull run --to {}",
        homes.top.at("project/new/deep").display()
    ));
    assert_eq!(homes.top.read("project/new/deep/out"), "result");
    homes.ok("pull run --to ../project/old");
    assert_eq!(
        crate::tree::Tree(homes.top.at("project/old")).attic(),
        ["out=older"]
    );
}

#[test]
fn pulls_take_turns() {
    let homes = Homes::linked();
    homes.azure.write("big", noise(1, 5 << 20), 10);
    let first = homes.stall("pull ~", 3 << 20);
    let mut second = homes.start("pull ~");
    let mut said = BufReader::new(second.child().stderr.take().unwrap()).lines();
    assert_eq!(said.next().unwrap().unwrap(), "Waiting for another pull.");
    homes.resume();
    first.finish().exits(0).says("1 file,");
    second.finish().exits(0).says("0 files");
    homes.assert_equal();
}

#[test]
fn two_pulls_that_share_no_lock_never_name_each_others_fragment() {
    let homes = Homes::linked();
    homes.azure.write("big", noise(1, 9 << 20), 10);
    let first = homes.stall("pull ~", 3 << 20);
    wait_until("a piece is written", || homes.site.partial().is_some());
    homes.site.remove(".azsync/pull.lock");
    homes.top.remove("link/reached");
    let second = homes.stall("pull ~", 3 << 20);
    wait_until("each has a partial file", || homes.site.names().len() == 2);
    homes.resume();
    let codes = [first.finish().code, second.finish().code];
    assert!(codes.contains(&Some(0)), "{codes:?}");
    homes.assert_equal();
}
