//! What users type, and what they are told.

use std::io::{BufRead, BufReader, Write};

use crate::homes::{Homes, Outcome, both_ways};
use crate::tree::noise;

#[test]
fn every_spelling_of_a_folder_means_that_folder() {
    let homes = Homes::new();
    homes.site.write("p/x/file", "", 10);
    homes.site.write("x/other", "", 10);
    homes.site.link("short", "p/x", 10);
    homes.top.link("alias", "site", 10);
    let absolute = |path| homes.top.at(path).display().to_string();
    for (folder, cwd) in [
        ("p/x", "site/x"),
        ("p/x/", "site"),
        ("./p/x", "site"),
        ("./p/x", ""),
        ("./x", "site/p"),
        (".", "site/p/x"),
        ("../p//x/.", "site/x"),
        ("~/p/x", "site/x"),
        (&absolute("site/p/x"), ""),
        (&absolute("alias/p/x"), ""),
    ] {
        for verb in ["push", "pull", "ls", "verify"] {
            let mut command = homes.command(&format!("{verb} {folder} --json"));
            let outcome = Outcome::from(command.current_dir(homes.top.at(cwd)).output().unwrap());
            assert_eq!(
                outcome.exits(0).json()["folder"],
                "~/p/x",
                "{verb} {folder} in {cwd}"
            );
        }
    }
    homes.ok("push short").says("push ~/p/x");
    assert_eq!(homes.azure.names(), ["p/x/file"]);
}

#[test]
fn a_folder_that_is_missing_or_outside_the_home_is_an_error() {
    let homes = Homes::new();
    homes.site.link("out", "/usr", 10);
    homes
        .run("push nothing")
        .exits(2)
        .says("cannot find ~/nothing");
    homes.run("push ''").exits(2);
    for words in [
        "push /usr",
        "push ..",
        "push a/../../azure",
        "push out",
        "pull /usr",
        "pull ../azure",
        "ls ~/..",
    ] {
        homes.run(words).exits(2).says("is outside your home");
    }
    assert!(homes.azure.everything().is_empty());
}

#[test]
fn an_azure_home_is_made_at_the_first_push_but_never_inside_the_home() {
    let mut homes = Homes::new();
    homes.site.write("a", "", 10);
    homes.top.remove("azure");
    homes.ok("ls").says("0 files");
    homes.ok("push --dry-run").says("1 file");
    assert!(!homes.top.has("azure"));
    homes.ok("push");
    assert_eq!(homes.azure.mode(""), 0o700);
    for overlapping in ["site", "site/copy", ""] {
        homes.azure_home = Some(homes.top.at(overlapping).into());
        homes.run("push").exits(2).says("overlap");
        homes.run("verify ~").exits(2).says("overlap");
    }
    homes.azure_home = None;
    homes
        .run("push")
        .exits(2)
        .says("azburst.yaml does not exist");
}

#[test]
fn a_dry_run_counts_lists_the_largest_folders_and_changes_nothing() {
    both_ways(|homes, way| {
        way.from.write("small/a", "12", 10);
        way.from.write("large/deep/a", noise(1, 1 << 20), 10);
        way.to
            .write(".azsync-new.0123456789abcdef", "a killed run's", 10);
        let before = homes.top.everything();
        homes
            .ok(&format!("{} --dry-run", way.words))
            .says("2 files, 1 MB, which would take about 1s")
            .says("~/large/: 1 file, 1 MB\n  ~/small/: 1 file, 2 B");
        assert_eq!(homes.top.everything(), before);
    });
}

/// Homes whose next copy seems to take 100 s, at the rate of a file a second that they have learnt.
fn make_slow(homes: &Homes, from: &crate::tree::Tree) {
    (0..100).for_each(|n| from.write(format!("many/{n}"), "", 10));
    let rates = serde_json::json!({"bytes": 1e6, "files": 1.0});
    let memory = serde_json::json!({homes.azure.0.to_str().unwrap(): {"push_rates": rates, "pull_rates": rates}});
    homes
        .site
        .write(".azsync/copies1.json", memory.to_string(), 0);
}

