//! The file server keeps the homes, and lets go of them, whatever becomes of it and of the machines.

use std::time::Instant;

use azburst_tests::{Service, assert_says, wait_until};

use crate::bed::{Bed, LONGEST_JOB_SECONDS};

#[test]
#[ignore = "needs guests"]
fn a_machine_that_vanishes_under_a_job_holds_up_a_push_and_a_pull_only_with_a_reason() {
    let bed = Bed::take();
    let user = bed.user1();
    user.ok("mkdir lost && echo old >lost/script && echo old >lost/log && azsync push");
    // It reads one file, has one open to read and write, and appends to a third.
    let script = "cat script; exec 3<script 4<>checkpoint 5>>log; echo saved >&4; sync checkpoint; touch begun; sleep 600";
    let job = bed.submit("lost", "--no-requeue --no-push", script);
    wait_until("the job has begun", LONGEST_JOB_SECONDS, || {
        bed.exported().exists("/export/home/user1/lost/begun")
    });
    assert_says(&bed.exported().read("/proc/locks"), &["DELEG"]);
    let node = bed.job_field(job, "NodeList");
    bed.azure().tell(&format!("evict {node}"));

    let began = Instant::now();
    let (pushed, pulled) = std::thread::scope(|scope| {
        let push = scope.spawn(|| user.run("echo new >lost/script && azsync push lost"));
        let pulled = user.run("azsync pull lost/checkpoint");
        (push.join().unwrap(), pulled)
    });
    println!("the push and the pull took {:.0?}", began.elapsed());
    assert!(
        pushed.succeeded() && pulled.succeeded(),
        "{pushed:#?} {pulled:#?}"
    );
    assert_says(
        &pushed.stderr,
        &["Waiting for the file server to free script"],
    );
    assert_says(
        &pulled.stderr,
        &["Waiting for the file server to free checkpoint"],
    );
    assert_eq!(user.read("lost/checkpoint"), "saved\n");
    assert_eq!(
        bed.exported().read("/export/home/user1/lost/script"),
        "new\n"
    );

    // No file stays open for writing on behalf of a machine that is gone.
    user.ok("echo new >lost/log && azsync push lost");
    assert_eq!(bed.exported().read("/export/home/user1/lost/log"), "new\n");
    assert_eq!(bed.end_of(job), "NODE_FAIL");
}

#[test]
#[ignore = "needs guests"]
fn a_rebuilt_file_server_keeps_every_home_and_its_disk_grows() {
    let bed = Bed::take();
    bed.run_job("kept", "", "echo 'only in Azure' >result");
    bed.user2().ok("echo mine >notes && azsync push");
    let contents = "cd /export/home && sync && find . -printf '%p %U %m\\n' -type f -exec sha256sum {} + | sort";
    let before = bed.exported().ok(contents);
    assert_says(&before, &["./user1/kept/result 2001", "./user2/notes 2002"]);
    bed.exported().ok("touch /root/old-system");
    let root = bed.on("login", "root");
    let known = root.read("/etc/ssh/ssh_known_hosts");
    let size = || {
        let printed = bed
            .exported()
            .ok("df -BG --output=size /export | tr -dc 0-9");
        printed.parse::<u32>().unwrap()
    };
    let old_size = size();

    bed.stop(Service::Files);
    bed.start(Service::Files);
    Bed::hand_out_packages(&root);
    root.ok("cd kit && burstd bundle");
    let bundle = root.command("cat kit/azburst.bundle").output();
    let joined = bed
        .exported()
        .run_with_input("bash -s files", bundle.unwrap().stdout);
    assert!(joined.succeeded(), "{joined:#?}");
    assert_eq!(root.read("/etc/ssh/ssh_known_hosts"), known);
    bed.exported()
        .ok("systemctl is-active azburst-files-accounts && azburst-files grow");
    assert_eq!(size(), old_size + 4);
    bed.exported()
        .ok("test ! -e /root/old-system && test ! -e /dev/disk/azure/scsi1/lun0");
    assert_eq!(bed.exported().ok(contents), before);
    assert_eq!(bed.run_job("kept", "", "cat result"), "only in Azure\n");
    bed.user1().ok("azsync pull kept");
    assert_eq!(bed.user1().read("kept/result"), "only in Azure\n");

    // The deployment's own test would have failed a server without NFS.
    let ready = std::fs::read(azburst_tests::checkout("packaging/azure/files-ready.sh")).unwrap();
    let without_nfs = bed.exported().run_with_input("PATH=/usr/bin sh", ready);
    assert!(!without_nfs.succeeded());
    assert_says(&without_nfs.stderr, &["NFS is not installed"]);
}

#[test]
#[ignore = "needs guests"]
fn a_changed_large_file_arrives_whole_as_a_clone_of_its_old_version() {
    let bed = Bed::take();
    let (user, files) = (bed.user1(), bed.exported());
    let copy = "/export/home/user1/cloned/big";
    user.ok("mkdir cloned && head -c 17000001 /dev/urandom >cloned/big && azsync push cloned");
    let (grow, edit) = (
        "seq 9999 >>big",
        "echo $RANDOM | dd of=big seek=9000 conv=notrunc status=none",
    );
    for change in [
        grow,
        edit,
        &format!("{edit}; {grow}"),
        "truncate -s -9999 big",
    ] {
        files.ok(&format!("cp --reflink {copy} /export/old"));
        user.ok(&format!("cd cloned; {change}; azsync push ."));
        assert_eq!(
            files.ok(&format!("cksum <{copy}")),
            user.ok("cksum <cloned/big"),
            "{change}"
        );
        assert_says(&files.ok(&format!("filefrag -v {copy}")), &["shared"]);
    }
    user.ok("rm -r cloned");
    files.ok("rm /export/old");
}
