//! Broken links, killed ends, full disks and files that cannot be read.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::homes::{Homes, Outcome, PROGRAM, both_ways, both_ways_on, wait_until};
use crate::tree::noise;

#[test]
fn after_a_cut_or_a_kill_no_fragment_has_a_name_and_only_the_rest_is_sent() {
    for fault in ["cut", "client", "server"] {
        both_ways_on(Homes::linked, |homes, way| {
            way.from.write("big", noise(1, 20 << 20), 10);
            let mut copy = homes.stall(way.words, 13 << 20);
            wait_until("six pieces are written", || {
                way.to.partial() >= Some(12 << 20)
            });
            match fault {
                "server" => homes.kill_server(),
                "client" => copy.child().kill().unwrap(),
                _ => {}
            }
            homes.cut();
            let outcome = copy.finish();
            if fault != "client" {
                outcome
                    .exits(1)
                    .says("cannot reach the file server files.invalid");
            }
            assert!(!way.to.has("big"));
            assert!(homes.wire_bytes(way.words) < 9 << 20);
            homes.assert_equal();
        });
    }
}

#[test]
fn a_partial_file_goes_even_if_its_source_has_gone() {
    both_ways_on(Homes::linked, |homes, way| {
        way.from.write("big", noise(1, 6 << 20), 10);
        let copy = homes.stall(way.words, 3 << 20);
        wait_until("a piece is written", || way.to.partial().is_some());
        homes.cut();
        copy.finish().exits(1);
        way.from.remove("big");
        homes.ok(way.words);
        assert_eq!(way.to.names(), [""; 0]);
    });
}

#[test]
fn a_link_that_goes_silent_is_given_up() {
    let homes = Homes::linked_with_timeout("1s");
    homes.azure.write("big", noise(1, 3 << 20), 10);
    homes.top.write("link/down", "100000", 0);
    homes.run("pull ~").exits(1).says("did not answer in time");
    assert!(!homes.site.has("big"));
}

#[test]
fn a_copy_that_was_stopped_for_longer_than_the_timeout_goes_on() {
    let homes = Homes::linked_with_timeout("5s");
    homes.azure.write("big", noise(1, 3 << 20), 10);
    let mut copy = homes.stall("pull ~", 100_000);
    let pid = Pid::from_child(copy.child());
    let pause = |seconds| std::thread::sleep(Duration::from_secs_f64(seconds));
    pause(0.3);
    kill_process(pid, Signal::STOP).unwrap();
    pause(6.0);
    // As after Ctrl-Z and `fg`, azsync runs again before its ssh has passed anything on.
    kill_process(pid, Signal::CONT).unwrap();
    pause(0.5);
    homes.resume();
    copy.finish().exits(0);
    homes.assert_equal();
}

#[test]
fn what_ssh_says_is_passed_on_and_status_remembers_it() {
    let homes = Homes::linked();
    homes.top.write(
        "link/rc",
        "echo 'Permission denied (hostbased).' >&2; exit 255",
        0,
    );
    homes
        .run("push")
        .exits(1)
        .says("files.invalid: Permission denied (hostbased). Try again");
    homes
        .run("status")
        .exits(1)
        .says("by hand, FAILED: cannot reach");
}

#[test]
fn what_a_shell_prints_before_the_server_starts_does_no_harm() {
    let homes = Homes::linked();
    homes
        .top
        .write("link/rc", "echo Welcome; printf 'no newline'", 0);
    homes.site.write("a", "data", 10);
    homes.ok("push");
    homes.assert_equal();
}

#[test]
fn ends_with_no_version_in_common_say_so() {
    let homes = Homes::linked();
    homes
        .top
        .write("link/rc", "echo azsync-protocol 7 9; exit", 0);
    homes
        .run("push")
        .exits(1)
        .says("the other end 7 to 9")
        .says("the same release");
}

#[test]
fn an_unreadable_file_or_folder_is_named_and_the_rest_is_copied() {
    both_ways(|homes, way| {
        for name in ["secret", "closed/a", "open"] {
            way.from.write(name, "data", 10);
        }
        way.from.set_mode("secret", 0);
        way.from.set_mode("closed", 0);
        let outcome = homes.run(way.words);
        way.from.set_mode("closed", 0o700);
        outcome
            .exits(1)
            .says("unreadable: secret (Permission denied")
            .says("unreadable: closed")
            .says("2 failed");
        assert_eq!(way.to.names(), ["open"]);
    });
}