#[test]
fn without_a_terminal_a_long_copy_needs_yes() {
    both_ways(|homes, way| {
        make_slow(homes, way.from);
        homes
            .run(way.words)
            .exits(3)
            .says("100 files")
            .says("~/many/")
            .says("--yes");
        let refused = homes.run(&format!("{} --json", way.words)).exits(3).json();
        assert_eq!(refused["estimate"]["seconds"], 100.0);
        homes.ok(&format!("{} --dry-run", way.words));
        assert!(way.to.snapshot().is_empty());
        homes.ok(&format!("{} --yes", way.words));
        homes.assert_equal();
    });
}

#[test]
fn a_terminal_gets_the_question_and_a_progress_bar() {
    let homes = Homes::new();
    make_slow(&homes, &homes.site);
    let answer = |answer: &str| {
        homes.at_a_terminal("push", |keys| keys.write_all(answer.as_bytes()).unwrap())
    };
    answer("\n").exits(3);
    assert!(homes.azure.snapshot().is_empty());
    answer(" Yes\n").exits(0).says("] 0 of 100 files");
    homes.assert_equal();
}

#[test]
fn the_estimate_learns_from_an_earlier_copy() {
    let homes = Homes::new();
    homes.set("bandwidth: 1M");
    homes.site.write("first", noise(1, 3 << 19), 10);
    homes.ok("push");
    std::fs::remove_file(homes.config()).unwrap();
    homes.site.write("second", noise(2, 8 << 20), 10);
    let seconds = homes.json("push --dry-run")["estimate"]["seconds"]
        .as_f64()
        .unwrap();
    assert!(seconds >= 7.5, "{seconds}");
}

#[test]
fn the_closing_line_has_all_that_a_ticket_needs() {
    let homes = Homes::new();
    for name in ["copied", "kept", "conflict\n\x1b[2J", "junk~"] {
        homes.site.write(name, "12345", 10);
    }
    homes.azure.write("kept", "", 20);
    homes.azure.write("conflict\n\x1b[2J", "", 10);
    let outcome = homes
        .run("push")
        .exits(1)
        .says(r"conflict: conflict\n\u{1b}[2J");
    let [_, _, closing] = outcome.stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{outcome:#?}");
    };
    let start = format!(
        "azsync push ~ to {}: 1 file, 5 B in ",
        homes.azure.0.display()
    );
    assert!(
        closing.starts_with(&start) && closing.ends_with(" s, 1 kept, 1 skipped, 1 failed"),
        "{closing}"
    );
    assert_eq!(outcome.stderr, "");
}

#[test]
fn status_and_ls_show_the_space_that_is_used() {
    let homes = Homes::new();
    homes.ok("status").says("Last push:         none");
    homes.site.write("run/deep/a", noise(1, 2048), 20);
    homes.site.write("run/b", noise(2, 1024), 20);
    homes.azure.write("run/b", "loser", 10);
    homes.ok("push");
    homes
        .ok("status")
        .says("~ by hand, done: 2 files, 3 kB")
        .says("no push")
        .says("attic:    1 file, 5 B");
    assert_eq!(homes.json("status")["used"]["bytes"], 3077);
    homes
        .ok("ls")
        .says("run/  (2 files)")
        .says(".azsync/  (1 file)");
    homes
        .ok("ls run")
        .says("1 kB  2020-09-1")
        .says("~/run in Azure: 2 files, 3 kB");
    assert_eq!(homes.json("ls run/deep/a")["entries"][0]["bytes"], 2048);
    homes
        .run("ls nothing")
        .exits(2)
        .says("not in your Azure home");
}

