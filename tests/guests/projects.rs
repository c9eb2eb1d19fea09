//! Project folders over NFS, and scratch on local disks, with two members of a lab on one machine.

use azburst_tests::{JobId, assert_says, wait_until};

use crate::bed::{Bed, LONGEST_JOB_SECONDS};

const JOB: &str = r#"#!/bin/bash
echo $USER | tee by-$USER >$TMPDIR/mine
until test -e ~/go; do sleep 1; done
cat input private ../ref/genome
echo by-* / $(ls ..) / $(cat /proc/*/root/project/lab/p1/by-* /var/tmp/azburst/*/mine 2>/dev/null | sort -u)
echo $(stat -f -c %T .) $(df --output=source,size -h $TMPDIR | tail -n1)
"#;

#[test]
#[ignore = "needs guests"]
fn two_members_of_a_lab_share_a_machine_and_each_has_their_own_copy_and_scratch() {
    let bed = Bed::take();
    bed.make_lab();
    bed.user1().ok(
        "cd /project/lab && mkdir -m2770 p1 p2 ref && echo first >p1/input && echo acgt >ref/genome \
         && (umask 077; echo secret >p1/private)",
    );
    let submit = |name: &str| {
        let options = format!(
            "-p disks -A azr_test -t10 --mem=500M --pull --needs=../ref/genome -o {name}.log"
        );
        let sbatch = format!("cd /project/lab/p1 && sbatch --parsable {options}");
        let outcome = bed.on("login", name).run_with_input(&sbatch, JOB);
        assert!(outcome.succeeded(), "{outcome:#?}");
        JobId::of(&outcome.stdout)
    };
    let users = ["user1", "user2"];
    let jobs = users.map(submit);
    for name in users {
        let mark = format!("/export/home/{name}/.azsync/projects/project/lab/p1/by-{name}");
        wait_until("both jobs run", LONGEST_JOB_SECONDS, || {
            bed.exported().exists(&mark)
        });
    }
    bed.exported().ok("touch /export/home/user{1,2}/go");
    assert_eq!(jobs.map(|job| bed.end_of(job)), ["COMPLETED"; 2]);

    let [one, two] = users.map(|name| bed.user1().read(&format!("/project/lab/p1/{name}.log")));
    assert_says(
        &one,
        &[
            "first\nsecret\nacgt\nby-user1 / p1 ref / user1\nnfs /dev/md",
            " 2.0G\n",
        ],
    );
    assert_says(&two, &["first\n", "acgt\nby-user2 / p1 ref / user2\n"]);
    assert!(!two.contains("secret"), "{two}");
    assert_eq!(
        bed.user2().ok("stat -c '%U %G' /project/lab/p1/by-*"),
        "user1 lab\nuser2 lab\n"
    );

    // The machine is warm, and its cache has the old file.
    bed.user2()
        .ok("cd /project/lab && echo again >p1/new && mv p1/new p1/input");
    assert_eq!(bed.end_of(submit("user1")), "COMPLETED");
    assert!(
        bed.user1()
            .read("/project/lab/p1/user1.log")
            .starts_with("again\n")
    );
    wait_until("their scratch is gone", 60, || {
        bed.on("disks-1", "root")
            .ok("ls /var/tmp/azburst -I lost+found")
            .is_empty()
    });
    bed.exported().ok("rm /export/home/user{1,2}/go");
}
