//! A file that an NFS client has a delegation on is waited for. A lease is the same thing to the kernel.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::homes::{Homes, both_ways};

/// Holds a write lease, and gives it back so many seconds after it is asked to.
fn lease(file: &Path, seconds: f64) -> Child {
    let script = "import fcntl, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
file = open(sys.argv[1], 'r+')
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True)
asked = signal.sigtimedwait([signal.SIGIO], 60)
time.sleep(float(sys.argv[2]))
sys.exit(not asked)";
    let mut python = Command::new("python3");
    python
        .args(["-c", script])
        .arg(file)
        .arg(seconds.to_string());
    let mut holder = python.stdout(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(holder.stdout.take().unwrap()).lines().next();
    assert!(said.is_some(), "no lease was given");
    holder
}

#[test]
fn a_copy_waits_for_a_delegation_to_be_given_back() {
    both_ways(|homes, way| {
        way.from.write("run/result", "whole", 1000);
        let mut holder = lease(&way.from.at("run/result"), 0.1);
        homes.ok(way.words);
        assert!(holder.wait().unwrap().success());
        assert_eq!(way.to.read("run/result"), "whole");
    });
}

#[test]
fn a_long_wait_is_explained() {
    let homes = Homes::new();
    homes.azure.write("run/log", "the last line\n", 1000);
    let mut holder = lease(&homes.azure.at("run/log"), 5.0);
    homes
        .ok("tail run/log")
        .says("the last line")
        .says("Waiting for the file server to free log");
    assert!(holder.wait().unwrap().success());
}