#[test]
fn tail_prints_the_end_of_a_file_and_can_follow_one_that_is_yet_to_come() {
    let homes = Homes::new();
    let numbers = |from: u32| {
        (from..=300_000)
            .map(|n| format!("{n}\n"))
            .collect::<String>()
    };
    homes.azure.write("run/long", numbers(1), 10);
    assert_eq!(homes.ok("tail run/long").stdout, numbers(299_991));
    assert_eq!(homes.ok("tail -n 1 run/long").stdout, "300000\n");
    homes.run("tail run").exits(2).says("is not a file");
    homes
        .run("tail run/out")
        .exits(2)
        .says("not in your Azure home");

    let mut tail = homes.start("tail -f run/out");
    let mut said = BufReader::new(tail.child().stderr.take().unwrap()).lines();
    assert!(
        said.next()
            .unwrap()
            .unwrap()
            .starts_with("Waiting for ~/run/out")
    );
    let mut lines = BufReader::new(tail.child().stdout.take().unwrap()).lines();
    let mut job = std::fs::File::create(homes.azure.at("run/out")).unwrap();
    for line in ["started", "halfway"] {
        job.write_all(format!("{line}\n").as_bytes()).unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), line);
    }
    homes.azure.write("run/out", "requeued\n", 10);
    assert_eq!(lines.next().unwrap().unwrap(), "requeued");
}

#[test]
fn verify_goes_by_contents_and_forgets_nothing_that_a_pull_would_skip() {
    let homes = Homes::new();
    homes.azure.write("run/out", "result", 10);
    homes.azure.link("run/link", "out", 10);
    homes
        .run("verify run")
        .exits(1)
        .says("only in Azure: run/out")
        .says("NOT safe to remove");
    homes.ok("pull run");
    homes.site.set_time("run/out", 99);
    homes.site.write("run/only-here", "", 10);
    homes.ok("verify run").says("is safe to remove");

    homes.site.write("run/out", "rotten", 10);
    homes.azure.write("run/.cache/model", "skipped", 10);
    homes
        .azure
        .write("run/.azsync-old.moved", "a killed push moved it", 10);
    homes.azure.write("run/closed/a", "", 10);
    homes.azure.set_mode("run/closed", 0);
    let outcome = homes.run("verify run");
    homes.azure.set_mode("run/closed", 0o700);
    outcome
        .exits(1)
        .says("differs: run/out")
        .says("only in Azure: run/.cache/model")
        .says("not compared: run/.azsync-old.moved")
        .says("not compared: run/closed");
}

#[test]
fn where_regions_have_homes_of_their_own_one_must_be_chosen() {
    let mut homes = Homes::linked();
    let user = azburst_policy::passwd::User::from_uid(rustix::process::geteuid().as_raw())
        .unwrap()
        .unwrap()
        .name;
    let [east, west] = ["azure", "west"].map(|name| homes.top.at(name));
    homes.top.folder("west");
    homes.edit_config("/export/home", east.to_str().unwrap());
    let example = homes.top.read("azburst.yaml");
    let region = example
        .split_once("  eastus:\n")
        .unwrap()
        .1
        .split_once("\n\n")
        .unwrap()
        .0;
    let other = region
        .replace(east.to_str().unwrap(), west.to_str().unwrap())
        .replace("files.example.org", "west.invalid");
    homes.edit_config("\nregions:\n", &format!("\nregions:\n  westus:\n{other}\n"));
    homes.azure_home = None;
    homes.site.write("a", "", 10);
    homes
        .run("push")
        .exits(2)
        .says("--region eastus or --region westus");
    homes
        .run("push --region mars")
        .exits(2)
        .says("there is no region mars");
    homes
        .ok("push --region WestUS")
        .says("to west.invalid (westus)");
    assert!(west.join(user).join("a").exists() && homes.azure.everything().is_empty());
    assert!(homes.sessions()[0].contains("-- west.invalid azsync serve"));
}

#[test]
fn help_lists_every_command_and_flag_with_examples() {
    let mut help = Homes::new().ok("help").says("Examples:").says("Exit codes");
    for word in "push pull verify rm keep attic ls tail status --dry-run --force --yes --dated --to --json --azure-home --region".split(' ') {
        help = help.says(word);
    }
}
