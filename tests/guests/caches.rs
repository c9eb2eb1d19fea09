//! A machine's NFS caches save calls, and never hide a push from a job.

use std::time::Duration;

use azburst_tests::{AZURE, wait_until};

use crate::bed::{Bed, LONGEST_JOB_SECONDS, STICKY_SECONDS};

/// Copies the part of Python's own library that `imports.py` needs, as an environment would have it.
const MAKE_ENVIRONMENT: &str = r#"
mkdir -p calls env/lib/python3/site-packages
cat >calls/imports.py <<END
import argparse, asyncio, csv, dataclasses, decimal, email.mime.multipart, getpass, gzip, http.server, json
import logging.config, sqlite3, sys, tarfile, unittest, urllib.request, uuid, xml.dom.minidom
for module in list(sys.modules.values()):
    spec = getattr(module, "__spec__", None)
    if spec and spec.cached and spec.has_location:
        print(spec.origin, spec.cached)
END
into=$PWD/env/lib/python3/site-packages
python3 calls/imports.py | tr ' ' '\n' | sed -n 's#^/usr/lib/python3[.0-9]*/##p' | sort -u >calls/files
tar -cC /usr/lib/python3.* -T "$PWD/calls/files" | tar -xC "$into"
"#;

/// Prints how many modules came from the home, and the NFS calls that took.
const COUNT_CALLS: &str = r#"
calls() {
    awk '/^device/ { homes = $5 == "/run/azburst/homes" } homes && /^\t *[A-Z_]+: / { sum += $2 } END { print sum }' /proc/self/mountstats
}
before=$(calls)
modules=$(PYTHONPATH=$HOME/env/lib/python3/site-packages python3 imports.py | grep -c "^$HOME/env")
echo "$modules $(($(calls) - before))"
"#;

/// Replaces a file and a link, changes a mode, and makes a name that the last job looked for in vain.
fn trials(count: u32, queue: &str) -> String {
    format!(
        r#"mkdir -p trials/in/deep && cd trials && cat >job.sh <<'END'
#!/bin/bash
echo "$(cat in/deep/file in/link in/deep/new$1) $(stat -c '%s %a' in/deep/file in/mode | xargs) $(ls in/deep | wc -l)" | xargs
ls in/deep/new$(($1 + 1)) 2>/dev/null || true
END
        rm -f in/deep/* && touch in/mode
        for trial in $(seq {count}); do
            printf "%${{trial}}s\n" $trial >in/deep/file && echo $trial >in/deep/new$trial
            ln -sfn deep/new$trial in/link && chmod 6$((trial % 8))0 in/mode
            job=$(sbatch --parsable {AZURE} -p {queue} -t5 --mem=100M -o %j.out job.sh $trial 2>/dev/null)
            # Each call of squeue takes the emulated login node's time from the push.
            sleep 4; until ! squeue -h -j $job | grep -q .; do sleep 1; done
            bash job.sh $trial >$job.expected
        done 2>&1
        azsync pull ~/trials >/dev/null
        for expected in *.expected; do cmp -s $expected ${{expected%.*}}.out && echo fresh || echo STALE; done | sort | uniq -c
        rm *.expected"#
    )
}

#[test]
#[ignore = "needs guests"]
fn an_import_from_the_home_takes_few_calls_cold_and_warm() {
    let bed = Bed::take();
    bed.user1().ok(&format!("set -e{MAKE_ENVIRONMENT}"));
    let printed = bed.run_job("calls", "-w eus-test-1", &COUNT_CALLS.repeat(2))
        + &bed.run_job("calls", "-w eus-test-1", COUNT_CALLS);
    println!("modules and calls, cold, warm, and in the next job:\n{printed}");
    assert_eq!(printed.lines().count(), 3);
    for line in printed.lines() {
        let (modules, calls) = line.split_once(' ').unwrap();
        let (modules, calls): (u32, u32) = (modules.parse().unwrap(), calls.parse().unwrap());
        assert!(
            modules >= 162 && (modules..=900).contains(&calls),
            "{printed}"
        );
    }
}

/// `AZBURST_TRIALS=200` makes more of them.
#[test]
#[ignore = "needs guests"]
fn no_job_reads_a_stale_file_after_a_push() {
    let count = std::env::var("AZBURST_TRIALS").map_or(10, |count| count.parse().unwrap());
    let bed = Bed::take();
    assert_eq!(
        bed.user1().ok(&trials(count, "eus-test")).trim(),
        format!("{count} fresh")
    );
}

/// Emulation is so slow that a cache of three seconds would expire by itself. This one does not.
#[test]
#[ignore = "needs guests"]
fn the_gate_gets_past_a_cache_that_would_hide_the_push_alone_and_beside_another_job() {
    let bed = Bed::take();
    let user = bed.user1();
    assert_eq!(user.ok(&trials(5, "sticky")).trim(), "5 fresh");

    user.ok("echo before >trials/held && chmod 600 trials/in/mode");
    let script = "exec 3<held; touch holds; sleep 600";
    let holder = bed.submit("trials", "-p sticky --mem=100M", script);
    wait_until("a job has the file open", LONGEST_JOB_SECONDS, || {
        bed.exported().exists("/export/home/user1/trials/holds")
    });
    // Without the gate, the machine goes on showing what it saw last.
    let machine = bed.on("sticky-1", "user1");
    let is_hidden = ["604", "605", "606"].into_iter().any(|mode| {
        let before = machine.ok("stat -c %a trials/in/mode");
        user.ok(&format!(
            "chmod {mode} trials/in/mode && azsync push trials"
        ));
        machine.ok("stat -c %a trials/in/mode") == before
    });
    assert!(
        is_hidden,
        "the cache hides nothing, so this test shows nothing"
    );

    std::thread::sleep(Duration::from_secs(STICKY_SECONDS));
    machine.ok("stat trials/in/mode");
    user.ok("echo after >trials/held && chmod 700 trials/in/mode");
    let printed = bed.run_job(
        "trials",
        "-p sticky --mem=100M",
        "stat -c %a in/mode; cat held",
    );
    assert_eq!(printed, "700\nafter\n");
    user.ok(&format!("scancel {holder}"));
}
