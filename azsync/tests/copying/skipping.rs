//! What is left out of a copy.

use crate::faults::with_own_mounts;
use crate::homes::{Homes, both_ways};

#[test]
fn keys_caches_junk_and_special_files_are_skipped() {
    both_ways(|homes, way| {
        let skipped = [
            ".ssh/id",
            "a/.ssh/id",
            ".cache/x",
            "a/.azsync/x",
            "scratch/x",
            "datasets/x",
            "a/b~",
            "a/.b.swp",
        ];
        for name in skipped.iter().chain(&["a/scratch/x", "a/b"]) {
            way.from.write(name, "", 10);
        }
        let _socket = std::os::unix::net::UnixListener::bind(way.from.at("socket")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, way.from.at("pipe"), rustix::fs::Mode::RWXU).unwrap();
        homes.ok(way.words).says("9 skipped");
        assert_eq!(way.to.names(), ["a/b", "a/scratch/x"]);
    });
}

#[test]
fn the_example_configuration_keeps_credentials_at_the_site() {
    let homes = Homes::new();
    homes.set("streams: 4");
    for name in [
        ".aws/credentials",
        ".azure/token",
        ".gnupg/key",
        ".netrc",
        "job.sh",
    ] {
        homes.site.write(name, "", 10);
    }
    homes.site.write(".azsyncignore", "!.aws", 10);
    homes.ok("push");
    assert_eq!(homes.azure.names(), [".azsyncignore", "job.sh"]);
    homes
        .run("push .aws")
        .exits(2)
        .says("`.aws` is in the site's skip list");

    homes.edit_config("skip:", "skipp:");
    homes.run("push").exits(1).says("skipp");
}

#[test]
fn another_mount_is_skipped_even_if_it_is_of_the_same_file_system() {
    let homes = Homes::new();
    homes.top.write("project/data", "", 10);
    homes.site.folder("bound");
    homes.site.folder("other");
    let script = "mount --bind project site/bound; mount -t tmpfs none site/other; touch site/other/x; azsync push";
    with_own_mounts(&homes, script).exits(0).says("2 skipped");
    assert!(homes.azure.snapshot().is_empty());
}

#[test]
fn ignore_files_work_as_in_git() {
    let homes = Homes::new();
    homes.site.write(
        ".azsyncignore",
        "# mine\n*.log\n!keep.log\n/top\nbuild/\ndocs/**/*.pdf\n",
        1,
    );
    homes
        .site
        .write("sub/.azsyncignore", "!wanted.log\n!build/\n*.tmp\n", 1);
    let skipped = [
        "a.log",
        "top",
        "x/build/a",
        "docs/a/b/c.pdf",
        "sub/a.tmp",
        "sub/a.log",
    ];
    let copied = [
        "a.tmp",
        "build",
        "keep.log",
        "sub/build/a",
        "sub/top",
        "sub/wanted.log",
    ];
    for time in [10, 20] {
        for name in skipped.iter().chain(&copied) {
            homes.site.write(name, time.to_string(), time);
        }
        homes.ok("push").says("6 skipped");
        assert!(
            copied
                .iter()
                .all(|name| homes.azure.read(name) == time.to_string())
        );
        assert!(!skipped.iter().any(|name| homes.azure.has(name)));
    }
}

#[test]
fn a_broken_ignore_file_keeps_what_it_governs_from_being_copied() {
    let homes = Homes::new();
    homes.site.write("sub/.azsyncignore", "ok\n[z-a]\n", 1);
    homes.site.write("sub/private", "", 10);
    homes.site.write("other", "", 10);
    homes
        .run("push")
        .exits(1)
        .says("unreadable: sub (.azsyncignore: line 2");
    assert_eq!(homes.azure.names(), ["other"]);
    homes.site.write(".azsyncignore", "[z-a]", 1);
    homes.run("push").exits(1).says("~/.azsyncignore: line 1");
}

#[test]
fn a_pull_names_what_it_skips_and_fetches_it_by_name() {
    let homes = Homes::new();
    homes.site.write(".azsyncignore", "*.h5", 1);
    homes.azure.write("scratch/run/out.h5", "result", 10);
    homes.azure.write("scratch/run/log", "log", 10);
    homes.azure.write(".ssh/authorized_keys", "a job's", 10);
    homes
        .ok("pull scratch/run")
        .says("skipped: scratch/run/out.h5 (`*.h5` is in .azsyncignore)");
    homes.ok("pull scratch/run/out.h5");
    for words in [
        "pull .ssh",
        "pull .ssh/authorized_keys",
        "pull scratch --to .ssh",
        "pull .azsync",
    ] {
        homes.run(words).exits(2);
    }
    assert_eq!(
        homes.site.names(),
        [".azsyncignore", "scratch/run/log", "scratch/run/out.h5"]
    );
}

#[test]
fn an_ignore_file_in_a_folder_may_be_a_link_and_hides_no_result_from_a_pull() {
    let homes = Homes::new();
    homes.site.write("proj/.gitignore", "*.out", 1);
    homes.site.link("proj/.azsyncignore", ".gitignore", 1);
    homes.site.write("proj/old.out", "", 10);
    homes.ok("push").says("2 files").says("1 skipped");
    homes.azure.write("proj/new.out", "result", 20);
    homes.ok("pull proj");
    assert_eq!(homes.site.read("proj/new.out"), "result");
}
