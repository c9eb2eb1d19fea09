//! What the packages hold.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use azburst_tests::{Outcome, checkout, programs};

use super::printed;

#[track_caller]
fn lines(command: &mut Command) -> BTreeSet<String> {
    String::from_utf8(printed(command))
        .unwrap()
        .lines()
        .map(String::from)
        .collect()
}

pub fn the_rpms_hold_what_the_debs_do(packages: &Path) {
    let list = |script: &str| {
        lines(
            Command::new("bash")
                .args(["-ec", script])
                .current_dir(packages),
        )
    };
    let in_debs =
        list("for deb in *.deb; do dpkg -c $deb; done | awk '/^-/ { print $1, substr($6, 2) }'");
    let in_rpms = list("rpm -qp --qf '[%{FILEMODES:perms} %{FILENAMES}\\n]' *.rpm | grep ^-");
    assert_eq!(in_debs, in_rpms);
    for file in [
        "/usr/share/man/man1/burstd-check.1.gz",
        "/usr/share/man/man1/azsync-pull.1.gz",
        "/usr/share/man/man8/azburst-connect.8.gz",
        "/usr/share/man/man8/azburst-files.8.gz",
        "/usr/share/man/man8/azburst-image.8.gz",
        "/usr/share/bash-completion/completions/azjob",
        "/usr/share/zsh/site-functions/_burstd",
        "/usr/share/azburst/azure/main.bicep",
    ] {
        assert!(in_debs.contains(&format!("-rw-r--r-- {file}")), "{file}");
    }
    assert!(in_debs.iter().all(|file| file.contains(" /usr/")));
}

#[test]
fn systemd_accepts_the_units() {
    let folder = tempfile::tempdir().unwrap();
    for unit in [
        "burstd.service",
        "azjob-web.service",
        "azburst-mover.service",
        "azburst-early.service",
        "azburst-booted.target",
        "azburst-rebooted.service",
        "burst-node.service",
        "azburst-munged.service",
        "azburst-slurmd.service",
        "azburst-files-expire.service",
        "azburst-files-accounts.service",
    ] {
        // It insists that the program exists.
        let text = std::fs::read_to_string(checkout("packaging/systemd").join(unit)).unwrap();
        let path = folder.path().join(unit);
        std::fs::write(
            &path,
            text.replace("/usr/bin/env", "/bin/true")
                .replace("/usr/sbin/azburst-files", "/bin/true")
                .replace("/usr/bin", programs().to_str().unwrap()),
        )
        .unwrap();
        let mut verify = Command::new("systemd-analyze");
        let verdict = Outcome::from(
            verify
                .args(["verify", "--man=no"])
                .arg(&path)
                .output()
                .unwrap(),
        );
        assert!(
            verdict.succeeded() && !verdict.stderr.contains(unit),
            "{verdict:#?}"
        );
        // The others need root's powers, or run Slurm's own daemons.
        if !["burstd.service", "azjob-web.service"].contains(&unit) {
            continue;
        }
        // On a scale from 0 to 100, where a unit with no restriction has 96.
        printed(
            Command::new("systemd-analyze")
                .args(["security", "--offline=true", "--threshold=20"])
                .arg(&path),
        );
    }
}
