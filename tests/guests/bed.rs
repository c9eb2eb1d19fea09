//! The sandbox that these tests share.

use std::ops::Deref;
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use azburst_tests::{JobId, Sandbox, Shell, checkout, programs, wait_for};

/// A boot takes a minute or two on a quiet machine.
pub const LONGEST_JOB_SECONDS: u64 = 900;

/// The machines of `sticky` keep what they have learnt for so long that no test outlasts it by chance.
pub const STICKY_SECONDS: u64 = 20;

const COMPUTE: &str = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/azburst/providers/Microsoft.Compute";

/// Only the queue `built` boots it, so a new version of it changes no other test.
const OWN_IMAGE: &str = "galleries/azburst/images/node-eastus";

static SANDBOX: LazyLock<Option<Mutex<Sandbox>>> =
    LazyLock::new(|| std::panic::catch_unwind(start).ok().map(Mutex::new));

/// The packages, as a tar archive.
static PACKAGES: OnceLock<Vec<u8>> = OnceLock::new();

/// Its one machine goes soon after its job.
fn brief_queue(name: &str, image: &str) -> String {
    format!(
        "queues: {{{name}: {{region: eastus, accounts: [azr_test], size: Standard_F1s_v2, cores: 1, memory: 1500M, machines: 1, max_time: 30m, idle_time: 10s, vm: {{image: {COMPUTE}/{image}}}}}}}"
    )
}

fn start() -> Sandbox {
    // The sandbox makes some disks from them much later.
    let packages = &programs().join("guest-packages");
    let _ = std::fs::remove_dir_all(packages);
    std::fs::create_dir(packages).unwrap();
    let mut build = Command::new(checkout("packaging/build.sh"));
    let built = build
        .arg(programs())
        .arg(packages)
        .arg("deb")
        .output()
        .unwrap();
    assert!(built.status.success(), "{built:?}");
    let mut tar = Command::new("sh");
    tar.args(["-c", "tar -c *.deb"]);
    PACKAGES.get_or_init(|| tar.current_dir(packages).output().unwrap().stdout);
    let options = format!("hard,lookupcache=positive,actimeo={STICKY_SECONDS}");
    Sandbox::builder()
        .guests(packages)
        .yaml("queues: {eus-test: {size: Standard_F1s_v2, cores: 1, memory: 1500M, machines_per_job: 2, idle_time: 1h}}")
        .yaml("queues: {sticky: {region: westus, accounts: [azr_test], size: Standard_F2s_v2, cores: 2, memory: 3G, machines: 1, max_time: 30m, idle_time: 60s}}")
        .yaml(&brief_queue("built", OWN_IMAGE))
        .yaml(&brief_queue("tuned", "galleries/azburst/images/node"))
        .yaml(&brief_queue("untuned", "images/azburst-node"))
        .yaml("queues: {disks: {region: eastus, accounts: [azr_test], size: Standard_D2ds_v6, cores: 2, memory: 3G, machines: 1, max_time: 30m, idle_time: 60s}}")
        .yaml(azburst_tests::WITH_PROJECTS)
        .yaml(&format!("regions: {{westus: {{home: {{mount: {{options: '{options}'}}}}}}}}"))
        .up()
}

/// The sandbox, for one test at a time. If that test fails, it prints what the guests have logged.
pub struct Bed(MutexGuard<'static, Sandbox>);

impl Bed {
    pub fn take() -> Self {
        let sandbox = SANDBOX.as_ref().expect("the guests came up");
        Self(sandbox.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Waits for a job's end, and returns its state.
    #[track_caller]
    pub fn end_of(&self, job: JobId) -> String {
        let is_under_way = |state: &String| {
            ["PENDING", "CONFIGURING", "RUNNING", "COMPLETING"].contains(&&**state)
        };
        wait_for(&format!("job {job} ends"), LONGEST_JOB_SECONDS, || {
            Some(self.job_field(job, "State")).filter(|state| !is_under_way(state))
        })
    }

    /// Runs a script in the folder, which is in user1's home, and returns what it printed.
    #[track_caller]
    pub fn run_job(&self, folder: &str, options: &str, script: &str) -> String {
        let job = self.submit(folder, options, script);
        let state = self.end_of(job);
        let printed = self
            .exported()
            .read(&format!("/export/home/user1/{folder}/{job}.out"));
        assert_eq!(state, "COMPLETED", "{printed}");
        printed
    }

    #[track_caller]
    pub fn submit(&self, folder: &str, options: &str, script: &str) -> JobId {
        let azure = azburst_tests::AZURE;
        let sbatch = format!(
            "mkdir -p {folder} && cd {folder} && sbatch --parsable {azure} -t10 -o %j.out {options}"
        );
        let outcome = self
            .user1()
            .run_with_input(&sbatch, format!("#!/bin/bash -e\n{script}\n"));
        assert!(outcome.succeeded(), "{outcome:#?}");
        JobId::of(&outcome.stdout)
    }

    /// Puts the packages in the folder `kit`.
    pub fn hand_out_packages(to: &Shell) {
        let unpack = "mkdir -p kit && tar -xC kit";
        let unpacked = to.run_with_input(unpack, PACKAGES.get().unwrap());
        assert!(unpacked.succeeded(), "{unpacked:#?}");
    }

    /// root on the file server.
    pub fn exported(&self) -> Shell<'_> {
        self.on("files", "root")
    }
}

impl Deref for Bed {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        self.print_logs();
        let logs = "journalctl -n 40 --no-pager; tail -n 20 /var/log/burst-node.log /var/log/azburst-*.log";
        for host in [
            "login",
            "files",
            "eus-test-1",
            "eus-test-2",
            "sticky-1",
            "built-1",
            "disks-1",
        ] {
            if self.has_host(host) {
                eprintln!("==> {host} <==\n{}", self.on(host, "root").run(logs).stdout);
            }
        }
    }
}
