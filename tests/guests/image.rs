//! The part of `burstd image` that runs on the VM, under real cloud-init and systemd.

use azburst_tests::{Release, assert_says, wait_until};

use crate::bed::Bed;

/// It notes what is the building VM's own, and installs a package that the stock image lacks.
const SCRIPT: &str = "#!/bin/sh -e
cloud-init status | grep -v running
id azburst-admin
cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub >/opt/builder
apt-get install --yes rsync
";

#[test]
#[ignore = "needs guests"]
fn a_stock_guest_becomes_an_image_whose_machine_has_an_identity_of_its_own_and_runs_a_job() {
    let bed = Bed::take();
    let admin = bed.admin();
    Bed::hand_out_packages(&admin);
    admin.write("site.sh", SCRIPT);
    bed.azure().tell("set admin_enters_codes=true");
    let from = match bed.release {
        Release::V26_05 => "--from site:debian-14:gen2:latest",
        _ => "",
    };
    // In this sandbox burstd.address is the login node's.
    let outcome = admin.run(&format!(
        "burstd image --packages kit --script site.sh --queue built --size Standard_F1s_v2 \
         --address controller:6821 --time-limit 30m {from}"
    ));
    println!("{}{}", outcome.stderr, outcome.stdout);
    assert!(outcome.succeeded());
    assert_says(&outcome.stdout, &["Version 1.0.1 of node-eastus is ready"]);
    assert_says(
        &admin.read("/var/log/azburst-image.log"),
        &["Setting up azburst-node", "Setting up rsync"],
    );
    assert!(
        bed.azure()
            .list()
            .iter()
            .all(|it| it.node != "azburst-image")
    );

    let job = "hostname; command -v rsync; wc -l </opt/builder
        test -s /etc/machine-id; test -s /etc/ssh/ssh_host_ed25519_key.pub
        grep -cxFf /opt/builder /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub || true
        test ! -e /var/tmp/azburst-image; ls /var/lib/cloud/instances";
    assert_eq!(
        bed.run_job("image", "-p built", job),
        "built-1\n/usr/bin/rsync\n2\n/etc/machine-id:0\n/etc/ssh/ssh_host_ed25519_key.pub:0\nbuilt-1\n"
    );
    wait_until("its machine is gone", 300, || !bed.has_host("built-1"));
}