#[test]
fn a_folder_that_only_the_receiver_has_made_read_only_is_respected() {
    both_ways(|homes, way| {
        way.from.write("frozen/new", "data", 10);
        way.from.write("other", "data", 10);
        way.to.folder("frozen");
        way.to.set_mode("frozen", 0o555);
        homes
            .run(way.words)
            .exits(1)
            .says("not written: frozen/new");
        assert_eq!(way.to.names(), ["other"]);
    });
}

#[test]
fn a_file_that_is_removed_during_the_push_is_named() {
    let homes = Homes::linked();
    // Large files are opened four at a time, the smallest last.
    (1..=4).for_each(|n| homes.site.write(format!("big{n}"), noise(n, 4 << 20), 10));
    homes.site.write("doomed", noise(5, 2 << 20), 10);
    let push = homes.stall("push", 100_000);
    homes.site.remove("doomed");
    homes.resume();
    push.finish()
        .exits(1)
        .says("vanished: doomed (removed during the copy)");
    homes.assert_equal();
}

/// Runs a script in which `mount` changes nothing for anybody else.
pub fn with_own_mounts(homes: &Homes, script: &str) -> Outcome {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "bash", "-ec"]);
    command.arg(format!(
        "azsync() {{ '{PROGRAM}' --azure-home azure \"$@\"; }}; {script}"
    ));
    command
        .current_dir(&homes.top.0)
        .env("HOME", &homes.site.0)
        .env("AZBURST_CONFIG", homes.config());
    command.output().unwrap().into()
}

#[test]
fn a_full_disk_fails_the_push_spares_the_old_file_and_still_allows_a_pull() {
    let homes = Homes::new();
    homes.site.write("data", "old", 10);
    homes.top.write("larger", noise(1, 5 << 20), 20);
    let script = "mount -t tmpfs -o size=1m none azure; azsync push; cp -p larger site/data
        azsync push || echo exit $?; echo left: $(ls -A azure) $(cat azure/data)
        mkdir azure/run; echo result >azure/run/out; cat larger >azure/filler || azsync pull run";
    with_own_mounts(&homes, script)
        .exits(0)
        .says("Azure cannot store data: No space left on device")
        .says("exit 1\nleft: .azsync data old\n");
    assert_eq!(homes.site.read("run/out"), "result\n");
}

#[test]
fn pushes_to_one_home_take_turns_and_status_names_the_one_under_way() {
    let homes = Homes::linked();
    homes.site.write("big", noise(1, 3 << 20), 10);
    let first = homes.stall("push", 1 << 20);
    homes.ok("status").says("Under way:         a push from");
    let mut second = homes.start("push");
    let mut said = BufReader::new(second.child().stderr.take().unwrap()).lines();
    assert!(
        said.next()
            .unwrap()
            .unwrap()
            .starts_with("Waiting for a push from")
    );
    homes.site.write("late", "written while it waited", 10);
    homes.resume();
    first.finish().exits(0).says("1 file, 3 MB");
    second.finish().exits(0).says("1 file, 23 B");
    homes.assert_equal();
}

#[test]
fn data_is_flushed_before_it_has_its_name_and_names_before_the_push_is_done() {
    for files in [1, 300] {
        let homes = Homes::new();
        (0..files).for_each(|n| homes.site.write(format!("f{n}"), "data", 10));
        let log = homes.top.at("calls").display().to_string();
        let strace = [
            "strace",
            "-fyz",
            "-o",
            &log,
            "-e",
            "trace=pwrite64,fsync,syncfs,renameat2,write",
        ];
        Outcome::from(homes.command_under(&strace, "push").output().unwrap()).exits(0);
        let calls = homes.top.read("calls");
        let calls: Vec<_> = calls.lines().collect();
        let find = |words: &[&str]| {
            calls
                .iter()
                .position(|call| words.iter().all(|word| call.contains(word)))
        };
        let flushed = |calls: &[&str], what: &str| {
            calls.iter().any(|call| {
                call.contains("syncfs(") || call.contains("fsync(") && call.contains(what)
            })
        };
        let done = find(&["write(1", "azsync push"]).unwrap();
        for n in 0..files {
            let named = find(&["renameat2(", &format!("\"f{n}\"")]).unwrap();
            let temporary = calls[named].split('"').nth(1).unwrap();
            let written = find(&["pwrite64(", temporary]).unwrap();
            assert!(flushed(&calls[written..named], temporary), "f{n}");
            assert!(flushed(&calls[named..done], "/azure>"), "f{n}");
        }
    }
}
